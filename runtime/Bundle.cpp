#include "Bundle.h"

#include "Error.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace weft::runtime {
namespace {

struct OpenFile {
  ~OpenFile() {
    if (descriptor >= 0)
      close(descriptor);
  }
  int descriptor;
};

[[noreturn]] void failToRead(const char *path, const char *reason) {
  fail(WEFT_ERROR_FILE, "cannot read '", path, "': ", reason);
}

} // namespace

std::shared_ptr<const Bundle> Bundle::open(const char *path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  OpenFile file{::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0)
    failToRead(path, std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    failToRead(path, "it is not a regular file; give the path of a .weft bundle");

  size_t size = status.st_size;
  if (size == 0)
    return std::make_shared<Bundle>(Bytes(), path);
  void *data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (data == MAP_FAILED)
    failToRead(path, std::strerror(errno));
  std::shared_ptr<void> mapping(data, [size](void *data) { munmap(data, size); });
  return std::make_shared<Bundle>(Bytes(static_cast<uint8_t *>(data), size), path, mapping);
}

Bundle::Bundle(Bytes bytes, std::string_view path, std::shared_ptr<void> owner)
    : owner(std::move(owner)), bytes(bytes),
      manifest(verifyBundle(bytes, path.empty() ? "the data" : concat("'", path, "'"))),
      description(*reinterpret_cast<const format::Header *>(bytes.data()), manifest),
      name(path.empty() ? "bundle in memory" : path.substr(path.rfind('/') + 1)) {}

Bytes Bundle::getBlob(uint32_t index) const {
  const format::Blob &blob = *manifest.blobs()->Get(index);
  return bytes.subspan(blob.offset(), blob.bytes());
}

std::vector<uint32_t> getWeights(const format::Variant &variant) {
  std::vector<uint32_t> blobs;
  for (const format::Step *step : *variant.steps()) {
    const format::Launch &launch = *step->work_as_Launch();
    for (const format::Argument *argument : *launch.arguments()) {
      const format::Argument &reference = getReference(launch, argument);
      if (reference.space() == format::Space::Weight)
        blobs.push_back(reference.index());
    }
  }
  std::ranges::sort(blobs);
  blobs.erase(std::ranges::unique(blobs).begin(), blobs.end());
  return blobs;
}

const format::Argument &getReference(const format::Launch &launch,
                                     const format::Argument *argument) {
  return argument->space() == format::Space::TensorMap
             ? *launch.tensor_maps()->Get(argument->index())->base()
             : *argument;
}

ArgumentLayout layOutArguments(const format::Launch &launch) {
  constexpr size_t kMapWords = 16;
  constexpr size_t kMapAlignmentWords = 8;
  ArgumentLayout layout;
  size_t alignment = 1;
  for (const format::Argument *argument : *launch.arguments()) {
    bool isMap = argument->space() == format::Space::TensorMap;
    if (isMap) {
      alignment = kMapAlignmentWords;
      layout.words += -layout.words % alignment;
    }
    layout.firstWords.push_back(layout.words);
    layout.words += isMap ? kMapWords : 1;
  }
  layout.words += -layout.words % alignment;
  return layout;
}

} // namespace weft::runtime

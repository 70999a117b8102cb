// A bundle is refused, or all that describes it can be read.

#include "Bundle_generated.h"
#include "Fuzzer.h"
#include "weft/weft.h"

#include <cstring>
#include <ranges>
#include <span>
#include <xxhash.h>

using namespace weft;

namespace {

/// Reads every byte that the description points to.
struct Reader {
  void read(const char *text) { sum += std::strlen(text); }
  void read(int64_t number) { sum += number; }
  void read(const weft_shape &shape) { read(shape.extents, shape.rank); }
  void read(const weft_port_info *port) {
    read(port->name);
    read(weft_type_name(port->type));
    read(port->shape);
    read(port->dim_names, port->shape.rank);
  }
  void read(const weft_launch_info *launch) {
    read(launch->name);
    read(launch->nodes, launch->node_count);
  }
  void read(const weft_variant_info *variant) {
    read(variant->target);
    read(variant->precision);
    if (variant->instruction_set)
      read(variant->instruction_set);
    read(variant->input_shapes, bundle.input_count);
    read(variant->output_shapes, bundle.output_count);
    read(variant->dim_names, variant->dim_count);
    read(variant->dim_values, variant->dim_count);
    read(variant->launches, variant->launch_count);
  }
  template <typename T>
  void read(const T *items, size_t count) {
    for (const T &item : std::span(items, count))
      read(item);
  }

  const weft_bundle_info &bundle;
  uint64_t sum = 0;
};

format::Blob seal(std::span<const uint8_t> file, uint64_t offset, uint64_t bytes) {
  bool fits = offset <= file.size() && bytes <= file.size() - offset;
  return {offset, bytes, fits ? XXH3_64bits(file.data() + offset, bytes) : 0};
}

} // namespace

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  weft_bundle *bundle = nullptr;
  if (weft_bundle_open_memory(data, size, &bundle) != WEFT_OK) {
    if (*weft_last_error() == 0)
      std::abort();
    return 0;
  }
  const weft_bundle_info &info = *weft_bundle_describe(bundle);
  Reader reader{info};
  reader.read(info.producer);
  reader.read(info.inputs, info.input_count);
  reader.read(info.outputs, info.output_count);
  reader.read(info.variants, info.variant_count);
  [[maybe_unused]] volatile uint64_t used = reader.sum;
  weft_bundle_free(bundle);
  return 0;
}

// Nearly any change fails a checksum. So most mutations change only the manifest, and then mend the
// checksums, as a faulty writer would.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t mostBytes, unsigned seed) {
  format::Header header;
  std::memcpy(&header, data, std::min(size, sizeof header));
  uint64_t start = header.manifest().offset();
  if (seed % 8 == 0 || start < sizeof header || start >= size || start % alignof(format::Blob) != 0)
    return LLVMFuzzerMutate(data, size, mostBytes);

  size_t bytes = LLVMFuzzerMutate(data + start, size - start, mostBytes - start);
  std::span file(data, start + bytes);
  if (flatbuffers::Verifier verifier(data + start, bytes); format::VerifyManifestBuffer(verifier)) {
    const auto &blobs = *format::GetManifest(data + start)->blobs();
    for (format::Blob blob; size_t index : std::views::iota(0U, blobs.size())) {
      uint8_t *at = data + (blobs.Data() - data) + index * sizeof blob;
      std::memcpy(&blob, at, sizeof blob);
      blob = seal(file, blob.offset(), blob.bytes());
      std::memcpy(at, &blob, sizeof blob);
    }
  }
  header = {header.magic(), header.version(), header.reserved(), seal(file, start, bytes)};
  std::memcpy(data, &header, sizeof header);
  return file.size();
}

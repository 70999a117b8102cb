#include "cpu/Code.h"

#include "Error.h"
#include "cpu/Imports.h"

#include <cstring>

namespace weft::runtime::cpu {
namespace {

constexpr uint64_t kImageAlignment = 64;

const format::Image &getImage(const Bundle &bundle, uint32_t module) {
  return *bundle.getManifest().modules()->Get(module)->image();
}

void link(const Bundle &bundle, const format::Image &image, std::byte *destination) {
  uint32_t blob = image.code();
  bundle.verifyBlobs({&blob, 1});
  Bytes code = bundle.getBlob(blob);
  std::memcpy(destination, code.data(), code.size());

  std::byte *slot = destination + code.size() - image.imports()->size() * sizeof(void *);
  for (const flatbuffers::String *name : *image.imports()) {
    const void *address = findImport(name->string_view());
    if (!address)
      fail(WEFT_ERROR_VERSION, "the model's code calls '", name->c_str(),
           "', which this runtime (Weft " WEFT_VERSION
           ") does not provide; upgrade the runtime, or compile the model with this release");
    std::memcpy(slot, static_cast<const void *>(&address), sizeof address);
    slot += sizeof address;
  }
}

} // namespace

Code::Layout Code::layOut(const Bundle &bundle, const Variants &variants) {
  Layout layout{bundle};
  for (const weft_variant_info *variant : variants)
    for (const format::Step *step : *bundle.getVariant(*variant).steps()) {
      uint32_t module = step->work_as_Call()->module_index();
      if (layout.offsets.try_emplace(module, layout.bytes).second)
        layout.bytes +=
            roundUp(bundle.getBlob(getImage(bundle, module).code()).size(), kImageAlignment);
    }
  return layout;
}

Code::Code(const Bundle &bundle, const Variants &variants)
    : layout(layOut(bundle, variants)), pages(layout.bytes, Pages::Size::Small, "the code") {
  for (auto [module, offset] : layout.offsets)
    link(bundle, getImage(bundle, module), pages.getData() + offset);
  pages.makeExecutable();
}

Kernel Code::getKernel(const format::Call &call) const {
  uint32_t module = call.module_index();
  return reinterpret_cast<Kernel>(pages.getData() + layout.offsets.at(module) +
                                  getImage(layout.bundle, module).entry());
}

} // namespace weft::runtime::cpu

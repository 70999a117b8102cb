#include "cuda/Arguments.h"

#include "cuda/EncodeTensorMap.h"

#include <algorithm>

namespace weft::runtime::cuda {

Arguments::Arguments(const Model &model, const format::Launch &launch, const Addresses &addresses)
    : card(model.getDevice().card), launch(launch) {
  ArgumentLayout layout = layOutArguments(launch);
  words.resize(layout.words);
  for (uint32_t index = 0; index < launch.arguments()->size(); ++index) {
    Slot slot{launch.arguments()->Get(index), layout.firstWords[index], 0};
    auto usePort = [&](size_t port) {
      slot.buffer = addresses.ports[port];
      portUses.push_back({port, slot});
    };
    const format::Argument &reference = getReference(launch, slot.argument);
    switch (reference.space()) {
    case format::Space::Input:
      usePort(reference.index());
      break;
    case format::Space::Output:
      usePort(model.getInfo().bundle->input_count + reference.index());
      break;
    case format::Space::Weight:
      slot.buffer = model.getWeight(reference.index());
      break;
    case format::Space::Workspace:
      slot.buffer = addresses.workspace;
      break;
    case format::Space::Status:
      slot.buffer = addresses.status;
      break;
    case format::Space::Scalar:
    case format::Space::TensorMap:
      break;
    }
    write(slot);
    if (index == 0 || !launch.packs_arguments())
      pointers.push_back(&words[slot.word]);
  }
}

void Arguments::write(const Slot &slot) {
  uint64_t value = slot.buffer + getReference(launch, slot.argument).value();
  if (slot.argument->space() != format::Space::TensorMap) {
    words[slot.word] = value;
    return;
  }
  CUtensorMap map =
      encodeTensorMap(card, *launch.tensor_maps()->Get(slot.argument->index()), value);
  std::ranges::copy(map.opaque, &words[slot.word]);
}

void Arguments::setPorts(std::span<const CUdeviceptr> addresses) {
  for (auto &[port, slot] : portUses) {
    if (slot.buffer == addresses[port])
      continue;
    // Encoding can fail, so the slot takes the address only afterwards.
    write({slot.argument, slot.word, addresses[port]});
    slot.buffer = addresses[port];
    hasChanged = true;
  }
}

} // namespace weft::runtime::cuda

// TMA: copies of a box of a tensor from global to shared memory.
#ifndef WEFT_EMULATOR_MACHINE_TENSOR_COPY_H
#define WEFT_EMULATOR_MACHINE_TENSOR_COPY_H

#include "machine/TensorMap.h"
#include "machine/Warp.h"

namespace weft::emulator {

/// The operands of one thread's cp.async.bulk.tensor.
struct TensorRequest {
  TensorMap::Mode mode;
  unsigned rank;
  uint64_t map;                   ///< A generic address.
  uint32_t destination, mbarrier; ///< In .shared::cluster.
  std::array<int64_t, kMaxTensorRank> start{};
  std::array<uint16_t, kMaxTensorRank - 2> filterOffsets{};
  std::optional<uint16_t> multicastRanks;
};

/// A copy to one block. Its bytes move at once, but until a wait observes its mbarrier's phase it
/// owns its destination and read-locks its source.
struct TensorCopy {
  struct Source {
    Allocation *allocation;
    size_t offset, bytes;
  };

  void complete(Block &block, Stamp inFlight, Stamp done) const;

  uint32_t offset, bytes;
  std::vector<Source> sources; ///< Only one copy of a multicast has them.
};

void issueTensorCopy(Warp &warp, unsigned lane, const TensorRequest &request);

/// Where a swizzle puts a shared address. Within each `spanBytes`, the number of a 16-byte chunk is
/// xored with that of its 128-byte row: at 128, chunk 1 of row 3 lies where chunk 2 would.
constexpr uint32_t swizzle(uint32_t address, unsigned spanBytes) {
  return address ^ (address >> 3 & (spanBytes - 16));
}

} // namespace weft::emulator

#endif

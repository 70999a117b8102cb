#include "weft/Planning/Resources.h"

using namespace mlir;

namespace weft {

/// What a cooperative kernel's launch bounds ask for, and what `Target::residentClusters` assumes.
constexpr int64_t kPairedBlocks = 2;
/// Registers are handed out eight to a thread at a time, and a thread can name 255.
constexpr int64_t kRegisterUnit = 8, kMostRegisters = 255;

Resources Resources::of(plan::KernelOp kernel) {
  return {.blocks = kernel.getBlocksAttr().getInt(),
          .threads = kernel.getThreadsAttr().getInt(),
          .sharedBytes = kernel.getSharedBytesAttr().getInt(),
          .cluster = static_cast<int64_t>(kernel.getCluster()),
          .isCooperative = kernel.isCooperative()};
}

int64_t Resources::getRegisterBound() const {
  int64_t sharers = std::max<int64_t>(threads, 1) * (isCooperative ? kPairedBlocks : 1);
  return std::min(kMostRegisters,
                  Target::kRegistersPerMultiprocessor / sharers / kRegisterUnit * kRegisterUnit);
}

int64_t Resources::countBlocksPerMultiprocessor(const Target &target) const {
  int64_t registers = threads * llvm::alignTo(getRegisterBound(), kRegisterUnit);
  if (registers <= 0 || sharedBytes > target.sharedBytesPerBlock || cluster > target.clusterBlocks)
    return 0;
  return std::min(
      {Target::kRegistersPerMultiprocessor / registers, target.threadsPerMultiprocessor / threads,
       target.sharedBytesPerMultiprocessor / (sharedBytes + Target::kReservedSharedBytes)});
}

int64_t Resources::countResidentBlocks(const Target &target) const {
  int64_t each = countBlocksPerMultiprocessor(target);
  if (cluster == 1)
    return each * target.multiprocessors;
  // A group of multiprocessors that holds three clusters of paired blocks may hold only one of
  // single blocks.
  return cluster *
         (each >= kPairedBlocks ? target.residentClusters : each * target.residentClusters / 3);
}

int64_t Resources::getMostSharedBytes(const Target &target) const {
  int64_t running = std::min(blocks, countResidentBlocks(target));
  // Leave room for ever more blocks on a multiprocessor, until as many run as do now.
  Resources larger = *this;
  for (int64_t each = 1;; ++each) {
    larger.sharedBytes =
        std::min(target.sharedBytesPerBlock,
                 target.sharedBytesPerMultiprocessor / each - Target::kReservedSharedBytes);
    if (larger.sharedBytes <= sharedBytes || larger.countResidentBlocks(target) >= running)
      return std::max(larger.sharedBytes, sharedBytes);
  }
}

} // namespace weft

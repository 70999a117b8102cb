#include "Tasks.h"

#include "lib/Planning/StageQueries.h"
#include "weft/Analysis/Intensity.h"

using namespace mlir;

namespace weft {

using llvm::divideCeilSigned;

int64_t cutEvenly(int64_t extent, int64_t parts, int64_t unit) {
  return std::min(extent, alignUp(divideCeilSigned(extent, std::max<int64_t>(parts, 1)), unit));
}

int64_t cutToFit(int64_t extent, int64_t limit, int64_t unit) {
  return cutEvenly(extent, divideCeilSigned(extent, limit), unit);
}

int64_t countTasks(plan::StageOp stage, const Processor &processor) {
  constexpr double kBytesPerCycle = 32, kMostTasks = 64;
  Intensity intensity(stage);
  double cycles = intensity.operations / (kOperationsPerCycle * processor.lanes) +
                  (intensity.readBytes + intensity.writtenBytes) / kBytesPerCycle;
  if (stage.getRecurrent()) {
    // Each step reads all the weights.
    SmallVector<Access, 0> weights = getAccesses(stage);
    llvm::erase_if(weights, [](const Access &access) { return !isWeight(access.buffer); });
    cycles = std::max(cycles / stage.getDomain()[0], countBytesTouched(weights) / kBytesPerCycle);
  }
  return llvm::bit_floor(
      static_cast<uint32_t>(std::clamp(cycles / processor.taskCycles, 1.0, kMostTasks)));
}

double countIdleTasks(int64_t tasks) {
  // Few threads are far commoner than many. They drift apart, so even whole rounds leave a gap.
  double idle = 0, weights = 0;
  for (int64_t threads : {2, 4, 8, 16}) {
    double weight = 1.0 / (threads * threads);
    idle += weight * (alignUp(tasks, threads) - tasks + threads / 2.0);
    weights += weight;
  }
  return idle / weights;
}

SmallVector<int64_t> cutIntoTasks(plan::StageOp stage, int64_t tasks, ArrayRef<int64_t> units) {
  SmallVector<int64_t> extents = plan::getParallelExtents(stage), tile = extents;
  if (stage.getRecurrent())
    tile[0] = 1;
  for (size_t axis : llvm::seq<size_t>(stage.getRecurrent(), units.size())) {
    tile[axis] = cutEvenly(extents[axis], tasks, units[axis]);
    // Cutting the next axis too is worth its cost only if this one gives far too few.
    tasks /= divideCeilSigned(extents[axis], tile[axis]);
  }
  return tile;
}

} // namespace weft

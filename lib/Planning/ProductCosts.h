// What the cost models of products share, whichever instruction multiplies.
#pragma once

#include "Estimates.h"
#include "weft/Planning/ContractionModel.h"

namespace weft {

constexpr int64_t kChunkBytes = 16, kLineBytes = 128;
constexpr int64_t kWarpgroupThreads = 4 * Target::kWarpThreads, kWarpgroupRows = 64;
/// The two mbarriers of a slot.
constexpr int64_t kBarrierBytes = 16;
/// The numbers of parts that K is tried in.
constexpr int64_t kSplits[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64};

/// How much longer L2 takes when each request is for half a line.
constexpr double kHalfLinePenalty = 1.2;
/// Estimates, in cycles, of what TMA adds to a load's latency, and of making the mbarriers.
constexpr double kBulkLatency = 170, kBarrierSetUpCycles = 60;

/// How many such blocks a multiprocessor holds.
int64_t estimateResidentBlocks(const Target &target, int64_t threads, int64_t registers,
                               int64_t sharedBytes);

/// The path that TMA offers such a tile, if any, or else the threads'.
plan::OperandPath preferBoxes(const std::optional<BoxLimits> &boxes, int64_t tileRows,
                              int64_t tileK, plan::OperandPath otherwise);

/// The cycles from a tile's last step to its last store, with `resident` blocks doing alike.
struct TileFinish {
  double estimateEpilogue(int64_t resident) const;
  /// Every block writes its part of a split K. The last one reads them all.
  double estimateHandOver(int64_t resident, int64_t split) const;

  int64_t sums, threads, vector;
  double l2BytesPerCycle;
};

/// The seconds of a product that takes so many cycles if DRAM keeps up.
double overlapWithDram(double cycles, const ContractionProblem &problem, int64_t tileM,
                       const Target &target);

/// The tilings of device/warpgroup_contraction.cuh.
void addWarpgroupTilings(const ContractionProblem &problem, const Target &target,
                         llvm::SmallVectorImpl<ContractionTiling> &tilings);

} // namespace weft

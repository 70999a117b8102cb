#include "ProductCosts.h"

namespace weft {

int64_t estimateResidentBlocks(const Target &target, int64_t threads, int64_t registers,
                               int64_t sharedBytes) {
  constexpr int64_t kRegisterUnit = 8, kMostBlocks = 16;
  int64_t allotted = llvm::alignTo(registers, kRegisterUnit);
  return std::min(
      {target.sharedBytesPerMultiprocessor / (sharedBytes + Target::kReservedSharedBytes),
       Target::kRegistersPerMultiprocessor / (allotted * threads),
       target.threadsPerMultiprocessor / threads, kMostBlocks});
}

plan::OperandPath preferBoxes(const std::optional<BoxLimits> &boxes, int64_t tileRows,
                              int64_t tileK, plan::OperandPath otherwise) {
  return boxes && boxes->admits(tileRows, tileK) ? boxes->path : otherwise;
}

double TileFinish::estimateEpilogue(int64_t resident) const {
  double warpsPerScheduler = 1.0 * resident * threads / Target::kWarpThreads / Target::kSchedulers;
  return Target::kLoadCycles / 2 + 2.0 * resident * sums / l2BytesPerCycle +
         2.0 * sums / threads / vector * kEpilogueInstructions * std::max(warpsPerScheduler, 2.0);
}

double TileFinish::estimateHandOver(int64_t resident, int64_t split) const {
  // A release and then an atomic's round trip, and the sums that a thread has in flight.
  constexpr double kHandOverLatency = 900, kSumsInFlight = 64;
  return kHandOverLatency + 4.0 * (resident + split) * sums / l2BytesPerCycle +
         std::ceil(1.0 * split * sums / threads / kSumsInFlight) * Target::kLoadCycles / 2;
}

double overlapWithDram(double cycles, const ContractionProblem &problem, int64_t tileM,
                       const Target &target) {
  // Operands come from DRAM once, or, if L2 cannot hold them, once for each band of eight tiles.
  int64_t elementBytes = plan::getElementBytes(problem.operandType);
  double lhsBytes = problem.m * problem.k * elementBytes;
  double rhsBytes = problem.n * problem.k * elementBytes;
  if (2 * rhsBytes > target.l2Bytes)
    rhsBytes *= llvm::divideCeilSigned(problem.m, 8 * tileM);
  double dram = problem.batch * (lhsBytes + rhsBytes + problem.m * problem.n * elementBytes) /
                target.dramBytesPerSecond;
  double onChip = cycles / target.cyclesPerSecond;
  return std::max(onChip, dram) + kImperfectOverlap * std::min(onChip, dram);
}

} // namespace weft

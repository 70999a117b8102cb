// Enumerates the tilings that device/matvec.cuh supports, and estimates the time of each.
//
// Each element of the matrix is used only a few times, so the time is that of fetching it. That
// takes enough blocks to draw on all of L2, and enough bytes in flight to cover its latency. Every
// block also fetches the vector, which is what keeps tiles from being one column wide.

#include "weft/Planning/MatVecModel.h"

#include "Estimates.h"
#include "StageQueries.h"

using namespace mlir;

namespace weft {
namespace {

using enum plan::OperandPath;

/// A shuffle and its addition, in cycles.
constexpr double kShuffleLatency = 30;
/// These bound a thread's registers, and the time to compile its unrolled step.
constexpr int64_t kMostSums = 64, kMostProductsPerStep = 512, kMostResultsPerThread = 4;
constexpr int64_t kWarpThreads = Target::kWarpThreads;

int64_t ceilDiv(int64_t a, int64_t b) { return llvm::divideCeilSigned(a, b); }

/// One tile shape applied to a problem. It deals the tile out to threads as the template does.
class Model {
public:
  Model(const MatVecProblem &problem, const Target &target, int64_t tileN, int64_t tileK,
        int64_t warps)
      : problem(problem), target(target), tileN(tileN), tileK(tileK), warps(warps),
        threads(warps * kWarpThreads), lhsBytes(plan::getElementBytes(problem.lhsType)),
        rhsBytes(plan::getElementBytes(problem.rhsType)), tileM(llvm::PowerOf2Ceil(problem.m)),
        slotBytes((tileM * lhsBytes + tileN * rhsBytes) * tileK), steps(ceilDiv(problem.k, tileK)),
        blocks(problem.batch * ceilDiv(problem.n, tileN)) {
    if (problem.rhs == AlongMN) {
      depth = kVectorBytes / lhsBytes;
      columns = kVectorBytes / rhsBytes;
      threadsK = threads * columns / tileN;
      parts = warps;
    } else {
      depth = kVectorBytes / std::max(lhsBytes, rhsBytes);
      threadsK = std::min(tileK / depth, std::max(kWarpThreads, threads / tileN));
      columns = ceilDiv(tileN, threads / threadsK);
      parts = ceilDiv(threadsK, kWarpThreads);
    }
  }

  bool isSupported() const {
    // Eight neighbouring threads must read 128 neighbouring bytes, and a warp whole rows.
    if (problem.rhs == AlongMN && (tileN < 8 * columns || tileN > kWarpThreads * columns))
      return false;
    // So must those that compute the operand write to eight rows.
    if (problem.rhs == Computed && tileN < 8 && problem.n >= 8)
      return false;
    return problem.m * columns <= kMostSums &&
           problem.m * getWeightsPerStep() <= kMostProductsPerStep &&
           problem.m * tileN <= kMostResultsPerThread * threads &&
           getChunksPerThread(tileM, lhsBytes) <= (problem.lhs == Computed ? 4 : 8) &&
           getChunksPerThread(tileN, rhsBytes) <= (problem.rhs == Computed ? 4 : 8);
  }

  void addTilings(SmallVectorImpl<MatVecTiling> &tilings) const {
    for (int64_t slots : {2, 3, 4, 6, 8}) {
      if (getSharedBytes(slots) > target.sharedBytesPerBlock || (slots > 2 && slots > steps))
        break;
      tilings.push_back(
          {.schedule = plan::MatVecAttr::get(problem.lhsType.getContext(), tileN, tileK, warps,
                                             slots, problem.lhs, problem.rhs),
           .blocks = blocks,
           .threads = threads,
           .sharedBytes = getSharedBytes(slots),
           .estimatedSeconds = estimateSeconds(slots)});
    }
  }

private:
  int64_t getWeightsPerStep() const { return ceilDiv(tileK, threadsK * depth) * depth * columns; }
  int64_t getChunksPerThread(int64_t rows, int64_t bytes) const {
    return ceilDiv(rows * tileK * bytes / kVectorBytes, threads);
  }
  int64_t getSharedBytes(int64_t slots) const {
    int64_t cells = problem.m * columns * (threads / threadsK);
    return std::max(slots * slotBytes, parts * cells * 4);
  }

  /// What a thread issues in one step.
  double countInstructions() const {
    double weights = getWeightsPerStep(), inputs = problem.m * weights / columns;
    double instructions = problem.m * weights + (weights + inputs) / depth;
    instructions += (rhsBytes < 4 ? weights : 0) + (lhsBytes < 4 ? inputs : 0);
    for (auto [path, rows, bytes] :
         {std::tuple(problem.lhs, tileM, lhsBytes), std::tuple(problem.rhs, tileN, rhsBytes)})
      instructions +=
          getChunksPerThread(rows, bytes) *
          (path == Computed ? kComputedInstructions * kVectorBytes / bytes : kCopyInstructions);
    return instructions;
  }

  double estimateWave(int64_t slots, double resident) const {
    double l2BytesPerCycle = target.getL2BytesPerCycle(blocks);
    double fetchedBytes = 1.0 * (tileM * lhsBytes + tileN * rhsBytes) * problem.k;
    double l2 = resident * fetchedBytes / l2BytesPerCycle;
    // One warp alone issues every second cycle at best.
    double issueCycles = std::max(std::ceil(resident * warps / Target::kSchedulers), 2.0);
    double issue = steps * (issueCycles * countInstructions() + kStepLatency / resident);
    // Copies are in flight for the steps of the other slots. A computed operand is waited for.
    double latency = 0;
    if (problem.lhs == Computed || problem.rhs == Computed)
      latency = (steps - 1) * Target::kLoadCycles;
    else if (slots < steps)
      latency = steps * Target::kLoadCycles / (slots - 1);
    double busiest = std::max({l2, issue, latency});

    double rounds = llvm::Log2_64(threadsK / parts);
    double finish =
        Target::kLoadCycles / 2 + 2 * kStepLatency +
        rounds * (kShuffleLatency + 2 * issueCycles * problem.m * columns) +
        issueCycles * ceilDiv(problem.m * tileN, threads) * (2 * parts + kEpilogueInstructions);
    return Target::kBlockStartCycles + Target::kLoadCycles + busiest +
           kImperfectOverlap * (l2 + issue + latency - busiest) + finish;
  }

  double estimateSeconds(int64_t slots) const {
    int64_t registers = llvm::alignTo(problem.m * (columns + depth) + 48, 8);
    int64_t limit = std::min({target.sharedBytesPerMultiprocessor /
                                  (getSharedBytes(slots) + Target::kReservedSharedBytes),
                              Target::kRegistersPerMultiprocessor / (registers * threads),
                              target.threadsPerMultiprocessor / threads, int64_t(16)});
    int64_t most = ceilDiv(blocks, target.multiprocessors), fullWaves = most / limit;
    double cycles = fullWaves * estimateWave(slots, limit);
    if (most % limit)
      cycles += estimateWave(slots, most % limit);
    double onChip = cycles / target.cyclesPerSecond;
    double dram = 1.0 * problem.batch * problem.k * (problem.m * lhsBytes + problem.n * rhsBytes) /
                  target.dramBytesPerSecond;
    return std::max(onChip, dram) + kImperfectOverlap * std::min(onChip, dram);
  }

  const MatVecProblem &problem;
  const Target &target;
  int64_t tileN, tileK, warps, threads, lhsBytes, rhsBytes, tileM, slotBytes, steps, blocks;
  /// A thread takes `columns` by `depth` of the matrix at a time, and `threadsK` threads share a
  /// column. Their warps leave `parts` sums of it in shared memory.
  int64_t columns, depth, threadsK, parts;
};

} // namespace

SmallVector<MatVecTiling, 0> rankTilings(const MatVecProblem &problem, const Target &target) {
  assert(problem.m <= kMostMatVecRows && problem.lhs != AlongMN && "not a matrix-vector product");
  // A row of either tile is at least one chunk.
  int64_t leastK = kVectorBytes / std::min(plan::getElementBytes(problem.lhsType),
                                           plan::getElementBytes(problem.rhsType));
  int64_t leastN =
      problem.rhs == AlongMN ? 8 * kVectorBytes / plan::getElementBytes(problem.rhsType) : 1;
  SmallVector<MatVecTiling, 0> tilings;
  for (int64_t n : getTileSides(leastN, 256, problem.n))
    for (int64_t k : getTileSides(leastK, 4096, problem.k))
      for (int64_t warps : {1, 2, 4, 8})
        if (Model model(problem, target, n, k, warps);
            (!problem.threads || problem.threads == warps * kWarpThreads) && model.isSupported())
          model.addTilings(tilings);
  llvm::stable_sort(tilings, [](const MatVecTiling &a, const MatVecTiling &b) {
    return a.estimatedSeconds < b.estimatedSeconds;
  });
  return tilings;
}

} // namespace weft

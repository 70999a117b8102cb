// Enumerates the tilings that device/contraction.cuh supports, and estimates the time of each.
//
// Blocks run in waves. A wave fills its pipeline, takes its steps along K, and finishes its tiles.
// A step lasts as long as the busiest of the multiprocessor's units needs for all resident blocks,
// or as long as one block's own latencies, whichever is more. At batch 1 a product has too few
// tiles to fill the card, so latencies decide, and small tiles and splits of K win.

#include "weft/Planning/ContractionModel.h"

#include "ProductCosts.h"
#include "weft/Analysis/Contraction.h"

#include <algorithm>

using namespace mlir;

namespace weft {
namespace {

/// An estimate of the cycles from one mma to the next on the same sums.
constexpr double kGroupLatency = 35;
/// A thread may have 255. The rest is a margin for error in the estimate.
constexpr int64_t kMaxRegisters = 248;

int64_t ceilDiv(int64_t a, int64_t b) { return llvm::divideCeilSigned(a, b); }

struct Tile {
  int64_t m, n, k, warpsM, warpsN;
};

/// One tile shape applied to a problem.
class Model {
public:
  Model(const ContractionProblem &problem, const Target &target, Tile tile)
      : problem(problem), target(target), tile(tile), tensorCores(!problem.operandType.isF32()),
        elementBytes(plan::getElementBytes(problem.operandType)), warpM(tile.m / tile.warpsM),
        warpN(tile.n / tile.warpsN), warps(tile.warpsM * tile.warpsN),
        threads(warps * Target::kWarpThreads), slotBytes((tile.m + tile.n) * tile.k * elementBytes),
        sumBytes(tile.m * tile.n * 4), allSteps(ceilDiv(problem.k, tile.k)),
        tiles(problem.batch * ceilDiv(problem.m, tile.m) * ceilDiv(problem.n, tile.n)) {}

  bool isSupported() const;
  void addTilings(SmallVectorImpl<ContractionTiling> &tilings) const;

private:
  int64_t getSharedBytes(int64_t slots) const { return std::max(slots * slotBytes, sumBytes); }
  int64_t getChunksPerThread(int64_t rows) const {
    return ceilDiv(rows * tile.k * elementBytes / kChunkBytes, threads);
  }
  int64_t estimateRegisters() const;
  int64_t getResidentLimit(int64_t slots) const;
  double estimateStep(int64_t slots, double resident, double l2BytesPerCycle) const;
  double estimateSeconds(int64_t slots, int64_t split) const;

  const ContractionProblem &problem;
  const Target &target;
  Tile tile;
  bool tensorCores;
  int64_t elementBytes, warpM, warpN, warps, threads, slotBytes, sumBytes, allSteps, tiles;
};

bool Model::isSupported() const {
  if (warpM < 16 || warpN < getNarrowestTile(problem.operandType) ||
      warpM > (tensorCores ? 64 : 32) || warpN > 64 || warps > 8 ||
      (problem.threads && threads != problem.threads))
    return false;
  // These two bound the unrolled main loop, and so the time to compile it.
  if (!tensorCores && warpM * warpN * tile.k > 1024 * Target::kWarpThreads)
    return false;
  for (auto [path, rows] : {std::pair(problem.lhs, tile.m), std::pair(problem.rhs, tile.n)})
    if (getChunksPerThread(rows) > (path == plan::OperandPath::Computed ? 4 : 8))
      return false;
  return estimateRegisters() <= kMaxRegisters;
}

/// Sums, two sets of fragments, and what each operand keeps for its rows.
int64_t Model::estimateRegisters() const {
  int64_t fragments = tensorCores ? (warpM + warpN) / 4 : warpM + warpN / 2;
  auto getLoader = [&](plan::OperandPath path, int64_t rows) {
    return getChunksPerThread(rows) * (path == plan::OperandPath::Computed ? 10 : 3);
  };
  int64_t rounded = problem.operandType.isTF32() ? 8 : 0;
  return warpM * warpN / Target::kWarpThreads + 2 * fragments + rounded +
         getLoader(problem.lhs, tile.m) + getLoader(problem.rhs, tile.n) + 26;
}

int64_t Model::getResidentLimit(int64_t slots) const {
  return estimateResidentBlocks(target, threads, estimateRegisters(), getSharedBytes(slots));
}

/// The cycles in which `resident` blocks on one multiprocessor each take a step.
double Model::estimateStep(int64_t slots, double resident, double l2BytesPerCycle) const {
  double rate = !tensorCores        ? target.f32FmasPerCycle
                : elementBytes == 2 ? target.halfFmasPerCycle
                                    : target.tf32FmasPerCycle;
  // A warp stays on one scheduler, which has a quarter of the arithmetic units.
  double warpsPerScheduler = std::ceil(resident * warps / Target::kSchedulers);
  double warpFmas = warpM * warpN * tile.k;
  double multiply = warpsPerScheduler * warpFmas / (rate / Target::kSchedulers);

  double fragmentBytes = (warpM + warpN) * tile.k * elementBytes;
  // Without ldmatrix, a warp's read of chunks takes two cycles, however many lanes share each.
  double readBytes = tensorCores ? fragmentBytes : (4 * warpM + 2 * warpN) * tile.k * elementBytes;
  double shared = resident * (warps * readBytes + slotBytes) / Target::kSharedBytesPerCycle;

  double instructions = tensorCores ? warpFmas * elementBytes / 4096 : warpFmas / 32;
  instructions += fragmentBytes / 512 + (problem.operandType.isTF32() ? fragmentBytes / 64 : 0);
  bool computes = false;
  for (auto [path, rows] : {std::pair(problem.lhs, tile.m), std::pair(problem.rhs, tile.n)}) {
    bool computed = path == plan::OperandPath::Computed;
    computes |= computed;
    instructions +=
        getChunksPerThread(rows) *
        (computed ? kComputedInstructions * kChunkBytes / elementBytes : kCopyInstructions);
  }
  // One warp alone issues every second cycle at best.
  double issue = std::max(warpsPerScheduler, 2.0) * instructions;
  double l2 = resident * slotBytes / l2BytesPerCycle;
  if (tile.k * elementBytes < kLineBytes && problem.k > tile.k)
    l2 *= kHalfLinePenalty;

  double groups = tensorCores ? tile.k * elementBytes / 32 : 0;
  double alone = std::max(groups * kGroupLatency, warpFmas / (rate / Target::kSchedulers));
  // Copies are in flight for the steps of the other slots. A computed operand is waited for.
  double latency = computes            ? alone + Target::kLoadCycles
                   : slots >= allSteps ? alone
                                       : std::max(alone, Target::kLoadCycles / (slots - 1));

  double busiest = std::max({multiply, shared, issue, l2, latency});
  double others = multiply + shared + issue + l2 + latency - busiest;
  // At its barrier a block does nothing, and only other blocks can use the time.
  return busiest + kImperfectOverlap * others + kStepLatency / resident;
}

double Model::estimateSeconds(int64_t slots, int64_t split) const {
  int64_t blocks = tiles * split, steps = ceilDiv(allSteps, split);
  double l2BytesPerCycle = target.getL2BytesPerCycle(blocks);
  TileFinish tileFinish{tile.m * tile.n, threads, problem.vector, l2BytesPerCycle};

  auto estimateWave = [&](int64_t resident) {
    double fill =
        Target::kBlockStartCycles + Target::kLoadCycles + resident * slotBytes / l2BytesPerCycle;
    double finish = tileFinish.estimateEpilogue(resident) +
                    (split > 1 ? tileFinish.estimateHandOver(resident, split) : 0);
    return fill + steps * estimateStep(slots, resident, l2BytesPerCycle) + finish;
  };
  int64_t most = ceilDiv(blocks, target.multiprocessors), limit = getResidentLimit(slots);
  int64_t fullWaves = most / limit;
  double cycles = fullWaves * estimateWave(limit);
  if (most % limit)
    cycles += estimateWave(most % limit);
  return overlapWithDram(cycles, problem, tile.m, target);
}

void Model::addTilings(SmallVectorImpl<ContractionTiling> &tilings) const {
  for (int64_t split : kSplits) {
    // Splitting only serves to occupy idle multiprocessors.
    if (split > 1 && (split > allSteps || tiles * split > 4 * target.multiprocessors))
      break;
    for (int64_t slots : {2, 3, 4, 6}) {
      if (getSharedBytes(slots) > target.sharedBytesPerBlock ||
          (slots > 2 && slots > ceilDiv(allSteps, split)))
        break;
      tilings.push_back(
          {.schedule = plan::ContractionAttr::get(
               problem.operandType.getContext(), tile.m, tile.n, tile.k, tile.warpsM, tile.warpsN,
               slots, split, problem.lhs, problem.rhs, problem.vector, nullptr),
           .tiles = tiles * split,
           .blocks = tiles * split,
           .threads = threads,
           .sharedBytes = getSharedBytes(slots),
           .partialElements = split > 1 ? tiles * split * tile.m * tile.n : 0,
           .counterElements = split > 1 ? tiles : 0,
           .estimatedSeconds = estimateSeconds(slots, split)});
    }
  }
}

} // namespace

SmallVector<int64_t> getTileSides(int64_t least, int64_t most, int64_t extent) {
  SmallVector<int64_t> sides{least};
  while (sides.back() < std::min(most, extent))
    sides.push_back(2 * sides.back());
  return sides;
}

SmallVector<ContractionTiling, 0> rankTilings(const ContractionProblem &problem,
                                              const Target &target) {
  assert(problem.batch > 0 && problem.m > 0 && problem.n > 0 && problem.k > 0 && "empty product");
  int64_t elementBytes = plan::getElementBytes(problem.operandType);
  SmallVector<ContractionTiling, 0> tilings;
  // Each warp needs 16 rows or so, so a block of a given size may need more than there are.
  for (int64_t m : getTileSides(16, 256, std::max(problem.m, problem.threads / 2)))
    for (int64_t n : getTileSides(getNarrowestTile(problem.operandType), 256, problem.n))
      for (int64_t k : getTileSides(64 / elementBytes, 256 / elementBytes, problem.k))
        for (int64_t warpsM : {1, 2, 4, 8})
          for (int64_t warpsN : {1, 2, 4, 8})
            if (Model model(problem, target, {m, n, k, warpsM, warpsN}); model.isSupported())
              model.addTilings(tilings);
  if (target.hasWarpgroups() && elementBytes == 2)
    addWarpgroupTilings(problem, target, tilings);
  llvm::stable_sort(tilings, [](const ContractionTiling &a, const ContractionTiling &b) {
    return a.estimatedSeconds < b.estimatedSeconds;
  });
  return tilings;
}

int64_t getRowsSharedBytes(plan::StageOp stage, plan::RowsAttr schedule) {
  if (schedule.getThreadsPerRow() <= Target::kWarpThreads)
    return 0;
  // Each reduced value has a cell of eight bytes for each warp.
  int64_t values = 0;
  for (te::ComputeOp op : stage.getComputes())
    values += op.isReduction() ? op.getNumResults() : 0;
  return values * schedule.getThreadsPerRow() * schedule.getRowsPerBlock() / Target::kWarpThreads *
         8;
}

} // namespace weft

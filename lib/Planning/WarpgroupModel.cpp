// Enumerates the tilings that device/warpgroup_contraction.cuh supports, and estimates the time of
// each in the terms of ContractionModel.cpp.
//
// Copies and products are asynchronous here, so a step lasts little longer than its busiest unit
// needs. For small tiles that is L2 or shared memory, since every wgmma reads both its operands.

#include "ProductCosts.h"

using namespace mlir;

namespace weft {
namespace {

/// Estimates, in cycles: from a full slot to its first products, and a load from a peer's memory.
constexpr double kProductLatency = 100, kPeerLoadCycles = 200;
/// The share of the other units' work that does not hide behind the busiest one's.
constexpr double kAsynchronousOverlap = 0.05;

constexpr int64_t kElementBytes = 2, kMostSumsPerThread = 128;
/// A persistent block stages its sums a band of columns at a time, beside its slots.
constexpr int64_t kBandBytes = 32 << 10;

int64_t ceilDiv(int64_t a, int64_t b) { return llvm::divideCeilSigned(a, b); }

struct Tile {
  int64_t m, n, k, warpgroups;
  bool isSwapped;
};

struct Pipeline {
  int64_t slots, split = 1;
  bool sumsInCluster = false, isPersistent = false;
  int64_t multicast = 1;

  int64_t getCluster() const { return sumsInCluster ? split : multicast; }
};

/// One tile shape applied to a problem.
class Model {
public:
  Model(const ContractionProblem &problem, const Target &target, Tile tile)
      : problem(problem), target(target), tile(tile),
        lhs(preferBoxes(problem.lhsBoxes, tile.m, tile.k, problem.lhs)),
        rhs(preferBoxes(problem.rhsBoxes, tile.n, tile.k, problem.rhs)),
        isMerged(problem.threads > 0), isAllBulk(plan::isBulk(lhs) && plan::isBulk(rhs)),
        consumers(tile.warpgroups * kWarpgroupThreads), sums(tile.m * tile.n),
        slotBytes((tile.m + tile.n) * tile.k * kElementBytes), allSteps(ceilDiv(problem.k, tile.k)),
        tilesM(ceilDiv(problem.m, tile.m)),
        tiles(problem.batch * tilesM * ceilDiv(problem.n, tile.n)) {}

  bool isSupported() const;
  void addTilings(SmallVectorImpl<ContractionTiling> &tilings) const;

private:
  /// Whether the consumers need registers from the producers, who must then be a whole warpgroup.
  bool borrowsRegisters() const {
    return tile.warpgroups > 1 && sums / consumers == kMostSumsPerThread;
  }
  int64_t getProducers() const {
    return isMerged                           ? 0
           : isAllBulk && !borrowsRegisters() ? Target::kWarpThreads
                                              : kWarpgroupThreads;
  }
  bool computes() const { return llvm::is_contained({lhs, rhs}, plan::OperandPath::Computed); }
  /// The sum of `weigh(path)` over the chunks that one thread brings in for a step.
  template <typename Weigh>
  int64_t sumOverChunks(Weigh weigh) const {
    int64_t total = 0;
    for (auto [path, rows] : {std::pair(lhs, tile.m), std::pair(rhs, tile.n)})
      if (!plan::isBulk(path))
        total +=
            weigh(path) * ceilDiv(rows * tile.k * kElementBytes / kChunkBytes, kWarpgroupThreads);
    return total;
  }
  int64_t estimateLoaderRegisters() const {
    return sumOverChunks([](auto path) { return path == plan::OperandPath::Computed ? 10 : 3; });
  }

  int64_t getSharedBytes(const Pipeline &pipeline) const;
  int64_t getMultiprocessors(const Pipeline &pipeline) const;
  int64_t getResidentLimit(const Pipeline &pipeline) const;
  double estimateStep(const Pipeline &pipeline, double resident, double l2BytesPerCycle) const;
  double estimateFinish(const Pipeline &pipeline, int64_t resident, double l2BytesPerCycle) const;
  double estimateSeconds(const Pipeline &pipeline) const;
  void add(const Pipeline &pipeline, SmallVectorImpl<ContractionTiling> &tilings) const;

  const ContractionProblem &problem;
  const Target &target;
  Tile tile;
  plan::OperandPath lhs, rhs;
  bool isMerged, isAllBulk;
  int64_t consumers, sums, slotBytes, allSteps, tilesM, tiles;
};

bool Model::isSupported() const {
  // This bounds the loader's registers, and its unrolled code.
  constexpr int64_t kMostLoaderRegisters = 48;
  if (sums / consumers > kMostSumsPerThread || (isMerged && consumers != problem.threads) ||
      (sums / consumers == kMostSumsPerThread && computes()))
    return false;
  return estimateLoaderRegisters() <= kMostLoaderRegisters;
}

int64_t Model::getSharedBytes(const Pipeline &pipeline) const {
  int64_t ring = pipeline.slots * slotBytes, staged = sums * 4;
  return (pipeline.isPersistent ? ring + std::min(staged, kBandBytes) : std::max(ring, staged)) +
         pipeline.slots * kBarrierBytes;
}

/// No cluster straddles two groups of multiprocessors, so large ones leave a few idle.
int64_t Model::getMultiprocessors(const Pipeline &pipeline) const {
  return pipeline.getCluster() > 2 ? target.residentClusters * target.clusterBlocks / 2
                                   : target.multiprocessors;
}

int64_t Model::getResidentLimit(const Pipeline &pipeline) const {
  constexpr int64_t kOtherRegisters = 56;
  int64_t held = sums / consumers, loading = estimateLoaderRegisters();
  int64_t registers = kOtherRegisters + (isMerged ? held + loading : std::max(held, loading));
  return std::max<int64_t>(1, estimateResidentBlocks(target, consumers + getProducers(), registers,
                                                     getSharedBytes(pipeline)));
}

/// The cycles in which `resident` blocks on one multiprocessor each take a step.
double Model::estimateStep(const Pipeline &pipeline, double resident,
                           double l2BytesPerCycle) const {
  double products = 1.0 * sums * tile.k / target.warpgroupFmasPerCycle;
  auto [tall, wide] = tile.isSwapped ? std::pair(tile.n, tile.m) : std::pair(tile.m, tile.n);
  double readBytes = 1.0 * tall / kWarpgroupRows * (kWarpgroupRows + wide) * tile.k * kElementBytes;
  double shared = resident * (readBytes + slotBytes) / Target::kSharedBytesPerCycle;

  double l2 = resident * (tile.m + 1.0 * tile.n / pipeline.multicast) * tile.k * kElementBytes /
              l2BytesPerCycle;
  if (tile.k * kElementBytes < kLineBytes && problem.k > tile.k)
    l2 *= kHalfLinePenalty;
  // One warp alone issues every second cycle at best.
  double issue = std::max(resident, 2.0) * sumOverChunks([](plan::OperandPath path) {
                   return int64_t(path == plan::OperandPath::Computed
                                      ? kComputedInstructions * kChunkBytes / kElementBytes
                                      : kCopyInstructions);
                 });

  // A slot is refilled once the products of the next one have started.
  double load = Target::kLoadCycles + (isAllBulk ? kBulkLatency : 0);
  double waiting = computes() ? load
                   : pipeline.slots >= ceilDiv(allSteps, pipeline.split)
                       ? 0
                       : load / (pipeline.slots - 1);
  double latency = std::max(waiting, kProductLatency);

  double multiply = resident * products, busiest = std::max({multiply, shared, l2, issue, latency});
  double others = multiply + shared + l2 + issue + latency - busiest;
  // Warps that fill their own slots meet at each step.
  return busiest + (isAllBulk ? kAsynchronousOverlap : kImperfectOverlap) * others +
         (isMerged ? kStepLatency / resident : 0);
}

double Model::estimateFinish(const Pipeline &pipeline, int64_t resident,
                             double l2BytesPerCycle) const {
  TileFinish finish{sums, consumers, problem.vector, l2BytesPerCycle};
  if (!pipeline.sumsInCluster)
    return kProductLatency + finish.estimateEpilogue(resident) +
           (pipeline.split > 1 ? finish.estimateHandOver(resident, pipeline.split) : 0);
  // A block reads a tile's worth in all, and finishes its own share.
  finish.sums /= pipeline.split;
  return kProductLatency + target.clusterBarrierSeconds * target.cyclesPerSecond + kPeerLoadCycles +
         4.0 * resident * sums / l2BytesPerCycle + finish.estimateEpilogue(resident);
}

double Model::estimateSeconds(const Pipeline &pipeline) const {
  int64_t parts = tiles * pipeline.split, steps = ceilDiv(allSteps, pipeline.split);
  double l2BytesPerCycle = target.getL2BytesPerCycle(parts);
  auto estimateFill = [&](int64_t resident) {
    return Target::kBlockStartCycles + kBarrierSetUpCycles + Target::kLoadCycles +
           (isAllBulk ? kBulkLatency : 0) + resident * slotBytes / l2BytesPerCycle +
           (pipeline.multicast > 1 ? target.clusterBarrierSeconds * target.cyclesPerSecond : 0);
  };
  auto estimateWave = [&](int64_t resident) {
    return (pipeline.isPersistent ? 0 : estimateFill(resident)) +
           steps * estimateStep(pipeline, resident, l2BytesPerCycle) +
           estimateFinish(pipeline, resident, l2BytesPerCycle);
  };
  int64_t most = ceilDiv(parts, getMultiprocessors(pipeline)), limit = getResidentLimit(pipeline);
  int64_t fullWaves = most / limit;
  double cycles = fullWaves * estimateWave(limit) +
                  (most % limit ? estimateWave(most % limit) : 0) +
                  (pipeline.isPersistent ? estimateFill(limit) : 0);
  return overlapWithDram(cycles, problem, tile.m, target);
}

void Model::add(const Pipeline &pipeline, SmallVectorImpl<ContractionTiling> &tilings) const {
  int64_t parts = tiles * pipeline.split;
  int64_t resident = getResidentLimit(pipeline) * target.multiprocessors;
  if (getSharedBytes(pipeline) > target.sharedBytesPerBlock ||
      (pipeline.isPersistent && parts <= resident))
    return;
  MLIRContext *context = problem.operandType.getContext();
  auto warpgroups =
      plan::WarpgroupsAttr::get(context, getProducers(), tile.isSwapped, pipeline.isPersistent,
                                pipeline.multicast, pipeline.sumsInCluster);
  int64_t warps = consumers / Target::kWarpThreads;
  bool handsOver = pipeline.split > 1 && !pipeline.sumsInCluster;
  tilings.push_back(
      {.schedule = plan::ContractionAttr::get(
           context, tile.m, tile.n, tile.k, tile.isSwapped ? 1 : warps, tile.isSwapped ? warps : 1,
           pipeline.slots, pipeline.split, lhs, rhs, problem.vector, warpgroups),
       .tiles = parts,
       .blocks = pipeline.isPersistent ? resident : parts,
       .cluster = pipeline.getCluster(),
       .threads = consumers + getProducers(),
       .sharedBytes = getSharedBytes(pipeline),
       .partialElements = handsOver ? parts * sums : 0,
       .counterElements = handsOver ? tiles : 0,
       .estimatedSeconds = estimateSeconds(pipeline)});
}

void Model::addTilings(SmallVectorImpl<ContractionTiling> &tilings) const {
  // Neighbouring tiles are in one column only if each column has an even number.
  bool canMulticast = !isMerged && isAllBulk && rhs != plan::OperandPath::Im2col &&
                      tilesM % 2 == 0 && tiles >= target.multiprocessors;
  for (int64_t slots : {2, 3, 4, 6, 8}) {
    for (int64_t split : kSplits) {
      // Splitting only serves to occupy idle multiprocessors.
      if ((split > 1 && (split > allSteps || tiles * split > 2 * target.multiprocessors)) ||
          (slots > 2 && slots > ceilDiv(allSteps, split)))
        break;
      bool fitsCluster = !isMerged && split > 1 && split <= target.clusterBlocks &&
                         llvm::has_single_bit<uint64_t>(split);
      add({.slots = slots, .split = split, .sumsInCluster = fitsCluster}, tilings);
      if (split == 1 && canMulticast)
        add({.slots = slots, .multicast = 2}, tilings);
    }
    if (isMerged || tile.isSwapped)
      continue;
    add({.slots = slots, .isPersistent = true}, tilings);
    if (canMulticast)
      add({.slots = slots, .isPersistent = true, .multicast = 2}, tilings);
  }
}

} // namespace

void addWarpgroupTilings(const ContractionProblem &problem, const Target &target,
                         SmallVectorImpl<ContractionTiling> &tilings) {
  constexpr int64_t kNarrowest = 16, kWidest = 256;
  for (bool isSwapped : {false, true}) {
    auto [down, across] =
        isSwapped ? std::pair(problem.n, problem.m) : std::pair(problem.m, problem.n);
    // A warpgroup takes one or two wgmmas' rows. Swapping only serves tiles that have fewer.
    for (int64_t tall : getTileSides(kWarpgroupRows, 4 * kWarpgroupRows, down))
      for (int64_t wide :
           getTileSides(kNarrowest, isSwapped ? kWarpgroupRows / 2 : kWidest, across))
        for (int64_t k : getTileSides(32, 128, problem.k))
          for (int64_t warpgroups : {1, 2}) {
            Model model(
                problem, target,
                {isSwapped ? wide : tall, isSwapped ? tall : wide, k, warpgroups, isSwapped});
            int64_t rows = tall / warpgroups;
            if ((rows == kWarpgroupRows || rows == 2 * kWarpgroupRows) && model.isSupported())
              model.addTilings(tilings);
          }
  }
}

} // namespace weft

// Enumerates the tilings of an attention, and estimates the time of each as ContractionModel.cpp
// does for a product: blocks run in waves, and a step lasts as long as its busiest unit needs.
//
// Every warp reads all of its keys and values from shared memory, and every block from L2, so large
// tiles of queries move the least. At batch 1 they leave multiprocessors idle, and small tiles win,
// with warps that share out the keys.

#include "weft/Planning/AttentionModel.h"

#include "ProductCosts.h"

using namespace mlir;

namespace weft {
namespace {

// Estimates, in cycles, that are taken to hold for every target.
/// A barrier, two chains of mma, and the shuffles and powers between them.
constexpr double kSoftmaxLatency = 350;
/// Instructions of a thread for a score.
constexpr double kSoftmaxInstructions = 6;
/// The share of the other units' work that does not hide behind the busiest one's. It is more than
/// a contraction's, since a warp's softmax waits for its own products.
constexpr double kSerialShare = 0.25;

constexpr int64_t kBlockSide = 16, kFewestSlots = 2;
/// A thread may have 255. The rest is a margin for error in the estimate.
constexpr int64_t kMaxRegisters = 232;
/// A thread's f32 multiply-adds in one step. It bounds the unrolled loop, and the time to compile
/// it.
constexpr int64_t kMaxScalarFmas = 1024;

int64_t ceilDiv(int64_t a, int64_t b) { return llvm::divideCeilSigned(a, b); }

/// `warpsM` by `parts` warps, each of which takes `warpM` queries and `warpKeys` keys at a time.
struct Tile {
  int64_t warpsM, parts, warpM, warpKeys;
  bool byWarpgroups = false;
};

class Model {
public:
  Model(const AttentionProblem &problem, const Target &target, Tile tile)
      : problem(problem), target(target), tile(tile), tensorCores(!problem.operandType.isF32()),
        elementBytes(plan::getElementBytes(problem.operandType)), warps(tile.warpsM * tile.parts),
        threads(warps * Target::kWarpThreads), tileM(tile.warpsM * tile.warpM),
        tileKeys(tile.parts * tile.warpKeys),
        depth(llvm::alignTo(problem.depth, problem.operandType.isTF32() ? 8 : kBlockSide)),
        n(llvm::alignTo(problem.n, kBlockSide)), steps(ceilDiv(problem.keys, tileKeys)),
        tiles(problem.batch * ceilDiv(problem.m, tileM)), queryPath(problem.queryPath),
        keyPath(problem.keyPath), valuePath(problem.valuePath) {
    // A lane takes f32 queries from their tile in chunks along the depth.
    if (!tensorCores && queryPath == plan::OperandPath::AlongMN)
      queryPath = plan::OperandPath::Computed;
    if (!tile.byWarpgroups)
      return;
    n = llvm::PowerOf2Ceil(n);
    int64_t tileDepth = llvm::PowerOf2Ceil(depth);
    queryPath = preferBoxes(problem.queryBoxes, tileM, tileDepth, queryPath);
    keyPath = preferBoxes(problem.keyBoxes, tileKeys, tileDepth, keyPath);
    valuePath = preferBoxes(problem.valueBoxes, n, tileKeys, valuePath);
    bool isAllBulk = llvm::all_of(std::array{queryPath, keyPath, valuePath}, plan::isBulk);
    producers = problem.threads ? 0 : isAllBulk ? Target::kWarpThreads : kWarpgroupThreads;
  }

  bool isSupported() const;
  int64_t estimateRegisters() const;
  void addTilings(SmallVectorImpl<AttentionTiling> &tilings) const;

private:
  /// A tile's sides in shared memory are powers of two.
  int64_t getTileBytes(int64_t rows, int64_t side) const {
    return rows * llvm::PowerOf2Ceil(side) * elementBytes;
  }
  int64_t getChunksPerThread(plan::OperandPath path, int64_t side) const {
    int64_t chunks = plan::isBulk(path) ? 0 : getTileBytes(tileKeys, side) / kChunkBytes;
    return ceilDiv(chunks, producers ? producers : threads);
  }
  int64_t getSharedBytes(int64_t slots) const;
  double estimateStep(int64_t slots, double resident, double l2BytesPerCycle) const;
  double estimateSeconds(int64_t slots) const;

  const AttentionProblem &problem;
  const Target &target;
  Tile tile;
  bool tensorCores;
  int64_t elementBytes, warps, threads, tileM, tileKeys, depth, n, steps, tiles, producers = 0;
  plan::OperandPath queryPath, keyPath, valuePath;
};

int64_t Model::getSharedBytes(int64_t slots) const {
  int64_t slot = std::max(getTileBytes(tileM, depth),
                          getTileBytes(tileKeys, depth) + getTileBytes(tileKeys, n));
  // Each part stages its sums, greatest scores and totals in f32.
  int64_t scratch = tile.parts * tileM * (llvm::PowerOf2Ceil(n) + 2) * 4;
  return std::max(slots * slot, scratch) + (tile.byWarpgroups ? slots * kBarrierBytes : 0);
}

/// Queries, sums, scores with what their map loads, and each operand's addresses or elements.
int64_t Model::estimateRegisters() const {
  auto getLoader = [&](plan::OperandPath path, int64_t side) {
    return getChunksPerThread(path, side) * (path == plan::OperandPath::Computed ? 10 : 3);
  };
  int64_t perQuery = depth * elementBytes / 4 + n + tile.warpKeys * (1 + problem.scoreWords);
  // Without tensor cores a lane also has a square of 16 operands, and four scores of each query.
  int64_t square = tensorCores ? 0 : 16 + tile.warpM / 2;
  int64_t held = tile.warpM * perQuery / Target::kWarpThreads + square;
  int64_t loading = getLoader(keyPath, depth) + getLoader(valuePath, n);
  return (producers ? std::max(held, loading) : held + loading) + 48;
}

bool Model::isSupported() const {
  // The template cuts the keys only when every warp has the fewest queries.
  if (warps > 8 || (problem.threads && threads != problem.threads) ||
      (tile.parts > 1 && tile.warpM > kBlockSide))
    return false;
  if (getSharedBytes(kFewestSlots) > target.sharedBytesPerBlock)
    return false;
  // Three warpgroups leave each thread 168 registers, and a producer warp counts as one.
  constexpr int64_t kMaxCrowdedRegisters = 152;
  if (tile.byWarpgroups)
    return estimateRegisters() <= (warps > 4 && producers ? kMaxCrowdedRegisters : kMaxRegisters);
  // A warp with 8 keys wastes half of each ldmatrix, which is worth it only to fit a long head.
  if (tensorCores)
    return tile.warpKeys >= kBlockSide || (elementBytes == 4 && std::max(depth, n) > 64);
  return tile.warpM * tile.warpKeys * (depth + n) <= kMaxScalarFmas * Target::kWarpThreads;
}

/// The cycles in which `resident` blocks on one multiprocessor each take a step.
double Model::estimateStep(int64_t slots, double resident, double l2BytesPerCycle) const {
  double tensorRate = tile.byWarpgroups   ? target.warpgroupFmasPerCycle
                      : elementBytes == 2 ? target.halfFmasPerCycle
                                          : target.tf32FmasPerCycle;
  double rate = tensorCores ? tensorRate : target.f32FmasPerCycle;
  double warpsPerScheduler = std::ceil(resident * warps / Target::kSchedulers);
  double scores = tile.warpM * tile.warpKeys, fmas = scores * (depth + n);
  double multiply = warpsPerScheduler * fmas / (rate / Target::kSchedulers);

  double fragmentBytes = tile.warpKeys * (depth + n) * elementBytes;
  double slotBytes = tile.parts * fragmentBytes;
  // Without ldmatrix a read of four chunks takes two cycles, and four scores take seven shuffles.
  double reads = fragmentBytes / (4 * kChunkBytes), shuffles = 7 * scores / Target::kWarpThreads;
  double readCycles =
      tensorCores ? fragmentBytes / Target::kSharedBytesPerCycle : 2 * reads + shuffles;
  double readers = tile.byWarpgroups ? 1.0 * threads / kWarpgroupThreads : warps;
  double shared = resident * (readers * readCycles + slotBytes / Target::kSharedBytesPerCycle);
  double l2 = resident * slotBytes / l2BytesPerCycle;

  double fragmentInstructions = fragmentBytes / (elementBytes == 2 ? 512 : 56);
  double instructions = tile.byWarpgroups ? 0
                        : tensorCores     ? fmas * elementBytes / 4096 + fragmentInstructions
                                          : fmas / Target::kWarpThreads + reads + 2 * shuffles;
  instructions +=
      (scores * (kSoftmaxInstructions + problem.scoreOps) + tile.warpM * n) / Target::kWarpThreads;
  double latency = slots > steps ? 0 : Target::kLoadCycles / (slots - 1);
  for (auto [path, side] : {std::pair(keyPath, depth), std::pair(valuePath, n)}) {
    bool computed = path == plan::OperandPath::Computed;
    instructions +=
        getChunksPerThread(path, side) *
        (computed ? kComputedInstructions * kChunkBytes / elementBytes : kCopyInstructions);
    latency = computed ? Target::kLoadCycles : latency;
  }
  // One warp alone issues every second cycle at best.
  double issue = std::max(warpsPerScheduler, 2.0) * instructions;

  double busiest = std::max({multiply, shared, issue, l2, latency});
  double others = multiply + shared + issue + l2 + latency - busiest;
  return busiest + kSerialShare * others + kSoftmaxLatency / std::max(resident, 1.0);
}

double Model::estimateSeconds(int64_t slots) const {
  double l2BytesPerCycle = target.getL2BytesPerCycle(tiles);
  auto estimateWave = [&](double resident) {
    double fill =
        Target::kBlockStartCycles + Target::kLoadCycles +
        (tile.byWarpgroups ? kBarrierSetUpCycles + kBulkLatency : 0) +
        resident * (tileM * depth + tileKeys * (depth + n)) * elementBytes / l2BytesPerCycle;
    double finish =
        Target::kLoadCycles / 2 + kEpilogueInstructions * tile.parts * tileM * n / threads *
                                      std::max(resident * warps / Target::kSchedulers, 2.0) / 2;
    return fill + steps * estimateStep(slots, resident, l2BytesPerCycle) + finish;
  };
  int64_t limit =
      std::max<int64_t>(1, estimateResidentBlocks(target, threads + producers, estimateRegisters(),
                                                  getSharedBytes(slots)));
  int64_t most = ceilDiv(tiles, target.multiprocessors), fullWaves = most / limit;
  double cycles = fullWaves * estimateWave(limit) + (most % limit ? estimateWave(most % limit) : 0);

  double dram = 1.0 * problem.batch * (problem.m + problem.keys) * (problem.depth + problem.n) *
                elementBytes / target.dramBytesPerSecond;
  return std::max(cycles / target.cyclesPerSecond, dram);
}

void Model::addTilings(SmallVectorImpl<AttentionTiling> &tilings) const {
  MLIRContext *context = problem.operandType.getContext();
  auto warpgroups = !tile.byWarpgroups
                        ? nullptr
                        : plan::WarpgroupsAttr::get(context, producers, /*swapped=*/false,
                                                    /*persistent=*/false, /*multicast=*/1,
                                                    /*sums_in_cluster=*/false);
  // The queries take a slot too.
  for (int64_t slots = kFewestSlots; slots <= std::min<int64_t>(steps + 1, 4); ++slots) {
    if (getSharedBytes(slots) > target.sharedBytesPerBlock)
      break;
    tilings.push_back(
        {.schedule = plan::AttentionAttr::get(context, tileM, tileKeys, warps, slots, queryPath,
                                              keyPath, valuePath, problem.vector, warpgroups),
         .blocks = tiles,
         .threads = threads + producers,
         .sharedBytes = getSharedBytes(slots),
         .multiplyAdds = 1.0 * tiles * tileM * steps * tileKeys * (depth + n),
         .estimatedSeconds = estimateSeconds(slots)});
  }
}

} // namespace

SmallVector<AttentionTiling, 0> rankTilings(const AttentionProblem &problem, const Target &target) {
  SmallVector<Model, 0> models;
  int64_t fewestRegisters = std::numeric_limits<int64_t>::max();
  auto consider = [&](Tile tile) {
    if (Model model(problem, target, tile); model.isSupported()) {
      models.push_back(model);
      fewestRegisters = std::min(fewestRegisters, model.estimateRegisters());
    }
  };
  for (int64_t warpsM : {1, 2, 4, 8})
    for (int64_t parts : {1, 2, 4})
      for (int64_t warpM : {16, 32})
        for (int64_t warpKeys : {8, 16, 32, 64})
          consider({warpsM, parts, warpM, warpKeys});
  // A part of the keys is a whole number of swizzled lines, whichever way they lie. A shorter head
  // would make a group of one wgmma, to which ptxas adds a wait and a warning.
  if (target.hasWarpgroups() && plan::getElementBytes(problem.operandType) == 2 &&
      std::min(problem.depth, problem.n) > kBlockSide)
    for (auto [warpsM, parts] : {std::pair(4, 1), std::pair(8, 1), std::pair(4, 2)})
      for (int64_t warpKeys : getTileSides(parts > 1 ? 64 : 32, 128, problem.keys))
        consider({warpsM, parts, kBlockSide, warpKeys, /*byWarpgroups=*/true});

  // The leanest tile is the last resort, however many loads the map of the scores has.
  SmallVector<AttentionTiling, 0> tilings;
  for (const Model &model : models)
    if (model.estimateRegisters() <= std::max(kMaxRegisters, fewestRegisters))
      model.addTilings(tilings);
  llvm::stable_sort(tilings, [](const AttentionTiling &a, const AttentionTiling &b) {
    return a.estimatedSeconds < b.estimatedSeconds;
  });
  return tilings;
}

} // namespace weft

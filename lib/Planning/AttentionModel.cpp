// Enumerates the tilings of an attention, and estimates the time of each as ContractionModel.cpp
// does for a product: blocks run in waves, and a step lasts as long as its busiest unit needs.
//
// Every warp reads all of its keys and values from shared memory, and every block from L2, so large
// tiles of queries move the least. At batch 1 they leave multiprocessors idle, and small tiles win,
// with warps that share out the keys.

#include "weft/Planning/AttentionModel.h"

using namespace mlir;

namespace weft {
namespace {

// Estimates, in cycles, that are taken to hold for every target.
/// A barrier, two chains of mma, and the shuffles and powers between them.
constexpr double kStepLatency = 350;
// Instructions of a thread: for a score, for a copied chunk, and for any other element.
constexpr double kSoftmaxInstructions = 6, kCopyInstructions = 6, kElementInstructions = 8;
/// The share of the other units' work that does not hide behind the busiest one's.
constexpr double kImperfectOverlap = 0.25;

constexpr int64_t kChunkBytes = 16, kBlockSide = 16, kFewestSlots = 2;
/// A thread may have 255. The rest is a margin for error in the estimate.
constexpr int64_t kMaxRegisters = 232;
/// A thread's f32 multiply-adds in one step. It bounds the unrolled loop, and the time to compile
/// it.
constexpr int64_t kMaxScalarFmas = 1024;

int64_t ceilDiv(int64_t a, int64_t b) { return llvm::divideCeilSigned(a, b); }

/// `warpsM` by `parts` warps, each of which takes `warpM` queries and `warpKeys` keys at a time.
struct Tile {
  int64_t warpsM, parts, warpM, warpKeys;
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
        tiles(problem.batch * ceilDiv(problem.m, tileM)) {}

  bool isSupported() const;
  int64_t estimateRegisters() const;
  void addTilings(SmallVectorImpl<AttentionTiling> &tilings) const;

private:
  /// A tile's sides in shared memory are powers of two.
  int64_t getTileBytes(int64_t rows, int64_t side) const {
    return rows * llvm::PowerOf2Ceil(side) * elementBytes;
  }
  int64_t getChunksPerThread(int64_t side) const {
    return ceilDiv(getTileBytes(tileKeys, side) / kChunkBytes, threads);
  }
  int64_t getSharedBytes(int64_t slots) const;
  double estimateStep(int64_t slots, double resident, double l2BytesPerCycle) const;
  double estimateSeconds(int64_t slots) const;

  const AttentionProblem &problem;
  const Target &target;
  Tile tile;
  bool tensorCores;
  int64_t elementBytes, warps, threads, tileM, tileKeys, depth, n, steps, tiles;
};

int64_t Model::getSharedBytes(int64_t slots) const {
  int64_t slot = std::max(getTileBytes(tileM, depth),
                          getTileBytes(tileKeys, depth) + getTileBytes(tileKeys, n));
  // Each part stages its sums, greatest scores and totals in f32.
  int64_t scratch = tile.parts * tileM * (llvm::PowerOf2Ceil(n) + 2) * 4;
  return std::max(slots * slot, scratch);
}

/// Queries, sums, scores with what their map loads, and each operand's addresses or elements.
int64_t Model::estimateRegisters() const {
  auto getLoader = [&](plan::OperandPath path, int64_t side) {
    return getChunksPerThread(side) * (path == plan::OperandPath::Computed ? 10 : 3);
  };
  int64_t perQuery = depth * elementBytes / 4 + n + tile.warpKeys * (1 + problem.scoreWords);
  // Without tensor cores a lane also has a square of 16 operands, and four scores of each query.
  int64_t square = tensorCores ? 0 : 16 + tile.warpM / 2;
  return tile.warpM * perQuery / Target::kWarpThreads + square + getLoader(problem.keyPath, depth) +
         getLoader(problem.valuePath, n) + 48;
}

bool Model::isSupported() const {
  // The template cuts the keys only when every warp has the fewest queries.
  if (warps > 8 || (problem.threads && threads != problem.threads) ||
      (tile.parts > 1 && tile.warpM > kBlockSide))
    return false;
  if (getSharedBytes(kFewestSlots) > target.sharedBytesPerBlock)
    return false;
  // A warp with 8 keys wastes half of each ldmatrix, which is worth it only to fit a long head.
  if (tensorCores)
    return tile.warpKeys >= kBlockSide || (elementBytes == 4 && std::max(depth, n) > 64);
  return tile.warpM * tile.warpKeys * (depth + n) <= kMaxScalarFmas * Target::kWarpThreads;
}

/// The cycles in which `resident` blocks on one multiprocessor each take a step.
double Model::estimateStep(int64_t slots, double resident, double l2BytesPerCycle) const {
  double tensorRate = elementBytes == 2 ? target.halfFmasPerCycle : target.tf32FmasPerCycle;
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
  double shared = resident * (warps * readCycles + slotBytes / Target::kSharedBytesPerCycle);
  double l2 = resident * slotBytes / l2BytesPerCycle;

  double fragmentInstructions = fragmentBytes / (elementBytes == 2 ? 512 : 56);
  double instructions = tensorCores ? fmas * elementBytes / 4096 + fragmentInstructions
                                    : fmas / Target::kWarpThreads + reads + 2 * shuffles;
  instructions +=
      (scores * (kSoftmaxInstructions + problem.scoreOps) + tile.warpM * n) / Target::kWarpThreads;
  double latency = slots > steps ? 0 : Target::kLoadCycles / (slots - 1);
  for (auto [path, side] : {std::pair(problem.keyPath, depth), std::pair(problem.valuePath, n)}) {
    bool computed = path == plan::OperandPath::Computed;
    instructions +=
        getChunksPerThread(side) *
        (computed ? kElementInstructions * kChunkBytes / elementBytes : kCopyInstructions);
    latency = computed ? Target::kLoadCycles : latency;
  }
  // One warp alone issues every second cycle at best.
  double issue = std::max(warpsPerScheduler, 2.0) * instructions;

  double busiest = std::max({multiply, shared, issue, l2, latency});
  double others = multiply + shared + issue + l2 + latency - busiest;
  return busiest + kImperfectOverlap * others + kStepLatency / std::max(resident, 1.0);
}

double Model::estimateSeconds(int64_t slots) const {
  double l2BytesPerCycle =
      std::min(Target::kL2BytesPerCycle, target.l2BytesPerSecond / target.cyclesPerSecond /
                                             std::min(tiles, target.multiprocessors));
  auto estimateWave = [&](double resident) {
    double fill =
        Target::kBlockStartCycles + Target::kLoadCycles +
        resident * (tileM * depth + tileKeys * (depth + n)) * elementBytes / l2BytesPerCycle;
    double finish =
        Target::kLoadCycles / 2 + kElementInstructions * tile.parts * tileM * n / threads *
                                      std::max(resident * warps / Target::kSchedulers, 2.0) / 2;
    return fill + steps * estimateStep(slots, resident, l2BytesPerCycle) + finish;
  };
  int64_t limit = std::min(
      {target.sharedBytesPerMultiprocessor / (getSharedBytes(slots) + Target::kReservedSharedBytes),
       Target::kRegistersPerMultiprocessor / (estimateRegisters() * threads),
       target.threadsPerMultiprocessor / threads});
  limit = std::max<int64_t>(limit, 1);
  int64_t most = ceilDiv(tiles, target.multiprocessors), fullWaves = most / limit;
  double cycles = fullWaves * estimateWave(limit) + (most % limit ? estimateWave(most % limit) : 0);

  double dram = 1.0 * problem.batch * (problem.m + problem.keys) * (problem.depth + problem.n) *
                elementBytes / target.dramBytesPerSecond;
  return std::max(cycles / target.cyclesPerSecond, dram);
}

void Model::addTilings(SmallVectorImpl<AttentionTiling> &tilings) const {
  // A lane takes f32 queries from their tile in chunks along the depth.
  plan::OperandPath queryPath = !tensorCores && problem.queryPath == plan::OperandPath::AlongMN
                                    ? plan::OperandPath::Computed
                                    : problem.queryPath;
  // The queries take a slot too.
  for (int64_t slots = kFewestSlots; slots <= std::min<int64_t>(steps + 1, 4); ++slots) {
    if (getSharedBytes(slots) > target.sharedBytesPerBlock)
      break;
    tilings.push_back({.schedule = plan::AttentionAttr::get(
                           problem.operandType.getContext(), tileM, tileKeys, warps, slots,
                           queryPath, problem.keyPath, problem.valuePath, problem.vector),
                       .blocks = tiles,
                       .threads = threads,
                       .sharedBytes = getSharedBytes(slots),
                       .multiplyAdds = 1.0 * tiles * tileM * steps * tileKeys * (depth + n),
                       .estimatedSeconds = estimateSeconds(slots)});
  }
}

} // namespace

SmallVector<AttentionTiling, 0> rankTilings(const AttentionProblem &problem, const Target &target) {
  SmallVector<Model, 0> models;
  int64_t fewestRegisters = std::numeric_limits<int64_t>::max();
  for (int64_t warpsM : {1, 2, 4, 8})
    for (int64_t parts : {1, 2, 4})
      for (int64_t warpM : {16, 32})
        for (int64_t warpKeys : {8, 16, 32, 64})
          if (Model model(problem, target, {warpsM, parts, warpM, warpKeys}); model.isSupported()) {
            models.push_back(model);
            fewestRegisters = std::min(fewestRegisters, model.estimateRegisters());
          }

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

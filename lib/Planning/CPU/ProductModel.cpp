// Registers are filled first, then the L2 cache, and what is left over is cut into tasks.

#include "ProductModel.h"

#include "Tasks.h"
#include "lib/Planning/StageQueries.h"

#include <limits>
#include <numeric>

using namespace mlir;

namespace weft {
namespace {

using llvm::divideCeilSigned;

enum Axis : uint8_t { Batch, M, N, K };
constexpr int64_t kF32Bytes = 4;

/// The cycles that one term of a register tile takes: for its multiply-adds, for its loads, for
/// drawing its vectors from L2, or for a sum to be ready for its next term.
double countTermCycles(int64_t rows, int64_t vectors, int64_t lanes) {
  constexpr double kPorts = 2, kLatency = 4, kL2BytesPerCycle = 32;
  if (rows == 0 || vectors == 0)
    return 0;
  // Loads are never quite free, least of all from L2, which settles ties.
  return std::max({rows * vectors / kPorts, (rows + vectors) / kPorts, kLatency,
                   vectors * lanes * kF32Bytes / kL2BytesPerCycle}) +
         (rows + 2 * vectors) / 16.0;
}

/// Whether the innermost loop can take `factor` straight from memory, along `axis`.
bool isReadInPlace(Value factor, unsigned axis, int64_t shortestRun) {
  te::ReadOp read = getPlainRead(axis == N ? getUnwidened(factor) : factor);
  if (!read)
    return false;
  Access access(read);
  int64_t run = countEvenRun(access, axis, access.domain[axis]);
  return !access.gatheredAxes[axis] && run >= std::min(shortestRun, access.domain[axis]) &&
         (axis == K || isWeight(access.buffer));
}

class ProductModel {
public:
  ProductModel(plan::StageOp stage, const Processor &processor)
      : stage(stage), processor(processor), extents(plan::getParallelExtents(stage)),
        k(std::max<int64_t>(stage.getDomain()[K], 1)),
        blockElements(processor.l2Bytes / 2 / kF32Bytes) {}

  Loops choose(bool isSlabbed) {
    te::ComputeOp head = *stage.getComputes().begin();
    Operation *multiply = head.getYielded().front().getDefiningOp();
    Value lhs = multiply->getOperand(0), rhs = multiply->getOperand(1);
    SmallVector<Access, 0> left = getAccessesBehind(lhs), right = getAccessesBehind(rhs);
    RegisterTile registers = chooseRegisters(processor, extents[M], extents[N]);
    loops = {plan::Nest::Product, extents, registers.rows, registers.vectors, processor.lanes};
    columnUnit = std::lcm(loops.vectors * loops.lanes, kPanelColumns);

    bool hasPanels = llvm::all_of(right, [](const Access &a) { return isWeight(a.buffer); });
    bool isAcross = llvm::all_of(right, [](const Access &a) { return a.getStride(N) <= 1; });
    // What only one register tile reads gains nothing by a copy, unless that turns it.
    bool reusesRhs = extents[M] > loops.rows;
    loops.packsLhs = !isReadInPlace(lhs, K, /*shortestRun=*/3);
    loops.packsRhs = reusesRhs ? !(hasPanels && isReadInPlace(rhs, N, 1)) : !isAcross;
    loops.depth = chooseDepth(loops.packsLhs ? k : countEvenRun(left, K, k));
    if (isSlabbed)
      return loops;

    chooseTile();
    loops.byColumns = loops.tile[N] < extents[N] && extents[N] * k > 2 * blockElements;
    if (hasPanels && !loops.packsRhs && right.size() == 1 && reusesRhs)
      loops.prefetches = countPrefetches();
    return loops;
  }

private:
  bool isBlocked() const { return loops.depth < k; }

  /// Blocks of terms are best even, and whole runs of the first operand or even parts of one.
  int64_t chooseDepth(int64_t run) const {
    // Each block is summed by itself, which also keeps rounding errors from piling up.
    constexpr int64_t kFewestColumns = 64, kMostTerms = 2048;
    int64_t columns = alignUp(std::min(kFewestColumns, extents[N]), columnUnit);
    int64_t deepest = std::clamp<int64_t>(blockElements / columns, 1, kMostTerms);
    if (k <= deepest)
      return k;
    for (int64_t depth = deepest; depth > deepest / 4; --depth)
      if (k % depth == 0 && (depth % run == 0 || run % depth == 0))
        return depth;
    return llvm::bit_floor(static_cast<uint32_t>(deepest));
  }

  /// Tries the even cuts of the rows and of the columns, after the batch has given what it can.
  void chooseTile() {
    constexpr int64_t kMostRowsOfSums = 512;
    int64_t widest = std::max<int64_t>(blockElements / loops.depth / columnUnit, 1) * columnUnit;
    int64_t fewestDown = isBlocked() ? divideCeilSigned(extents[M], kMostRowsOfSums) : 1;
    int64_t fewestAcross = divideCeilSigned(extents[N], widest);
    int64_t tasks = countTasks(stage, processor);
    int64_t batch = cutEvenly(extents[Batch], tasks / (fewestDown * fewestAcross), 1);
    double least = std::numeric_limits<double>::infinity();
    for (int64_t down : llvm::seq(tasks)) {
      for (int64_t across : llvm::seq(tasks / (down + 1))) {
        SmallVector<int64_t> tile = {batch, cutEvenly(extents[M], fewestDown + down, loops.rows),
                                     cutEvenly(extents[N], fewestAcross + across, columnUnit)};
        if (double cycles = countSharedCycles(tile); cycles < least) {
          least = cycles;
          loops.tile = tile;
        }
      }
    }
  }

  /// The cycles for which tasks of `tile` keep threads busy or waiting.
  double countSharedCycles(ArrayRef<int64_t> tile) const {
    // To bring an element to L2 while multiplying, to pack one, and to start a task.
    constexpr double kFetchCycles = 0.2, kPackCycles = 0.4, kStartCycles = 200;
    // An unblocked second operand is mostly still there from the task before.
    double lhs = kFetchCycles + loops.packsLhs * kPackCycles;
    double rhs = kFetchCycles * (isBlocked() ? 2 : 0.25) + loops.packsRhs * kPackCycles;
    double products = 2 * tile[M] * tile[N] / (kOperationsPerCycle * loops.lanes);
    double each = kStartCycles + tile[Batch] * k * (products + tile[M] * lhs + tile[N] * rhs);
    int64_t tasks = 1;
    for (auto [extent, size] : llvm::zip_equal(extents, tile))
      tasks *= divideCeilSigned(extent, size);
    return each * (tasks + countIdleTasks(tasks));
  }

  /// As few in each turn as will cover the next block while this one is multiplied, or none if the
  /// next is one that the thread has had before.
  int64_t countPrefetches() const {
    if (!isBlocked() && !loops.byColumns && (loops.tile[N] < extents[N] || extents[Batch] == 1))
      return 0;
    int64_t tiles = divideCeilSigned(isBlocked() ? loops.tile[M] : extents[M], loops.rows);
    int64_t lines = divideCeilSigned(loops.vectors * loops.lanes * kTermsPerTurn, kPanelColumns);
    return std::min<int64_t>(llvm::PowerOf2Ceil(divideCeilSigned(lines, tiles)), kTermsPerTurn);
  }

  plan::StageOp stage;
  const Processor &processor;
  SmallVector<int64_t> extents;
  int64_t k;
  /// A block of the second operand may take half of L2.
  int64_t blockElements;
  /// Columns are cut between register tiles and between panels.
  int64_t columnUnit = 0;
  Loops loops{};
};

} // namespace

RegisterTile chooseRegisters(const Processor &processor, int64_t m, int64_t n) {
  // Each row may need a pointer, and there are few registers for those.
  constexpr int64_t kMostRows = 12, kMostVectors = 8;
  // One holds a row's input, and without a multiply-add two more hold its products.
  int64_t registers = processor.registers - (processor.hasMultiplyAdd ? 1 : 3);
  int64_t allVectors = divideCeilSigned(n, processor.lanes);
  RegisterTile best{.cycles = std::numeric_limits<double>::infinity()};
  for (int64_t vectors = 1; vectors <= std::min(kMostVectors, allVectors); ++vectors) {
    auto countAcross = [&](int64_t rows) {
      int64_t whole = allVectors / vectors;
      return whole * countTermCycles(rows, vectors, processor.lanes) +
             countTermCycles(rows, allVectors % vectors, processor.lanes);
    };
    // More sums than this hide no more latency, and leave an epilogue no room.
    int64_t room = std::min(registers - vectors, processor.registers * 3 / 4);
    int64_t most = std::min({room / vectors, kMostRows, m});
    for (int64_t rows = 1; rows <= most; ++rows) {
      int64_t whole = m / rows;
      if (double cycles = whole * countAcross(rows) + countAcross(m % rows); cycles < best.cycles)
        best = {rows, vectors, cycles};
    }
  }
  return best;
}

Loops chooseProductLoops(plan::StageOp stage, const Processor &processor, bool isSlabbed) {
  return ProductModel(stage, processor).choose(isSlabbed);
}

Loops chooseAttentionLoops(plan::StageOp stage, const Processor &processor) {
  // The scores' rows are keys, and their columns queries. A block of them stays in L1.
  SmallVector<int64_t> domain = stage.getDomain();
  int64_t queries = domain[M], keys = domain[N];
  RegisterTile registers = chooseRegisters(processor, keys, queries);
  int64_t width = registers.vectors * processor.lanes;
  int64_t mostKeys = std::max(processor.l1Bytes * 3 / 4 / kF32Bytes / width, registers.rows);
  return {plan::Nest::Attention, cutIntoTasks(stage, countTasks(stage, processor), {1, width}),
          registers.rows,        registers.vectors,
          processor.lanes,       cutToFit(keys, mostKeys, registers.rows)};
}

} // namespace weft

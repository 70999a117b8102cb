// Registers are filled first, then the L2 cache, and what is left over is cut into tasks.
//
// The number of threads is not known until the model runs. So a stage has many tasks if each is
// still worth handing out, and neighbouring tasks share what they read, since a thread takes
// neighbours.

#include "LoopModel.h"

#include "lib/Planning/StageQueries.h"
#include "weft/Analysis/Intensity.h"

#include <limits>
#include <numeric>

using namespace mlir;

namespace weft {
namespace {

using llvm::divideCeilSigned;

double knob(const char *name, double otherwise) { const char *v = getenv(name); return v ? atof(v) : otherwise; }

constexpr int64_t kF32Bytes = 4;
/// In each lane: two multiply-adds.
constexpr double kOperationsPerCycle = 4;

struct Loops {
  plan::Nest nest;
  SmallVector<int64_t> tile;
  int64_t rows = 1, vectors = 1, lanes = 1, depth = 1;
  bool byColumns = false, packsLhs = false, packsRhs = false;
  int64_t prefetches = 0;
};

int64_t alignUp(int64_t value, int64_t unit) { return divideCeilSigned(value, unit) * unit; }

/// The size, a multiple of `unit`, of about so many even `parts` of `extent`.
int64_t cutEvenly(int64_t extent, int64_t parts, int64_t unit) {
  return std::min(extent, alignUp(divideCeilSigned(extent, std::max<int64_t>(parts, 1)), unit));
}

/// The greatest divisor of `number` that is at most `limit` and is `wanted`, or else 0.
int64_t findDivisor(int64_t number, int64_t limit, function_ref<bool(int64_t)> wanted) {
  int64_t divisor = std::min(number, limit);
  while (divisor > 0 && (number % divisor != 0 || !wanted(divisor)))
    --divisor;
  return divisor;
}

class LoopModel {
public:
  LoopModel(plan::StageOp stage, const Processor &processor, std::optional<int64_t> slabs)
      : stage(stage), processor(processor), slabs(slabs), head(*stage.getComputes().begin()),
        extents(plan::getParallelExtents(stage)) {}

  Loops choose() {
    Loops loops{.nest = chooseNest(stage), .lanes = processor.lanes};
    switch (loops.nest) {
    case plan::Nest::Sweep:
      chooseSweep(loops);
      break;
    case plan::Nest::Rows:
      chooseRows(loops);
      break;
    case plan::Nest::Product:
      chooseProduct(loops);
      break;
    case plan::Nest::Attention:
      chooseAttention(loops);
    }
    return loops;
  }

  double countCycles(ArrayRef<int64_t> part) const {
    Loops loops{.lanes = processor.lanes};
    if (chooseNest(stage) == plan::Nest::Product)
      return chooseRegisters(loops, part[M], part[N]) * part[Batch] * head.getDomain()[K];
    SmallVector<int64_t> padded(part);
    if (chooseNest(stage) != plan::Nest::Rows)
      padded.back() = alignUp(padded.back(), processor.lanes);
    return Intensity(stage).operations / (kOperationsPerCycle * processor.lanes) *
           ShapedType::getNumElements(padded) / std::max<int64_t>(ShapedType::getNumElements(extents), 1);
  }

  /// A power of two, which the usual numbers of threads divide.
  int64_t countTasks() const {
    double kLeastCycles = knob("LEAST", processor.taskCycles), kMostTasks = knob("TASKS", 64);
    constexpr double kBytesPerCycle = 32;
    Intensity intensity(stage);
    double cycles = intensity.operations / (kOperationsPerCycle * processor.lanes) +
                    (intensity.readBytes + intensity.writtenBytes) / kBytesPerCycle;
    if (stage.getRecurrent())
      cycles = std::max(cycles / extents[0], countWeightBytes() / kBytesPerCycle);
    return llvm::bit_floor(static_cast<uint64_t>(std::clamp(cycles / kLeastCycles, 1.0, kMostTasks)));
  }

private:
  //===- Tasks --------------------------------------------------------------------------------===//

  double countWeightBytes() const {
    double bytes = 0;
    for (const Access &access : getAccesses(stage))
      if (isWeight(access.buffer))
        bytes += countBytesTouched(access);
    return bytes;
  }

  /// Cuts the outer axes first, each in multiples of its entry of `units`.
  SmallVector<int64_t> cutIntoTasks(ArrayRef<int64_t> units) const {
    SmallVector<int64_t> tile = extents;
    if (slabs) {
      tile[0] /= *slabs;
      return tile;
    }
    int64_t tasks = countTasks();
    if (stage.getRecurrent())
      tile[0] = 1;
    for (size_t axis : llvm::seq<size_t>(stage.getRecurrent(), units.size())) {
      tile[axis] = cutEvenly(extents[axis], tasks, units[axis]);
      // Cutting the next axis too is worth its cost only if this one gives far too few.
      tasks /= divideCeilSigned(extents[axis], tile[axis]);
    }
    return tile;
  }

  //===- Sweeps and rows ----------------------------------------------------------------------===//

  /// Two multipliers that take four cycles need this many sums that do not wait for each other.
  static constexpr int64_t kSumsInFlight = 8;

  void chooseSweep(Loops &loops) {
    int64_t vectors = divideCeilSigned(extents[2], loops.lanes), states = 0;
    for (te::ComputeOp op : stage.getComputes())
      states = std::max<int64_t>(states, op.isReduction() ? op.getNumResults() : 0);
    int64_t sums = std::max<int64_t>(kSumsInFlight / std::max<int64_t>(states, 1), 1);

    if (states > 0 && !stage.getRecurrent())
      loops.depth = findSlidingDigit(head).extent;
    constexpr int64_t kMostUnrolledTaps = 11;
    if (loops.depth > kMostUnrolledTaps)
      loops.depth = 1;

    if (loops.depth > 1) {
      // The last piece of a line should be no shorter than need be.
      loops.rows = cutEvenly(extents[1], divideCeilSigned(extents[1], sums), 1);
    } else if (states > 0) {
      // Tasks are cut between register tiles, so a short axis has narrow ones.
      loops.vectors = std::clamp<int64_t>(vectors / 4, 1, std::max<int64_t>(sums / 2, 1));
      loops.rows = std::min(extents[1], sums / loops.vectors);
    }
    loops.tile = cutIntoTasks({1, loops.rows, loops.vectors * loops.lanes});
  }

  void chooseRows(Loops &loops) {
    constexpr int64_t kMostVectors = 4;
    int64_t columns = std::max<int64_t>(stage.getDomain()[1], 1);
    loops.lanes = std::min<int64_t>(loops.lanes, llvm::PowerOf2Ceil(columns));
    loops.vectors = std::clamp<int64_t>(columns / loops.lanes / 2, 1, kMostVectors);
    loops.tile = cutIntoTasks({1});
  }

  //===- Products -----------------------------------------------------------------------------===//

  enum Axis : uint8_t { Batch, M, N, K };

  /// The cycles that one term of a register tile takes: for its multiply-adds, for its loads, for
  /// drawing its vectors from L2, or for a sum to be ready for its next term.
  double countTermCycles(int64_t rows, int64_t vectors) const {
    constexpr double kPorts = 2, kLatency = 4, kL2BytesPerCycle = 32;
    if (rows == 0 || vectors == 0)
      return 0;
    double loads = rows + vectors;
    // Loads are never quite free, which settles ties.
    return std::max({rows * vectors / kPorts, loads / kPorts, kLatency,
                     vectors * processor.lanes * kF32Bytes / kL2BytesPerCycle}) +
           loads / 16;
  }

  /// Returns the cycles that each term then takes.
  double chooseRegisters(Loops &loops, int64_t m, int64_t n) const {
    // Each row may need a pointer, and there are few registers for those.
    constexpr int64_t kMostRows = 12, kMostVectors = 8, kSpareRegisters = 2;
    int64_t allVectors = divideCeilSigned(n, loops.lanes);
    double least = std::numeric_limits<double>::infinity();
    for (int64_t vectors = 1; vectors <= std::min(kMostVectors, allVectors); ++vectors) {
      int64_t most = (processor.registers - kSpareRegisters - vectors) / vectors;
      for (int64_t rows = 1; rows <= std::min({most, kMostRows, m}); ++rows) {
        auto countAcross = [&](int64_t some) {
          return allVectors / vectors * countTermCycles(some, vectors) +
                 countTermCycles(some, allVectors % vectors);
        };
        double cycles = m / rows * countAcross(rows) + countAcross(m % rows);
        if (cycles < least) {
          least = cycles;
          loops.rows = rows;
          loops.vectors = vectors;
        }
      }
    }
    return least;
  }

  /// Whether the innermost loop can take `factor` straight from memory, along `axis`.
  bool isReadInPlace(Value factor, unsigned axis, int64_t shortestRun) const {
    te::ReadOp read = getPlainRead(axis == N ? getUnwidened(factor) : factor);
    if (!read)
      return false;
    Access access(read);
    int64_t run = countEvenRun(access, axis, access.domain[axis]);
    return !access.gatheredAxes[axis] && run >= std::min(shortestRun, access.domain[axis]) &&
           (axis == K || isWeight(access.buffer));
  }

  void chooseProduct(Loops &loops) {
    Operation *multiply = head.getYielded().front().getDefiningOp();
    Value lhs = multiply->getOperand(0), rhs = multiply->getOperand(1);
    int64_t m = extents[M], n = extents[N], k = std::max<int64_t>(head.getDomain()[K], 1);
    chooseRegisters(loops, m, n);
    int64_t width = loops.vectors * loops.lanes;

    SmallVector<Access, 0> right = getAccessesBehind(rhs);
    bool hasPanels = llvm::all_of(right, [](const Access &a) { return isWeight(a.buffer); });
    bool isAcross = llvm::all_of(right, [](const Access &a) { return a.getStride(N) <= 1; });
    loops.packsLhs = !isReadInPlace(lhs, K, /*shortestRun=*/3);
    // What only one register tile reads gains nothing by a copy, unless that turns it.
    loops.packsRhs = m > loops.rows ? !(hasPanels && isReadInPlace(rhs, N, 1)) : !isAcross;

    // The block being multiplied and the next, which is on its way, fill half of L2.
    constexpr int64_t kFewestColumns = 64;
    int64_t blockElements = processor.l2Bytes / knob("BLOCK", 4) / kF32Bytes;
    int64_t unit = std::lcm(width, kPanelColumns);
    int64_t deepest = blockElements / std::min(alignUp(kFewestColumns, unit), alignUp(n, unit));
    loops.depth = k;
    if (k > deepest && (m > loops.rows || loops.packsLhs || loops.packsRhs)) {
      int64_t run = loops.packsLhs ? k : countEvenRun(getAccessesBehind(lhs), K, k);
      loops.depth = findDivisor(k, deepest, [&](int64_t d) { return d % run == 0 || run % d == 0; });
      if (loops.depth < deepest / 4)
        loops.depth = llvm::bit_floor(static_cast<uint64_t>(deepest));
    }

    int64_t widest = std::max(blockElements / loops.depth / unit, int64_t{1}) * unit;
    loops.tile = {1, m, cutEvenly(n, divideCeilSigned(n, widest), unit)};
    if (slabs) {
      loops.tile = cutIntoTasks({});
      return;
    }
    cutProduct(loops, unit);
    loops.byColumns = loops.tile[N] < n && (n * k > 2 * blockElements);
    if (hasPanels && !loops.packsRhs && right.size() == 1 && m > loops.rows)
      choosePrefetches(loops);
  }

  /// Cuts the batch, then the rows, and then the columns further than the cache asks.
  void cutProduct(Loops &loops, int64_t columnUnit) const {
    int64_t m = extents[M], n = extents[N];
    int64_t tasks = countTasks() / divideCeilSigned(n, loops.tile[N]);
    loops.tile[Batch] = cutEvenly(extents[Batch], tasks, 1);
    tasks /= divideCeilSigned(extents[Batch], loops.tile[Batch]);

    // Enough rows must share a block to pay for packing it, or for bringing it to L2 again.
    bool reloads = loops.packsRhs || loops.depth < head.getDomain()[K];
    constexpr int64_t kRowsToReload = 96, kMostRowsOfSums = 512;
    int64_t parts = std::min(tasks, reloads ? m / kRowsToReload : m / loops.rows);
    if (reloads)
      parts = std::max(parts, divideCeilSigned(m, kMostRowsOfSums));
    loops.tile[M] = cutEvenly(m, parts, loops.rows);
    tasks /= divideCeilSigned(m, loops.tile[M]);
    if (tasks > 1)
      loops.tile[N] = cutEvenly(n, tasks * divideCeilSigned(n, loops.tile[N]), columnUnit);
  }

  /// As few in each turn as will cover the next block while this one is multiplied.
  void choosePrefetches(Loops &loops) const {
    if (loops.tile[N] == extents[N] && loops.depth == head.getDomain()[K] && extents[Batch] == 1)
      return;
    bool staysInCache = loops.depth == head.getDomain()[K] &&
                        (loops.byColumns || loops.tile[N] == extents[N]);
    if (!staysInCache && !loops.byColumns && loops.depth == head.getDomain()[K])
      return;
    int64_t tiles = divideCeilSigned(staysInCache ? extents[M] : loops.tile[M], loops.rows);
    double lines = static_cast<double>(loops.vectors * loops.lanes) / kPanelColumns;
    loops.prefetches = 1;
    while (loops.prefetches < kTermsPerTurn && loops.prefetches * tiles < lines * kTermsPerTurn)
      loops.prefetches *= 2;
    if (knob("PREFETCH", 1) == 0)
      loops.prefetches = 0;
  }

  void chooseAttention(Loops &loops) {
    int64_t keys = head.getShape()[N];
    // The scores' rows are keys, and their columns queries.
    chooseRegisters(loops, keys, extents[M]);
    int64_t width = loops.vectors * loops.lanes;
    int64_t most = std::max(processor.l1Bytes * 3 / 4 / kF32Bytes / width, loops.rows);
    loops.depth = cutEvenly(keys, divideCeilSigned(keys, most), loops.rows);
    loops.tile = cutIntoTasks({1, width});
  }

  mutable plan::StageOp stage;
  const Processor &processor;
  std::optional<int64_t> slabs;
  mutable te::ComputeOp head;
  SmallVector<int64_t> extents;
};

} // namespace

plan::Nest chooseNest(plan::StageOp stage) {
  if (stage.getRecurrent())
    return plan::Nest::Sweep;
  if (Attention::match(*stage.getBody()))
    return plan::Nest::Attention;
  if (plan::getParallelExtents(stage).size() == 1)
    return plan::Nest::Rows;
  std::optional<Contraction> product = Contraction::match(*stage.getComputes().begin());
  bool isProduct = product && !getAxesUsed(product->lhs)[2] && !getAxesUsed(product->rhs)[1] &&
                   hasOnlyEpilogue(stage);
  return isProduct ? plan::Nest::Product : plan::Nest::Sweep;
}

int64_t countTasks(plan::StageOp stage, const Processor &processor) {
  return LoopModel(stage, processor, std::nullopt).countTasks();
}

double countCycles(plan::StageOp stage, ArrayRef<int64_t> extents, const Processor &processor) {
  return LoopModel(stage, processor, std::nullopt).countCycles(extents);
}

plan::LoopsAttr chooseLoops(plan::StageOp stage, const Processor &processor,
                            std::optional<int64_t> slabs) {
  MLIRContext *context = stage.getContext();
  Loops loops = LoopModel(stage, processor, slabs).choose();
  return plan::LoopsAttr::get(context, loops.nest, DenseI64ArrayAttr::get(context, loops.tile),
                              loops.rows, loops.vectors, loops.lanes, loops.depth, loops.byColumns,
                              loops.packsLhs, loops.packsRhs, loops.prefetches);
}

} // namespace weft

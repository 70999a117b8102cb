// A task multiplies its rows by a block of the second operand that stays in the L2 cache:
//
//   for each `depth` terms:        pack the block, unless it is weights, which come packed
//     for each `rows` rows:        pack them, if they are computed; they stay in L1
//       for each `vectors` columns:  multiply in registers; after the last terms, run the epilogue
//
// A convolution is no different. Its first operand is read where it lies, a run of channels at a
// time, and a tap in the padding reads zeros.

#include "Multiplier.h"
#include "ScalarOps.h"
#include "Stages.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "weft/Planning/Processor.h"

using namespace mlir;

namespace weft::cpu {
namespace {

enum Axis : uint8_t { Batch, M, N, K };

class ProductBuilder {
public:
  ProductBuilder(Task &task, const TiledStage &stage)
      : task(task), stage(stage.op), loops(stage.loops), tile(stage.tile),
        head(*this->stage.getComputes().begin()), terms(head.getReductionExtents().front()),
        lanes(loops.getLanes()), width(loops.getVectors() * lanes), depth(loops.getDepth()) {
    Operation *multiply = head.getYielded().front().getDefiningOp();
    lhs = multiply->getOperand(0);
    rhs = multiply->getOperand(1);

    int64_t columns = llvm::alignTo(tile[N].count, width);
    sums = isBlocked() ? allocate(tile[M].count, columns) : allocate(loops.getRows(), width);
    if (loops.getPacksLhs())
      packedLhs = allocate(loops.getRows(), llvm::alignTo(depth, lanes) + lanes);
    if (loops.getPacksRhs())
      packedRhs = allocate(depth * columns / width, width);
  }

  void build() {
    task.walk(tile[Batch], 1, [&](const Span &one) {
      batch = one.start;
      task.walk(task.getAll(terms), depth, [&](const Span &block) { multiplyBlock(block); });
    });
  }

private:
  bool isBlocked() const { return depth < terms; }

  Buffer allocate(int64_t rows, int64_t pitch) {
    return {task.allocate(task.getF32Type(), rows * pitch), pitch};
  }

  /// The operands as they lie, from a corner.
  Matrix getLhs(AffineExpr m, AffineExpr k) {
    return [=, this](AffineExpr row, AffineExpr column, int64_t count) {
      return Point(task, {batch, m + row, tile[N].start, k + column}, count).get(lhs);
    };
  }
  Matrix getRhs(AffineExpr k, AffineExpr n) {
    return [=, this](AffineExpr row, AffineExpr column, int64_t count) {
      return Point(task, {batch, tile[M].start, n + column, k + row}, count).get(rhs);
    };
  }
  Matrix read(const Buffer &block) {
    return [=, this](AffineExpr row, AffineExpr column, int64_t count) {
      return block.load(task, row, column, count);
    };
  }

  /// Each register tile's columns lie together, term after term.
  Buffer getPanel(const Span &columns) {
    Buffer panel = packedRhs;
    panel.array.base = task.advance(panel.array.base, task.getF32Type(),
                                    task.getSimplifier().simplify(columns.offset * depth));
    return panel;
  }

  void multiplyBlock(const Span &block) {
    if (loops.getPacksRhs())
      task.walk(tile[N], width, [&](const Span &columns) {
        pack(task, getRhs(block.start, columns.start), liesAlong(rhs, K, N), block.count,
             columns.count, lanes, getPanel(columns));
      });
    Array nextWeights = loops.getPrefetches() > 0 ? findNextWeights(block) : Array();

    task.walk(tile[M], loops.getRows(), [&](const Span &rows) {
      if (loops.getPacksLhs())
        pack(task, getLhs(rows.start, block.start), /*isTransposed=*/false, rows.count, block.count,
             lanes, packedLhs);
      task.walk(tile[N], width,
                [&](const Span &columns) { multiplyTile(rows, columns, block, nextWeights); });
    });
  }

  void multiplyTile(const Span &rows, const Span &columns, const Span &block,
                    const Array &nextWeights) {
    Multiplier multiplier{
        .rows = rows.count,
        .columns = columns.count,
        .lanes = lanes,
        .terms = block.count,
        .run = std::min(block.count, countRun()),
        .lhs = loops.getPacksLhs() ? read(packedLhs) : getLhs(rows.start, block.start),
        .rhs = loops.getPacksRhs() ? read(getPanel(columns)) : getRhs(block.start, columns.start)};
    AffineExpr zero = task.getAffineConstantExpr(0);
    AffineExpr top = isBlocked() ? rows.offset : zero, left = isBlocked() ? columns.offset : zero;
    if (isBlocked())
      multiplier.earlier = [&](AffineExpr row, AffineExpr column, int64_t count) {
        return sums.load(task, top + row, left + column, count, block.start - 1);
      };
    if (nextWeights.base)
      multiplier.eachTurn = sharePrefetching(rows, columns, nextWeights);
    AffineExpr remaining = terms - block.start - block.count;
    Values held = multiplier.multiply(task);

    if (hasShortEpilogue()) {
      task.when(remaining - 1, [&] { multiplier.store(task, held, sums, top, left); });
      task.when(-remaining, [&] {
        const Value *next = held.begin();
        runEpilogue(rows, columns, [&](AffineExpr, AffineExpr, int64_t) { return *next++; });
      });
      return;
    }
    multiplier.store(task, held, sums, top, left);
    task.when(-remaining, [&] {
      int64_t together =
          std::max<int64_t>(kStrands / llvm::divideCeilSigned(columns.count, lanes), 1);
      task.walk(rows, together, [&](const Span &some) {
        runEpilogue(some, columns, [&](AffineExpr row, AffineExpr column, int64_t count) {
          return sums.load(task, top + some.offset + row, left + column, count);
        });
      });
    });
  }

  /// A short one takes the sums from their registers. A long one is a loop over a copy of them,
  /// since its own values need the registers, and unrolling it would cost much time to compile.
  bool hasShortEpilogue() {
    constexpr size_t kMostOps = 12;
    size_t ops = 0;
    for (te::ComputeOp op : llvm::drop_begin(stage.getComputes()))
      for (Operation &scalar : op.getElement().front())
        ops += isa<math::MathDialect>(scalar.getDialect()) ? kMostOps : 1;
    return ops + llvm::range_size(stage.getStores()) <= kMostOps;
  }

  void runEpilogue(const Span &rows, const Span &columns, const Matrix &getSum) {
    SmallVector<Point, 0> points;
    for (int64_t row : llvm::seq(rows.count)) {
      for (const Span &vector : cutIntoVectors(task.getAll(columns.count), lanes)) {
        AffineExpr column = vector.start + task.getLane();
        points
            .emplace_back(task, Indices{batch, rows.start + row, columns.start + column},
                          vector.count)
            .set(head.getResult(0), getSum(task.getAffineConstantExpr(row), column, vector.count));
      }
    }
    storeAll(task, stage, points);
  }

  int64_t countRun() {
    return loops.getPacksLhs() ? terms : countEvenRun(getAccessesBehind(lhs), K, terms);
  }

  //===- Prefetching --------------------------------------------------------------------------===//
  //
  // Weights come from DRAM, and the first rows to use a block would wait for all of it. So while
  // one block is multiplied, its register tiles share out the prefetching of the next.

  /// The block after this one in the task, or else the first of the next task.
  Array findNextWeights(const Span &block) {
    const Access &weights = task.getAccess(getReadsBehind(rhs).front());
    Array array = task.arrays.at(weights.buffer);
    auto locate = [&](AffineExpr b, AffineExpr n, AffineExpr k) {
      AffineExpr offset = weights.offset.replaceDims({b, tile[M].start, n, k});
      return task.advance(array.base, getMemoryType(array.element),
                          task.getSimplifier().simplify(offset));
    };
    AffineExpr zero = task.getAffineConstantExpr(0), first = tile[N].start;
    int64_t columns = head.getShape()[N];
    Value next = tile[N].count < columns ? locate(batch, first + tile[N].count, zero)
                                         : locate(batch + 1, zero, zero);
    auto unless = [&](AffineExpr condition, Value instead) {
      next = task.select(task.check(task.getSimplifier().simplify(condition)), instead, next);
    };
    if (isBlocked()) {
      if (loops.getByColumns())
        unless(head.getShape()[M] - tile[M].start - tile[M].count - 1, locate(batch, first, zero));
      unless(terms - block.start - block.count - 1, locate(batch, first, block.start + depth));
    }
    array.base = next;
    return array;
  }

  /// A tile takes consecutive lines of one panel: a part of it, if tiles are many.
  std::function<void(AffineExpr)> sharePrefetching(const Span &rows, const Span &columns,
                                                   Array weights) {
    int64_t perTurn = loops.getPrefetches(), parts = kTermsPerTurn / perTurn;
    int64_t panels = llvm::divideCeilSigned(tile[N].count, kPanelColumns);
    AffineExpr row = isBlocked() || !loops.getByColumns() ? rows.offset : rows.start;
    AffineExpr number =
        row.floorDiv(loops.getRows()) * llvm::divideCeilSigned(tile[N].count, width) +
        columns.offset.floorDiv(width);
    AffineExpr start =
        (number.floorDiv(parts) % panels) * terms + (number % parts) * (depth / parts);
    weights.base = task.advance(weights.base, getMemoryType(weights.element),
                                task.getSimplifier().simplify(start * kPanelColumns));
    return [=, this](AffineExpr turn) {
      for (int64_t line : llvm::seq(perTurn))
        prefetch(task, weights, (turn * perTurn + line) * kPanelColumns);
    };
  }

  Task &task;
  plan::StageOp stage;
  plan::LoopsAttr loops;
  ArrayRef<Span> tile;
  te::ComputeOp head;
  int64_t terms, lanes, width, depth;
  Value lhs, rhs;
  Buffer sums, packedLhs, packedRhs;
  AffineExpr batch;
};

} // namespace

void buildProduct(Task &task, const TiledStage &stage) { ProductBuilder(task, stage).build(); }

} // namespace weft::cpu

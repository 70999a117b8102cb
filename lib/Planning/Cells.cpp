#include "Cells.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "weft/Analysis/IndexSimplifier.h"
#include "weft/Reference/Interpreter.h"
#include "weft/Transforms/Bodies.h"

using namespace mlir;

namespace weft {

static bool isAtOwnPoint(te::ReadOp read) {
  te::ComputeOp reader = read.getParentOp();
  return !reader.isReduction() && read.getGuard().empty() &&
         read.getSourceType().getShape() == reader.getShape() &&
         read.getIndices() ==
             Indices(IndexSimplifier(reader.getShape())
                         .simplify(getAxes(read.getContext(), reader.getShape().size())));
}

/// Each op runs as late in the step as its readers allow. A product of the state is then in the
/// cell that writes the state, if it can be, which keeps the recurrence's cycle short.
static SmallVector<Cell> groupIntoCells(te::RecurOp recurrence) {
  auto ops = llvm::to_vector(recurrence.getComputes());
  DenseMap<Operation *, int64_t> joinsAfter;
  for (te::ComputeOp op : llvm::reverse(ops)) {
    for (te::ReadOp read : op.getReads()) {
      int64_t needed = joinsAfter.lookup(op) + (isAtOwnPoint(read) ? 0 : 1);
      int64_t &joins = joinsAfter[read.getSource().getDefiningOp()];
      joins = std::max(joins, needed);
    }
  }
  llvm::stable_sort(
      ops, [&](Operation *a, Operation *b) { return joinsAfter.lookup(a) > joinsAfter.lookup(b); });

  SmallVector<Cell> cells;
  for (te::ComputeOp op : ops) {
    Cell *cell = llvm::find_if(cells, [&](Cell &other) {
      return joinsAfter.lookup(other.ops.front()) == joinsAfter.lookup(op) &&
             other.ops.front().getShape() == op.getShape();
    });
    (cell == cells.end() ? cells.emplace_back() : *cell).ops.push_back(op);
  }
  return cells;
}

static bool isAllZeros(Value constant) {
  llvm::Expected<HostTensor> tensor = evaluateConstant(constant);
  if (!tensor) {
    llvm::consumeError(tensor.takeError()); // It is reported when the weight is written.
    return false;
  }
  return llvm::all_of(tensor->getBytes(), [](char byte) { return byte == 0; });
}

/// With no `initial`, the state starts at zero.
static void readStepBefore(te::ReadOp read, Value state, Value initial) {
  OpBuilder builder(read);
  Location loc = read.getLoc();
  AffineExpr step = builder.getAffineDimExpr(0);
  auto readIf = [&](Value source, Indices indices, AffineExpr condition, Value otherwise) -> Value {
    IndexVector guard(read.getGuard());
    guard.push_back(condition);
    return te::ReadOp::create(builder, loc, source, indices, read.getSymbols(), guard, otherwise);
  };
  Value first = read.getOtherwise();
  if (!first)
    first = arith::ConstantOp::create(builder, loc, builder.getZeroAttr(read.getType()));
  if (initial)
    first = readIf(initial, read.getIndices().drop_front(), -step, first);
  IndexVector before(read.getIndices());
  before[0] = step - 1;
  read.replaceAllUsesWith(readIf(state, before, step - 1, first));
  read.erase();
}

SmallVector<Cell> unfoldIntoCells(te::RecurOp recurrence, const DenseSet<Value> &constants) {
  SmallVector<Cell> cells = groupIntoCells(recurrence);
  for (auto [before, after, initial] :
       llvm::zip_equal(recurrence.getBody()->getArguments(), recurrence.getYielded(),
                       recurrence.getInitial())) {
    bool startsAtZero = constants.contains(initial) && isAllZeros(initial);
    for (Operation *user : llvm::to_vector(before.getUsers())) {
      auto read = cast<te::ReadOp>(user);
      readStepBefore(read, after, startsAtZero && !read.getOtherwise() ? Value() : initial);
    }
  }
  recurrence.replaceAllUsesWith(ValueRange(recurrence.getYielded()));
  return cells;
}

te::ComputeOp cloneAsCell(OpBuilder &builder, te::ComputeOp op, IndexVector &point) {
  ArrayRef<int64_t> perStep = op.getShape().drop_front(), extents = op.getReductionExtents();
  ArrayRef<int64_t> rows = perStep.drop_back(perStep.empty() ? 0 : 1), units = perStep.take_back(1);
  SmallVector<int64_t> domain;
  point.clear();
  for (ArrayRef<int64_t> axes : {op.getShape().take_front(1), rows, units, extents}) {
    llvm::append_range(point, unflatten(builder.getAffineDimExpr(domain.size()), axes));
    domain.push_back(ShapedType::getNumElements(axes));
  }
  return cloneOnDomain(builder, op, ArrayRef(domain).drop_back(),
                       ArrayRef(domain).take_back(op.isReduction() ? 1 : 0), point);
}

} // namespace weft

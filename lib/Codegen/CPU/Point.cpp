#include "Point.h"

#include "Functions.h"
#include "ScalarOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "weft/Planning/Processor.h"

using namespace mlir;

namespace weft::cpu {

static bool isSumOfFloats(te::ComputeOp op) {
  return isa<FloatType>(op.getYielded().front().getType()) &&
         op.getSimpleCombiner() == te::Combiner::Add;
}

Value Point::get(Value original) {
  if (isa<TensorType>(original.getType())) {
    if (Value known = tensors.lookup(original))
      return known;
    auto map = original.getDefiningOp<te::ComputeOp>();
    assert(!map.isReduction() && "a reduction's results are set before they are read");
    Value value = get(map.getYielded()[cast<OpResult>(original).getResultNumber()]);
    return tensors[original] = value;
  }
  if (Value known = scalars.lookup(original))
    return known;
  Value value = evaluate(original.getDefiningOp());
  return scalars[original] = value;
}

Point Point::extend(AffineExpr index, int64_t newLanes) const {
  Point extended(*task, indices, newLanes);
  extended.indices.push_back(index);
  extended.tensors = tensors;
  return extended;
}

Value Point::evaluate(Operation *op) {
  if (auto read = dyn_cast<te::ReadOp>(op))
    return evaluateRead(read);
  if (auto bound = dyn_cast<te::BoundOp>(op))
    return evaluateBound(bound);
  if (auto index = dyn_cast<te::IndexOp>(op))
    return task->compute(task->getSimplifier(lanes).simplify(index.getExpr().replaceDims(indices)),
                         lanes);
  if (Value sigmoid = evaluateSigmoid(op))
    return sigmoid;
  Values operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) { return get(operand); });
  return buildScalarOp(*task, op, operands);
}

Value Point::evaluateSigmoid(Operation *op) {
  using namespace mlir::matchers;
  Value x, factor;
  auto divisor =
      m_Op<arith::AddFOp>(m_Op<math::ExpOp>(m_Op<arith::NegFOp>(m_Any(&x))), m_OneFloat());
  auto sigmoid = m_Op<arith::DivFOp>(m_OneFloat(), divisor);
  if (!op->getResult(0).getType().isF32())
    return nullptr;
  if (matchPattern(op, sigmoid))
    return task->apply<arith::DivFOp>(task->f32(1), buildSigmoidDivisor(*task, get(x)));
  if (matchPattern(op, m_Op<arith::MulFOp>(m_Any(&factor), sigmoid)) && factor == x)
    return task->apply<arith::DivFOp>(get(x), buildSigmoidDivisor(*task, get(x)));
  return nullptr;
}

Value Point::evaluateRead(te::ReadOp read) {
  if (isa<TensorType>(read.getSourceType()))
    return get(read.getSource());
  const Access &access = task->getAccess(read);
  IndexVector symbols;
  for (auto [symbol, extent] : llvm::zip_equal(read.getSymbols(), access.symbolExtents))
    symbols.push_back(task->bind(get(symbol), extent));
  auto place = [&](AffineExpr expr) { return expr.replaceDimsAndSymbols(indices, symbols); };
  Value otherwise = read.getOtherwise() ? get(read.getOtherwise()) : nullptr;
  return load(*task, task->arrays.at(access.buffer), place(access.offset), lanes,
              llvm::map_to_vector(access.guard, place), otherwise);
}

Value Point::evaluateBound(te::BoundOp bound) {
  Value value = get(bound.getValue());
  Value isOutside = task->compare(arith::CmpIPredicate::uge, value, task->i64(bound.getExtent()));
  task->reportFault(isOutside);
  return task->select(isOutside, task->i64(0), value);
}

Values Point::accumulate(te::ComputeOp op, ValueRange state) {
  auto product = op.getYielded().front().getDefiningOp<arith::MulFOp>();
  if (product && product.getType().isF32() && isSumOfFloats(op)) {
    Value lhs = get(product.getLhs()), rhs = get(product.getRhs());
    return {task->multiplyAdd(lhs, rhs, state.front())};
  }
  Values terms = llvm::map_to_vector(op.getYielded(), [&](Value term) { return get(term); });
  return combine(*task, op, state, terms);
}

void Point::store(te::ComputeOp op) {
  for (auto each : cast<plan::StageOp>(op->getParentOp()).getStores())
    if (each.getValue().getDefiningOp() == op)
      cpu::store(*task, task->arrays.at(each.getBuffer()),
                 task->getAccess(each).offset.replaceDims(indices), lanes, get(each.getValue()));
}

void storeAll(Task &task, plan::StageOp stage, MutableArrayRef<Point> points) {
  while (!points.empty()) {
    int64_t count = llvm::divideCeil(points.size(), llvm::divideCeil(points.size(), kStrands));
    task.interleave(count, [&](int64_t index) {
      for (te::ComputeOp op : stage.getComputes())
        points[index].store(op);
    });
    points = points.drop_front(count);
  }
}

bool liesAlong(Value scalar, unsigned axis, unsigned other) {
  return llvm::any_of(getAccessesBehind(scalar), [&](const Access &access) {
    return access.getStride(axis) == 1 && access.getStride(other) > 1;
  });
}

Values getIdentities(Arithmetic &b, te::ComputeOp op, int64_t lanes) {
  return llvm::map_to_vector(op.getIdentitiesAttr(), [&](Attribute identity) {
    return b.spread(buildConstant(b, cast<TypedAttr>(identity)), lanes);
  });
}

Values combine(Arithmetic &b, te::ComputeOp op, ValueRange first, ValueRange second) {
  if (isSumOfFloats(op))
    return {b.apply<arith::AddFOp>(first.front(), second.front())};
  // Which of two zeros is the greater is not worth the instructions that it takes to tell.
  if (op.getSimpleCombiner() == te::Combiner::Max && isa<FloatType>(getElementType(first[0]))) {
    Values both = b.spreadAlike({first[0], second[0]});
    return {b.create<arith::MaximumFOp>(both[0], both[1], arith::FastMathFlags::nsz)};
  }
  Block &combiner = op.getCombiner().front();
  DenseMap<Value, Value> values;
  for (size_t i : llvm::seq(first.size())) {
    values[combiner.getArgument(i)] = first[i];
    values[combiner.getArgument(first.size() + i)] = second[i];
  }
  auto getOperands = [&](Operation &user) {
    return llvm::map_to_vector(user.getOperands(), [&](Value own) { return values.at(own); });
  };
  for (Operation &scalar : combiner.without_terminator())
    values[scalar.getResult(0)] = buildScalarOp(b, &scalar, getOperands(scalar));
  return llvm::map_to_vector(getOperands(*combiner.getTerminator()), [&](Value result) {
    return b.spread(result, countLanes(first.front()));
  });
}

Values conclude(Arithmetic &b, te::ComputeOp op, ValueRange state) {
  if (!isSumOfFloats(op))
    return state;
  Type type = op.getYielded().front().getType();
  return {decode(b, encode(b, state.front(), type), type)};
}

} // namespace weft::cpu

// Reductions and softmax.

#include "Families.h"
#include "Operators.h"

#include <cmath>

namespace weft::importer {

//===- Reductions ---------------------------------------------------------------------------===//

/// Reduces `axes` away. The result may have a wider type.
using Reducer = Tensor (*)(Builder &, Tensor x, ShapeRef axes);

template <ReduceKind Kind>
static Tensor reducePlainly(Builder &b, Tensor x, ShapeRef axes) {
  return b.reduce(Kind, x, axes);
}

static Tensor toWideFloat(Builder &b, Tensor x) {
  return isFloat(x.type) ? b.widen(x) : b.cast(x, OnnxType::Float64);
}

static Tensor reduceMean(Builder &b, Tensor x, ShapeRef axes) {
  bool couldWrap = !isFloat(x.type) && getByteWidth(x.type) < 8;
  return b.reduce(ReduceKind::Mean, couldWrap ? b.cast(x, OnnxType::Int64) : x, axes);
}

static Tensor reduceL1(Builder &b, Tensor x, ShapeRef axes) {
  return b.reduce(ReduceKind::Sum, isUnsigned(x.type) ? x : b.unary(UnaryKind::Abs, x), axes);
}

static Tensor reduceSumSquare(Builder &b, Tensor x, ShapeRef axes) {
  x = b.widen(x);
  return b.reduce(ReduceKind::Sum, b.binary(BinaryKind::Mul, x, x), axes);
}

static Tensor reduceL2(Builder &b, Tensor x, ShapeRef axes) {
  return b.unary(UnaryKind::Sqrt, reduceSumSquare(b, toWideFloat(b, x), axes));
}

Tensor takeNorm(Builder &b, Tensor x, ShapeRef axes, double p) {
  x = b.widen(x);
  Tensor norm =
      p == 1   ? reduceL1(b, x, axes)
      : p == 2 ? reduceL2(b, x, axes)
               : power(b.reduce(ReduceKind::Sum, power(apply(UnaryKind::Abs, x), p), axes), 1 / p);
  return restoreAxes(b, norm, axes);
}

static Tensor reduceLogSum(Builder &b, Tensor x, ShapeRef axes) {
  return b.unary(UnaryKind::Log, b.reduce(ReduceKind::Sum, toWideFloat(b, x), axes));
}

static Tensor reduceLogSumExp(Builder &b, Tensor x, ShapeRef axes) {
  x = toWideFloat(b, x);
  // Subtracting the greatest element keeps exp from overflowing, unless that one is infinite.
  Tensor greatest = b.reduce(ReduceKind::Max, x, axes);
  Tensor isFinite = b.compare(Predicate::Lt, b.unary(UnaryKind::Abs, greatest), INFINITY);
  Tensor shift = b.select(isFinite, greatest, b.scalar(x.type, 0));
  Tensor powers =
      b.unary(UnaryKind::Exp, b.binary(BinaryKind::Sub, x, restoreAxes(b, shift, axes)));
  return b.binary(BinaryKind::Add, reduceLogSum(b, powers, axes), shift);
}

template <Reducer Reduce>
static Tensors importReduce(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  std::optional<Shape> given = node.input(1) ? node.constantInts(1) : node.attribute<Shape>("axes");
  Shape axes = normalizeAxes(given.value_or(Shape()), x.rank());
  llvm::sort(axes);
  if (!node.flag("noop_with_empty_axes") && axes.empty())
    axes = getAxesFrom(0, x.rank());
  Tensor reduced = b.cast(Reduce(b, x, axes), x.type);
  return {node.flag("keepdims", true) ? restoreAxes(b, reduced, axes) : reduced};
}

Tensor findExtreme(Builder &b, ReduceKind kind, Tensor x, int64_t axis, bool last) {
  return b.create<graph::ArgReduceOp>(OnnxType::Int64, graph::dropAxes(x.shape(), axis), kind,
                                      x.value, axis, last, isUnsigned(x.type));
}

template <ReduceKind Kind>
static Tensors importArgReduce(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.axis(x.rank(), 0);
  Tensor positions = findExtreme(node.b, Kind, x, axis, node.flag("select_last_index"));
  return {node.flag("keepdims", true) ? restoreAxes(node.b, positions, axis) : positions};
}

//===- Softmax ------------------------------------------------------------------------------===//

template <bool Log>
static Tensors importSoftmax(Node &node) {
  Tensor x = node.input(0);
  // Before opset 13, a row is everything from `axis` on.
  Shape axes = node.opset() < 13 ? getAxesFrom(node.axis(x.rank(), 1), x.rank())
                                 : Shape{node.axis(x.rank(), -1)};
  return {node.b.softmax(x, axes, Log)};
}

static Tensors importHardmax(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  int64_t axis = node.axis(x.rank(), node.opset() < 13 ? 1 : -1);
  if (node.opset() < 13)
    x = b.reshape(x, join({x.shape().take_front(axis), countElements(x.shape().drop_front(axis))}));
  Tensor winners = restoreAxes(b, findExtreme(b, ReduceKind::Max, x, axis), axis);
  Tensor isWinner = equal(b.iota(x.shape()[axis], axis, x.rank()), winners);
  return {b.reshape(b.cast(isWinner, x.type), node.input(0).shape())};
}

llvm::ArrayRef<Operator> getReductionOperators() {
  static constexpr Operator kRows[] = {
      {"ArgMax", 1, importArgReduce<ReduceKind::Max>},
      {"ArgMin", 1, importArgReduce<ReduceKind::Min>},
      {"Hardmax", 1, importHardmax},
      {"LogSoftmax", 1, importSoftmax<true>},
      {"NegativeLogLikelihoodLoss", 12},
      {"ReduceL1", 1, importReduce<reduceL1>, kInputs<1>},
      {"ReduceL2", 1, importReduce<reduceL2>, kInputs<1>},
      {"ReduceLogSum", 1, importReduce<reduceLogSum>, kInputs<1>},
      {"ReduceLogSumExp", 1, importReduce<reduceLogSumExp>, kInputs<1>},
      {"ReduceMax", 1, importReduce<reducePlainly<ReduceKind::Max>>, kInputs<1>},
      {"ReduceMean", 1, importReduce<reduceMean>, kInputs<1>},
      {"ReduceMin", 1, importReduce<reducePlainly<ReduceKind::Min>>, kInputs<1>},
      {"ReduceProd", 1, importReduce<reducePlainly<ReduceKind::Prod>>, kInputs<1>},
      {"ReduceSum", 1, importReduce<reducePlainly<ReduceKind::Sum>>, kInputs<1>},
      {"ReduceSumSquare", 1, importReduce<reduceSumSquare>, kInputs<1>},
      {"Softmax", 1, importSoftmax<false>},
      {"SoftmaxCrossEntropyLoss", 12},
  };
  return kRows;
}

} // namespace weft::importer

// Operators that make a tensor, or pass one on.

#include "Operators.h"

#include <cmath>

namespace weft::importer {

static Tensor getFloats(Node &node, ShapeRef shape, llvm::ArrayRef<float> values) {
  auto owner = std::make_shared<std::vector<float>>(values);
  return node.b.constant(TensorDef{
      .typeCode = llvm::to_underlying(OnnxType::Float32),
      .shape = Shape(shape),
      .bytes = {reinterpret_cast<const char *>(owner->data()), values.size() * sizeof(float)},
      .owner = owner});
}

static Tensors importConstant(Node &node) {
  if (auto tensor = node.attribute<TensorDef>("value"))
    return {node.b.constant(*tensor)};
  if (auto value = node.attribute<int64_t>("value_int"))
    return {node.b.constant({}, *value)};
  if (auto values = node.attribute<Shape>("value_ints"))
    return {node.b.constant(std::ssize(*values), *values)};
  if (auto value = node.attribute<float>("value_float"))
    return {getFloats(node, {}, *value)};
  if (auto values = node.attribute<std::vector<float>>("value_floats"))
    return {getFloats(node, std::ssize(*values), *values)};
  refuse("it holds no dense tensor of numbers");
}

static Tensors importConstantOfShape(Node &node) {
  Builder &b = node.b;
  std::optional<TensorDef> value = node.attribute<TensorDef>("value");
  Tensor element = value ? b.reshape(b.constant(*value), {}) : b.scalar(OnnxType::Float32, 0);
  return {b.expand(element, *node.constantInts(0))};
}

static Tensors importShape(Node &node) {
  ShapeRef shape = node.input(0).shape();
  int64_t rank = std::ssize(shape);
  auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = bound(node.integer("start", 0)), end = bound(node.integer("end", rank));
  ShapeRef sizes = shape.slice(start, std::max<int64_t>(end - start, 0));
  return {node.b.constant(std::ssize(sizes), sizes)};
}

static Tensors importSize(Node &node) { return {node.b.constant({}, node.input(0).count())}; }

static Tensors importRange(Node &node) {
  Builder &b = node.b;
  readStashType(node);
  Tensor start = b.widen(node.scalarInput(0)), delta = b.widen(node.scalarInput(2));
  // A long double holds any int64 exactly.
  auto get = [&](size_t index) -> long double {
    Tensor x = node.scalarInput(index);
    if (isFloat(x.type))
      return b.evaluate(x).toDoubles().front();
    return b.evaluateInts(x).front();
  };
  long double steps = (get(1) - get(0)) / get(2);
  double count = std::ceil(static_cast<double>(steps));
  if (!std::isfinite(count) || count > 0x1p62)
    refuse("the range has no end");
  Tensor positions = b.cast(b.iota(static_cast<int64_t>(std::max(count, 0.0))), start.type);
  Tensor range = b.binary(BinaryKind::Add, b.binary(BinaryKind::Mul, positions, delta), start);
  return {b.cast(range, node.input(0).type)};
}

static Tensors importEyeLike(Node &node) {
  Builder &b = node.b;
  Tensor x = node.inputOfRank(0, 2);
  Tensor diagonal = b.iota(x.shape()[1]) - b.iota(x.shape()[0], 0, 2);
  return {b.cast(equal(diagonal, b.constant({}, node.integer("k", 0))),
                 requireType(node.integer("dtype", llvm::to_underlying(x.type))))};
}

static Tensors importOneHot(Node &node) {
  Builder &b = node.b;
  Tensor indices = b.cast(node.input(0), OnnxType::Int64), values = node.inputOfShape(2, 2);
  int64_t rank = indices.rank() + 1, axis = node.axis(rank, -1), depth = *node.constantInt(1);
  Tensor classes = b.iota(depth, axis, rank);
  indices = restoreAxes(b, where(indices < 0, indices + depth, indices), axis);
  return {where(equal(indices, classes), b.slice(values, 0, 1, 1), b.slice(values, 0, 0, 1))};
}

static Tensors importIdentity(Node &node) { return {node.input(0)}; }

static Tensors importDropout(Node &node) {
  node.ignore("ratio");
  node.ignore("seed");
  if (node.input(2) && isTrue(node.b, node.input(2)))
    refuse("it is in training mode; call eval() on the model before exporting it");
  Tensor x = node.input(0);
  Tensor kept = node.b.scalar(node.opset() < 10 ? x.type : OnnxType::Bool, 1);
  return {x, node.b.expand(kept, x.shape())};
}

llvm::ArrayRef<Operator> getConstantOperators() {
  static constexpr Operator kRows[] = {
      {"Constant", 1, importConstant},
      {"ConstantOfShape", 9, importConstantOfShape, kInputs<0>},
      {.op = "Dropout",
       .since = 7,
       .import = importDropout,
       .constantInputs = kInputs<2>,
       .limits = "Not in training mode."},
      {.op = "EyeLike", .since = 9, .import = importEyeLike, .shapeInputs = kInputs<0>},
      {"Identity", 1, importIdentity},
      {"OneHot", 9, importOneHot, kInputs<1>},
      {"Range", 11, importRange, kInputs<0, 1, 2>},
      {.op = "Shape", .since = 1, .import = importShape, .shapeInputs = kInputs<0>},
      {.op = "Size", .since = 1, .import = importSize, .shapeInputs = kInputs<0>},
  };
  return kRows;
}

} // namespace weft::importer

// Scatters. Each flattens its indices to positions of rows, and becomes a `graph.scatter`.
//
// Constant indices are inverted here instead, so that each row looks up the updates aimed at it:
//
//   y = x; y[[3, 1]] = u    ->    y = select([0, 1, 0, 1], u[[0, 1, 0, 0]], x)

#include "Families.h"
#include "Operators.h"

namespace weft::importer {

using graph::ScatterKind;

/// For each row, its updates in order, and then -1s. Null if that table would be too large.
static Tensor invert(Builder &b, ShapeRef targets, int64_t rows, bool lastWins) {
  constexpr int64_t kMostSlots = int64_t{1} << 24;
  if (rows > kMostSlots)
    return {};
  Shape counts(rows, 0);
  Shape turns = llvm::map_to_vector(
      targets, [&](int64_t row) { return lastWins || row < 0 ? 0 : counts[row]++; });
  int64_t depth = *llvm::max_element(turns) + 1;
  if (rows > kMostSlots / depth)
    return {};
  Shape slots(rows * depth, -1);
  for (auto [update, row, turn] : llvm::enumerate(targets, turns))
    if (row >= 0)
      slots[row * depth + turn] = static_cast<int64_t>(update);
  return b.constant({rows, depth}, slots);
}

static Tensor scatterByTable(Builder &b, ScatterKind kind, Tensor x, Tensor table, Tensor updates) {
  // An empty slot's -1 reads the last update, which is then replaced by what changes nothing.
  Tensor picked = b.gather(updates, table, 0), present = restoreAxes(b, table >= 0, 2);
  Tensor kept = restoreAxes(b, x, 1);
  auto fold = [&](ReduceKind across, BinaryKind onto, Operand neutral) {
    Tensor total = b.reduce(across, where(present, b.widen(picked), neutral), 1);
    return b.cast(b.binary(onto, b.widen(x), total), x.type);
  };
  switch (kind) {
  case ScatterKind::Last:
    return b.reshape(where(present, picked, kept), x.shape());
  case ScatterKind::Add:
    return fold(ReduceKind::Sum, BinaryKind::Add, 0);
  case ScatterKind::Mul:
    return fold(ReduceKind::Prod, BinaryKind::Mul, 1);
  case ScatterKind::Max:
    return fold(ReduceKind::Max, BinaryKind::Max, b.widen(kept));
  case ScatterKind::Min:
    return fold(ReduceKind::Min, BinaryKind::Min, b.widen(kept));
  }
  llvm_unreachable("every kind is handled");
}

/// As `graph.scatter`.
static Tensor scatterBatches(Builder &b, ScatterKind kind, Tensor x, Tensor targets,
                             Tensor updates) {
  if (kind != ScatterKind::Last && x.type == OnnxType::Bool)
    refuse("a reduction of bool is not supported; cast to an integer first");
  if (updates.count() == 0 || x.count() == 0)
    return x;
  if (int64_t rows = x.shape()[1], width = x.shape()[2]; b.isCheapConstant(targets)) {
    int64_t batches = x.shape()[0];
    Shape all = b.evaluateInts(where(targets < 0, -1, b.iota(batches, 0, 2) * rows + targets));
    if (Tensor table = invert(b, all, batches * rows, kind == ScatterKind::Last))
      return b.reshape(scatterByTable(b, kind, b.reshape(x, {batches * rows, width}), table,
                                      b.reshape(updates, {targets.count(), width})),
                       x.shape());
  }
  return b.create<graph::ScatterOp>(x.type, x.shape(), kind, x.value, targets.value, updates.value,
                                    isUnsigned(x.type));
}

Tensor scatterRows(Builder &b, ScatterKind kind, Tensor x, Tensor targets, Tensor updates) {
  return b.reshape(scatterBatches(b, kind, restoreAxes(b, x, 0),
                                  b.reshape(targets, {1, targets.count()}),
                                  restoreAxes(b, updates, 0)),
                   x.shape());
}

static ScatterKind readKind(Node &node) {
  return static_cast<ScatterKind>(node.choice("reduction", {"none", "add", "mul", "max", "min"}));
}

/// `indices` along `axis` of `x`, counted from the front.
static Tensor checkIndices(Builder &b, Tensor indices, Tensor x, int64_t axis) {
  int64_t size = x.shape()[axis];
  indices = b.cast(indices, OnnxType::Int64);
  if (b.isCheapConstant(indices))
    for (int64_t index : b.evaluateInts(indices))
      if (index < -size || index >= size)
        refuse("index ", index, " is outside axis ", axis, " of ", formatList(x.shape()));
  return b.bound(where(indices < 0, indices + size, indices), size);
}

[[noreturn]] static void refuseShapes(Node &node) {
  refuse("indices of shape ", formatList(node.input(1).shape()), " and updates of shape ",
         formatList(node.input(2).shape()), " do not fit ", formatList(node.input(0).shape()));
}

static Tensors importScatterND(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), indices = node.input(1), updates = node.input(2);
  if (indices.rank() == 0 || indices.shape().back() > x.rank())
    refuseShapes(node);
  int64_t indexed = indices.shape().back();
  ShapeRef list = indices.shape().drop_back(), row = x.shape().drop_front(indexed);
  if (ShapeRef(join({list, row})) != updates.shape())
    refuseShapes(node);

  int64_t count = countElements(list), width = countElements(row);
  indices = b.reshape(indices, {count, indexed});
  Tensor targets = b.expand(b.scalar(OnnxType::Int64, 0), {count, 1});
  for (int64_t axis : llvm::seq(indexed))
    targets = targets * x.shape()[axis] + checkIndices(b, b.slice(indices, 1, axis, 1), x, axis);
  Tensor rows = b.reshape(x, {countElements(x.shape().take_front(indexed)), width});
  return {
      b.reshape(scatterRows(b, readKind(node), rows, targets, b.reshape(updates, {count, width})),
                x.shape())};
}

/// Each line along the axis is a batch of its own.
static Tensors importScatterElements(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), indices = node.input(1), updates = node.input(2);
  int64_t axis = node.axis(x.rank(), 0), last = x.rank() - 1;
  if (indices.rank() != x.rank() || indices.shape() != updates.shape())
    refuseShapes(node);
  Shape low(x.rank(), 0), high = low;
  for (int64_t other : llvm::seq(x.rank()))
    high[other] = other == axis ? 0 : x.shape()[other] - indices.shape()[other];
  if (*llvm::min_element(high) < 0)
    refuseShapes(node);

  Shape others = graph::dropAxes(x.shape(), axis);
  auto toLines = [&](Tensor t, double fill, ShapeRef width) {
    t = b.moveAxis(b.pad(t, b.scalar(t.type, fill), low, high), axis, last);
    return b.reshape(t, join({countElements(others), t.shape().back(), width}));
  };
  Tensor lines = b.reshape(b.moveAxis(x, axis, last), {countElements(others), x.shape()[axis], 1});
  lines =
      scatterBatches(b, readKind(node), lines, toLines(checkIndices(b, indices, x, axis), -1, {}),
                     toLines(updates, 0, 1));
  return {b.moveAxis(b.reshape(lines, join({others, x.shape()[axis]})), last, axis)};
}

/// The updates of a batch are consecutive, so each place can work out which one it takes.
static Tensors importTensorScatter(Node &node) {
  Builder &b = node.b;
  Tensor cache = node.input(0), update = node.inputOfRank(1, cache.rank());
  int64_t axis = node.axis(cache.rank(), -2), size = cache.shape()[axis];
  int64_t count = update.shape()[axis];
  bool wraps = node.choice("mode", {"linear", "circular"}) == 1;
  if (axis == 0 || count > size ||
      graph::dropAxes(update.shape(), axis) != graph::dropAxes(cache.shape(), axis))
    refuse("an update of shape ", formatList(update.shape()), " along axis ", axis,
           " does not fit ", formatList(cache.shape()));
  if (update.count() == 0)
    return {cache};
  Tensor source = b.iota(size, axis, cache.rank());
  if (Tensor starts = node.inputOfShape(2, cache.shape()[0]))
    source = source - b.lay(wraps ? starts : b.bound(starts, size - count + 1), 0, cache.rank());
  if (wraps)
    source = source % size;
  Tensor fresh =
      b.gatherElements(update, b.expand(clamp(source, 0, count - 1), cache.shape()), axis);
  return {where((source >= 0) & (source < count), fresh, cache)};
}

llvm::ArrayRef<Operator> getScatterOperators() {
  static constexpr const char *kLimits = "A `reduction` takes no `bool`.";
  static constexpr Operator kRows[] = {
      {"Scatter", 9, importScatterElements},
      {.op = "ScatterElements", .since = 11, .import = importScatterElements, .limits = kLimits},
      {.op = "ScatterND", .since = 11, .import = importScatterND, .limits = kLimits},
      {"TensorScatter", 24, importTensorScatter},
  };
  return kRows;
}

} // namespace weft::importer

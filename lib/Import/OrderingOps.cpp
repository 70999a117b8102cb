// Operators whose result at one place depends on the order of a whole axis.

#include "Families.h"
#include "Operators.h"

namespace weft::importer {

/// Signed integers that are ordered as `x` is. A NaN is greatest, and the two zeros are equal.
static Tensor getSortKeys(Builder &b, Tensor x) {
  bool isLong = getByteWidth(x.type) == 8 || x.type == OnnxType::UInt32;
  OnnxType type = isLong ? OnnxType::Int64 : OnnxType::Int32;
  Tensor most = isLong ? b.constant({}, INT64_MAX) : b.scalar(type, INT32_MAX);
  if (x.type == OnnxType::UInt64)
    return b.cast(x, type) ^ ~most;
  if (!isFloat(x.type))
    return b.cast(x, type);
  x = b.widen(x);
  Tensor bits = b.bitcast(x, type);
  return where(isNaN(x), most, where(bits < 0, 0 - (bits & most), bits));
}

static Tensors importTopK(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  int64_t axis = node.axis(x.rank(), -1), size = x.shape()[axis], last = x.rank() - 1;
  int64_t k = node.opset() < 10 ? node.integer("k", 0) : *node.constantInt(1);
  if (k < 0 || k > size)
    refuse("k is ", k, ", but axis ", axis, " of ", formatList(x.shape()), " has ", size,
           " elements");
  node.ignore("sorted");

  Shape others = graph::dropAxes(x.shape(), axis);
  int64_t rows = countElements(others);
  Tensor keys = b.reshape(b.moveAxis(getSortKeys(b, x), axis, last), {rows, size});
  if (node.flag("largest", true))
    keys = ~keys;
  Tensor positions = k == 1 ? findExtreme(b, ReduceKind::Min, keys, 1)
                            : b.create<graph::SortOp>(OnnxType::Int64, {rows, k}, keys.value);
  positions = b.moveAxis(b.reshape(positions, join({others, k})), last, axis);
  return {b.gatherElements(x, positions, axis), positions};
}

template <ReduceKind Kind>
static Tensors importCumulative(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  Tensor y = foldAround(b, x, normalizeAxis(*node.constantInt(1), x.rank()));
  bool isReversed = node.flag("reverse");
  if (isReversed)
    y = b.reverse(y, 1);
  if (node.flag("exclusive"))
    y = b.slice(b.pad(y, 1, 1, 0, Kind == ReduceKind::Prod ? 1 : 0), 1, 0, y.shape()[1]);
  y = b.create<graph::ScanOp>(y.type, y.shape(), Kind, y.value);
  return {b.reshape(isReversed ? b.reverse(y, 1) : y, x.shape())};
}

llvm::ArrayRef<Operator> getOrderingOperators() {
  static constexpr Operator kRows[] = {
      {"CumProd", 26, importCumulative<ReduceKind::Prod>, kInputs<1>},
      {"CumSum", 11, importCumulative<ReduceKind::Sum>, kInputs<1>},
      {"TopK", 1, importTopK, kInputs<1>},
  };
  return kRows;
}

} // namespace weft::importer

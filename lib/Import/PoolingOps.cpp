// Reductions over windows.

#include "Families.h"
#include "Operators.h"
#include "Windows.h"

namespace weft::importer {

using graph::PoolKind;

static Tensor pool(Builder &b, PoolKind kind, Tensor x, const Window &window,
                   bool roundsUp = false) {
  Shape shape = join({x.shape().take_front(2), countWindows(getSpatialSizes(x), window, roundsUp)});
  return b.create<graph::PoolOp>(x.type, shape, kind, x.value, window.sizes, window.strides,
                                 window.dilations, window.low, window.high, isUnsigned(x.type));
}

static Window readPoolWindow(Node &node, Tensor x) {
  return readWindow(node, x, node.attribute<Shape>("kernel_shape").value_or(Shape()));
}

/// The positions in `x`, flattened, of the `greatest` of each window. The first of equals wins.
static Tensor locateGreatest(Builder &b, Tensor x, Tensor greatest, const Window &window,
                             bool isColumnMajor) {
  ShapeRef image = getSpatialSizes(x);
  int64_t planes = x.shape()[0] * x.shape()[1], pixels = countElements(image);
  Tensor taps = locateTaps(b, window, getSpatialSizes(greatest), image);
  Tensor values = b.gather(b.reshape(x, {planes, pixels}), taps, 1);
  Tensor wins = equal(values, b.reshape(greatest, {planes, 1, taps.shape()[1]})) | isNaN(values);
  Tensor position = b.reduce(ReduceKind::Min, where(wins & (taps >= 0), taps, pixels), 1);
  if (isColumnMajor) {
    Tensor rest = std::exchange(position, b.scalar(OnnxType::Int64, 0));
    for (int64_t size : llvm::reverse(image)) {
      position = position * size + rest % size;
      rest = rest / size;
    }
  }
  return b.reshape(b.iota(planes, 0, 2) * pixels + position, greatest.shape());
}

static Tensors importMaxPool(Node &node) {
  Tensor x = node.input(0);
  Window window = readPoolWindow(node, x);
  Tensor y = pool(node.b, PoolKind::Max, x, window, node.flag("ceil_mode"));
  bool isColumnMajor = node.flag("storage_order");
  return {y, node.hasOutput(1) ? locateGreatest(node.b, x, y, window, isColumnMajor) : Tensor()};
}

static Tensors importMaxUnpool(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), indices = node.inputOfShape(1, x.shape());
  Window window = readPoolWindow(node, x);
  Shape shape(x.shape());
  for (auto [axis, size] : llvm::enumerate(llvm::drop_begin(shape, 2)))
    size = countElements({size, window.strides[axis]}) - window.strides[axis] + window.sizes[axis] -
           window.low[axis] - window.high[axis];
  // ONNX's own test has the indices count in the inferred shape, and ONNX Runtime in the given one.
  if (Shape given = node.constantInts(2).value_or(shape); given != shape)
    refuse("its output_shape ", formatList(given), " is not the ", formatList(shape),
           " that its kernel implies, so what its indices mean is ambiguous");
  int64_t count = countElements(shape);
  Tensor y = scatterRows(b, graph::ScatterKind::Last, b.expand(b.scalar(x.type, 0), {count, 1}),
                         b.bound(indices, count), b.reshape(x, {x.count(), 1}));
  return {b.reshape(y, shape)};
}

Tensor poolAverage(Node &node, Tensor x) {
  PoolKind kind = node.flag("count_include_pad") ? PoolKind::PaddedMean : PoolKind::Mean;
  return pool(node.b, kind, x, readPoolWindow(node, x), node.flag("ceil_mode"));
}

static Tensors importAveragePool(Node &node) { return {poolAverage(node, node.input(0))}; }

static double readOrder(Node &node) {
  int64_t p = node.integer("p", 2);
  if (p < 1)
    refuse("p is ", p, ", but must be at least 1");
  return static_cast<double>(p);
}

static Tensors importLpPool(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  double p = readOrder(node);
  Window window = readPoolWindow(node, x);
  // With zeros under a last, partial window, every window has the same divisor.
  ShapeRef image = getSpatialSizes(x);
  for (auto [axis, count] : llvm::enumerate(countWindows(image, window, node.flag("ceil_mode"))))
    if (count > window.getCount(axis, image[axis]))
      window.high[axis] += window.strides[axis];
  Tensor mean = pool(b, PoolKind::PaddedMean, power(apply(UnaryKind::Abs, b.widen(x)), p), window);
  return {b.cast(power(mean * countElements(window.sizes), 1 / p), x.type)};
}

static Shape getSpatialAxes(Tensor x) { return getAxesFrom(2, 2 + std::ssize(getSpatialSizes(x))); }

template <ReduceKind Kind>
static Tensors importGlobalPool(Node &node) {
  Shape axes = getSpatialAxes(node.input(0));
  return {restoreAxes(node.b, node.b.reduce(Kind, node.input(0), axes), axes)};
}

static Tensors importGlobalLpPool(Node &node) {
  Tensor x = node.input(0);
  return {node.b.cast(takeNorm(node.b, x, getSpatialAxes(x), readOrder(node)), x.type)};
}

/// Its window slides along the channels.
static Tensors importLRN(Node &node) {
  Builder &b = node.b;
  Tensor x = b.widen(node.input(0));
  int64_t size = node.integer("size", 0);
  if (size < 1 || size > INT32_MAX || x.rank() < 2)
    refuse("a size of ", size, " does not suit the shape ", formatList(x.shape()));
  Window window{{size, 1}, {1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}};
  Tensor squares = restoreAxes(b, foldAround(b, x * x, 1), 1);
  Tensor mean = b.reshape(pool(b, PoolKind::PaddedMean, squares, window), x.shape());
  Tensor base = mean * node.real("alpha", 1e-4F) + node.real("bias", 1);
  return {b.cast(x * power(base, -node.real("beta", 0.75F)), node.input(0).type)};
}

llvm::ArrayRef<Operator> getPoolingOperators() {
  static constexpr Operator kRows[] = {
      {"AveragePool", 1, importAveragePool},
      {"GlobalAveragePool", 1, importGlobalPool<ReduceKind::Mean>},
      {"GlobalLpPool", 2, importGlobalLpPool},
      {"GlobalMaxPool", 1, importGlobalPool<ReduceKind::Max>},
      {"LRN", 1, importLRN},
      {"LpPool", 2, importLpPool},
      {"MaxPool", 1, importMaxPool},
      {.op = "MaxUnpool",
       .since = 9,
       .import = importMaxUnpool,
       .constantInputs = kInputs<2>,
       .limits = "That must be the shape which the kernel implies."},
  };
  return kRows;
}

} // namespace weft::importer

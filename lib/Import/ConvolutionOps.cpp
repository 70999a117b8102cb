// Convolution, and the operators that undo its windows.

#include "Families.h"
#include "Operators.h"
#include "Windows.h"

namespace weft::importer {

static Tensors importConv(Node &node) {
  Tensor x = node.input(0), weights = node.input(1);
  Window window = readWindow(node, x, readKernel(node, weights));
  return {convolve(node.b, x.type, x, weights, node.input(2), node.integer("group", 1), window)};
}

/// The spatial sizes of a transposed convolution. Sets `window.low` to what is cropped in front.
static Shape readTransposedSizes(Node &node, ShapeRef image, Window &window) {
  size_t rank = image.size();
  Shape extra = node.attribute<Shape>("output_padding").value_or(Shape(rank, 0));
  std::optional<Shape> given = node.attribute<Shape>("output_shape");
  if (extra.size() != rank || !llvm::all_of(extra, llvm::isUInt<31>))
    refuse("its output_padding ", formatList(extra), " does not suit ", rank, " spatial axes");
  if (given && given->size() != rank && given->size() != rank + 2)
    refuse("its output_shape ", formatList(*given), " does not suit ", rank, " spatial axes");
  AutoPad mode = readAutoPad(node);

  Shape sizes(rank);
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    int64_t stretched = countElements({image[axis], window.strides[axis]});
    int64_t full = stretched - window.strides[axis] + window.getSpan(axis) + extra[axis];
    if (!given && mode != AutoPad::SameUpper && mode != AutoPad::SameLower) {
      size = full - window.low[axis] - window.high[axis];
      continue;
    }
    size = given ? ShapeRef(*given).take_back(rank)[axis] : stretched;
    int64_t total = std::max<int64_t>(full - countElements(size), 0);
    window.low[axis] = mode == AutoPad::SameUpper ? total / 2 : total - total / 2;
  }
  if (countElements(sizes) == 0 || countElements(image) == 0)
    refuse("it cannot make an image of ", formatList(sizes), " from one of ", formatList(image));
  return sizes;
}

/// Puts `gap` zeros after each element of `axis` but the last.
static Tensor spreadOut(Builder &b, Tensor x, int64_t axis, int64_t gap) {
  Shape shape(x.shape());
  int64_t size = shape[axis];
  Tensor spaced = b.pad(restoreAxes(b, x, axis + 1), axis + 1, 0, gap);
  shape[axis] = size * (gap + 1);
  return b.slice(b.reshape(spaced, shape), axis, 0, shape[axis] - gap);
}

// With stride s, the outputs q s + r of one phase r are a plain convolution with every sth weight:
//
//   y[q s + r] = sum over t of x[q - t] w[t s + r]
//
// So the phases become channels, and are interleaved afterwards. Inserting zeros into the input
// instead would take s times the arithmetic along each axis.
static Tensors importConvTranspose(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), weights = node.input(1);
  ShapeRef image = getSpatialSizes(x);
  int64_t rank = std::ssize(image), groups = node.integer("group", 1), inputs = x.shape()[1];
  Window given = readPlainWindow(node, rank, readKernel(node, weights));
  if (groups < 1 || groups > inputs || inputs % groups != 0 || weights.shape()[0] != inputs)
    refuse("weights of shape ", formatList(weights.shape()), " and group ", groups,
           " do not suit the shape ", formatList(x.shape()));
  Shape sizes = readTransposedSizes(node, image, given), phases = given.strides, firsts(rank);
  int64_t outputs = groups * weights.shape()[1];

  Window window = given;
  Shape split = {groups, inputs / groups, outputs / groups}, toPhases = {0, 2}, toTaps = {1};
  Shape interleaved = {0, 1};
  for (int64_t axis : llvm::seq(rank)) {
    int64_t stride = std::exchange(window.strides[axis], 1), &dilation = window.dilations[axis];
    if (stride > 1)
      weights = spreadOut(b, weights, axis + 2, std::exchange(dilation, 1) - 1);
    int64_t size = weights.shape()[axis + 2];
    int64_t taps = window.sizes[axis] = llvm::divideCeilSigned(size, stride);
    weights = b.pad(weights, axis + 2, 0, taps * stride - size);
    split.append({taps, stride});
    toTaps.push_back(3 + 2 * axis);
    toPhases.push_back(4 + 2 * axis);
    interleaved.append({2 + rank + axis, 2 + axis});

    // Only as much padding as the outputs that are kept need.
    int64_t reach = window.getSpan(axis) - 1, first = std::min(given.low[axis] / stride, reach);
    int64_t end = llvm::divideCeilSigned(given.low[axis] + sizes[axis], stride);
    window.low[axis] = reach - first;
    window.high[axis] = std::max<int64_t>(end - image[axis], 0);
    firsts[axis] = given.low[axis] - first * stride;
  }
  weights = b.transpose(b.reshape(weights, split), join({toPhases, toTaps}));
  weights = b.reshape(
      weights, join({countElements(join({outputs, phases})), inputs / groups, window.sizes}));
  for (int64_t axis : llvm::seq(rank))
    weights = b.reverse(weights, axis + 2);

  Tensor y = convolve(b, getWideType(x.type), x, weights, {}, groups, window);
  Shape shape = join({x.shape()[0], outputs, getSpatialSizes(y)});
  y = b.transpose(b.reshape(y, join({shape[0], outputs, phases, getSpatialSizes(y)})), interleaved);
  for (int64_t axis : llvm::seq(rank))
    shape[axis + 2] *= phases[axis];
  y = b.reshape(y, shape);
  for (int64_t axis : llvm::seq(rank))
    y = b.slice(y, axis + 2, firsts[axis], sizes[axis]);
  if (Tensor bias = node.inputOfShape(2, outputs))
    y = y + b.lay(b.widen(bias), 1, y.rank());
  return {b.cast(y, x.type)};
}

static Tensors importCol2Im(Node &node) {
  Builder &b = node.b;
  Tensor x = node.inputOfRank(0, 3);
  Shape image = *node.constantInts(1);
  int64_t pixels = countElements(image);
  Window window = readPlainWindow(node, image.size(), *node.constantInts(2));
  Tensor targets = locateTaps(b, window, countWindows(image, window), image);
  int64_t taps = targets.shape()[0], batch = x.shape()[0], channels = x.shape()[1] / taps;
  node.inputOfShape(0, {batch, channels * taps, targets.shape()[1]});

  Tensor zeros = b.expand(b.scalar(x.type, 0), {pixels, batch * channels});
  Tensor updates = b.transpose(b.reshape(x, {batch * channels, targets.count()}), {1, 0});
  Tensor y = scatterRows(b, graph::ScatterKind::Add, zeros, targets, updates);
  return {b.reshape(b.transpose(y, {1, 0}), join({batch, channels, image}))};
}

llvm::ArrayRef<Operator> getConvolutionOperators() {
  static constexpr Operator kRows[] = {
      {"CausalConvWithState", 27},
      {"Col2Im", 18, importCol2Im, kInputs<1, 2>},
      {"Conv", 1, importConv},
      {"ConvTranspose", 1, importConvTranspose},
  };
  return kRows;
}

} // namespace weft::importer

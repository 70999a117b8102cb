#include "Windows.h"

namespace weft::importer {

AutoPad readAutoPad(Node &node) {
  auto mode = static_cast<AutoPad>(
      node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
  if (mode != AutoPad::NotSet &&
      llvm::any_of(node.attribute<Shape>("pads").value_or(Shape()), std::identity()))
    refuse("it has both auto_pad and pads");
  return mode;
}

ShapeRef getSpatialSizes(Tensor x) {
  if (x.rank() < 3)
    refuse("the shape ", formatList(x.shape()), " has no axes after the batch and the channels");
  return x.shape().drop_front(2);
}

ShapeRef readKernel(Node &node, Tensor weights) {
  ShapeRef sizes = getSpatialSizes(weights);
  if (node.attribute<Shape>("kernel_shape").value_or(Shape(sizes)) != Shape(sizes))
    refuse("kernel_shape does not match weights of shape ", formatList(weights.shape()));
  return sizes;
}

Window readPlainWindow(Node &node, size_t rank, ShapeRef sizes) {
  Shape pads = node.attribute<Shape>("pads").value_or(Shape(2 * rank, 0));
  Window window{.sizes = Shape(sizes),
                .strides = node.attribute<Shape>("strides").value_or(Shape(rank, 1)),
                .dilations = node.attribute<Shape>("dilations").value_or(Shape(rank, 1)),
                .low = Shape(ShapeRef(pads).take_front(pads.size() / 2)),
                .high = Shape(ShapeRef(pads).drop_front(pads.size() / 2))};
  if (!window.isValid(rank))
    refuse("the kernel ", formatList(sizes), ", strides ", formatList(window.strides),
           ", dilations ", formatList(window.dilations), " and pads ", formatList(pads),
           " do not suit the shape ", formatList(node.input(0).shape()));
  return window;
}

Window readWindow(Node &node, Tensor x, ShapeRef sizes) {
  ShapeRef image = getSpatialSizes(x);
  Window window = readPlainWindow(node, image.size(), sizes);
  AutoPad mode = readAutoPad(node);
  if (mode != AutoPad::SameUpper && mode != AutoPad::SameLower)
    return window;
  for (auto [axis, size] : llvm::enumerate(image)) {
    int64_t stride = window.strides[axis], count = llvm::divideCeilSigned(size, stride);
    int64_t total = std::max<int64_t>((count - 1) * stride + window.getSpan(axis) - size, 0);
    window.low[axis] = mode == AutoPad::SameUpper ? total / 2 : total - total / 2;
    window.high[axis] = total - window.low[axis];
  }
  return window;
}

Shape countWindows(ShapeRef image, const Window &window, bool roundsUp) {
  Shape counts;
  for (auto [axis, size] : llvm::enumerate(image)) {
    int64_t count = window.getCount(axis, size), stride = window.strides[axis];
    int64_t slack = size + window.low[axis] + window.high[axis] - window.getSpan(axis);
    // Rounding up adds a partial window, unless that would start in the padding at the end.
    if (roundsUp && slack > -stride && slack % stride != 0 &&
        count * stride < size + window.low[axis])
      ++count;
    if (count == 0 && size != 0)
      refuse("the kernel ", formatList(window.sizes), " is larger than its input, of size ",
             formatList(image));
    counts.push_back(count);
  }
  return counts;
}

Tensor locateTapsAlong(Builder &b, const Window &window, ShapeRef counts, int64_t axis) {
  int64_t rank = std::ssize(counts);
  Tensor offset = b.iota(window.sizes[axis], axis, 2 * rank) * window.dilations[axis];
  return offset + b.iota(counts[axis], axis, rank) * window.strides[axis] - window.low[axis];
}

Tensor locateTaps(Builder &b, const Window &window, ShapeRef counts, ShapeRef image) {
  Tensor position = b.scalar(OnnxType::Int64, 0), isInside = b.scalar(OnnxType::Bool, 1);
  for (int64_t axis : llvm::seq(std::ssize(image))) {
    Tensor along = locateTapsAlong(b, window, counts, axis);
    position = position * image[axis] + along;
    isInside = isInside & (along >= 0) & (along < image[axis]);
  }
  return b.reshape(where(isInside, position, -1),
                   {countElements(window.sizes), countElements(counts)});
}

Tensor convolve(Builder &b, OnnxType type, Tensor x, Tensor weights, Tensor bias, int64_t groups,
                const Window &window) {
  Shape counts = countWindows(getSpatialSizes(x), window);
  return b.create<graph::ConvOp>(type, join({x.shape()[0], weights.shape()[0], counts}), x.value,
                                 weights.value, bias.value, groups, window.strides,
                                 window.dilations, window.low, window.high);
}

} // namespace weft::importer

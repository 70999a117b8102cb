// Operators that interpolate an image at places which come from data.

#include "Operators.h"
#include "Windows.h"

namespace weft::importer {
namespace {

/// An element that a sample reads along one axis. Both tensors have an element for each sample.
struct Tap {
  /// Always in range.
  Tensor index;
  /// Null for 1.
  Tensor weight;
  /// Null if it always is. Otherwise the tap reads 0.
  Tensor isInside;
};
using Taps = std::vector<Tap>;

// Each is in the order of GridSample's choices.
enum class Filter { Linear, Nearest, Cubic };
enum class Border { Zeros, Nearest, Reflection };

/// An axis of an image. Element `i` lies at place `i`.
struct Axis {
  Taps findTaps(Tensor place, Filter filter) const;

  /// The tap at a whole `place`, which may be anywhere, or NaN.
  Tap reach(Tensor place, Tensor weight) const;

  int64_t size;
  Border border = Border::Zeros;
  /// Whether the mirrors pass through the outermost elements, and not around them.
  bool alignsCorners = false;
};

Tap Axis::reach(Tensor place, Tensor weight) const {
  Builder &b = *place.builder;
  if (size == 0)
    refuse("it cannot sample an empty image");
  Tensor isInside = border == Border::Zeros ? (place >= 0) & (place <= size - 1) : Tensor();
  Tensor index = b.cast(where(isNaN(place), 0, clamp(place, -0x1p30, 0x1p30)), OnnxType::Int64);
  if (border == Border::Reflection && size > 1) {
    int64_t period = alignsCorners ? 2 * size - 2 : 2 * size;
    index = index % period;
    index = minimum(index, period - (alignsCorners ? 0 : 1) - index);
  }
  return {clamp(index, 0, size - 1), weight, isInside};
}

Taps Axis::findTaps(Tensor place, Filter filter) const {
  if (filter == Filter::Nearest)
    return {reach(apply(UnaryKind::Round, place), {})};
  Tensor below = apply(UnaryKind::Floor, place), past = place - below, rest = 1 - past;
  if (filter == Filter::Linear)
    return {reach(below, rest), reach(below + 1, past)};
  // Keys's cubic, at a distance of d and of 1 + d.
  constexpr double kSlope = -0.75;
  auto near = [](Tensor d) { return ((kSlope + 2) * d - (kSlope + 3)) * d * d + 1; };
  auto far = [](Tensor d) { return kSlope * d * (1 - d) * (1 - d); };
  return {reach(below - 1, far(past)), reach(below, near(past)), reach(below + 1, near(rest)),
          reach(below + 2, far(rest))};
}

} // namespace

/// Weighs the elements at every combination of the axes' `taps`, and joins them by `join`. `read`
/// takes row-major positions in `image`.
static Tensor blend(ShapeRef image, llvm::ArrayRef<Taps> taps, BinaryKind join,
                    llvm::function_ref<Tensor(Tensor)> read) {
  if (taps.size() > 3)
    refuse("it samples ", taps.size(), " axes, and Weft's limit is 3");
  Taps corners = taps.front();
  for (auto [size, along] : llvm::drop_begin(llvm::zip_equal(image, taps)))
    for (const Tap &outer : std::exchange(corners, {}))
      for (const Tap &inner : along)
        corners.push_back({outer.index * size + inner.index,
                           inner.weight ? outer.weight * inner.weight : Tensor(),
                           inner.isInside ? outer.isInside & inner.isInside : Tensor()});
  Tensor total;
  for (const Tap &corner : corners) {
    Tensor term = read(corner.index);
    term = corner.weight ? term * corner.weight : term;
    term = corner.isInside ? where(corner.isInside, term, 0) : term;
    total = total ? apply(join, total, term) : term;
  }
  return total;
}

/// Samples `planes`, of [images, channels, pixels], by taps of [images, 1, samples].
static Tensor sample(Builder &b, Tensor planes, ShapeRef image, llvm::ArrayRef<Taps> taps) {
  return blend(image, taps, BinaryKind::Add, [&](Tensor positions) {
    Shape shape = join({planes.shape().drop_back(), positions.shape().back()});
    return b.widen(b.gatherElements(planes, b.expand(positions, shape), 2));
  });
}

static Tensors importGridSample(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), grid = node.inputOfRank(1, x.rank());
  ShapeRef image = getSpatialSizes(x), sizes = grid.shape().drop_front().drop_back();
  int64_t batch = x.shape()[0], rank = std::ssize(image);
  node.inputOfShape(1, join({batch, sizes, rank}));
  auto filter = static_cast<Filter>(node.opset() < 20
                                        ? node.choice("mode", {"bilinear", "nearest", "bicubic"})
                                        : node.choice("mode", {"linear", "nearest", "cubic"}));
  auto border = static_cast<Border>(node.choice("padding_mode", {"zeros", "border", "reflection"}));
  bool alignsCorners = node.flag("align_corners");
  if (!isFloat(x.type) && filter != Filter::Nearest)
    refuse("ONNX does not say how to round an interpolation of ", getName(x.type),
           "; cast to float first");

  grid = b.cast(grid, getWideType(filter == Filter::Nearest ? grid.type : x.type));
  grid = b.reshape(grid, {batch, 1, countElements(sizes), rank});
  std::vector<Taps> taps;
  for (int64_t axis : llvm::seq(rank)) {
    // The grid has x before y, and runs from -1 to 1.
    Tensor span = b.reshape(b.slice(grid, 3, rank - 1 - axis, 1), grid.shape().drop_back()) + 1;
    Tensor place = alignsCorners ? span / 2 * (image[axis] - 1) : (span * image[axis] - 1) / 2;
    taps.push_back(Axis{image[axis], border, alignsCorners}.findTaps(place, filter));
  }
  Tensor y = sample(b, b.reshape(x, {batch, x.shape()[1], countElements(image)}), image, taps);
  return {b.cast(b.reshape(y, join({x.shape().take_front(2), sizes})), x.type)};
}

// ONNX's function for it squeezes away a batch of 1.
static Tensors importAffineGrid(Node &node) {
  Builder &b = node.b;
  Shape size = *node.constantInts(1);
  if (size.size() != 4 && size.size() != 5)
    refuse("its size ", formatList(size), " is that of neither an image nor a volume");
  ShapeRef image = ShapeRef(size).drop_front(2);
  int64_t rank = std::ssize(image);
  Tensor theta = b.widen(node.inputOfShape(0, {size[0], rank, rank + 1}));
  auto getColumn = [&](int64_t index) {
    return b.reshape(b.slice(theta, 2, index, 1), join({size[0], Shape(rank, 1), rank}));
  };
  bool alignsCorners = node.flag("align_corners");
  Tensor grid = getColumn(rank);
  for (int64_t axis : llvm::seq(rank)) {
    Tensor twice = 2 * b.cast(b.iota(image[axis], axis + 1, rank + 2), theta.type);
    Tensor span =
        alignsCorners ? twice / std::max<int64_t>(image[axis] - 1, 1) : (twice + 1) / image[axis];
    grid = grid + (span - 1) * getColumn(rank - 1 - axis);
  }
  return {b.cast(grid, node.input(0).type)};
}

/// Samples the windows into columns, and multiplies those by the weights.
static Tensors importDeformConv(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), weights = node.input(1);
  ShapeRef image = getSpatialSizes(x);
  Window window = readWindow(node, x, readKernel(node, weights));
  Shape counts = countWindows(image, window), places = join({window.sizes, counts});
  int64_t rank = std::ssize(image), batch = x.shape()[0], inputs = x.shape()[1];
  int64_t outputs = weights.shape()[0], groups = node.integer("group", 1);
  int64_t fields = node.integer("offset_group", 1), size = countElements(window.sizes);
  if (groups < 1 || fields < 1 || fields > inputs || inputs % fields != 0 ||
      outputs % groups != 0 || inputs % groups != 0 || weights.shape()[1] != inputs / groups)
    refuse("weights of shape ", formatList(weights.shape()), ", group ", groups,
           " and offset_group ", fields, " do not suit the shape ", formatList(x.shape()));

  Shape samples = {batch * fields, 1, countElements(places)};
  Tensor offsets =
      b.widen(node.inputOfShape(2, join({batch, countElements({fields, size, rank}), counts})));
  offsets = b.reshape(offsets, {batch * fields * size, rank, countElements(counts)});
  std::vector<Taps> taps;
  for (int64_t axis : llvm::seq(rank)) {
    Tensor regular =
        b.expand(b.cast(locateTapsAlong(b, window, counts, axis), offsets.type), places);
    Tensor place =
        b.reshape(b.slice(offsets, 1, axis, 1), samples) + b.reshape(regular, samples[2]);
    taps.push_back(Axis{image[axis]}.findTaps(place, Filter::Linear));
  }
  Tensor columns =
      sample(b, b.reshape(x, {batch * fields, inputs / fields, countElements(image)}), image, taps);
  if (Tensor mask = node.inputOfShape(4, join({batch, fields * size, counts})))
    columns = columns * b.reshape(b.widen(mask), samples);

  int64_t depth = inputs / groups * size;
  columns = b.reshape(b.cast(columns, x.type), {batch, groups, depth, countElements(counts)});
  Tensor y = b.matmul(b.reshape(weights, {groups, outputs / groups, depth}), columns, offsets.type);
  y = b.reshape(y, join({batch, outputs, counts}));
  if (Tensor bias = node.inputOfShape(3, outputs))
    y = y + b.lay(b.widen(bias), 1, y.rank());
  return {b.cast(y, x.type)};
}

/// Samples are [region, channel, bin down, sample down, bin across, sample across].
static Tensors importRoiAlign(Node &node) {
  Builder &b = node.b;
  Tensor x = node.inputOfRank(0, 4), owners = node.inputOfRank(2, 1);
  Tensor regions =
      b.widen(node.inputOfShape(1, {owners.count(), 4})) * node.real("spatial_scale", 1);
  bool isCentered = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                      {"half_pixel", "output_half_pixel"}) == 0;
  bool averages = node.choice("mode", {"avg", "max"}) == 0;
  int64_t samples = node.integer("sampling_ratio", 0);
  if (samples < 1)
    refuse("with a sampling_ratio of ", samples,
           ", the number of samples depends on the data; export it with a fixed one, such as 2");

  ShapeRef image = getSpatialSizes(x);
  std::vector<Taps> taps;
  for (int64_t axis : {0, 1}) {
    int64_t bins = node.integer(axis == 0 ? "output_height" : "output_width", 1);
    auto getEdge = [&](int64_t column) {
      return b.lay(b.slice(regions, 1, column, 1), 0, 6) - (isCentered ? 0.5 : 0);
    };
    auto count = [&](int64_t n, int64_t at) { return b.cast(b.iota(n, at, 6), regions.type); };
    Tensor start = getEdge(1 - axis), length = getEdge(3 - axis) - start;
    Tensor step = (isCentered ? length : maximum(length, 1)) / bins;
    Tensor place = start + count(bins, 2 + 2 * axis) * step;
    place = place + (count(samples, 3 + 2 * axis) + 0.5) * step / samples;
    // The image reaches one element past each edge.
    taps.push_back(Axis{image[axis], Border::Nearest}.findTaps(clamp(place, 0, image[axis] - 1),
                                                               Filter::Linear));
    Tensor isInside = (place >= -1) & (place <= image[axis]);
    for (Tap &tap : taps.back())
      tap.isInside = isInside;
  }

  Tensor plane = b.lay(b.bound(owners, x.shape()[0]), 0, 6) * x.shape()[1];
  Tensor first = (plane + b.iota(x.shape()[1], 1, 6)) * countElements(image);
  Tensor y = blend(image, taps, averages ? BinaryKind::Add : BinaryKind::Max, [&](Tensor position) {
    return b.widen(b.gather(b.reshape(x, x.count()), first + position, 0));
  });
  return {b.cast(b.reduce(averages ? ReduceKind::Mean : ReduceKind::Max, y, {3, 5}), x.type)};
}

llvm::ArrayRef<Operator> getSamplingOperators() {
  static constexpr Operator kRows[] = {
      {"AffineGrid", 20, importAffineGrid, kInputs<1>},
      {.op = "DeformConv",
       .since = 19,
       .import = importDeformConv,
       .limits = "At most 3 spatial axes."},
      {.op = "GridSample",
       .since = 16,
       .import = importGridSample,
       .limits = "At most 3 spatial axes. Integers take only `nearest`."},
      {.op = "RoiAlign",
       .since = 10,
       .import = importRoiAlign,
       .limits = "`sampling_ratio` is not 0."},
  };
  return kRows;
}

} // namespace weft::importer

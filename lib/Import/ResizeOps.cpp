// Resize and Upsample. Each axis is resampled in turn, by a table of taps that is worked out here.

#include "Families.h"
#include "Operators.h"

#include <cmath>

namespace weft::importer {
namespace {

// Each is in the order of its attribute's choices.
enum class Mode { Nearest, Linear, Cubic };
enum class Rounding { PreferFloor, PreferCeil, Floor, Ceil };
enum class Alignment { HalfPixel, Symmetric, PyTorch, Corners, Asymmetric, ForNearest, Crop };

/// One axis, from `size` elements to `count`.
struct Stretch {
  int64_t axis, size, count = 0;
  double scale = 1;
  /// The region that `Alignment::Crop` takes, as shares of the axis.
  double start = 0, end = 1;
};

class Resampler {
public:
  explicit Resampler(Node &node);

  Tensor resample(Tensor x, const Stretch &stretch) const;
  /// Whether each place along the axis falls within the input. Null if all do.
  Tensor findInside(const Stretch &stretch, int64_t rank) const;

  Mode mode;
  Alignment alignment = Alignment::Asymmetric;

private:
  /// Where in the input the result's element `index` lies.
  template <typename Real>
  Real locate(const Stretch &stretch, int64_t index) const;
  int64_t findNearest(const Stretch &stretch, int64_t index) const;
  double weigh(double distance) const;
  Tensor interpolate(Tensor x, const Stretch &stretch) const;

  Builder &b;
  /// Before opset 11, it depends on the scale.
  std::optional<Rounding> rounding;
  double cubicSlope;
  bool antialiases, excludesOutside;
};

Resampler::Resampler(Node &node)
    : mode(static_cast<Mode>(node.choice("mode", {"nearest", "linear", "cubic"}))), b(node.b),
      cubicSlope(node.real("cubic_coeff_a", -0.75F)), antialiases(node.flag("antialias")),
      excludesOutside(node.flag("exclude_outside")) {
  if (node.opset() < 11)
    return;
  rounding = static_cast<Rounding>(
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  alignment = static_cast<Alignment>(
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
}

template <typename Real>
Real Resampler::locate(const Stretch &stretch, int64_t index) const {
  Real at = index, size = stretch.size, count = stretch.count, scale = stretch.scale;
  Real start = stretch.start, end = stretch.end, half = 0.5;
  switch (alignment) {
  case Alignment::HalfPixel:
    return (at + half) / scale - half;
  case Alignment::Symmetric:
    return size / 2 * (1 - count / (scale * size)) + (at + half) / scale - half;
  case Alignment::PyTorch:
    return count > 1 ? (at + half) / scale - half : 0;
  case Alignment::Corners:
    return count > 1 ? at * (size - 1) / (count - 1) : 0;
  case Alignment::Asymmetric:
    return at / scale;
  case Alignment::ForNearest:
    return (at + half) / scale;
  case Alignment::Crop:
    return count > 1 ? start * (size - 1) + at * (end - start) * (size - 1) / (count - 1)
                     : half * (start + end) * (size - 1);
  }
  llvm_unreachable("every alignment is handled");
}

// A place that falls on a boundary may round either way. Floats take the side that ONNX Runtime and
// PyTorch do.
int64_t Resampler::findNearest(const Stretch &stretch, int64_t index) const {
  auto place = locate<float>(stretch, index);
  switch (rounding.value_or(stretch.scale < 1 ? Rounding::Ceil : Rounding::Floor)) {
  case Rounding::PreferFloor:
    place = std::ceil(place - 0.5F);
    break;
  case Rounding::PreferCeil:
    place = std::floor(place + 0.5F);
    break;
  case Rounding::Floor:
    place = std::floor(place);
    break;
  case Rounding::Ceil:
    place = std::ceil(place);
    break;
  }
  return static_cast<int64_t>(std::clamp<double>(place, 0, static_cast<double>(stretch.size - 1)));
}

/// A triangle, or Keys's cubic.
double Resampler::weigh(double distance) const {
  double d = std::abs(distance), a = cubicSlope;
  if (mode == Mode::Linear)
    return std::max(1 - d, 0.0);
  if (d <= 1)
    return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

constexpr int64_t kMostTableEntries = 1 << 24;

Tensor Resampler::interpolate(Tensor x, const Stretch &stretch) const {
  int64_t axis = stretch.axis, count = stretch.count;
  // Against aliasing, the filter widens as much as the axis shrinks.
  double shrink = antialiases ? std::min(stretch.scale, 1.0) : 1;
  double reach = std::ceil((mode == Mode::Linear ? 1 : 2) / shrink);
  if (2 * reach * static_cast<double>(count) > kMostTableEntries)
    refuse("axis ", axis, " is too long to resize");
  int64_t taps = 2 * static_cast<int64_t>(reach);
  Shape sources(taps * count);
  std::vector<double> weights(taps * count);
  for (int64_t index : llvm::seq(count)) {
    double last = static_cast<double>(stretch.size - 1), total = 0;
    double place = std::clamp(locate<double>(stretch, index), -1.0, last + 1);
    for (int64_t tap : llvm::seq(taps)) {
      double source = std::floor(place) - reach + 1 + static_cast<double>(tap);
      bool isLeftOut = excludesOutside && (source < 0 || source > last);
      sources[tap * count + index] = static_cast<int64_t>(std::clamp(source, 0.0, last));
      total += weights[tap * count + index] = isLeftOut ? 0 : weigh((source - place) * shrink);
    }
    for (int64_t tap : llvm::seq(taps))
      weights[tap * count + index] /= total;
  }

  Shape table = join({taps, count, Shape(x.rank() - axis - 1, 1)});
  if (constexpr int64_t kMostUnrolledTaps = 4; taps > kMostUnrolledTaps) {
    Tensor picked = b.gather(x, b.constant({taps, count}, sources), axis);
    return b.reduce(ReduceKind::Sum, picked * b.constant(x.type, table, weights), axis);
  }
  Tensor sum;
  for (int64_t tap : llvm::seq(taps)) {
    Tensor weight = b.constant(x.type, ShapeRef(table).drop_front(),
                               llvm::ArrayRef(weights).slice(tap * count, count));
    sum = plusAny(take(b, x, axis, ShapeRef(sources).slice(tap * count, count)) * weight, sum);
  }
  return sum;
}

Tensor Resampler::resample(Tensor x, const Stretch &stretch) const {
  if (stretch.count == 0)
    return b.slice(x, stretch.axis, 0, 0);
  if (stretch.size == 0 || stretch.count > kMostTableEntries)
    refuse("cannot resize axis ", stretch.axis, " from ", stretch.size, " to ", stretch.count);
  if (stretch.scale == 1 && stretch.start == 0 && stretch.end == 1)
    return x;
  if (mode != Mode::Nearest)
    return interpolate(x, stretch);
  return take(b, x, stretch.axis, llvm::map_to_vector(llvm::seq(stretch.count), [&](int64_t index) {
                return findNearest(stretch, index);
              }));
}

Tensor Resampler::findInside(const Stretch &stretch, int64_t rank) const {
  std::vector<double> flags(stretch.count);
  for (auto [index, flag] : llvm::enumerate(flags)) {
    auto place = locate<float>(stretch, static_cast<int64_t>(index));
    flag = place >= 0 && place <= static_cast<float>(stretch.size - 1);
  }
  if (!llvm::is_contained(flags, 0))
    return {};
  return b.lay(b.constant(OnnxType::Bool, stretch.count, flags), stretch.axis, rank);
}

} // namespace

static std::vector<double> readReals(Node &node, size_t index) {
  Tensor x = node.input(index);
  std::vector<double> values = x && x.count() > 0 ? node.b.evaluateReals(x) : std::vector<double>();
  if (!llvm::all_of(values, [](double value) { return std::abs(value) < 0x1p31; }))
    refuse("its scales and roi must be finite, and below 2^31");
  return values;
}

static void applyScales(llvm::MutableArrayRef<Stretch> stretches, llvm::ArrayRef<double> scales) {
  for (auto [stretch, scale] : llvm::zip_equal(stretches, scales)) {
    // In floats, as in ONNX's shape inference: 0.7f times 10 is 7, where doubles give 6.9999999.
    float count = static_cast<float>(scale) * static_cast<float>(stretch.size);
    if (!std::isnormal(static_cast<float>(scale)) || scale < 0 || count > 0x1p62F)
      refuse("a scale of ", scale, " is out of range");
    stretch.scale = scale;
    stretch.count = scale == 1 ? stretch.size : static_cast<int64_t>(count);
  }
}

static void applySizes(llvm::MutableArrayRef<Stretch> stretches, ShapeRef sizes, size_t policy) {
  enum Policy : uint8_t { Any, NotLarger, NotSmaller };
  countElements(sizes);
  double least = INFINITY, most = 0;
  for (auto [stretch, count] : llvm::zip_equal(stretches, sizes)) {
    stretch.count = count;
    stretch.scale = static_cast<double>(count) / std::max(static_cast<double>(stretch.size), 1.0);
    least = std::min(least, stretch.scale);
    most = std::max(most, stretch.scale);
  }
  if (policy == Any)
    return;
  for (Stretch &stretch : stretches) {
    stretch.scale = policy == NotLarger ? least : most;
    stretch.count =
        std::llround(std::min(stretch.scale * static_cast<double>(stretch.size), 0x1p62));
  }
}

static std::vector<Stretch> readStretches(Node &node, Alignment alignment) {
  Tensor x = node.input(0);
  std::vector<Stretch> stretches;
  for (int64_t axis :
       normalizeAxes(node.attribute<Shape>("axes").value_or(getAxesFrom(0, x.rank())), x.rank()))
    stretches.push_back({axis, x.shape()[axis]});

  std::vector<double> scales = readReals(node, node.opset() < 11 ? 1 : 2);
  if (auto listed = node.attribute<std::vector<float>>("scales"))
    scales.assign(listed->begin(), listed->end());
  Shape sizes = node.constantInts(3).value_or(Shape());
  size_t policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != stretches.size())
    refuse("it needs either ", stretches.size(), " scales or as many sizes, and has ",
           scales.size(), " and ", sizes.size());
  if (sizes.empty())
    applyScales(stretches, scales);
  else
    applySizes(stretches, sizes, policy);

  if (alignment == Alignment::Crop) {
    std::vector<double> region = readReals(node, 1);
    if (region.size() != 2 * stretches.size())
      refuse("its roi has ", region.size(), " elements, not ", 2 * stretches.size());
    for (auto [index, stretch] : llvm::enumerate(stretches)) {
      stretch.start = region[index];
      stretch.end = region[index + stretches.size()];
    }
  }
  for (const Stretch &stretch : stretches)
    if (double exact = stretch.scale * static_cast<double>(stretch.size);
        alignment == Alignment::Corners &&
        std::abs(exact - static_cast<double>(stretch.count)) > 1e-6 * exact)
      refuse("align_corners with a scale that makes axis ", stretch.axis, " no whole number long ",
             "has one meaning in ONNX's tests and another in ONNX Runtime; export it with sizes");
  return stretches;
}

static Tensors importResize(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  Resampler resampler(node);
  std::vector<Stretch> stretches = readStretches(node, resampler.alignment);
  float outside = node.real("extrapolation_value", 0);
  if (resampler.mode != Mode::Nearest && !isFloat(x.type))
    refuse("ONNX does not say how to round an interpolation of ", getName(x.type),
           "; cast to float first, or quantise the model in QDQ form");
  if (resampler.mode != Mode::Nearest)
    x = b.widen(x);
  // What shrinks goes first, which leaves less for the rest.
  llvm::stable_sort(stretches,
                    [](const Stretch &x, const Stretch &y) { return x.scale < y.scale; });
  for (const Stretch &stretch : stretches)
    x = resampler.resample(x, stretch);
  if (resampler.alignment == Alignment::Crop)
    for (const Stretch &stretch : stretches)
      if (Tensor isInside = resampler.findInside(stretch, x.rank()))
        x = where(isInside, x, outside);
  return {b.cast(x, node.input(0).type)};
}

llvm::ArrayRef<Operator> getResizeOperators() {
  static constexpr Operator kRows[] = {
      {"Resize", 10, importResize, kInputs<1>},
      {.op = "Resize",
       .since = 11,
       .import = importResize,
       .constantInputs = kInputs<1, 2, 3>,
       .limits =
           "Integers take only `nearest`. With `align_corners`, scales must give whole sizes."},
      {"Upsample", 7, importResize, kInputs<1>},
  };
  return kRows;
}

} // namespace weft::importer

#include "lib/Tools/Compare.h"

#include "mlir/Interfaces/CastInterfaces.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

namespace weft::tools {
namespace {

/// Describes the elements that must be equal and are not: how many, and the first.
std::string describeUnequal(ArrayRef<size_t> positions, const Tensor &actual,
                            const Tensor &expected) {
  size_t first = positions.front(), rest = first;
  SmallVector<size_t> indices;
  for (int64_t extent : reverse(actual.value.getShape())) {
    indices.insert(indices.begin(), rest % extent);
    rest /= extent;
  }
  auto formatFirst = [&](const Tensor &tensor) -> std::string {
    if (tensor.getType() == OnnxType::Int64)
      return std::to_string(tensor.value.getElements<int64_t>()[first]);
    return formatv("{0}", format("%.10g", tensor.value.toDoubles()[first]));
  };
  return formatv("at {0} of {1} elements, first at [{2}]: found {3}, expected {4}",
                 positions.size(), actual.value.getNumElements(), iterator_range(indices),
                 formatFirst(actual), formatFirst(expected));
}

Comparison compareIntegers(const Tensor &actual, const Tensor &expected, Tolerance tolerance) {
  size_t width = getByteWidth(actual.getType());
  SmallVector<size_t> unequal;
  for (size_t i = 0, count = actual.value.getNumElements(); i < count; ++i)
    if (actual.value.getBytes().slice(i * width, width) !=
        expected.value.getBytes().slice(i * width, width))
      unequal.push_back(i);
  if (unequal.empty())
    return {Mismatch::None, "equal"};
  return {unequal.size() <= tolerance.unequal * actual.value.getNumElements() ? Mismatch::None
                                                                              : Mismatch::Whole,
          "differs " + describeUnequal(unequal, actual, expected)};
}

/// The norms of an error, and of the values that it is an error in.
struct Norms {
  // The square of a large double overflows a double.
  long double errorSquared = 0, expectedSquared = 0;
  int64_t count = 0;

  void add(long double actual, long double expected) {
    errorSquared += (actual - expected) * (actual - expected);
    expectedSquared += expected * expected;
    ++count;
  }
};

struct ChannelError {
  /// The norm of the error, less what is allowed anyway, over the channel's scale.
  double relative = 0;
  size_t axis = 0, index = 0;
};

/// A channel is the elements with one index along `axis`. It is measured against its own norm, so
/// that a detector's scores are not lost beside its coordinates. That would be unfair to one that
/// is short, or mostly zero, which is measured against the median channel if that is larger. A few
/// values are unlikely all to be small by chance, so with those that leniency has a limit.
ChannelError findWorstChannel(ArrayRef<double> found, ArrayRef<double> wanted,
                              ArrayRef<int64_t> shape, size_t axis, double absolute) {
  constexpr int64_t kShortest = 8, kFew = 4, kMostLeniency = 10;
  // What f32 arithmetic on the median channel leaves of a zero.
  constexpr long double kNoise = 1e-6;
  size_t stride = mlir::ShapedType::getNumElements(shape.drop_front(axis + 1));
  auto forEachFinite = [&](auto visit) {
    for (size_t start = 0; start < found.size(); start += stride)
      for (size_t channel = start / stride % shape[axis], i = start; i < start + stride; ++i)
        if (std::isfinite(wanted[i]))
          visit(channel, i);
  };
  std::vector<Norms> channels(shape[axis]);
  forEachFinite([&](size_t channel, size_t i) { channels[channel].add(found[i], wanted[i]); });
  std::vector<Norms> sorted = channels;
  auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, middle, {}, &Norms::expectedSquared);
  long double median = std::sqrt(middle->expectedSquared);
  long double noise = kNoise * median / std::sqrt(std::max<int64_t>(middle->count, 1));
  std::vector<int64_t> nonZero(channels.size());
  forEachFinite([&](size_t channel, size_t i) { nonZero[channel] += std::abs(wanted[i]) > noise; });

  ChannelError worst{.axis = axis};
  for (auto [index, channel] : enumerate(channels)) {
    long double scale = std::sqrt(channel.expectedSquared), error = std::sqrt(channel.errorSquared);
    if (channel.count < kShortest || 2 * nonZero[index] < channel.count)
      scale =
          std::max(scale, nonZero[index] < kFew ? median : std::min(median, kMostLeniency * scale));
    error -= (absolute + (scale < median ? noise : 0)) * std::sqrt(channel.count);
    if (error > 0 && error / scale > worst.relative)
      worst = {static_cast<double>(error / scale), axis, index};
  }
  return worst;
}

Comparison compareFloats(const Tensor &actual, const Tensor &expected, Tolerance tolerance) {
  std::vector<double> found = actual.value.toDoubles(), wanted = expected.value.toDoubles();
  Norms whole;
  SmallVector<size_t> unequal;
  for (auto [i, a, e] : enumerate(found, wanted)) {
    if (std::isfinite(a) && std::isfinite(e))
      whole.add(a, e);
    else if (a != e && !(std::isnan(a) && std::isnan(e)))
      unequal.push_back(i);
  }
  if (!unequal.empty())
    return {Mismatch::NotFinite,
            "NaN or infinity differs " + describeUnequal(unequal, actual, expected)};

  ArrayRef<int64_t> shape = actual.value.getShape();
  std::optional<ChannelError> worst;
  for (size_t axis : reverse(seq(shape.size())))
    if (shape[axis] > 1)
      if (ChannelError error =
              findWorstChannel(found, wanted, shape, axis, kChannelSlack * tolerance.absolute);
          !worst || error.relative > worst->relative)
        worst = error;

  long double error = std::sqrt(whole.errorSquared), norm = std::sqrt(whole.expectedSquared);
  std::string summary =
      formatv("relative norm {0:e2} (limit {1:e2})",
              error == 0 ? 0 : static_cast<double>(error / norm), tolerance.relative);
  double channelLimit = kChannelSlack * tolerance.relative;
  if (worst)
    summary += formatv(", worst channel {0:e2} (index {1} of axis {2}, limit {3:e2})",
                       worst->relative, worst->index, worst->axis, channelLimit);
  if (whole.count < std::ssize(found))
    summary += formatv(", {0} of {1} elements NaN or infinite as expected",
                       found.size() - whole.count, found.size());
  if (error > tolerance.absolute * std::sqrt(whole.count) + tolerance.relative * norm)
    return {Mismatch::Whole, summary};
  return {worst && worst->relative > channelLimit ? Mismatch::Channel : Mismatch::None, summary};
}

} // namespace

Comparison compare(const Tensor &actual, const Tensor &expected, Tolerance tolerance) {
  if (actual.value.getType() != expected.value.getType())
    return {Mismatch::Whole, "expected " + formatType(expected)};
  if (actual.value.getNumElements() == 0)
    return {Mismatch::None, "empty"};
  return isFloat(actual.getType()) ? compareFloats(actual, expected, tolerance)
                                   : compareIntegers(actual, expected, tolerance);
}

double getDefaultTolerance(const Signature &signature, Precision precision,
                           mlir::ModuleOp lowered) {
  constexpr double kOf8Bits = 5e-2, kOf11Bits = 1e-2, kOf24Bits = 1e-4;
  bool has8Bits = precision == Precision::BF16, has11Bits = precision != Precision::F32;
  for (const Port &port : llvm::concat<const Port>(signature.inputs, signature.outputs)) {
    has8Bits |= port.type == OnnxType::BFloat16;
    has11Bits |= port.type == OnnxType::Float16;
  }
  if (lowered)
    lowered.walk([&](mlir::CastOpInterface cast) {
      mlir::Type from = cast->getOperand(0).getType(), to = cast->getResult(0).getType();
      has8Bits |= from.isFloat() && (to.isBF16() || to.isInteger(8));
      has11Bits |= from.isFloat() && to.isF16();
    });
  return has8Bits ? kOf8Bits : has11Bits ? kOf11Bits : kOf24Bits;
}

} // namespace weft::tools

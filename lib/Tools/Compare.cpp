#include "lib/Tools/Compare.h"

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
    return {true, "equal"};
  return {unequal.size() <= tolerance.unequal * actual.value.getNumElements(),
          "differs " + describeUnequal(unequal, actual, expected)};
}

/// The norms of an error, and of the values that it is an error in.
struct Norms {
  // The square of a large double overflows a double.
  long double errorSquared = 0, expectedSquared = 0;

  void add(long double actual, long double expected) {
    errorSquared += (actual - expected) * (actual - expected);
    expectedSquared += expected * expected;
  }

  /// The error's norm over that of the values, or over the square root of `floor` if that is more.
  double getRelative(long double floor = 0) const {
    return errorSquared == 0 ? 0 : std::sqrt(errorSquared / std::max(expectedSquared, floor));
  }
};

/// A channel is measured against the median channel if that is larger, so that one whose values
/// happen to be near zero does not always come out worst.
std::string describeWorstChannel(ArrayRef<Norms> channels, size_t axis) {
  std::vector<Norms> sorted = channels;
  std::ranges::sort(sorted, {}, &Norms::expectedSquared);
  long double median = sorted[sorted.size() / 2].expectedSquared;
  auto getError = [&](const Norms &channel) { return channel.getRelative(median); };
  const Norms *worst = std::ranges::max_element(channels, {}, getError);
  return formatv("worst channel {0:e2} (index {1} of axis {2})", getError(*worst),
                 worst - channels.begin(), axis);
}

Comparison compareFloats(const Tensor &actual, const Tensor &expected, Tolerance tolerance) {
  // Images and volumes have their channels after the batch; sequences and vectors have them last.
  SmallVector<int64_t> shape(actual.value.getShape());
  if (shape.empty())
    shape = {1};
  size_t axis = shape.size() >= 4 ? 1 : shape.size() - 1;
  int64_t stride = mlir::ShapedType::getNumElements(ArrayRef(shape).drop_front(axis + 1));

  std::vector<double> found = actual.value.toDoubles(), wanted = expected.value.toDoubles();
  Norms whole;
  std::vector<Norms> channels(shape[axis]);
  SmallVector<size_t> unequal;
  size_t finite = 0;
  for (auto [i, a, e] : enumerate(found, wanted)) {
    if (std::isfinite(a) && std::isfinite(e)) {
      ++finite;
      whole.add(a, e);
      channels[i / stride % channels.size()].add(a, e);
    } else if (a != e && !(std::isnan(a) && std::isnan(e))) {
      unequal.push_back(i);
    }
  }
  if (!unequal.empty())
    return {false, "NaN or infinity differs " + describeUnequal(unequal, actual, expected)};

  std::string summary = formatv("relative norm {0:e2} (limit {1:e2}), {2}", whole.getRelative(),
                                tolerance.relative, describeWorstChannel(channels, axis));
  if (finite < found.size())
    summary += formatv(", {0} of {1} elements NaN or infinite as expected", found.size() - finite,
                       found.size());
  long double allowed = tolerance.absolute * std::sqrt(finite) +
                        tolerance.relative * std::sqrt(whole.expectedSquared);
  return {std::sqrt(whole.errorSquared) <= allowed, summary};
}

} // namespace

Comparison compare(const Tensor &actual, const Tensor &expected, Tolerance tolerance) {
  if (actual.value.getType() != expected.value.getType())
    return {false, "expected " + formatType(expected)};
  if (actual.value.getNumElements() == 0)
    return {true, "empty"};
  return isFloat(actual.getType()) ? compareFloats(actual, expected, tolerance)
                                   : compareIntegers(actual, expected, tolerance);
}

double getDefaultTolerance(const Signature &signature, Precision precision) {
  auto hasPortOf = [&](OnnxType type) {
    return llvm::any_of(llvm::concat<const Port>(signature.inputs, signature.outputs),
                        [&](const Port &port) { return port.type == type; });
  };
  if (precision == Precision::BF16 || hasPortOf(OnnxType::BFloat16))
    return 5e-2;
  return precision != Precision::F32 || hasPortOf(OnnxType::Float16) ? 1e-2 : 1e-4;
}

} // namespace weft::tools

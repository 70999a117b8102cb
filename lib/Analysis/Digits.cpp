// The digits are guessed from a few values of each expression, and then proved by the simplifier.

#include "weft/Analysis/Digits.h"

#include "weft/Analysis/Parts.h"

#include <set>

using namespace mlir;

namespace weft {

static int64_t getStep(AffineExpr expr, unsigned axis, int64_t distance) {
  SmallVector<int64_t> point(axis + 1, 0);
  point[axis] = distance;
  return evaluateAt(expr, point) - evaluateAt(expr);
}

/// A digit ends at the first divisor of the extent at which some expression leaves its line.
SmallVector<Digit> Digits::guess(Indices exprs, unsigned axis, int64_t extent) {
  SmallVector<Digit> digits;
  std::set<int64_t> divisors;
  for (int64_t low = 1; low * low <= extent; ++low)
    if (extent % low == 0)
      divisors.insert({low, extent / low});
  int64_t unit = 1;
  for (int64_t end : divisors) {
    auto bends = [&](AffineExpr expr) {
      return getStep(expr, axis, end) != end / unit * getStep(expr, axis, unit);
    };
    if (end > unit && end % unit == 0 && (end == extent || llvm::any_of(exprs, bends))) {
      digits.push_back({axis, unit, end / unit});
      unit = end;
    }
  }
  return digits;
}

std::optional<Digits> Digits::find(Indices exprs, ArrayRef<int64_t> domain) {
  Digits found;
  for (auto [axis, extent] : llvm::enumerate(domain))
    found.digits.append(guess(exprs, axis, extent));
  if (exprs.empty())
    return found;
  MLIRContext *context = exprs.front().getContext();
  IndexVector point(domain.size(), getAffineConstantExpr(0, context));
  SmallVector<int64_t> extents;
  for (auto [index, digit] : llvm::enumerate(found.digits)) {
    point[digit.axis] = point[digit.axis] + getAffineDimExpr(index, context) * digit.unit;
    extents.push_back(digit.extent);
  }

  IndexSimplifier simplifier(extents);
  for (AffineExpr expr : exprs) {
    auto stopAtSymbol = [](AffineExpr part) {
      return isa<AffineSymbolExpr>(part) ? WalkResult::interrupt() : WalkResult::advance();
    };
    if (expr.walk(stopAtSymbol).wasInterrupted())
      return std::nullopt;
    LinearForm &form = found.forms.emplace_back(LinearForm{evaluateAt(expr)});
    AffineExpr rest = expr.replaceDims(point) - form.constant;
    for (auto [index, digit] : llvm::enumerate(found.digits)) {
      form.factors.push_back(getStep(expr, digit.axis, digit.unit));
      rest = rest - getAffineDimExpr(index, context) * form.factors.back();
    }
    if (simplifier.simplify(rest) != 0)
      return std::nullopt;
  }
  return found;
}

AffineExpr Digits::getValue(size_t index, MLIRContext *context) const {
  const Digit &digit = digits[index];
  AffineExpr value = getAffineDimExpr(digit.axis, context).floorDiv(digit.unit);
  return index == getDigitsOf(digit.axis).back() ? value : value % digit.extent;
}

SmallVector<size_t> Digits::getDigitsOf(unsigned axis) const {
  return llvm::filter_to_vector(llvm::seq(digits.size()),
                                [&](size_t index) { return digits[index].axis == axis; });
}

} // namespace weft

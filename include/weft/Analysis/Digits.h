// Cuts a domain's axes into digits, in which some index expressions are linear.
//
// Flattening hides a convolution's axes behind divisions. With d0 in [0, 196) and d1 in [0, 96):
//
//   d0 mod 14 + d1 floordiv 32 - 1     is     a + d - 1,
//
// where d0 = 14 b + a and d1 = 32 d + c.
#pragma once

#include "dialects/TE/TE.h"

namespace weft {

/// `axis floordiv unit mod extent`.
struct Digit {
  unsigned axis;
  int64_t unit, extent;
};

struct LinearForm {
  int64_t constant = 0;
  /// One for each digit.
  llvm::SmallVector<int64_t> factors;
};

struct Digits {
  /// Cuts as little as will do. Fails on a symbol, or on divisions whose factors do not nest.
  static std::optional<Digits> find(Indices exprs, llvm::ArrayRef<int64_t> domain);

  /// The digits of one axis, lowest first, judged from a few points alone. They can guide a choice
  /// of loops, but prove nothing.
  static llvm::SmallVector<Digit> guess(Indices exprs, unsigned axis, int64_t extent);

  /// The value of `digits[index]`. An axis's leading digit goes on counting past the domain's edge.
  mlir::AffineExpr getValue(size_t index, mlir::MLIRContext *context) const;
  /// The positions in `digits` of those of `axis`.
  llvm::SmallVector<size_t> getDigitsOf(unsigned axis) const;

  /// Axis by axis, lowest first. An axis of one point has none.
  llvm::SmallVector<Digit> digits;
  /// One for each expression.
  llvm::SmallVector<LinearForm> forms;
};

} // namespace weft

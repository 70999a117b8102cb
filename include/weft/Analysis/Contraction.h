// Recognises a sum of products, and sorts its axes into batch, M, N and K.
//
// A matrix product, a convolution and an einsum differ only in their index maps:
//
//   y[n, o, h] = sum over c, r of x[n, c, h + r] * w[o, c, r]     M = {n, h}, N = {o}, K = {c, r}
#pragma once

#include "dialects/TE/TE.h"

namespace weft {

struct Contraction {
  /// Matches an f32 `reduce add` whose body yields a product.
  static std::optional<Contraction> match(te::ComputeOp op);

  /// The product of the extents of `axes`.
  int64_t getExtent(llvm::ArrayRef<unsigned> axes) const;
  /// Whether M and N are both long enough for a tile to reuse its operands. They are not in a
  /// matrix-vector product or a depthwise convolution.
  bool isWorthTiling() const;
  /// Whether M, N and K each fill the shortest side of a tensor-core instruction.
  bool suitsTensorCores() const;
  /// The operand along the longer of M and N, if it is so large that fetching it sets the time
  /// however short the other is.
  mlir::Value getLargeMatrix() const;
  /// Exchanges the operands, and so M and N.
  void transpose();

  te::ComputeOp op;
  /// The factors, before the `arith.extf` that both may end in. They have the same type: f16,
  /// bf16, tf32 or f32.
  mlir::Value lhs, rhs;
  /// Axes of the domain. Both operands vary along a batch axis, only `lhs` along M, only `rhs`
  /// along N. An axis that neither uses counts as M.
  llvm::SmallVector<unsigned> batch, m, n, k;
};

/// The fewest columns in a tile of a contraction whose factors have this type.
inline int64_t getNarrowestTile(mlir::Type operand) { return operand.isF32() ? 32 : 16; }

/// The f16 or bf16 that `factor` is widened from, or else `factor`.
mlir::Value getUnwidened(mlir::Value factor);

/// The read behind `operand`, if copying bytes is all that it takes: the operand is a read, or a
/// read rounded to tf32, and any guard fills with zero.
te::ReadOp getPlainRead(mlir::Value operand);

} // namespace weft

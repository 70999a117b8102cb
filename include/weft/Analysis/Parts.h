// The part of a buffer that a store fills, or that a read may touch.
//
// Several stages store to the buffer of a concatenation, and several read their own parts of a
// stacked one. A part is described by the box around it:
//
//   plan.store %y to %both[d0, d1 + 64] : tensor<8x32xf32>, memref<8x96xf32>
//     starts (0, 64), sizes (8, 32)
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Analysis/IndexSimplifier.h"

namespace weft {

struct Bounds {
  /// These may be larger than what is really touched, but lie within the buffer.
  explicit Bounds(plan::StoreOp store);
  explicit Bounds(te::ReadOp read);

  bool overlaps(const Bounds &other) const;
  /// The buffer's `indices`, counted from this box's corner.
  IndexVector localize(Indices indices) const;

  llvm::SmallVector<int64_t> starts, sizes;
};

/// Whether `store` is the only one to its buffer.
bool fillsBuffer(plan::StoreOp store);

/// Whether `read` may take something that `store` stored. True is the conservative answer.
bool mayRead(te::ReadOp read, plan::StoreOp store);

/// If `store` fills its box: the point of its tensor that each element of the box comes from, in
/// terms of the buffer's indices. It means nothing outside the box.
std::optional<IndexVector> invertStore(plan::StoreOp store);

/// The value of `expr` at `point`. Any further axes, and the symbols, are 0.
int64_t evaluateAt(mlir::AffineExpr expr, llvm::ArrayRef<int64_t> point = {});

} // namespace weft

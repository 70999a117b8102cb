// Recognises the three tensor expressions that --make-reductions-online leaves of an attention.
//
//   products[b, m, key]                  = sum over d of queries[b, m, d] * keys[b, key, d]
//   scores[b, m, key]                    = any map of products[b, m, key]
//   (greatest, total, weighted)[b, m, n] = online softmax over key of scores and values[b, key, n]
#pragma once

#include "weft/Analysis/Contraction.h"

namespace weft {

struct Attention {
  /// The axes of `online`'s domain. The products have the keys at `N`, and their depth at `K`.
  enum Axis : uint8_t { Batch, M, N, K };

  /// Matches the last of the three, if nothing else reads the others and one stage can run them.
  static std::optional<Attention> match(te::ComputeOp online);
  /// Matches the first three ops of a stage's body.
  static std::optional<Attention> match(mlir::Block &stage);

  /// Whether a multiplier takes operands of `type`, and a warp can hold 16 queries of `depth`
  /// elements and 16 results of `n` in registers. This holds or fails for all targets alike.
  static bool fitsOnChip(mlir::Type type, int64_t depth, int64_t n);

  /// `lhs` is the queries, and `rhs` the keys.
  Contraction products;
  te::ComputeOp scores, online;
  /// Of the same type as the queries and keys, and so before its `arith.extf` unless that is f32.
  mlir::Value values;
};

/// Builds an online softmax over `keys` terms. The body is left empty, and must yield a score, 1
/// and a value. The results are the greatest score, the sum of exp(score - greatest), and the sum
/// of that times the value. A score of -inf weighs nothing, even if there is no other.
te::ComputeOp buildOnlineSoftmax(mlir::OpBuilder &builder, mlir::Location loc,
                                 llvm::ArrayRef<int64_t> shape, int64_t keys);

} // namespace weft

// Which tiling of a product with few rows is fastest.
#pragma once

#include "weft/Planning/ContractionModel.h"

namespace weft {

/// The most rows whose sums a thread of a MatVec stage can keep.
constexpr int64_t kMostMatVecRows = 8;

struct MatVecProblem {
  int64_t batch = 1, m = 1, n = 1, k = 1;
  /// As they are stored: f32, f16 or bf16.
  mlir::Type lhsType, rhsType;
  /// The first operand has no `along_mn` path.
  plan::OperandPath lhs = plan::OperandPath::Computed, rhs = plan::OperandPath::Computed;
  /// The block's threads, or 0 for any number.
  int64_t threads = 0;
};

struct MatVecTiling {
  plan::MatVecAttr schedule;
  int64_t blocks = 0, threads = 0, sharedBytes = 0;
  /// The cost model's estimate, which compares with a `ContractionTiling`'s.
  double estimatedSeconds = 0;
};

/// Every tiling that the template supports and the target can launch, fastest first.
llvm::SmallVector<MatVecTiling, 0> rankTilings(const MatVecProblem &problem, const Target &target);

} // namespace weft

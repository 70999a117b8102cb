// Which tilings device/attention.cuh supports, what they need, and which is fastest.
#pragma once

#include "weft/Analysis/Box.h"
#include "weft/Planning/Target.h"

namespace weft {

struct AttentionProblem {
  /// Queries and keys have `depth` elements, and values `n`. They pass `Attention::fitsOnChip`.
  int64_t batch = 1, m = 1, n = 1, keys = 1, depth = 1;
  mlir::Type operandType;
  plan::OperandPath queryPath = plan::OperandPath::Computed, keyPath = plan::OperandPath::Computed,
                    valuePath = plan::OperandPath::Computed;
  /// The scalar ops in the map of the scores, and the 32-bit words that it loads for a score.
  int64_t scoreOps = 0, scoreWords = 0;
  /// The neighbours along N that the epilogue takes at a time: 1, 2, 4 or 8, and a divisor of N.
  int64_t vector = 1;
  /// The threads of the merged kernel that it is in, or 0 for a kernel of its own.
  int64_t threads = 0;
  /// The tiles that TMA can copy, in place of the paths above.
  std::optional<BoxLimits> queryBoxes, keyBoxes, valueBoxes;
};

struct AttentionTiling {
  plan::AttentionAttr schedule;
  int64_t blocks = 0, threads = 0, sharedBytes = 0;
  /// Counting the padding of ragged tiles.
  double multiplyAdds = 0;
  /// The cost model's estimate, which serves only to compare plans.
  double estimatedSeconds = 0;
};

/// Every tiling that the template supports and the target can launch, fastest first. With 48 KB of
/// shared memory it is empty only if `threads` is fixed, and above 128 or no power of two.
llvm::SmallVector<AttentionTiling, 0> rankTilings(const AttentionProblem &problem,
                                                  const Target &target);

} // namespace weft

// What the CUDA stage templates need for a schedule, and which tiling of a contraction is fastest.
#pragma once

#include "weft/Analysis/Box.h"
#include "weft/Planning/Target.h"

namespace weft {

struct ContractionProblem {
  int64_t batch = 1, m = 1, n = 1, k = 1;
  /// f16, bf16, tf32 or f32. tf32 operands have no `along_mn` path.
  mlir::Type operandType;
  plan::OperandPath lhs = plan::OperandPath::Computed, rhs = plan::OperandPath::Computed;
  /// The neighbours along N that the epilogue takes at a time: 1, 2, 4 or 8, and a divisor of N.
  int64_t vector = 1;
  /// The threads of the merged kernel that it is in, or 0 for a kernel of its own.
  int64_t threads = 0;
  /// The tiles that TMA can copy, in place of the paths above.
  std::optional<BoxLimits> lhsBoxes, rhsBoxes;
};

/// A schedule, and the launch and buffers that go with it.
struct ContractionTiling {
  plan::ContractionAttr schedule;
  /// Each part of a split K counts as a tile.
  int64_t tiles = 0, blocks = 0, cluster = 1, threads = 0, sharedBytes = 0;
  /// The sizes of the stage's `partials` (f32) and `counters` (i32, zeroed). 0 unless K is split.
  int64_t partialElements = 0, counterElements = 0;
  /// The cost model's estimate, which serves only to rank tilings.
  double estimatedSeconds = 0;
};

/// Every tiling that the template supports and the target can launch, fastest first. There is one
/// unless `problem.threads` rules them all out.
llvm::SmallVector<ContractionTiling, 0> rankTilings(const ContractionProblem &problem,
                                                    const Target &target);

/// The powers of two from `least` on, up to the first that covers `extent` or is `most`.
llvm::SmallVector<int64_t> getTileSides(int64_t least, int64_t most, int64_t extent);

/// The most columns of a row that a thread of a Rows stage may hold in registers. It bounds
/// `ceil(columns / (threads_per_row * vector)) * vector` when the stage has a map over
/// [rows, columns].
constexpr int64_t kMaxRowElementsPerThread = 32;

/// The shared memory that `stage` needs when it runs as `schedule`. Its block has
/// `threads_per_row * rows_per_block` threads, which must be a multiple of 32 up to 1024, and
/// there are `ceil(rows / rows_per_block)` blocks.
int64_t getRowsSharedBytes(plan::StageOp stage, plan::RowsAttr schedule);

} // namespace weft

// How many positions and channels a thread of a Window stage should take.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Target.h"

namespace weft {

struct WindowTiling {
  plan::WindowAttr schedule;
  int64_t blocks = 0;
  /// The taps that it folds in, counting those that a ragged last run repeats.
  double taps = 0;
  /// The cost model's estimate, which serves only to rank tilings.
  double estimatedSeconds = 0;
};

/// The tilings of the flattened `stage` for blocks of `threads`, fastest first. There is always
/// one. No tile crosses from one of the `slabs` parts of the lines into the next.
llvm::SmallVector<WindowTiling, 0> rankWindowTilings(plan::StageOp stage, const Target &target,
                                                     int64_t threads, int64_t slabs = 1);

/// Whether the epilogue takes each channel's `run` positions as a vector, as a row-major result
/// wants, rather than each position's channels.
bool storesAlongPositions(plan::StageOp stage, int64_t run);

/// Whether a thread's loop over the rows of its window is unrolled, so that their loads overlap.
bool unrollsRows(int64_t taps, int64_t run, int64_t vector);

} // namespace weft

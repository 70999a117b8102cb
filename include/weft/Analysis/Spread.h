// How widely a stage of a finished plan is spread over the card.
//
// Having many tiles is not enough. Four slabs of 50 tiles that are placed by team, on teams of one
// block, keep four blocks busy.
#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

struct Spread {
  /// `stage` is in a kernel.
  explicit Spread(plan::StageOp stage);

  /// Each part of a split K counts as a tile.
  int64_t tiles = 0;
  /// Those that get at least one tile.
  int64_t blocks = 0;
};

/// How many times one run launches `kernel`.
int64_t countLaunches(plan::KernelOp kernel);

} // namespace weft

// What a recurrent stage holds on chip, and how long one of its steps takes.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Target.h"

namespace weft {

/// Where a block keeps each read of a weight that is the same at every step and for every row.
struct HeldWeights {
  HeldWeights(plan::StageOp stage, plan::CellAttr schedule);

  llvm::SmallVector<std::pair<te::ReadOp, int64_t>> offsetsBytes;
  int64_t bytes = 0;
};

} // namespace weft

// Which of a stage's reductions can share a loop, as the four gates of an LSTM can.
#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

/// The reductions of a group have the same extents, and need only the results of earlier groups.
using ReductionGroup = llvm::SmallVector<te::ComputeOp, 4>;
llvm::SmallVector<ReductionGroup> groupReductions(plan::StageOp stage);

} // namespace weft

// Cuts a run of recurrent stages into wavefronts, and shares out the blocks within each.
#pragma once

#include "Chains.h"

namespace weft {

/// `stages` are consecutive, and hold whole recurrences. Each chain has the join `Tick`.
std::vector<Chain> formWavefronts(llvm::ArrayRef<plan::StageOp> stages, const Grid &grid,
                                  Fusion fusion);

} // namespace weft

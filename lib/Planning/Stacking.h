// Builds the one stage that does the work of several siblings.
#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

/// The ops of `stage` up to its last reduction. Siblings must have the same ones. The maps after
/// them, the *tail*, may differ.
llvm::SmallVector<te::ComputeOp> getHead(plan::StageOp stage);

/// The last parallel axis along which only the weights of `stage`'s first reduction vary: the N of
/// a projection. Siblings may differ in its extent, and their results are laid end to end along it.
std::optional<unsigned> findChannelAxis(plan::StageOp stage);

/// Replaces `siblings` by one stage, in the place of the earliest, unless their indices fit no one
/// formula or the result would be slower. They must read only what is ready before the earliest,
/// and agree in their heads, their domains but for the channel axis, and the types that they store.
/// Corresponding stores must be all relocatable or all to one buffer.
///
/// Either way it may leave unused weights behind.
bool stackStages(llvm::ArrayRef<plan::StageOp> siblings);

} // namespace weft

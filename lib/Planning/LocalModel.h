// What a team gains or loses by passing a buffer through its shared memory rather than through L2.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Target.h"

namespace weft {

/// The time that `user`, a read or a store in a chain of `team` joins, would save if its buffer
/// were local. It may be negative. Nothing if its template could not run it so.
std::optional<double> estimateSecondsSaved(mlir::Operation *user, const Target &target);

} // namespace weft

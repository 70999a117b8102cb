// Turns a temporary that one chain uses slab by slab into a `plan.local`, whose first axis is the
// slab.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Analysis/IndexSimplifier.h"

namespace weft {

/// A local buffer's type, and its indices in terms of those of the temporary that it replaces.
struct Reindexing {
  mlir::MemRefType type;
  IndexVector indices;
};

/// Finds the digit of an element's address that is the slab of every point that uses it. Those
/// points' stages must be placed.
std::optional<Reindexing> putSlabsFirst(plan::TemporaryOp buffer, int64_t slabs);

/// Erases `buffer`.
void makeLocal(plan::TemporaryOp buffer, const Reindexing &reindexing, int64_t offsetBytes);

} // namespace weft

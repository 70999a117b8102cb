// Where a team keeps a `plan.local`, and the rules that make that safe.
//
// A team lays its own slabs end to end, and each of its blocks holds an equal share of those bytes.
// With 4 teams of 2 blocks and 6 slabs of 1,024 bytes, one team has slabs 0 and 4, one to a block.
#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

/// The teams of the kernel that `stage` is in.
int64_t countTeams(plan::StageOp stage);

/// The bytes that each block holds of a local buffer of `type`, which `stage` uses.
int64_t getShareBytes(mlir::MemRefType type, plan::StageOp stage);

/// The shared memory from `kernel`'s lowest local buffer up, which its stages may not use
/// otherwise.
int64_t getLocalBytes(plan::KernelOp kernel);

/// Rejects a local buffer that is used outside one run of `team` joins, outside a stage's own slab
/// or by an asynchronous copy, or whose bytes are another's or are not the kernel's.
mlir::LogicalResult verifyLocals(plan::ProgramOp program);

} // namespace weft

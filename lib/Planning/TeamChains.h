// What the planner and the verifier of local buffers both ask of a merged kernel.
#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

/// A stage that is placed by team, and those after it that have `team` joins.
using TeamChain = llvm::SmallVector<plan::StageOp>;
llvm::SmallVector<TeamChain> getTeamChains(plan::KernelOp kernel);

/// The slab that a point of `stage` is in.
mlir::AffineExpr getOwnSlab(plan::StageOp stage);

/// Whether `slab` is provably that of the point at which `user`, a read or a store, runs.
bool isOwnSlab(mlir::AffineExpr slab, mlir::Operation *user);

/// An operand that reaches a slot by asynchronous copies, which read only global memory.
struct CopiedOperand {
  bool isAlongK;
  /// The elements in one slot, and how often the stage's tiles fill one between them.
  int64_t tileElements, fills;
  /// The stage's schedule, with this operand computed instead.
  mlir::Attribute computed;
};
/// Nothing unless `user` is the read of one.
std::optional<CopiedOperand> findCopiedOperand(mlir::Operation *user);

} // namespace weft

// Takes a `te.recur` apart into the groups of expressions that become recurrent stages.
#pragma once

#include "dialects/TE/TE.h"

namespace weft {

/// Expressions of one shape, of which only maps read the others, and only at their own point.
struct Cell {
  /// Whether `read`, of one of its tensors, is by another of them in the same step.
  bool passesOnChip(te::ReadOp read) const {
    return llvm::is_contained(ops, read.getParentOp()) && read.getGuard().empty();
  }

  llvm::SmallVector<te::ComputeOp> ops;
};

/// Returns `recurrence`'s body as cells, in the order that a step takes them.
///
/// Afterwards whatever used its results uses what it yields, and a read of a state is a read of the
/// step before, or else of the initial value. That is no longer valid `te`, but only a buffer for
/// each tensor is missing.
llvm::SmallVector<Cell> unfoldIntoCells(te::RecurOp recurrence,
                                        const llvm::DenseSet<mlir::Value> &constants);

/// A copy of `op` over [steps, rows, units] and at most one reduced axis. Sets `point` to `op`'s
/// axes in terms of those.
te::ComputeOp cloneAsCell(mlir::OpBuilder &builder, te::ComputeOp op, IndexVector &point);

} // namespace weft

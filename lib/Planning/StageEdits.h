// Cutting, moving and removing stages that are not flattened yet.
#pragma once

#include "mlir/IR/OwningOpRef.h"
#include "weft/Analysis/Parts.h"

namespace weft {

/// A stage with no ops and no schedule.
plan::StageOp buildEmptyStage(mlir::OpBuilder &builder, mlir::Location loc);

/// Whether `stage` is not recurrent, and shares none of its buffers' stores with one that is.
bool isMovable(plan::StageOp stage);

/// Whether `stage` has no reduction.
bool isMaps(plan::StageOp stage);

/// How many leading axes all the tensors of `stage` have.
size_t getParallelRank(plan::StageOp stage);

/// A copy of `stage`, in no block, that has `extents` in place of its parallel axes. `point` gives
/// the axes of `stage`'s domain in terms of the new ones.
mlir::OwningOpRef<plan::StageOp> cloneOnDomain(plan::StageOp stage, llvm::ArrayRef<int64_t> extents,
                                               Indices point);

/// A copy of `stage`, in no block, that does only [`begin`, `end`) of the parallel `axis`.
mlir::OwningOpRef<plan::StageOp> clonePart(plan::StageOp stage, unsigned axis, int64_t begin,
                                           int64_t end);

/// Whether `store`'s buffer is a temporary of its own, which could as well have the axes of the
/// stored tensor: it merges none of them, and no recurrence reads it.
bool isRelocatable(plan::StoreOp store);

llvm::SmallVector<te::ReadOp> getReads(mlir::Value buffer);

/// The element of its tensor that `read` takes from a relocatable `store`.
IndexVector getElementRead(te::ReadOp read, plan::StoreOp store);

/// The tensor of the same stage that a map's `tensor` merely repeats, or else `tensor`.
mlir::Value lookThroughCopy(mlir::Value tensor);

/// Moves the declarations of the buffers that `stage` uses above it.
void hoistBuffers(plan::StageOp stage);

/// Erases the stores to temporaries that nothing reads, and then whatever is left unused.
void eraseUnused(plan::ProgramOp program);

} // namespace weft

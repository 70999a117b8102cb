// Where a load or store falls in its buffer, and how it moves from one point to the next.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Analysis/IndexSimplifier.h"
#include "llvm/ADT/SmallBitVector.h"

namespace weft {

/// The axes of the enclosing `te.compute`'s domain that the scalar `value` may depend on.
llvm::SmallBitVector getAxesUsed(mlir::Value value);

/// If `read` takes each element of its source exactly once: the point of the reader's domain that
/// takes it, in terms of the element's indices.
std::optional<IndexVector> invertRead(te::ReadOp read);

/// What a vector of neighbouring points touches. `Scattered` is the conservative answer.
enum class Lanes {
  Uniform,    ///< One element, under one guard.
  Contiguous, ///< Consecutive elements, the first at a multiple of the width, under one guard.
  Scattered,
};

struct Access {
  /// `strides` are the buffer's own unless given; a tensor's are row-major.
  explicit Access(te::ReadOp read, llvm::ArrayRef<int64_t> strides = {});
  explicit Access(plan::StoreOp store, llvm::ArrayRef<int64_t> strides = {});

  /// Describes `width` points along `axis` that start at a multiple of `width`.
  Lanes getLanes(unsigned axis, int64_t width) const;

  /// How many elements lie between the first two points along `axis`. It is a guide to locality:
  /// later steps may differ. A gathered axis counts as the farthest possible.
  int64_t getStride(unsigned axis) const;

  mlir::Value buffer;
  /// In elements, simplified. Its symbols are the read's.
  mlir::AffineExpr offset;
  IndexVector guard;
  llvm::SmallVector<int64_t> domain, symbolExtents;
  /// The axes that its symbols depend on.
  llvm::SmallBitVector gatheredAxes;
};

/// The reads that the scalar `value` is computed from.
llvm::SmallVector<te::ReadOp> getReadsBehind(mlir::Value value);
llvm::SmallVector<Access, 0> getAccessesBehind(mlir::Value value);

/// How many points along `axis` come before one of `accesses` first changes its pace, or its guard
/// does. It divides `extent`, and is a guide: see `Digits::guess`.
int64_t countEvenRun(llvm::ArrayRef<Access> accesses, unsigned axis, int64_t extent);

} // namespace weft

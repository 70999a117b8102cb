// What one family of operators lends to others.
#pragma once

#include "Node.h"

namespace weft::importer {

/// NumPy's `matmul`, which takes vectors too. The result has `type`.
Tensor multiplyMatrices(Builder &b, Tensor lhs, Tensor rhs, OnnxType type);

/// Input `index`, a matrix, transposed if the attribute `transposed` says so.
Tensor readMatrix(Node &node, size_t index, llvm::StringRef transposed);

/// The elements of `axis` at `indices`, which are in range. It is a view if they are regular.
Tensor take(Builder &b, Tensor x, int64_t axis, ShapeRef indices);

/// Combines each row of `updates` into the row of `x` that `targets` names, or drops it if that is
/// -1. Both are matrices.
Tensor scatterRows(Builder &b, graph::ScatterKind kind, Tensor x, Tensor targets, Tensor updates);

/// Where the first, or last, greatest or least element lies along `axis`.
Tensor findExtreme(Builder &b, ReduceKind kind, Tensor x, int64_t axis, bool last = false);

/// The `p`-norm over `axes`, which increase, and are kept with size 1. It has the wide type.
Tensor takeNorm(Builder &b, Tensor x, ShapeRef axes, double p);

/// The exact product, in int32, of 8-bit matrices less their zero points, which may be null.
Tensor multiplyQuantized(Builder &b, Tensor lhs, Tensor lhsZero, Tensor rhs, Tensor rhsZero,
                         bool transposesRhs = false);

} // namespace weft::importer

// Evaluates a stage's `te` at a vector of neighbouring points.
#pragma once

#include "Task.h"

namespace weft::cpu {

class Point {
public:
  /// `indices` has an expression for each axis of the domain that will be needed. If there are
  /// several `lanes`, one of them has the lane in it.
  Point(Task &task, Indices indices, int64_t lanes) : task(&task), indices(indices), lanes(lanes) {}

  /// The value of a body's scalar, or of a stage's tensor. Each is built once, when first asked
  /// for, so ask first in a block that holds the other uses. A reduction's results must be `set`.
  Value get(Value original);
  void set(Value tensor, Value value) { tensors[tensor] = value; }

  /// The point at `index` along the next axis. It keeps the tensors known here.
  Point extend(AffineExpr index, int64_t lanes) const;

  /// Folds what the reduction `op` yields here into `state`.
  Values accumulate(te::ComputeOp op, mlir::ValueRange state);
  /// Carries out the stores of `op`'s results.
  void store(te::ComputeOp op);

  int64_t getLanes() const { return lanes; }

private:
  Value evaluate(mlir::Operation *op);
  /// Null unless `op` is 1 / (1 + exp(-x)), or x times that.
  Value evaluateSigmoid(mlir::Operation *op);
  Value evaluateRead(te::ReadOp read);
  Value evaluateBound(te::BoundOp bound);

  Task *task;
  IndexVector indices;
  int64_t lanes;
  llvm::DenseMap<Value, Value> scalars, tensors;
};

/// Carries out all the stores of `stage` at each of `points`, a few side by side.
void storeAll(Task &task, plan::StageOp stage, llvm::MutableArrayRef<Point> points);

/// Whether the reads behind a body's `scalar` are contiguous along `axis`, and not along `other`.
bool liesAlong(Value scalar, unsigned axis, unsigned other);

/// The state that the reduction `op` starts from.
Values getIdentities(Arithmetic &b, te::ComputeOp op, int64_t lanes);
/// What its combiner makes of two states.
Values combine(Arithmetic &b, te::ComputeOp op, mlir::ValueRange first, mlir::ValueRange second);
/// Its results, from its last state. A sum of narrow floats is rounded only here.
Values conclude(Arithmetic &b, te::ComputeOp op, mlir::ValueRange state);

} // namespace weft::cpu

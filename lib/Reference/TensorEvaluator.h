// Evaluates the ops that some tensors depend on, and drops each tensor after its last read.
#pragma once

#include "lib/Reference/Compute.h"
#include "llvm/ADT/SetVector.h"

namespace weft::reference {

class TensorEvaluator {
public:
  /// With `getOuter`, it evaluates only the ops of one stage or recurrence, and that gives what
  /// they read from outside. With a `step`, each tensor that it is given or gives is only that
  /// step's.
  explicit TensorEvaluator(ViewLookup getOuter = nullptr, Step step = {})
      : getOuter(getOuter), step(step) {}

  void bind(mlir::Value value, const HostTensor &tensor) { tensors[value] = tensor; }
  llvm::Expected<std::vector<HostTensor>> evaluate(mlir::ValueRange roots);
  /// Refuses an expression whose size or work is out of all proportion to the constants it reads.
  llvm::Expected<HostTensor> evaluateConstant(mlir::Value root);

private:
  bool isOuter(mlir::Value value) const { return getOuter && value.getParentBlock() != block; }
  View getView(mlir::Value value) const;
  /// Counts a use of `value`, and schedules its op after those that it reads.
  llvm::Error require(mlir::Value root);
  llvm::Error checkCost() const;
  llvm::Error runSchedule();
  llvm::Error run(mlir::Operation *op);
  llvm::Expected<std::vector<HostTensor>> runRecurrence(te::RecurOp op) const;

  ViewLookup getOuter;
  Step step;
  mlir::Block *block = nullptr;
  llvm::DenseMap<mlir::Value, HostTensor> tensors;
  llvm::DenseMap<mlir::Value, int64_t> usesLeft;
  llvm::SetVector<mlir::Operation *> schedule;
};

} // namespace weft::reference

#pragma once

#include "lib/Codegen/CUDA/BodyPrinter.h"

namespace weft::cuda {

llvm::StringRef getElementName(mlir::Value tensor);

/// The variables of one reduction, and its combiner as `combine(state..., next...)`.
class Reduction {
public:
  /// Defines them in `code`. There is one state for all lanes, or, given `lanes`, one for each.
  Reduction(KernelScope &kernel, Code &code, te::ComputeOp op, std::optional<int64_t> lanes);

  /// Folds in what the op yields at `body`'s point.
  void printStep(BodyPrinter &body, llvm::ArrayRef<Expr> into) {
    printStep(body, into, op.getYielded());
  }
  /// Folds in `next`, which a copy of the op's body yields.
  void printStep(BodyPrinter &body, llvm::ArrayRef<Expr> into, mlir::ValueRange next) const;
  Expr getResult(unsigned index, const Expr &finalState);

  te::ComputeOp op;
  Expr combine;
  llvm::SmallVector<Expr> state;

private:
  void printCombiner(KernelScope &kernel, Code &code);

  bool widened;
};

} // namespace weft::cuda

// Computes, during import, the values that depend on no input. An op is folded by lowering it and
// running the interpreter, so it is defined in one place only.
#pragma once

#include "Model.h"

namespace weft::importer {

class Folder {
public:
  // Every value is made known by one of these, in the order of the block.
  void addConstant(mlir::Value value, mlir::TypedAttr elements) { evaluated[value] = elements; }
  void addVariable(mlir::Value value, mlir::Value input) { decidingInputs[value] = input; }
  void addResultOf(mlir::Operation *op);

  /// One of the inputs that `value` depends on, or null.
  mlir::Value findDecidingInput(mlir::Value value) const { return decidingInputs.lookup(value); }

  /// Whether a rewrite may evaluate `value` just to see if it applies.
  bool isCheapConstant(mlir::Value value) const;

  /// Refuses a value that depends on an input, or that is over the limits.
  HostTensor evaluate(mlir::Value value);

  /// Says that the value of an input behind `value` is needed, for `reason`.
  [[noreturn]] void refuseVariable(mlir::Value value, const llvm::Twine &reason) const;

private:
  /// `op`'s result, given that of each op that it reads.
  mlir::TypedAttr evaluateOp(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, mlir::Value> decidingInputs;
  llvm::DenseMap<mlir::Value, mlir::TypedAttr> evaluated;
  /// For each constant that an op computes, the most terms of any op on the way to it.
  llvm::DenseMap<mlir::Value, double> mostTerms;
  double spentBytes = 0, spentOperations = 0;
};

} // namespace weft::importer

// The interpreter that defines what `te` and `plan` mean.
//
// Every scalar result is rounded to its type, except that a floating-point sum accumulates in f64
// and is rounded once. Integer arithmetic never traps: it wraps, x / 0 and x % 0 are 0, and a shift
// by the width or more shifts every bit out. A float becomes an integer by saturating, NaN as 0.
// Results do not depend on the number of threads.
#pragma once

#include "weft/Reference/HostTensor.h"

namespace mlir::func {
class FuncOp;
} // namespace mlir::func

namespace weft::plan {
class ProgramOp;
} // namespace weft::plan

namespace weft {

/// Evaluates a tensor that is defined by `arith.constant` and `te.compute` alone.
llvm::Expected<HostTensor> evaluateConstant(mlir::Value tensor);

/// Runs a function of `arith.constant` and `te.compute`, and returns its results.
llvm::Expected<std::vector<HostTensor>> runFunction(mlir::func::FuncOp function,
                                                    llvm::ArrayRef<HostTensor> inputs);

/// Runs a program at any point of planning. Inputs and outputs are in order of port. Temporaries
/// that have offsets share one poisoned arena, so a bad memory plan gives a wrong answer.
llvm::Expected<std::vector<HostTensor>> runProgram(plan::ProgramOp program,
                                                   llvm::ArrayRef<HostTensor> inputs);

/// The ONNX nodes that `loc` names, such as `nodes "conv1", "relu1"`, or nothing.
std::string describeNodes(mlir::Location loc);

} // namespace weft

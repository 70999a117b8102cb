// A printer for each stage template. Each gives the statements that define `stage`, an instance of
// the template in the header of the same name.
#pragma once

#include "lib/Codegen/CUDA/BodyPrinter.h"
#include "weft/Codegen/CUDA/Printer.h"

namespace weft::cuda {

/// A stage as a function of its pointers. It does not depend on which buffers they are.
struct StageSource {
  /// The template's header, and that with the stage's domain.
  std::string header, name;
  std::vector<TensorMap> tensorMaps;
  llvm::SmallVector<mlir::Value> buffers;
  /// A declaration for each buffer, and then one for the status word if it is used.
  llvm::SmallVector<std::string> parameters;
  bool usesStatus = false;
  Code body;
};

/// Names the stage's buffers by their roles, and gives a source that so far only declares them.
StageSource declareBuffers(KernelScope &scope, plan::StageOp stage);
/// Calls whichever printer below the stage's schedule names.
mlir::FailureOr<StageSource> printStage(plan::StageOp stage);
/// The names of the model's nodes that a stage computes.
llvm::SmallVector<llvm::StringRef> getNodes(plan::StageOp stage);
/// What comes before the name of a kernel's function.
std::string printAttributes(plan::KernelOp kernel);
mlir::FailureOr<KernelSource> printMergedKernel(plan::KernelOp kernel);

Code printContraction(KernelScope &kernel, plan::StageOp stage, plan::ContractionAttr schedule);
Code printMatVec(KernelScope &kernel, plan::StageOp stage, plan::MatVecAttr schedule);
Code printWindow(KernelScope &kernel, plan::StageOp stage, plan::WindowAttr schedule);
Code printAttention(KernelScope &kernel, plan::StageOp stage, plan::AttentionAttr schedule);
Code printRows(KernelScope &kernel, plan::StageOp stage, plan::RowsAttr schedule);
Code printPoints(KernelScope &kernel, plan::StageOp stage, plan::PointsAttr schedule);
Code printCell(KernelScope &kernel, plan::StageOp stage, plan::CellAttr schedule);

/// Defines `kShape`, whose last field is left out unless the stage has slabs.
void printShape(Code &code, plan::StageOp stage, llvm::StringRef type,
                llvm::SmallVector<std::pair<llvm::StringRef, int64_t>> fields);

/// Defines `kGroups`, a `Warpgroups` of device/pipe.cuh.
void printWarpgroups(Code &code, plan::WarpgroupsAttr warpgroups);

/// The part of an operand that a slot holds, and how many blocks copy it together.
struct OperandTile {
  int64_t rows, k, sharers = 1;
};

/// Defines `name` as an `Operand` of device/operand.cuh. `operand` is a scalar in a reduction over
/// [batch, M, N] and [K], and `row` is whichever of M and N it varies along.
void printOperand(KernelScope &kernel, Code &code, llvm::StringRef name, mlir::Value operand,
                  unsigned row, plan::OperandPath path, OperandTile tile);

} // namespace weft::cuda

// Takes kernels from `vector` to machine code, within this process.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "weft/Driver/BundleWriter.h"
#include "weft/Planning/Processor.h"

namespace weft::cpu {

/// Readies `context` for building and compiling kernels. No pass may be running in it.
void prepare(mlir::MLIRContext &context);

/// Each of these lowers `module` in place. Several threads may compile at once.
llvm::Expected<bundle::Image> compileToImage(mlir::ModuleOp module, const Processor &processor);
std::string compileToLLVM(mlir::ModuleOp module, const Processor &processor);
std::string compileToAssembly(mlir::ModuleOp module, const Processor &processor);

} // namespace weft::cpu

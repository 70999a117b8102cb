// Turns a kernel that is planned for a processor into loops over vectors.
#pragma once

#include "dialects/Plan/Plan.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace weft::cpu {

constexpr llvm::StringLiteral kEntryName = "kernel";

struct KernelModule {
  /// In the `scf`, `vector`, `arith`, `math` and `llvm` dialects. It names no buffer and no node,
  /// so kernels that do the same to other buffers are equal.
  ///
  /// Its one function is a `bundle::Call`'s. The arguments are `KernelOp::getBuffers`, and then the
  /// status word.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  int64_t scratchBytes = 0;
};

/// The dialects that must be loaded first.
void getDependentDialects(mlir::DialectRegistry &registry);

KernelModule buildKernel(plan::KernelOp kernel);

} // namespace weft::cpu

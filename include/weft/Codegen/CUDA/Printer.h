// Prints a `plan.kernel` as CUDA C++ that instantiates the stage templates.
#pragma once

#include "weft/Analysis/Box.h"

#include <string>

namespace weft::cuda {

/// A tensor, and the part of it that one copy by TMA takes.
struct TensorMap {
  Box tensor;
  /// The elements of a line, whose bytes are also the swizzle's, and the lines of a copy.
  int64_t width, lines;

  int64_t getElementBytes() const;
  /// As the driver takes it: an extent for each axis or, for an image, the channels and the pixels.
  llvm::SmallVector<int64_t> getBoxExtents() const;
};

struct KernelSource {
  /// What is compiled. It names neither the kernel nor a node nor a buffer, so the repeated layers
  /// of a model give equal code.
  std::string code;
  /// The `extern "C"` function in `code`. Its parameters are the `tensorMaps`, by value, and then
  /// pointers to `KernelOp::getBuffers()`. Launch it on a one-dimensional grid, with the kernel's
  /// shared bytes as dynamic shared memory.
  std::string entry;
  std::vector<TensorMap> tensorMaps;
  /// Whether there is one more parameter: a pointer to the u32 that becomes 1 when a `te.bound`
  /// fails.
  bool takesStatus = false;
  /// Whether all those, in the same order, are the members of one parameter. Merged kernels take
  /// them so.
  bool packsArguments = false;
  /// Comment lines that name the kernel and its nodes. People read `heading + code`.
  std::string heading;
};

/// Fails, with a diagnostic, on a scalar op, type or schedule that the templates lack.
mlir::FailureOr<KernelSource> printKernel(plan::KernelOp kernel);

/// Registers `--print-cuda`, which writes the source of every kernel to standard output.
void registerPrintCUDAPass();

} // namespace weft::cuda

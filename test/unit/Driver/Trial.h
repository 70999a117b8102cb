// A model with random inputs, and the ways to check that Weft gives what the interpreter gives.
#pragma once

#include "weft/Driver/Compiler.h"
#include "weft/Driver/Pipeline.h"
#include "weft/Reference/HostTensor.h"

#include <random>

namespace weft {

struct Trial {
  /// `text` is an f32 model in ONNX's syntax. Its inputs are drawn from [-2, 2].
  Trial(std::string text, unsigned seed);

  /// The error is relative to the expected norm, or to that of all 0.1s where sums cancel.
  void expectRight(llvm::ArrayRef<HostTensor> outputs, llvm::StringRef where) const;

  /// Runs the pipeline for the one target in `options`, and interprets the IR after each pass.
  mlir::OwningOpRef<mlir::ModuleOp> expectRightAfterEachPass();

  /// Compiles the model, and runs it twice in a context with each number of threads. All the runs
  /// must give the same bits, which it returns.
  std::vector<HostTensor> run(const char *device, llvm::ArrayRef<size_t> threadCounts = {1});

  /// Draws one of the processors for `options`, and whether to force chains. It keeps its vectors
  /// and its registers but uses this machine's instructions, so every machine tests every
  /// processor's loops. Half of the time its caches and tasks are tiny, which gives small models
  /// every kind of tiling.
  void drawProcessor();

  std::string text;
  std::mt19937 random;
  OnnxModel model;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  CompileOptions options;
  Processor processor;
  Signature signature;
  std::vector<HostTensor> inputs, expected;
};

/// Tries the model that `makeModel` gives for each seed, and prints any that fails.
void forEachTrial(unsigned usualCount, llvm::function_ref<std::string(unsigned)> makeModel,
                  llvm::function_ref<void(Trial &, unsigned seed)> test);

} // namespace weft

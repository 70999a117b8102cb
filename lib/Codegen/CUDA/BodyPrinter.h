// Prints the bodies of `te.compute`s at one point, or at a vector of neighbouring points.
#pragma once

#include "lib/Codegen/CUDA/IndexPrinter.h"
#include "weft/Analysis/Access.h"
#include "weft/Codegen/CUDA/Printer.h"

namespace weft::cuda {

/// What all parts of one kernel share.
struct KernelScope {
  Names names;
  llvm::DenseMap<mlir::Value, Expr> buffers;
  /// The code calls each `map` and its position.
  std::vector<TensorMap> tensorMaps;
  bool usesStatus = false;
  /// Set along with a diagnostic. Printing goes on, and its result is dropped.
  bool failed = false;

  mlir::InFlightDiagnostic fail(mlir::Operation *op) {
    failed = true;
    return op->emitOpError();
  }
};

/// Prints each value when it is first asked for, so nothing unused is printed.
class BodyPrinter {
public:
  /// `axes` name the first point. The others follow it along `laneAxis`, `width` in all.
  BodyPrinter(KernelScope &kernel, llvm::ArrayRef<Expr> axes, unsigned laneAxis, int64_t width)
      : nest(kernel.names, width), kernel(kernel), axes(axes), laneAxis(laneAxis) {}

  /// Says what a scalar is, or what one of the stage's tensors is at this point.
  void bind(mlir::Value value, const Expr &expr) { values[value] = expr; }
  /// A scalar, or the element here of a tensor that is bound or is a map.
  Expr print(mlir::Value value);
  /// Stores only where `condition`, if there is one, holds.
  void printStore(plan::StoreOp store, std::optional<Expr> condition = std::nullopt);

  struct Source {
    Expr buffer, offset;
    std::optional<Expr> guard;
    /// The address, then the guard if there is one.
    llvm::SmallVector<Expr> getArguments() const;
  };
  /// Where `read` reads, for the current lane or else for the first.
  Source printSource(te::ReadOp read, bool eachLane = false);

  /// The reads of buffers printed so far.
  llvm::ArrayRef<te::ReadOp> getLoads() const { return loads; }

  Nest nest;

private:
  Expr printOp(mlir::Operation *op);
  Expr printLoad(te::ReadOp read);
  llvm::SmallVector<Expr> printSymbols(te::ReadOp read);
  IndexPrinter getIndexPrinter(llvm::ArrayRef<int64_t> domain, bool eachLane,
                               llvm::ArrayRef<int64_t> symbolExtents = {},
                               llvm::ArrayRef<Expr> symbols = {});

  KernelScope &kernel;
  llvm::SmallVector<Expr> axes;
  unsigned laneAxis;
  llvm::DenseMap<mlir::Value, Expr> values;
  llvm::SmallVector<te::ReadOp> loads;
};

} // namespace weft::cuda

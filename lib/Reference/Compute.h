// Runs one `te.compute` or `plan.store`.
#pragma once

#include "dialects/TE/TE.h"
#include "weft/Reference/HostTensor.h"

namespace weft::reference {

/// Where the elements of a tensor or buffer lie. It owns nothing.
struct View {
  /// `tensor`, which may be written through the view only if it owns its bytes.
  explicit View(const HostTensor &tensor);
  /// A buffer with `type`'s layout that starts at `base`.
  View(mlir::MemRefType type, char *base);

  /// This view of one step, as if each of `steps` steps along the first axis held the same.
  View repeat(int64_t steps) const;

  mlir::ShapedType type;
  char *data;
  /// In elements.
  llvm::SmallVector<int64_t> strides;
};

using ViewLookup = llvm::function_ref<View(mlir::Value)>;

/// The only position along the first axis at which to run, or none to run everywhere.
using Step = std::optional<int64_t>;

/// With a `step`, the results' first axis has one element.
llvm::Expected<std::vector<HostTensor>> runCompute(te::ComputeOp op, ViewLookup getView,
                                                   Step step = {});

/// Copies the element of `source` at (d0, d1, ...) to `indices` of `destination`, for `op`.
llvm::Error scatter(mlir::Operation *op, const View &source, const View &destination,
                    Indices indices, Step step = {});

} // namespace weft::reference

#pragma once

#include "mlir/Pass/Pass.h"

namespace weft {

/// `--widen-intermediates`. `keptNodes` are the nodes that `--keep-f32` names.
std::unique_ptr<mlir::Pass> createWidenIntermediates(llvm::ArrayRef<std::string> keptNodes = {});

} // namespace weft

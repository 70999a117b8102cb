#pragma once

#include "lib/Tools/Tensors.h"

namespace weft::tools {

/// Inputs that a model can take: normal floats, indices that are inside the tables they reach, and
/// masks that keep the start of each row. `graph` is the model in that dialect, or null, in which
/// case every index is 0 or 1.
std::vector<Tensor> drawInputs(llvm::ArrayRef<Port> ports, mlir::ModuleOp graph, uint64_t seed,
                               mlir::MLIRContext &context);

} // namespace weft::tools

// Where to cut a graph that cannot be imported whole.
#pragma once

#include "Model.h"

namespace weft::importer {

/// The last tensors that can be computed on the way to `outputs` without the `blocked` nodes, and
/// without filtering by a computed condition. Inputs are left out, and so is what follows from
/// constants and shapes.
std::vector<std::string> findCut(const GraphDef &graph, llvm::ArrayRef<std::string> outputs,
                                 llvm::ArrayRef<const NodeDef *> blocked);

} // namespace weft::importer

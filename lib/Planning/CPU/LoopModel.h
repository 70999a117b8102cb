// Chooses the loops of a flattened stage on a processor.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Processor.h"

namespace weft {

/// It is the same for every processor, since the weights are packed to suit it.
plan::Nest chooseNest(plan::StageOp stage);

/// With `slabs`, the stage has that many tasks: equal parts of its first axis.
plan::LoopsAttr chooseLoops(plan::StageOp stage, const Processor &processor,
                            std::optional<int64_t> slabs = std::nullopt);

/// About how many tasks `stage` is worth cutting into.
int64_t countTasks(plan::StageOp stage, const Processor &processor);

/// For the arithmetic of a part of `stage` with these parallel `extents`, on one core.
double countCycles(plan::StageOp stage, llvm::ArrayRef<int64_t> extents, const Processor &processor);

} // namespace weft

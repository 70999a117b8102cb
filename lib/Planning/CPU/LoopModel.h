// Chooses the loops of a flattened stage on a processor.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Processor.h"

namespace weft {

/// The fields of a `#plan.loops`, while they are being chosen.
struct Loops {
  plan::Nest nest;
  llvm::SmallVector<int64_t> tile;
  int64_t rows = 1, vectors = 1, lanes = 1, depth = 1;
  bool byColumns = false, packsLhs = false, packsRhs = false;
  int64_t prefetches = 0;
};

/// It is the same for every processor, since the weights are packed to suit it.
plan::Nest chooseNest(plan::StageOp stage);

/// With `slabs`, the stage has that many tasks: equal parts of its first axis.
plan::LoopsAttr chooseLoops(plan::StageOp stage, const Processor &processor,
                            std::optional<int64_t> slabs = std::nullopt);

/// For the arithmetic of a `part` of `stage`'s parallel extents, on one core.
double countCycles(plan::StageOp stage, llvm::ArrayRef<int64_t> part, const Processor &processor);

} // namespace weft

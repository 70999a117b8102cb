// Finds the runs of stages that are faster slab by slab than stage by stage, because what they pass
// to each other then stays in one core's cache.
#pragma once

#include "weft/Analysis/Slabs.h"
#include "weft/Planning/Fusion.h"
#include "weft/Planning/Processor.h"

namespace weft {

struct SlabbedStage {
  plan::StageOp stage;
  Slabbing slabbing;
};

/// Each slab of a stage needs only the same slab of those before it. A stage alone is not cut.
using CacheChain = llvm::SmallVector<SlabbedStage>;

/// Cuts `stages`, none of which is recurrent, into consecutive chains. `Reuse` joins all the stages
/// that it can, `Auto` those that are faster so, and the lower levels none.
std::vector<CacheChain> formCacheChains(llvm::ArrayRef<plan::StageOp> stages,
                                        const Processor &processor, Fusion fusion);

} // namespace weft

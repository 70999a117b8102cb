// Says why each boundary of a plan is there.
//
// The passes leave no record of their reasoning. Each sentence here is derived from the finished
// plan, so it stays true when a pass changes, and it never guesses at a cost model's choice.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Driver/Options.h"

namespace weft {

/// How a stage reads a buffer that another wrote. The later, the more it stands in fusion's way.
enum class Reading {
  Pointwise,
  Part,
  Guarded,
  Broadcast,
  Several,
  Reduced,
  Multiplied,
  Gathered,
  Recurred
};

Reading classifyReading(plan::StageOp stage, mlir::Value buffer);

/// A sentence whose subject is the reading stage. `source` names what it reads.
std::string explainReading(Reading reading, const llvm::Twine &source);

/// What a stage waits for within its kernel. Empty for the first.
std::string explainJoin(plan::StageOp stage);

/// Why `kernel` is not part of the one `before` it, on which it may or may not depend.
std::string explainLaunch(plan::KernelOp kernel, plan::KernelOp before, bool dependent,
                          const Target &target, Fusion fusion);

} // namespace weft

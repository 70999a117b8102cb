// What the planner asks of an `Advisor`. Tuning records store these keys and names.
#pragma once

#include "Schedules.h"
#include "weft/Planning/Advice.h"
#include "weft/Planning/Fusion.h"

namespace weft {

/// A way to partition a program.
struct JoinPolicy {
  llvm::StringRef name;
  /// Scales the estimate for a launch. The dearer that is, the more joins stay inside kernels.
  double launchFactor = 1;
  /// Takes the place of `Auto`.
  std::optional<Fusion> level;
};

JoinPolicy askForJoins(const Advisor &advisor, plan::ProgramOp program, const Target &target,
                       Fusion fusion);

/// The schedule of `stage`, which is all of the kernel that has this number.
Schedule askForSchedule(const Advisor &advisor, plan::StageOp stage, const Target &target,
                        int64_t kernel);

} // namespace weft

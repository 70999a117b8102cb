// How recurrent stages depend on each other from step to step, and so when each step can run.
//
// Stacked layers each need their own last step, and the same step of the layer below. Skewed by one
// tick a layer, they all run at once:
//
//   tick      0  1  2  3  4
//   layer 0   0  1  2              period 1, skew 0
//   layer 1      0  1  2           period 1, skew 1
//   layer 2         0  1  2        period 1, skew 2
#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

/// The recurrent stage `first`, and as few after it as write all that any of them reads and that
/// is not written earlier. These must take their steps together.
llvm::SmallVector<plan::StageOp> findRecurrence(plan::StageOp first);

/// How many steps before its own `read` reaches in what `store` writes, if that never changes.
std::optional<int64_t> getLag(te::ReadOp read, plan::StoreOp store);

/// Stage `i` runs step `t` in tick `period * t + skews[i]`.
struct Timing {
  int64_t period = 1;
  llvm::SmallVector<int64_t> skews;
};

/// The shortest period, and then the least skews, at which `stages` read only what earlier ticks
/// stored. There is none if they differ in steps, or if one reads another's at no fixed lag.
std::optional<Timing> findTiming(llvm::ArrayRef<plan::StageOp> stages);

} // namespace weft

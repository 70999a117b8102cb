#pragma once

#include "llvm/ADT/StringRef.h"

namespace weft {

/// How much work may share a kernel. Each level up to `Reuse` includes those before it, and applies
/// wherever it can.
enum class Fusion {
  None,       ///< Each tensor expression is a kernel.
  Horizontal, ///< Independent stages run side by side in one launch.
  Vertical,   ///< Views become index maps, and maps run in their producer's stage.
  Merge,      ///< Dependent stages share a persistent kernel, with grid barriers between them.
  Reuse,      ///< A stage that needs only its own team's results follows with no global step.
  Auto,       ///< Everything is allowed, and each join is chosen by its estimated time.
};

/// What `--fusion` calls the levels, in order.
constexpr llvm::StringLiteral kFusionNames[] = {"none",  "horizontal", "vertical",
                                                "merge", "reuse",      "auto"};

inline llvm::StringRef getName(Fusion fusion) { return kFusionNames[static_cast<int>(fusion)]; }

} // namespace weft

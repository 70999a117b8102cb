#pragma once

#include "lib/Tools/Compare.h"
#include "lib/Tools/Job.h"

namespace weft::tools {

/// Says where the job's outputs begin to depart from `expected`: in a kernel, in a narrow type, in
/// the compiler's rewrites, or before any of them. No stage or schedule changes to find that out.
std::string explainMismatch(Job &job, llvm::ArrayRef<Tensor> expected, Tolerance tolerance);

/// Says where a 16-bit model overflows, if that makes an output infinite or NaN. The reference
/// interpreter keeps the model's types, and so overflows with it.
std::optional<std::string> explainOverflow(Job &job, Tolerance tolerance);

} // namespace weft::tools

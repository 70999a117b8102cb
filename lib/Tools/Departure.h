#pragma once

#include "lib/Tools/Compare.h"
#include "lib/Tools/Job.h"

namespace weft::tools {

/// Says where the job's outputs begin to depart from `expected`: in a kernel, in a narrow type, in
/// the compiler's rewrites, or before any of them. No stage or schedule changes to find that out.
std::string explainMismatch(Job &job, llvm::ArrayRef<Tensor> expected, Tolerance tolerance);

} // namespace weft::tools

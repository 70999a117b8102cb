// Times each launch of a program. See "Profiling" in docs/runtime.md.

#ifndef WEFT_RUNTIME_CUDA_PROFILE_H
#define WEFT_RUNTIME_CUDA_PROFILE_H

#include "cuda/Program.h"

namespace weft::runtime::cuda {

/// Each launch's median milliseconds over `runs` runs. It runs the program, always whole and in
/// order, at least once, and waits. It needs a Device::Scope.
std::vector<double> profileLaunches(const Device &device, const Program &program, CUstream stream,
                                    size_t runs);

} // namespace weft::runtime::cuda

#endif

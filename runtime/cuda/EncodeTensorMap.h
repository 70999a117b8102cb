// Turns a recipe into the descriptor that the tensor memory accelerator reads.

#ifndef WEFT_RUNTIME_CUDA_ENCODETENSORMAP_H
#define WEFT_RUNTIME_CUDA_ENCODETENSORMAP_H

#include "Bundle_generated.h"
#include "cuda/Device.h"

namespace weft::runtime::cuda {

/// `address` is where the verified recipe's tensor starts. It needs a Device::Scope, and allocates
/// nothing.
CUtensorMap encodeTensorMap(const Card &card, const format::TensorMap &recipe, CUdeviceptr address);

} // namespace weft::runtime::cuda

#endif

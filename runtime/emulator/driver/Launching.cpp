// Launches, their attributes, and how many blocks of one a card holds.

#include "driver/State.h"

#include <cstring>
#include <span>

using namespace weft::emulator;

namespace {

std::vector<std::byte> packParameters(const Kernel &kernel, void **arguments, void **extra) {
  const void *buffer = nullptr;
  size_t bufferBytes = 0;
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
      buffer = extra[1];
    else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
      bufferBytes = required(static_cast<size_t *>(extra[1]));
  }
  std::vector<std::byte> packed(kernel.parameterBytes, kPoison);
  if (packed.empty())
    return packed;
  if (arguments ? buffer != nullptr : !buffer || bufferBytes < packed.size())
    fail(CUDA_ERROR_INVALID_VALUE, "kernel '", kernel.name, "' needs ", packed.size(),
         " bytes of arguments, in either kernelParams or extra");
  if (buffer)
    std::memcpy(packed.data(), buffer, packed.size());
  else
    for (auto [offset, bytes] : kernel.parameters)
      std::memcpy(&packed[offset], &required(static_cast<std::byte *>(*arguments++)), bytes);
  return packed;
}

CUDA_KERNEL_NODE_PARAMS parametersOf(const CUlaunchConfig &config, CUfunction function,
                                     void **arguments = nullptr, void **extra = nullptr) {
  return {
      function,         config.gridDimX,  config.gridDimY,       config.gridDimZ, config.blockDimX,
      config.blockDimY, config.blockDimZ, config.sharedMemBytes, arguments,       extra};
}

LaunchAttributes readAttributes(std::span<const CUlaunchAttribute> list) {
  LaunchAttributes attributes;
  for (const CUlaunchAttribute &attribute : list)
    setAttribute(attributes, attribute.id, attribute.value);
  return attributes;
}

Launch describeLaunch(const CUfunc_st &function, const CUDA_KERNEL_NODE_PARAMS &parameters,
                      const LaunchAttributes &attributes) {
  return {function.kernel,
          {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ},
          {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ},
          parameters.sharedMemBytes,
          attributes};
}

CUresult launch(const CUDA_KERNEL_NODE_PARAMS &parameters, CUstream handle,
                std::span<const CUlaunchAttribute> attributes = {}) {
  return enter([&](State &state) {
    CUstream_st &stream = state.stream(handle);
    if (state.functions[parameters.func].device != stream.device)
      fail(CUDA_ERROR_INVALID_HANDLE, "the function and the stream belong to different devices");
    state.submit(stream, state.makeLaunch(parameters, readAttributes(attributes)));
  });
}

} // namespace

void weft::emulator::setAttribute(LaunchAttributes &attributes, CUlaunchAttributeID id,
                                  const CUlaunchAttributeValue &value) {
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
    attributes.isCooperative = value.cooperative != 0;
  else if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    attributes.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
  else if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
    attributes.isProgrammatic = value.programmaticStreamSerializationAllowed != 0;
  else if (id != CU_LAUNCH_ATTRIBUTE_IGNORE)
    fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator does not model launch attribute ",
         static_cast<int>(id));
}

Launch State::makeLaunch(const CUDA_KERNEL_NODE_PARAMS &parameters,
                         const LaunchAttributes &attributes) {
  const CUfunc_st &function = functions[parameters.func];
  Launch launch = describeLaunch(function, parameters, attributes);
  launch.parameters = packParameters(*function.kernel, parameters.kernelParams, parameters.extra);
  checkLimits(launch, cardOf(function.device), function.maxDynamicSharedBytes);
  return launch;
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction handle,
                                      const CUlaunchConfig *config) {
  return enter([&](State &state) {
    const CUfunc_st &function = state.functions[handle];
    const Card &card = cardOf(function.device);
    LaunchAttributes attributes = readAttributes({required(config).attrs, config->numAttrs});
    attributes.isCooperative = false;
    Launch launch = describeLaunch(function, parametersOf(*config, handle), attributes);
    if (!launch.hasClusters())
      fail(CUDA_ERROR_INVALID_CLUSTER_SIZE, "neither the kernel nor the launch has a cluster size");
    checkLimits(launch, card, function.maxDynamicSharedBytes);
    required(clusters) = residentBlocks(launch, card) / volume(launch.cluster());
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction handle, int threads,
                                                     size_t dynamicSharedBytes) {
  return enter([&](State &state) {
    const CUfunc_st &function = state.functions[handle];
    if (threads <= 0)
      fail(CUDA_ERROR_INVALID_VALUE, "a block cannot be empty");
    required(blocks) = blocksPerMultiprocessor(
        cardOf(function.device), threads, function.kernel->staticSharedBytes + dynamicSharedBytes);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **arguments, void **extra) {
  return launch(
      {function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, arguments, extra},
      stream);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gridX, unsigned gridY,
                                   unsigned gridZ, unsigned blockX, unsigned blockY,
                                   unsigned blockZ, unsigned sharedBytes, CUstream stream,
                                   void **arguments) {
  CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
  return launch({function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, arguments},
                stream, {&cooperative, 1});
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                          void **extra) {
  if (!config)
    return CUDA_ERROR_INVALID_VALUE;
  return launch(parametersOf(*config, function, arguments, extra), config->hStream,
                {config->attrs, config->numAttrs});
}

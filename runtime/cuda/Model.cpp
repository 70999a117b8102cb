#include "cuda/Model.h"

#include "Bindings.h"
#include "Error.h"
#include "Tensor.h"

#include <algorithm>

namespace weft::runtime::cuda {
namespace {

constexpr uint64_t kWeightAlignment = 256;

} // namespace

Model::Model(std::shared_ptr<const Bundle> source, Placement placement)
    : bundle(std::move(source)), device(placement.card),
      info{.bundle = &bundle->getInfo(), .device = &device.card.info} {
  Device::Scope scope(device);
  for (const weft_variant_info *candidate : placement.variants) {
    bool isServed = std::ranges::any_of(variants, [&](const weft_variant_info *chosen) {
      return isSameShapes(chosen->input_shapes, candidate->input_shapes, info.bundle->input_count);
    });
    if (isServed)
      continue;
    std::string lack = loadVariant(bundle->getVariant(*candidate));
    if (lack.empty())
      variants.push_back(candidate);
    else
      noteLack(placement, *candidate, lack);
  }
  if (variants.empty())
    failToFit(placement);
  info.variant_count = variants.size();
  info.variants = variants.data();
  uploadWeights();
  measureContext();
}

std::string Model::loadVariant(const format::Variant &variant) {
  // The kernels that must be resident come first, so that a variant that does not fit loads no
  // others.
  std::string lack = findResidencyLack(variant, [&](const format::Launch &launch) {
    loadFunction(launch, variant);
    return countResident(launch);
  });
  if (lack.empty())
    for (const format::Step *step : *variant.steps())
      loadFunction(*step->work_as_Launch(), variant);
  return lack;
}

uint64_t Model::countResident(const format::Launch &launch) const {
  const Driver &driver = device.driver;
  bool hasClusters = launch.cluster() > 1;
  CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                            .value = {.clusterDim = {launch.cluster(), 1, 1}}};
  CUlaunchConfig config{launch.blocks(), 1,        1, launch.threads(), 1, 1, launch.shared_bytes(),
                        nullptr,         &cluster, 1};
  int count = 0;
  driver.check(hasClusters
                   ? driver.cuOccupancyMaxActiveClusters(&count, getFunction(launch), &config)
                   : driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                         &count, getFunction(launch), static_cast<int>(launch.threads()),
                         launch.shared_bytes()),
               "count the resident blocks of '", launch.entry()->c_str(), "'");
  return static_cast<uint64_t>(count) *
         (hasClusters ? launch.cluster() : device.card.info.multiprocessors);
}

Module Model::loadModule(const format::Module &module, const format::Variant &variant) const {
  const Driver &driver = device.driver;
  CUmodule handle = nullptr;
  CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
  // Machine code never runs on another generation, and a driver that loads lazily need not say so
  // until a kernel is looked up.
  if (module.cubin() && variant.architecture() / 10 == device.card.info.architecture / 10)
    result = driver.cuModuleLoadData(&handle, bundle->getBlob(*module.cubin()).data());
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU) {
    if (!module.ptx())
      fail(WEFT_ERROR_NO_VARIANT, "the code for '", variant.target()->c_str(),
           "' has no PTX, which ", device.card.info.name,
           " needs; compile the model with `--target portable`");
    result = driver.cuModuleLoadData(&handle, bundle->getBlob(*module.ptx()).data());
  }
  driver.check(result, "load the code for '", variant.target()->c_str(), "'");
  return {device, handle};
}

void Model::loadFunction(const format::Launch &launch, const format::Variant &variant) {
  const Driver &driver = device.driver;
  const char *entry = launch.entry()->c_str();
  Function &function = functions[getKey(launch)];
  if (!function.handle) {
    Module &module = modules[launch.module_index()];
    if (!module.get())
      module = loadModule(*bundle->getManifest().modules()->Get(launch.module_index()), variant);
    driver.check(driver.cuModuleGetFunction(&function.handle, module.get(), entry),
                 "find the kernel '", entry, "'");
  }
  // Even under 48 KiB: that limit counts the kernel's static shared memory too.
  if (launch.shared_bytes() > function.sharedBytes) {
    function.sharedBytes = launch.shared_bytes();
    driver.check(driver.cuFuncSetAttribute(function.handle,
                                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           static_cast<int>(function.sharedBytes)),
                 "give the kernel '", entry, "' its shared memory");
  }
}

void Model::uploadWeights() {
  for (const weft_variant_info *variant : variants)
    for (uint32_t blob : getWeights(bundle->getVariant(*variant)))
      weightOffsets[blob] = 0;
  for (auto &[blob, offset] : weightOffsets) {
    offset = info.weight_bytes + -info.weight_bytes % kWeightAlignment;
    info.weight_bytes = offset + bundle->getBlob(blob).size();
  }

  weights = device.allocate(info.weight_bytes, "the weights");
  info.weight_address = info.weight_bytes ? weights.get() : 0;
  Stream stream = device.createStream();
  for (auto [blob, offset] : weightOffsets) {
    Bytes bytes = bundle->getBlob(blob);
    device.copy(weights.get() + offset, reinterpret_cast<CUdeviceptr>(bytes.data()), bytes.size(),
                stream.get());
  }
  device.synchronize(stream.get());
}

void Model::measureContext() {
  for (const weft_variant_info *variant : variants)
    workspaceBytes = std::max(workspaceBytes, variant->workspace_bytes);
  info.context_bytes = workspaceBytes;

  const weft_bundle_info &signature = *info.bundle;
  for (size_t port = 0; port < signature.input_count + signature.output_count; ++port) {
    uint64_t bytes = 0;
    for (const weft_variant_info *variant : variants)
      bytes = std::max(bytes, getTensorBytes(getPort(signature, port).type,
                                             getPortShape(signature, *variant, port)));
    portBytes.push_back(bytes);
    info.context_bytes += bytes;
  }
}

} // namespace weft::runtime::cuda

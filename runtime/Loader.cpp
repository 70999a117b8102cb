#include "Loader.h"

#include "Error.h"
#include "Trace.h"
#include "cpu/Host.h"
#include "cpu/Model.h"
#include "cuda/Model.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace weft::runtime {
namespace {

struct DeviceName {
  bool isCpu() const { return kind == "cpu"; }
  const cuda::Driver &openDriver() const {
    return kind == "cuda" ? cuda::Driver::getNvidia() : cuda::Driver::getEmulator();
  }

  std::string_view kind;
  std::optional<int> ordinal;
};

DeviceName parseDeviceName(std::string_view name) {
  std::string_view kind = name.substr(0, name.find(':'));
  bool isKnown = kind == "cuda" || kind == "emulator" || name == "cpu";
  std::optional<int> ordinal;
  if (kind != name) {
    std::string_view digits = name.substr(kind.size() + 1);
    const char *first = std::to_address(digits.begin()), *last = first + digits.size();
    auto [end, error] = std::from_chars(first, last, ordinal.emplace());
    isKnown = isKnown && error == std::errc() && end == last && *ordinal >= 0;
  }
  if (!isKnown)
    fail(WEFT_ERROR_ARGUMENT, "unknown device '", name,
         "'; expected cuda[:N], cpu or emulator[:N]");
  return {kind, ordinal};
}

/// Lists each target once, in order.
std::string listTargets(const Variants &variants) {
  std::vector<std::string_view> seen;
  std::string list;
  for (const weft_variant_info *variant : variants)
    if (std::ranges::find(seen, variant->target) == seen.end())
      appendItem(list, ", ", seen.emplace_back(variant->target));
  return list;
}

Variants getCandidates(const weft_bundle_info &bundle, const char *target) {
  Variants all(bundle.variants, bundle.variants + bundle.variant_count);
  if (!target)
    return all;
  Variants candidates = all;
  std::erase_if(candidates,
                [&](auto *variant) { return std::strcmp(variant->target, target) != 0; });
  if (candidates.empty())
    fail(WEFT_ERROR_NO_VARIANT, "the bundle has no target '", target, "'; it has ",
         listTargets(all));
  return candidates;
}

/// Returns `onGpu()`, or `onCpu()` if there is no GPU or nothing fits it.
auto preferGpu(auto onGpu, auto onCpu) {
  try {
    return onGpu();
  } catch (const Error &error) {
    if (error.status != WEFT_ERROR_NO_DEVICE && error.status != WEFT_ERROR_NO_VARIANT)
      throw;
  }
  return onCpu();
}

/// Chooses the device, and calls `useGpu` with a cuda::Placement or `useCpu` with the variants that
/// the processor runs.
auto onChosenDevice(const Bundle &bundle, const weft_model_options &options, auto useGpu,
                    auto useCpu) {
  Variants candidates = getCandidates(bundle.getInfo(), options.target), forGpu, forCpu;
  for (const weft_variant_info *variant : candidates)
    (variant->instruction_set ? forCpu : forGpu).push_back(variant);
  DeviceName name = parseDeviceName(options.device   ? options.device
                                    : forGpu.empty() ? "cpu"
                                                     : "cuda");
  if ((name.isCpu() ? forCpu : forGpu).empty())
    fail(WEFT_ERROR_NO_VARIANT, "the device '", name.kind, "' cannot run code for ",
         listTargets(candidates), "; choose ",
         name.isCpu() ? "'cuda' or 'emulator', or compile the model with `--target cpu`"
                      : "'cpu', or compile the model with `--target portable`");

  auto onGpu = [&] { return useGpu(cuda::place(bundle, forGpu, name.openDriver(), name.ordinal)); };
  auto onCpu = [&] { return useCpu(cpu::keepRunnable(forCpu)); };
  if (name.isCpu())
    return onCpu();
  return options.device || forCpu.empty() ? onGpu() : preferGpu(onGpu, onCpu);
}

} // namespace

weft_device_info describeDevice(const char *device) {
  if (!device)
    return preferGpu([] { return describeDevice("cuda"); }, cpu::describeHost);
  return parseDeviceName(device).isCpu() ? cpu::describeHost() : findCard(device).info;
}

cuda::Card findCard(const char *device) {
  DeviceName name = parseDeviceName(device);
  if (name.isCpu())
    fail(WEFT_ERROR_ARGUMENT, "the device 'cpu' is not a GPU; expected cuda[:N] or emulator[:N]");
  return cuda::describeCard(name.openDriver(), name.ordinal.value_or(0));
}

Preview previewModel(const Bundle &bundle, const weft_model_options &options) {
  return onChosenDevice(
      bundle, options,
      [](const cuda::Placement &placement) {
        return Preview{placement.card.info, placement.variants.front()};
      },
      [](const Variants &runnable) { return Preview{cpu::describeHost(), runnable.front()}; });
}

std::shared_ptr<const Model> loadModel(const std::shared_ptr<const Bundle> &bundle,
                                       const weft_model_options &options) {
  TraceRange range("load " + bundle->getName());
  return onChosenDevice(
      *bundle, options,
      [&](cuda::Placement placement) -> std::shared_ptr<const Model> {
        return std::make_shared<cuda::Model>(bundle, std::move(placement));
      },
      [&](const Variants &runnable) -> std::shared_ptr<const Model> {
        return std::make_shared<cpu::Model>(bundle, runnable);
      });
}

} // namespace weft::runtime

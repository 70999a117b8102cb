#include "Placement.h"

#include "Error.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

namespace weft::runtime {
namespace {

using Variants = std::vector<const weft_variant_info *>;

struct DeviceName {
  const cuda::Driver &driver;
  std::optional<int> ordinal;
};

DeviceName parseDeviceName(const char *device) {
  std::string_view name = device ? device : "cuda";
  std::string_view kind = name.substr(0, name.find(':'));
  bool isKnown = kind == "cuda" || kind == "emulator";
  std::optional<int> ordinal;
  if (kind != name) {
    std::string_view digits = name.substr(kind.size() + 1);
    const char *first = std::to_address(digits.begin()), *last = first + digits.size();
    auto [end, error] = std::from_chars(first, last, ordinal.emplace());
    isKnown = isKnown && error == std::errc() && end == last && *ordinal >= 0;
  }
  if (!isKnown)
    fail(WEFT_ERROR_ARGUMENT, "unknown device '", name, "'; expected cuda[:N] or emulator[:N]");
  return {kind == "cuda" ? cuda::Driver::getNvidia() : cuda::Driver::getEmulator(), ordinal};
}

/// An upper bound: registers and clusters may lower it.
uint64_t estimateResident(const format::Launch &launch, const cuda::Card &card) {
  constexpr uint64_t kWarp = 32;
  uint64_t threads = (launch.threads() + kWarp - 1) / kWarp * kWarp;
  uint64_t sharedBytes = uint64_t{launch.shared_bytes()} + card.reservedSharedBytes;
  return card.info.multiprocessors *
         std::min<uint64_t>({card.residentBlocks, card.residentThreads / threads,
                             card.residentSharedBytes / std::max<uint64_t>(sharedBytes, 1)});
}

/// What a variant needs and the card lacks, or "" if it fits.
std::string findLack(const format::Variant &variant, const cuda::Card &card) {
  if (variant.exact_architecture() && card.info.architecture != variant.architecture())
    return concat("exactly sm_", variant.architecture());
  if (card.info.architecture < variant.architecture())
    return concat("sm_", variant.architecture(), " or newer");
  if (card.info.shared_bytes < variant.shared_bytes())
    return concat(variant.shared_bytes(), " bytes of shared memory a block, and the card allows ",
                  card.info.shared_bytes);
  if (card.driver->version < variant.driver_version())
    return concat("a driver for CUDA ", cuda::formatVersion(variant.driver_version()));
  auto isCooperative = [](const format::Step *step) {
    return step->work_as_Launch()->cooperative();
  };
  if (!card.canCooperate &&
      std::any_of(variant.steps()->begin(), variant.steps()->end(), isCooperative))
    return "cooperative launches, which the card does not offer";
  return findResidencyLack(
      variant, [&](const format::Launch &launch) { return estimateResident(launch, card); });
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

/// The emulated card of the variant's own architecture, or else any that it fits.
cuda::Card chooseEmulatedCard(const cuda::Driver &driver, const format::Variant &variant) {
  std::optional<cuda::Card> firstFit;
  for (int ordinal = 0, count = cuda::countCards(driver); ordinal < count; ++ordinal) {
    cuda::Card card = cuda::describeCard(driver, ordinal);
    if (!findLack(variant, card).empty())
      continue;
    if (card.info.architecture == variant.architecture())
      return card;
    if (!firstFit)
      firstFit = card;
  }
  return firstFit ? *firstFit : cuda::describeCard(driver, 0);
}

} // namespace

std::string
findResidencyLack(const format::Variant &variant,
                  const std::function<uint64_t(const format::Launch &)> &countResident) {
  for (const format::Step *step : *variant.steps()) {
    const format::Launch &launch = *step->work_as_Launch();
    if (!launch.cooperative() && launch.cluster() == 1)
      continue;
    uint32_t needed = launch.cooperative() ? launch.blocks() : launch.cluster();
    if (uint64_t resident = countResident(launch); resident < needed)
      return concat(needed, " blocks of '", step->name()->c_str(), "' resident at once",
                    launch.cluster() > 1 ? concat(" in clusters of ", launch.cluster()) : "",
                    ", and the card holds ", resident);
  }
  return "";
}

void noteLack(Placement &placement, const weft_variant_info &variant, std::string_view lack) {
  std::string text = concat("'", variant.target, "' needs ", lack);
  if (std::ranges::find(placement.lacks, text) == placement.lacks.end())
    placement.lacks.push_back(std::move(text));
}

void failToFit(const Placement &placement) {
  constexpr uint32_t kOldestArchitecture = 80;
  const cuda::Card &card = placement.card;
  std::string lacks;
  for (const std::string &lack : placement.lacks)
    appendItem(lacks, "; ", lack);
  fail(WEFT_ERROR_NO_VARIANT, "nothing in the bundle runs on ", card.info.name, " (",
       card.info.card, ", sm_", card.info.architecture, "): ", lacks,
       card.info.architecture < kOldestArchitecture
           ? ". Weft needs a card of sm_80 or newer; the device 'emulator' needs none"
           : ". Compile the model on this machine, or with `--target portable`");
}

cuda::Card findCard(const char *device) {
  DeviceName name = parseDeviceName(device);
  return cuda::describeCard(name.driver, name.ordinal.value_or(0));
}

Placement place(const Bundle &bundle, const weft_model_options &options) {
  Variants candidates = getCandidates(bundle.getInfo(), options.target);
  DeviceName name = parseDeviceName(options.device);
  Placement placement{name.driver.isEmulator() && !name.ordinal
                          ? chooseEmulatedCard(name.driver, bundle.getVariant(*candidates.front()))
                          : cuda::describeCard(name.driver, name.ordinal.value_or(0))};
  for (const weft_variant_info *variant : candidates) {
    std::string lack = findLack(bundle.getVariant(*variant), placement.card);
    if (lack.empty())
      placement.variants.push_back(variant);
    else
      noteLack(placement, *variant, lack);
  }
  if (placement.variants.empty())
    failToFit(placement);
  return placement;
}

} // namespace weft::runtime

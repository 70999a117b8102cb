#include "cuda/Placement.h"

#include "Error.h"

#include <algorithm>

namespace weft::runtime::cuda {
namespace {

/// An upper bound: registers and clusters may lower it.
uint64_t estimateResident(const format::Launch &launch, const Card &card) {
  constexpr uint64_t kWarp = 32;
  uint64_t threads = (launch.threads() + kWarp - 1) / kWarp * kWarp;
  uint64_t sharedBytes = uint64_t{launch.shared_bytes()} + card.reservedSharedBytes;
  return card.info.multiprocessors *
         std::min<uint64_t>({card.residentBlocks, card.residentThreads / threads,
                             card.residentSharedBytes / std::max<uint64_t>(sharedBytes, 1)});
}

/// What a variant needs and the card lacks, or "" if it fits.
std::string findLack(const format::Variant &variant, const Card &card) {
  if (variant.exact_architecture() && card.info.architecture != variant.architecture())
    return concat("exactly sm_", variant.architecture());
  if (card.info.architecture < variant.architecture())
    return concat("sm_", variant.architecture(), " or newer");
  if (card.info.shared_bytes < variant.shared_bytes())
    return concat(variant.shared_bytes(), " bytes of shared memory a block, and the card allows ",
                  card.info.shared_bytes);
  if (card.driver->version < variant.driver_version())
    return concat("a driver for CUDA ", formatVersion(variant.driver_version()));
  auto isCooperative = [](const format::Step *step) {
    return step->work_as_Launch()->cooperative();
  };
  if (!card.canCooperate &&
      std::any_of(variant.steps()->begin(), variant.steps()->end(), isCooperative))
    return "cooperative launches, which the card does not offer";
  return findResidencyLack(
      variant, [&](const format::Launch &launch) { return estimateResident(launch, card); });
}

/// The emulated card of the variant's own architecture, or else any that it fits.
Card chooseEmulatedCard(const Driver &driver, const format::Variant &variant) {
  std::optional<Card> firstFit;
  for (int ordinal = 0, count = countCards(driver); ordinal < count; ++ordinal) {
    Card card = describeCard(driver, ordinal);
    if (!findLack(variant, card).empty())
      continue;
    if (card.info.architecture == variant.architecture())
      return card;
    if (!firstFit)
      firstFit = card;
  }
  return firstFit ? *firstFit : describeCard(driver, 0);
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
  const Card &card = placement.card;
  std::string lacks;
  for (const std::string &lack : placement.lacks)
    appendItem(lacks, "; ", lack);
  fail(WEFT_ERROR_NO_VARIANT, "nothing in the bundle runs on ", card.info.name, " (",
       card.info.card, ", sm_", card.info.architecture, "): ", lacks,
       card.info.architecture < kOldestArchitecture
           ? ". Weft needs a card of sm_80 or newer; the devices 'cpu' and 'emulator' need none"
           : ". Compile the model on this machine, or with `--target portable`");
}

Placement place(const Bundle &bundle, const Variants &candidates, const Driver &driver,
                std::optional<int> ordinal) {
  Placement placement{driver.isEmulator() && !ordinal
                          ? chooseEmulatedCard(driver, bundle.getVariant(*candidates.front()))
                          : describeCard(driver, ordinal.value_or(0))};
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

} // namespace weft::runtime::cuda

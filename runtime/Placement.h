// Decides where a bundle runs: on which device, and with which of its variants.

#ifndef WEFT_RUNTIME_PLACEMENT_H
#define WEFT_RUNTIME_PLACEMENT_H

#include "Bundle.h"
#include "cuda/Device.h"

namespace weft::runtime {

struct Placement {
  cuda::Card card;
  /// The variants that fit the card as far as can be told without loading them, in order of
  /// preference. Never empty.
  std::vector<const weft_variant_info *> variants;
  /// What each of the others needs.
  std::vector<std::string> lacks;
};

/// What `variant` needs and a card lacks, or "" if the card holds all of each cooperative launch
/// and a cluster of each other. `countResident` says how many blocks of a launch the card holds at
/// once.
std::string findResidencyLack(const format::Variant &variant,
                              const std::function<uint64_t(const format::Launch &)> &countResident);

/// Adds to the placement's lacks, unless it is among them.
void noteLack(Placement &placement, const weft_variant_info &variant, std::string_view lack);
[[noreturn]] void failToFit(const Placement &placement);

/// `device` is as in weft_model_options.
cuda::Card findCard(const char *device);

Placement place(const Bundle &bundle, const weft_model_options &options);

} // namespace weft::runtime

#endif

// Decides which of a bundle's variants fit a card.

#ifndef WEFT_RUNTIME_CUDA_PLACEMENT_H
#define WEFT_RUNTIME_CUDA_PLACEMENT_H

#include "../Model.h"
#include "cuda/Device.h"

#include <optional>

namespace weft::runtime::cuda {

struct Placement {
  Card card;
  /// The variants that fit the card as far as can be told without loading them, in order of
  /// preference. Never empty.
  Variants variants;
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

/// Without an ordinal it takes the first card, or the emulated one that suits the first candidate.
Placement place(const Bundle &bundle, const Variants &candidates, const Driver &driver,
                std::optional<int> ordinal);

} // namespace weft::runtime::cuda

#endif

// How each constant of the cost model is measured.
#pragma once

#include "cuda/Device.h"
#include "weft/Planning/Target.h"

#include <optional>
#include <vector>

namespace weft::bench {

struct Constant {
  /// The member of `Target`, if there is an `assumed` value.
  const char *name;
  std::optional<double> assumed;
  /// Empty on the emulator, which runs a little of each probe only to check it.
  std::optional<double> measured;
};

std::vector<Constant> measureConstants(const runtime::cuda::Card &card, const Target &target);

} // namespace weft::bench

#pragma once

#include "lib/Tools/Tensors.h"
#include "weft/Transforms/Precision.h"

namespace weft::tools {

/// Floats match when rms(actual - expected) <= absolute + relative * rms(expected).
struct Tolerance {
  double relative, absolute;
};

/// The relative norm to allow for the narrowest type that a model is known to compute in.
double getDefaultTolerance(const Signature &signature, Precision precision);

struct Comparison {
  bool matches;
  /// What was found, for the user.
  std::string summary;
};

/// Integers must be equal. So must NaNs and infinities, which are then left out of the norms.
Comparison compare(const Tensor &actual, const Tensor &expected, Tolerance tolerance);

} // namespace weft::tools

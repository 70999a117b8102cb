#pragma once

#include "lib/Tools/Tensors.h"
#include "weft/Transforms/Precision.h"

namespace weft::tools {

/// Floats match when rms(actual - expected) <= absolute + relative * rms(expected).
struct Tolerance {
  double relative, absolute;
  /// The share of integers that may differ.
  double unequal = 0;
};

/// The relative norm to allow for the narrowest type that a model is known to compute in.
double getDefaultTolerance(const Signature &signature, Precision precision);

struct Comparison {
  bool matches;
  /// What was found, for the user.
  std::string summary;
};

/// NaNs and infinities must be equal, and are then left out of the norms.
Comparison compare(const Tensor &actual, const Tensor &expected, Tolerance tolerance);

} // namespace weft::tools

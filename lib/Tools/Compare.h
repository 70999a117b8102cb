#pragma once

#include "lib/Tools/Tensors.h"
#include "weft/Transforms/Precision.h"

namespace weft::tools {

/// Floats match when rms(actual - expected) <= absolute + relative * rms(expected), and the same
/// holds, with `kChannelSlack` times each, for the elements at each index of each axis.
struct Tolerance {
  double relative, absolute;
  /// The share of integers that may differ.
  double unequal = 0;
};

/// The worst of many channels is always above their average.
constexpr double kChannelSlack = 3;

/// The relative norm to allow for the narrowest type that a model is known to round to.
/// `lowered` is the model in `te`, or null.
double getDefaultTolerance(const Signature &signature, Precision precision, mlir::ModuleOp lowered);

enum class Mismatch { None, Channel, Whole, NotFinite };

struct Comparison {
  bool matches() const { return mismatch == Mismatch::None; }

  Mismatch mismatch;
  /// What was found, for the user.
  std::string summary;
};

/// NaNs and infinities must be equal, and are then left out of the norms.
Comparison compare(const Tensor &actual, const Tensor &expected, Tolerance tolerance);

} // namespace weft::tools

// How much arithmetic a tensor expression or a stage does for each element that it touches.
//
// These are counts of the expressions, whatever the schedule: an element counts once however often
// it is loaded. The product of two 64 x 64 matrices does 524,288 operations on 12,288 elements, or
// 42.7 for each. With a vector in place of one matrix, that falls to 1.9.
#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

struct Intensity {
  /// A stage's own tensors stay on chip, so only its buffers count as touched.
  explicit Intensity(plan::StageOp stage);
  explicit Intensity(te::ComputeOp op);

  double getOperationsPerElement() const;
  bool isComputeIntensive() const { return getOperationsPerElement() >= kDividingLine; }

  static constexpr double kDividingLine = 3;

  /// Whether an element of the result relies on many of a source, as in a reduction, or on one.
  bool reliesOnMany = false;
  /// Scalar operations, each once for every point of the axes that it varies along. Constants,
  /// conversions and indices are free.
  int64_t operations = 0;
  /// What is read is an upper bound; see `countElementsRead`.
  int64_t elements = 0, readBytes = 0, writtenBytes = 0;
  /// What is read from or written to shared memory, and so is in neither of those.
  int64_t localBytes = 0;
};

/// How many distinct elements `read` can take. It is exact for broadcasts, slices and shuffles, and
/// may be too high for a gather, a guard or a window with gaps.
int64_t countElementsRead(te::ReadOp read);

} // namespace weft

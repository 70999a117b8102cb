// Chooses the loops of the stages that multiply matrices on a processor.
#pragma once

#include "LoopModel.h"

namespace weft {

struct RegisterTile {
  int64_t rows = 1, vectors = 1;
  /// For one term of the whole matrix.
  double cycles = 0;
};

/// The fastest for an `m` by `n` result.
RegisterTile chooseRegisters(const Processor &processor, int64_t m, int64_t n);

Loops chooseProductLoops(plan::StageOp stage, const Processor &processor, bool isSlabbed);
Loops chooseAttentionLoops(plan::StageOp stage, const Processor &processor);

} // namespace weft

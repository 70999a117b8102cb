// The loops of one task, for each kind of `#plan.loops`.
#pragma once

#include "Point.h"

namespace weft::cpu {

struct TiledStage {
  plan::StageOp op;
  plan::LoopsAttr loops;
  /// The task's share of each parallel axis.
  llvm::SmallVector<Span> tile;
};

void buildSweep(Task &task, const TiledStage &stage);
void buildRows(Task &task, const TiledStage &stage);
void buildProduct(Task &task, const TiledStage &stage);
void buildAttention(Task &task, const TiledStage &stage);

} // namespace weft::cpu

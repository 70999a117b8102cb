#include "weft/Planning/CellModel.h"

#include "StageQueries.h"

using namespace mlir;

namespace weft {

namespace {
enum Axis : uint8_t { Step, Row, Unit };
} // namespace

static bool canHold(te::ReadOp read) {
  llvm::SmallBitVector axes = getAxesUsed(read);
  return isWeight(read.getSource()) && !axes[Step] && !axes[Row] && read.getSymbols().empty() &&
         !read.getOtherwise() && plan::getElementBytes(read.getType()) >= 4;
}

HeldWeights::HeldWeights(plan::StageOp stage, plan::CellAttr schedule) {
  for (te::ReadOp read : stage.getLoads()) {
    if (!schedule.getHolds() || !canHold(read))
      continue;
    int64_t perUnit = 1;
    for (int64_t terms : read.getParentOp().getReductionExtents())
      perUnit = llvm::alignTo(terms, schedule.getThreadsPerUnit() * schedule.getVector());
    offsetsBytes.emplace_back(read, bytes);
    bytes += llvm::alignTo(
        schedule.getTileUnits() * perUnit * plan::getElementBytes(read.getType()), kVectorBytes);
  }
}

} // namespace weft

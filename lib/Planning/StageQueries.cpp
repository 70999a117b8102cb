#include "StageQueries.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft {

int64_t getVectorWidth(Value buffer) {
  return kVectorBytes / plan::getElementBytes(getElementTypeOrSelf(buffer));
}

bool isCopiedAlong(const Access &access, unsigned axis) {
  int64_t width = getVectorWidth(access.buffer);
  return access.domain[axis] % width == 0 && access.getLanes(axis, width) == Lanes::Contiguous;
}

std::optional<Contraction> getTiledContraction(plan::StageOp stage) {
  std::optional<Contraction> contraction = Contraction::match(*stage.getComputes().begin());
  if (stage.getRecurrent() || !contraction || !contraction->isWorthTiling())
    return std::nullopt;
  return contraction;
}

bool isWeight(Value buffer) { return buffer.getDefiningOp<plan::WeightOp>() != nullptr; }

SmallVector<Access, 0> getAccesses(plan::StageOp stage) {
  SmallVector<Access, 0> accesses;
  for (plan::StoreOp store : stage.getStores())
    accesses.emplace_back(store);
  for (te::ReadOp read : stage.getLoads())
    accesses.emplace_back(read);
  return accesses;
}

} // namespace weft

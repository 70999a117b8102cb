#include "weft/Analysis/Recurrence.h"

#include "weft/Analysis/IndexSimplifier.h"

using namespace mlir;

namespace weft {

static SmallVector<plan::StoreOp> getStoresRead(te::ReadOp read) {
  SmallVector<plan::StoreOp> stores;
  for (Operation *user : read.getSource().getUsers())
    if (auto store = dyn_cast<plan::StoreOp>(user))
      stores.push_back(store);
  return stores;
}

SmallVector<plan::StageOp> findRecurrence(plan::StageOp first) {
  SmallVector<plan::StageOp> stages;
  Operation *last = first;
  for (Operation *op = first; op != last->getNextNode(); op = op->getNextNode()) {
    auto stage = dyn_cast<plan::StageOp>(op);
    if (!stage)
      continue;
    stages.push_back(stage);
    for (te::ReadOp read : stage.getLoads())
      for (plan::StoreOp store : getStoresRead(read))
        if (Operation *writer = store->getParentOp();
            writer->getBlock() == last->getBlock() && last->isBeforeInBlock(writer))
          last = writer;
  }
  return stages;
}

std::optional<int64_t> getLag(te::ReadOp read, plan::StoreOp store) {
  AffineExpr step = getAffineDimExpr(0, read.getContext());
  if (store.getIndices().empty() || store.getIndices()[0] != step)
    return std::nullopt;
  IndexSimplifier simplifier(read.getParentOp().getDomain(), read.getSymbolExtents());
  auto lag = dyn_cast<AffineConstantExpr>(simplifier.simplify(step - read.getIndices()[0]));
  return lag ? std::optional(lag.getValue()) : std::nullopt;
}

std::optional<Timing> findTiming(ArrayRef<plan::StageOp> stages) {
  struct Edge {
    ptrdiff_t writer;
    size_t reader;
    int64_t lag;
  };
  SmallVector<Edge> edges;
  for (size_t reader : llvm::seq(stages.size())) {
    plan::StageOp stage = stages[reader];
    if (stage.getDomain()[0] != plan::StageOp(stages.front()).getDomain()[0])
      return std::nullopt;
    for (te::ReadOp read : stage.getLoads()) {
      for (plan::StoreOp store : getStoresRead(read)) {
        const plan::StageOp *writer = llvm::find(stages, cast<plan::StageOp>(store->getParentOp()));
        if (writer == stages.end())
          continue;
        std::optional<int64_t> lag = getLag(read, store);
        if (!lag)
          return std::nullopt;
        edges.push_back({writer - stages.begin(), reader, *lag});
      }
    }
  }

  // The skews are longest paths. They settle within as many rounds as there are stages, unless a
  // cycle takes more ticks than the period gives it.
  for (int64_t period = 1; period <= std::ssize(stages); ++period) {
    Timing timing{period, SmallVector<int64_t>(stages.size(), 0)};
    for (size_t round = 0; round <= stages.size(); ++round) {
      bool isSettled = true;
      for (auto [writer, reader, lag] : edges) {
        int64_t earliest = timing.skews[writer] + 1 - period * lag;
        isSettled &= timing.skews[reader] >= earliest;
        timing.skews[reader] = std::max(timing.skews[reader], earliest);
      }
      if (isSettled)
        return timing;
    }
  }
  return std::nullopt;
}

} // namespace weft

// A processor's lanes should run along something that lies together in memory. In a flattened stage
// of maps that is the lowest digit of its points, so this makes that digit an axis:
//
//   [d0 = 75264] { %x[d0] * %scale[d0 mod 24] }
//     ->  [1, d1 = 3136, d2 = 24] { %x[d1 * 24 + d2] * %scale[d2] }
//
// A reduction is reshaped likewise, so that each lane walks a row, unless its rows lie together or
// it has maps of their columns. Those stay as they are, and have the lanes along each row.

#include "lib/Planning/StageEdits.h"
#include "lib/Planning/StageQueries.h"
#include "weft/Planning/Passes.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_SHAPESWEEPS
#include "weft/Planning/Passes.h.inc"

namespace {

/// Fewer lanes than this do no better than loading a whole vector piecemeal.
constexpr int64_t kShortestRun = 4;

bool suitsRows(plan::StageOp stage, ArrayRef<Access> accesses) {
  SmallVector<int64_t> domain = stage.getDomain();
  if (domain.size() == 1)
    return false;
  if (llvm::any_of(stage.getComputes(), [](te::ComputeOp op) { return op.getShape().size() > 1; }))
    return true;
  auto countContiguous = [&](unsigned axis) {
    return llvm::count_if(accesses, [&](const Access &access) {
      return access.domain.size() == 2 && !isWeight(access.buffer) && access.getStride(axis) == 1;
    });
  };
  return domain[1] >= kShortestRun &&
         (domain[0] < kShortestRun || countContiguous(1) > countContiguous(0));
}

void shape(plan::StageOp stage) {
  SmallVector<Access, 0> accesses = getAccesses(stage);
  if (suitsRows(stage, accesses))
    return;
  int64_t points = stage.getDomain().front(), run = countEvenRun(accesses, 0, points);
  if (run < kShortestRun)
    run = points;
  IndexVector axes = getAxes(stage.getContext(), 4);
  plan::StageOp shaped =
      cloneOnDomain(stage, {1, points / run, run}, {axes[1] * run + axes[2], axes[3]}).release();
  OpBuilder(stage).insert(shaped);
  stage.erase();
}

struct ShapeSweepsPass : impl::ShapeSweepsBase<ShapeSweepsPass> {
  void runOnOperation() override {
    for (auto stage : llvm::make_early_inc_range(getOperation().getOps<plan::StageOp>()))
      if (getParallelRank(stage) == 1)
        shape(stage);
  }
};

} // namespace
} // namespace weft

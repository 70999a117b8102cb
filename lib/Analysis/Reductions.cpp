#include "weft/Analysis/Reductions.h"

using namespace mlir;

namespace weft {

SmallVector<ReductionGroup> groupReductions(plan::StageOp stage) {
  constexpr size_t kMostInGroup = 4;
  SmallVector<ReductionGroup> groups;
  // How many groups must have run before an op's results can be had.
  DenseMap<Operation *, size_t> needs;
  for (te::ComputeOp op : stage.getComputes()) {
    size_t earliest = 0;
    for (te::ReadOp read : op.getReads())
      earliest = std::max(earliest, needs.lookup(read.getSource().getDefiningOp()));
    needs[op] = earliest;
    if (!op.isReduction())
      continue;
    auto *group = std::find_if(groups.begin() + earliest, groups.end(), [&](ReductionGroup &g) {
      return g.size() < kMostInGroup && g.front().getReductionExtents() == op.getReductionExtents();
    });
    if (group == groups.end())
      group = &groups.emplace_back();
    group->push_back(op);
    needs[op] = group - groups.begin() + 1;
  }
  return groups;
}

} // namespace weft

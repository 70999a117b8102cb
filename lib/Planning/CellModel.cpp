#include "weft/Planning/CellModel.h"

#include "StageQueries.h"

#include <numeric>

using namespace mlir;

namespace weft {

namespace {

enum Axis : uint8_t { Step, Row, Unit, Term };

/// Estimates of how long one instruction of a chain takes: arithmetic, and a shuffle with its sum.
constexpr double kChainCycles = 6, kShuffleCycles = 30;
/// The least that neighbouring threads should read together.
constexpr int64_t kSectorBytes = 32;

} // namespace

static SmallVector<te::ReadOp> findHoldable(plan::StageOp stage) {
  return llvm::filter_to_vector(stage.getLoads(), [](te::ReadOp read) {
    llvm::SmallBitVector axes = getAxesUsed(read);
    return isWeight(read.getSource()) && !axes[Step] && !axes[Row] && read.getSymbols().empty() &&
           !read.getOtherwise() && plan::getElementBytes(read.getType()) >= 4;
  });
}

static int64_t getHeldBytes(te::ReadOp read, plan::CellAttr schedule) {
  int64_t perUnit = 1;
  for (int64_t terms : read.getParentOp().getReductionExtents())
    perUnit = llvm::alignTo(terms, schedule.getThreadsPerUnit() * schedule.getVector());
  return llvm::alignTo(schedule.getTileUnits() * perUnit * plan::getElementBytes(read.getType()),
                       kVectorBytes);
}

double overlap(std::initializer_list<double> times) {
  constexpr double kImperfectOverlap = 0.25;
  return std::lerp(std::max(times), std::reduce(times.begin(), times.end()), kImperfectOverlap);
}

HeldWeights::HeldWeights(plan::StageOp stage, plan::CellAttr schedule) {
  if (!schedule.getHolds())
    return;
  for (te::ReadOp read : findHoldable(stage)) {
    offsetsBytes.emplace_back(read, bytes);
    bytes += getHeldBytes(read, schedule);
  }
}

CellModel::CellModel(plan::StageOp stage)
    : context(stage.getContext()), rows(stage.getDomain()[Row]), units(stage.getDomain()[Unit]),
      vector(kVectorBytes / 4), weights(findHoldable(stage)) {
  for (te::ComputeOp op : stage.getComputes()) {
    int64_t terms = ShapedType::getNumElements(op.getReductionExtents());
    for (te::ReadOp read : op.getReads()) {
      if (op.isReduction())
        vector = std::min(std::gcd(vector, terms), getVectorWidth(read.getSource()));
      if (isa<MemRefType>(read.getSourceType()) && getAxesUsed(read)[Unit])
        weightBytesPerUnit += static_cast<double>(terms * plan::getElementBytes(read.getType()));
    }
    longest = std::max(longest, terms);
    reductions += op.isReduction() ? 1 : 0;
    // A term is a multiply-add, and a share of the loads for it.
    if (op.isReduction())
      termOps += 1.5 * static_cast<double>(terms);
    else
      mapOps += static_cast<double>(op.getBody()->getOperations().size());
  }
}

/// A step waits once for what the last tick stored. Then each round of units is a chain of
/// instructions, unless the block cannot issue them, or draw its weights, that fast.
double CellModel::estimateCycles(plan::CellAttr schedule, CellResources resources) const {
  double group = schedule.getThreadsPerUnit(), neighbours = resources.neighbours;
  double items = schedule.getTileRows() * schedule.getTileUnits();
  double shuffles = std::log2(group),
         perThread = termOps / group + 2 * reductions * shuffles + mapOps;
  double chain = termOps / group + shuffles * kShuffleCycles + mapOps * kChainCycles;
  double latency = std::ceil(items * group / resources.threads) * chain;
  double issue =
      neighbours * items * group / Target::kWarpThreads * perThread / Target::kSchedulers;
  double draw = neighbours * items * weightBytesPerUnit /
                (schedule.getHolds() ? Target::kSharedBytesPerCycle : Target::kL2BytesPerCycle);
  return Target::kLoadCycles + overlap({latency, issue, draw});
}

std::optional<CellTiling> CellModel::chooseTiling(CellResources resources,
                                                  const Target &target) const {
  // Blocks that share units each need those units' weights, so the rows are cut last.
  int64_t tileUnits = llvm::divideCeilSigned(units, resources.blocks);
  int64_t perRow = llvm::divideCeilSigned(units, tileUnits);
  int64_t tileRows = llvm::divideCeilSigned(rows, resources.blocks / perRow);
  int64_t widest = std::min<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeil(longest, vector)),
                                     Target::kWarpThreads);

  std::optional<CellTiling> best;
  for (int64_t group = widest; group >= std::min(widest, kSectorBytes / (4 * vector)); group /= 2) {
    auto schedule =
        plan::CellAttr::get(context, tileRows, tileUnits, group, vector, resources.sharedBytes > 0);
    CellTiling tiling{.schedule = schedule,
                      .blocks = perRow * llvm::divideCeilSigned(rows, tileRows),
                      .seconds = estimateCycles(schedule, resources) / target.cyclesPerSecond};
    for (te::ReadOp read : weights)
      tiling.sharedBytes += schedule.getHolds() ? getHeldBytes(read, schedule) : 0;
    if (tiling.sharedBytes <= resources.sharedBytes && (!best || tiling.seconds < best->seconds))
      best = tiling;
  }
  return best;
}

} // namespace weft

#include "Schedules.h"

#include "ProductSchedules.h"
#include "StageQueries.h"
#include "weft/Planning/ContractionModel.h"
#include "weft/Planning/WindowModel.h"

using namespace mlir;

namespace weft {
namespace {

/// Four warps keep each of a multiprocessor's schedulers busy.
constexpr int64_t kBusyThreads = 4 * Target::kWarpThreads;

enum Axis : uint8_t { Batch, M, N, K };

Ranking rankWindows(plan::StageOp stage, const Target &target, ScheduleLimits limits) {
  int64_t threads = limits.threads ? limits.threads : kBusyThreads;
  return llvm::map_to_vector<0>(rankWindowTilings(stage, target, threads, limits.slabs),
                                [&](const WindowTiling &tiling) {
                                  return Schedule{.attribute = tiling.schedule,
                                                  .tiles = tiling.blocks,
                                                  .threads = threads,
                                                  .seconds = tiling.estimatedSeconds,
                                                  .work = tiling.taps};
                                });
}

/// Schedules a stage that reduces over [K] at each point of three axes. Cutting it into slabs may
/// have hidden that a window slides, so whatever is not a product in [batch, M, N] is a window too.
Ranking rankProductsOrWindows(plan::StageOp stage, const Target &target, ScheduleLimits limits) {
  std::optional<Contraction> product = Contraction::match(*stage.getComputes().begin());
  if (!product || getAxesUsed(product->lhs)[N] || getAxesUsed(product->rhs)[M] ||
      getWalkedWindow(stage))
    return rankWindows(stage, target, limits);
  return rankProducts(stage, *product, target, limits);
}

/// Fills in the time of a Rows or Points stage. A wave of blocks waits for its loads, a few at a
/// time, and then issues its arithmetic, unless memory cannot keep up.
Schedule estimateSweep(Schedule schedule, plan::StageOp stage, const Target &target) {
  constexpr double kLoadsInFlight = 16;
  double scalarOps = 0, bytes = countBytesTouched(getAccesses(stage));
  schedule.work = ShapedType::getNumElements(stage.getDomain());
  for (te::ComputeOp op : stage.getComputes())
    scalarOps +=
        1.0 * ShapedType::getNumElements(op.getDomain()) * op.getBody()->getOperations().size();

  double busy = std::min(schedule.tiles, target.multiprocessors);
  double waves = std::ceil(1.0 * schedule.tiles * schedule.threads /
                           (target.multiprocessors * target.threadsPerMultiprocessor));
  double perThread = schedule.work / (schedule.tiles * schedule.threads);
  double latency = waves * Target::kLoadCycles * (1 + std::ceil(perThread / kLoadsInFlight));
  double issue = scalarOps / (busy * Target::kSchedulers * Target::kWarpThreads);
  double memory = bytes / (busy * target.getL2BytesPerCycle(busy));
  schedule.seconds = (latency + std::max(issue, memory)) / target.cyclesPerSecond;
  return schedule;
}

/// Whether the stage keeps whole rows in registers between its passes.
bool holdsRows(plan::StageOp stage) {
  return llvm::any_of(stage.getComputes(),
                      [](te::ComputeOp op) { return op.getShape().size() == 2; });
}

std::optional<Schedule> scheduleRows(plan::StageOp stage, const Target &target,
                                     ScheduleLimits limits) {
  constexpr int64_t kColumnsPerThread = kMaxRowElementsPerThread / 2;
  int64_t rows = stage.getDomain()[0], columns = stage.getDomain()[1];
  int64_t vector = chooseVector(getAccesses(stage), 1, columns);

  // A warp reduces without a barrier, so a row takes more only if its threads would be overloaded.
  int64_t mostThreads = limits.threads ? limits.threads : 1024;
  int64_t threadsPerRow =
      std::min<int64_t>(llvm::PowerOf2Ceil(columns / vector), Target::kWarpThreads);
  while (threadsPerRow < mostThreads && columns > threadsPerRow * kColumnsPerThread)
    threadsPerRow *= 2;
  if (holdsRows(stage) && columns > threadsPerRow * kMaxRowElementsPerThread)
    return std::nullopt;

  // Larger blocks launch faster, but not at the price of idle multiprocessors.
  int64_t rowsPerBlock =
      llvm::divideCeil(std::max(limits.threads, Target::kWarpThreads), threadsPerRow);
  while (!limits.threads && threadsPerRow * rowsPerBlock < kBusyThreads &&
         rows >= 2 * rowsPerBlock * target.multiprocessors)
    rowsPerBlock *= 2;

  auto attribute = plan::RowsAttr::get(stage.getContext(), threadsPerRow, rowsPerBlock, vector);
  return estimateSweep(
      {.attribute = attribute,
       .tiles = limits.slabs * llvm::divideCeilSigned(rows / limits.slabs, rowsPerBlock),
       .threads = threadsPerRow * rowsPerBlock,
       .sharedBytes = getRowsSharedBytes(stage, attribute)},
      stage, target);
}

Schedule schedulePoints(plan::StageOp stage, const Target &target, ScheduleLimits limits) {
  // A thread's reduction is serial, so there vectors must leave enough threads to fill the card.
  int64_t points = stage.getDomain()[0], perSlab = points / limits.slabs;
  int64_t limit = stage.getDomain().size() == 1
                      ? kWidestVector
                      : std::max<int64_t>(points / (target.multiprocessors * kBusyThreads), 1);
  // Each lane repeats the body. An unrolled loop's would gain nothing, and take minutes to compile.
  constexpr int64_t kMostRepeatedOps = 256;
  int64_t ops = 0;
  stage.walk([&](Operation *op) { ops += !isa<te::ReadOp>(op); });
  int64_t vector = chooseVector(getAccesses(stage), 0, perSlab, ops > kMostRepeatedOps ? 1 : limit);
  int64_t threads = limits.threads ? limits.threads : kBusyThreads;
  return estimateSweep({.attribute = plan::PointsAttr::get(stage.getContext(), threads, vector),
                        .tiles = limits.slabs * llvm::divideCeilSigned(perSlab / vector, threads),
                        .threads = threads},
                       stage, target);
}

/// Whether threads should share each row, rather than take a row each.
bool sharesRows(plan::StageOp stage, const Target &target) {
  SmallVector<int64_t> domain = stage.getDomain();
  if (domain.size() == 1)
    return false;
  if (holdsRows(stage))
    return true;
  if (domain[1] < Target::kWarpThreads)
    return false;
  // A row each is coalesced only where neighbouring rows are neighbours in memory.
  bool rowsInterleave = llvm::any_of(stage.getLoads(), [](te::ReadOp read) {
    Access access(read);
    return access.getStride(0) == 1 && access.getStride(1) > 0;
  });
  return !rowsInterleave || domain[0] < target.multiprocessors * kBusyThreads;
}

} // namespace

const Target *findTargetFor(plan::ProgramOp program, StringRef name) {
  const Target *target = findTarget(name);
  if (!target)
    program.emitError("there is no target named '") << name << "'";
  return target;
}

Ranking rankSchedules(plan::StageOp stage, const Target &target, ScheduleLimits limits) {
  if (std::optional<Attention> attention = Attention::match(*stage.getBody()))
    return rankAttentions(stage, *attention, target, limits);
  if (stage.getDomain().size() > 2)
    return rankProductsOrWindows(stage, target, limits);
  if (!sharesRows(stage, target))
    return {schedulePoints(stage, target, limits)};
  std::optional<Schedule> rows = scheduleRows(stage, target, limits);
  return rows ? Ranking{*rows} : Ranking{};
}

std::optional<Schedule> scheduleStage(plan::StageOp stage, const Target &target,
                                      ScheduleLimits limits) {
  Ranking ranking = rankSchedules(stage, target, limits);
  return ranking.empty() ? std::nullopt : std::optional(ranking.front());
}

} // namespace weft

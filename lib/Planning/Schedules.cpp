#include "Schedules.h"

#include "StageQueries.h"
#include "weft/Planning/AttentionModel.h"
#include "weft/Planning/ContractionModel.h"
#include "weft/Planning/MatVecModel.h"
#include "weft/Planning/WindowModel.h"

using namespace mlir;

namespace weft {
namespace {

constexpr int64_t kWidestVector = 8;
/// Four warps keep each of a multiprocessor's schedulers busy.
constexpr int64_t kBusyThreads = 4 * Target::kWarpThreads;

/// The width along `axis` that moves `accesses` in the fewest instructions for each point. With
/// nothing to gain it is 1, which leaves neighbouring points to neighbouring threads.
int64_t chooseVector(ArrayRef<Access> accesses, unsigned axis, int64_t extent, int64_t limit) {
  int64_t best = 1;
  double fewest = std::numeric_limits<double>::infinity();
  for (int64_t width = 1; width <= std::min(limit, kWidestVector) && extent % width == 0;
       width *= 2) {
    double instructions = 0;
    for (const Access &access : accesses) {
      bool contiguous = access.getLanes(axis, width) == Lanes::Contiguous;
      instructions += 1.0 / (contiguous ? std::min(width, getVectorWidth(access.buffer)) : 1);
    }
    if (instructions < fewest) {
      fewest = instructions;
      best = width;
    }
  }
  return best;
}

plan::OperandPath choosePath(Value operand, unsigned ownAxis, unsigned kAxis) {
  te::ReadOp read = getPlainRead(operand);
  if (!read)
    return plan::OperandPath::Computed;
  Access access(read);
  if (isCopiedAlong(access, kAxis))
    return plan::OperandPath::AlongK;
  return !operand.getType().isTF32() && isCopiedAlong(access, ownAxis)
             ? plan::OperandPath::AlongMN
             : plan::OperandPath::Computed;
}

enum Axis : uint8_t { Batch, M, N, K };

std::optional<Schedule> scheduleContraction(plan::StageOp stage, const Contraction &product,
                                            const Target &target, ScheduleLimits limits) {
  SmallVector<int64_t> domain = stage.getDomain();
  SmallVector<Access, 0> epilogue = getAccesses(stage);
  llvm::erase_if(epilogue, [](const Access &access) { return access.domain.size() > K; });

  ContractionProblem problem{.batch = domain[Batch],
                             .m = domain[M],
                             .n = domain[N],
                             .k = domain[K],
                             .operandType = product.lhs.getType(),
                             .lhs = choosePath(product.lhs, M, K),
                             .rhs = choosePath(product.rhs, N, K),
                             .vector = chooseVector(epilogue, N, domain[N], kWidestVector),
                             .threads = limits.threads};
  SmallVector<ContractionTiling, 0> tilings = rankTilings(problem, target);
  if (tilings.empty())
    return std::nullopt;
  const ContractionTiling *tiling = tilings.begin();
  plan::ContractionAttr tile = tiling->schedule;
  int64_t tiles = tiling->blocks / tile.getSplitK();
  return Schedule{.attribute = tile,
                  .tiles = tiling->blocks,
                  .threads = tiling->threads,
                  .sharedBytes = tiling->sharedBytes,
                  .partialElements = tiling->partialElements,
                  .counterElements = tiling->counterElements,
                  .seconds = tiling->estimatedSeconds,
                  .work = 1.0 * tiles * tile.getTileM() * tile.getTileN() *
                          llvm::alignTo(problem.k, tile.getTileK())};
}

std::optional<Schedule> scheduleMatVec(const Contraction &product, const Target &target,
                                       ScheduleLimits limits) {
  // This counts the rows of every slab, since thin slabs of a tall product would each read the
  // whole matrix.
  SmallVector<int64_t> domain = te::ComputeOp(product.op).getDomain();
  if (product.getExtent(product.m) > kMostMatVecRows || product.lhs.getType().isTF32())
    return std::nullopt;
  Value lhs = getUnwidened(product.lhs), rhs = getUnwidened(product.rhs);
  bool copiesLhs = choosePath(lhs, M, K) == plan::OperandPath::AlongK;
  MatVecProblem problem{.batch = domain[Batch],
                        .m = domain[M],
                        .n = domain[N],
                        .k = domain[K],
                        .lhsType = lhs.getType(),
                        .rhsType = rhs.getType(),
                        .lhs = copiesLhs ? plan::OperandPath::AlongK : plan::OperandPath::Computed,
                        .rhs = choosePath(rhs, N, K),
                        .threads = limits.threads};
  SmallVector<MatVecTiling, 0> tilings = rankTilings(problem, target);
  if (tilings.empty())
    return std::nullopt;
  const MatVecTiling &tiling = tilings.front();
  return Schedule{.attribute = tiling.schedule,
                  .tiles = tiling.blocks,
                  .threads = tiling.threads,
                  .sharedBytes = tiling.sharedBytes,
                  .seconds = tiling.estimatedSeconds,
                  .work = 1.0 * ShapedType::getNumElements(domain)};
}

Schedule scheduleWindow(plan::StageOp stage, const Target &target, ScheduleLimits limits) {
  int64_t threads = limits.threads ? limits.threads : kBusyThreads;
  WindowTiling tiling = rankWindowTilings(stage, target, threads, limits.slabs).front();
  return {.attribute = tiling.schedule,
          .tiles = tiling.blocks,
          .threads = threads,
          .seconds = tiling.estimatedSeconds,
          .work = tiling.taps};
}

/// Schedules a stage that reduces over [K] at each point of three axes. Cutting it into slabs may
/// have hidden that a window slides, so whatever is not a product in [batch, M, N] is a window too.
std::optional<Schedule> scheduleProductOrWindow(plan::StageOp stage, const Target &target,
                                                ScheduleLimits limits) {
  std::optional<Contraction> product = Contraction::match(*stage.getComputes().begin());
  if (!product || getAxesUsed(product->lhs)[N] || getAxesUsed(product->rhs)[M] ||
      getWalkedWindow(stage))
    return scheduleWindow(stage, target, limits);
  std::optional<Schedule> tiled = scheduleContraction(stage, *product, target, limits);
  std::optional<Schedule> streamed = scheduleMatVec(*product, target, limits);
  return streamed && (!tiled || streamed->seconds <= tiled->seconds) ? streamed : tiled;
}

std::optional<Schedule> scheduleAttention(plan::StageOp stage, Attention attention,
                                          const Target &target, ScheduleLimits limits) {
  using enum Attention::Axis;
  SmallVector<int64_t> domain = attention.online.getDomain();
  const Contraction &products = attention.products;
  auto epilogue =
      llvm::map_to_vector<0>(stage.getStores(), [](plan::StoreOp store) { return Access(store); });
  int64_t scoreWords = 0;
  for (te::ReadOp read : stage.getLoads()) {
    if (read.getParentOp() == attention.scores && getAxesUsed(read)[N])
      scoreWords += llvm::divideCeilSigned(plan::getElementBytes(read.getType()), 4);
    if (attention.online->isBeforeInBlock(read.getParentOp()))
      epilogue.emplace_back(read);
  }

  AttentionProblem problem{.batch = domain[Batch],
                           .m = domain[M],
                           .n = domain[N],
                           .keys = domain[K],
                           .depth = products.getExtent(products.k),
                           .operandType = attention.values.getType(),
                           .queryPath = choosePath(products.lhs, M, K),
                           .keyPath = choosePath(products.rhs, N, K),
                           .valuePath = choosePath(attention.values, N, K),
                           .scoreOps = std::ssize(attention.scores.getBody()->getOperations()) - 2,
                           .scoreWords = scoreWords,
                           .vector = chooseVector(epilogue, N, domain[N], kWidestVector),
                           .threads = limits.threads};
  SmallVector<AttentionTiling, 0> tilings = rankTilings(problem, target);
  if (tilings.empty())
    return std::nullopt;
  const AttentionTiling &tiling = tilings.front();
  return Schedule{.attribute = tiling.schedule,
                  .tiles = tiling.blocks,
                  .threads = tiling.threads,
                  .sharedBytes = tiling.sharedBytes,
                  .seconds = tiling.estimatedSeconds,
                  .work = tiling.multiplyAdds};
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
  double memory = bytes / std::min(busy * Target::kL2BytesPerCycle,
                                   target.l2BytesPerSecond / target.cyclesPerSecond);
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
  int64_t vector = chooseVector(getAccesses(stage), 1, columns, kWidestVector);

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
  int64_t vector = chooseVector(getAccesses(stage), 0, perSlab, limit);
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

std::optional<Schedule> scheduleStage(plan::StageOp stage, const Target &target,
                                      ScheduleLimits limits) {
  if (std::optional<Attention> attention = Attention::match(*stage.getBody()))
    return scheduleAttention(stage, *attention, target, limits);
  if (stage.getDomain().size() > 2)
    return scheduleProductOrWindow(stage, target, limits);
  if (sharesRows(stage, target))
    return scheduleRows(stage, target, limits);
  return schedulePoints(stage, target, limits);
}

} // namespace weft

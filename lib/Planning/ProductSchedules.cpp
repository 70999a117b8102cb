#include "ProductSchedules.h"

#include "StageQueries.h"
#include "weft/Planning/AttentionModel.h"
#include "weft/Planning/ContractionModel.h"
#include "weft/Planning/MatVecModel.h"

using namespace mlir;

namespace weft {
namespace {

using enum Attention::Axis;

/// How threads would bring in `operand`.
plan::OperandPath choosePath(Value operand, unsigned row) {
  te::ReadOp read = getPlainRead(operand);
  if (!read)
    return plan::OperandPath::Computed;
  Access access(read);
  if (isCopiedAlong(access, K))
    return plan::OperandPath::AlongK;
  return !operand.getType().isTF32() && isCopiedAlong(access, row) ? plan::OperandPath::AlongMN
                                                                   : plan::OperandPath::Computed;
}

/// Which of its tiles TMA could bring in instead.
std::optional<BoxLimits> findBoxes(Value operand, unsigned row, const Target &target,
                                   ScheduleLimits limits) {
  te::ReadOp read = getPlainRead(operand);
  if (!read || !limits.allowsTensorMaps || !target.hasWarpgroups() ||
      plan::getElementBytes(operand.getType()) != 2)
    return std::nullopt;
  std::optional<Box> box = Box::find(read, row);
  return box ? std::optional(box->limits) : std::nullopt;
}

void addContractions(Ranking &ranking, plan::StageOp stage, const Contraction &product,
                     const Target &target, ScheduleLimits limits) {
  SmallVector<int64_t> domain = stage.getDomain();
  SmallVector<Access, 0> epilogue = getAccesses(stage);
  llvm::erase_if(epilogue, [](const Access &access) { return access.domain.size() > K; });

  ContractionProblem problem{.batch = domain[Batch],
                             .m = domain[M],
                             .n = domain[N],
                             .k = domain[K],
                             .operandType = product.lhs.getType(),
                             .lhs = choosePath(product.lhs, M),
                             .rhs = choosePath(product.rhs, N),
                             .vector = chooseVector(epilogue, N, domain[N]),
                             .threads = limits.threads,
                             .lhsBoxes = findBoxes(product.lhs, M, target, limits),
                             .rhsBoxes = findBoxes(product.rhs, N, target, limits)};
  for (const ContractionTiling &tiling : rankTilings(problem, target)) {
    plan::ContractionAttr tile = tiling.schedule;
    int64_t corners = tiling.tiles / tile.getSplitK();
    ranking.push_back({.attribute = tile,
                       .tiles = tiling.tiles,
                       .threads = tiling.threads,
                       .sharedBytes = tiling.sharedBytes,
                       .blocks = tiling.blocks,
                       .cluster = tiling.cluster,
                       .partialElements = tiling.partialElements,
                       .counterElements = tiling.counterElements,
                       .seconds = tiling.estimatedSeconds,
                       .work = 1.0 * corners * tile.getTileM() * tile.getTileN() *
                               llvm::alignTo(problem.k, tile.getTileK())});
  }
}

void addMatVecs(Ranking &ranking, const Contraction &product, const Target &target,
                ScheduleLimits limits) {
  // This counts the rows of every slab, since thin slabs of a tall product would each read the
  // whole matrix.
  SmallVector<int64_t> domain = te::ComputeOp(product.op).getDomain();
  if (product.getExtent(product.m) > kMostMatVecRows || product.lhs.getType().isTF32())
    return;
  Value lhs = getUnwidened(product.lhs), rhs = getUnwidened(product.rhs);
  bool copiesLhs = choosePath(lhs, M) == plan::OperandPath::AlongK;
  MatVecProblem problem{.batch = domain[Batch],
                        .m = domain[M],
                        .n = domain[N],
                        .k = domain[K],
                        .lhsType = lhs.getType(),
                        .rhsType = rhs.getType(),
                        .lhs = copiesLhs ? plan::OperandPath::AlongK : plan::OperandPath::Computed,
                        .rhs = choosePath(rhs, N),
                        .threads = limits.threads};
  for (const MatVecTiling &tiling : rankTilings(problem, target))
    ranking.push_back({.attribute = tiling.schedule,
                       .tiles = tiling.blocks,
                       .threads = tiling.threads,
                       .sharedBytes = tiling.sharedBytes,
                       .seconds = tiling.estimatedSeconds,
                       .work = 1.0 * ShapedType::getNumElements(domain)});
}

} // namespace

Ranking rankProducts(plan::StageOp stage, const Contraction &product, const Target &target,
                     ScheduleLimits limits) {
  Ranking ranking;
  addMatVecs(ranking, product, target, limits);
  size_t matVecs = ranking.size();
  addContractions(ranking, stage, product, target, limits);
  std::ranges::inplace_merge(ranking, ranking.begin() + matVecs, {}, &Schedule::seconds);
  return ranking;
}

Ranking rankAttentions(plan::StageOp stage, Attention attention, const Target &target,
                       ScheduleLimits limits) {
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
                           .queryPath = choosePath(products.lhs, M),
                           .keyPath = choosePath(products.rhs, N),
                           .valuePath = choosePath(attention.values, N),
                           .scoreOps = std::ssize(attention.scores.getBody()->getOperations()) - 2,
                           .scoreWords = scoreWords,
                           .vector = chooseVector(epilogue, N, domain[N]),
                           .threads = limits.threads,
                           .queryBoxes = findBoxes(products.lhs, M, target, limits),
                           .keyBoxes = findBoxes(products.rhs, N, target, limits),
                           .valueBoxes = findBoxes(attention.values, N, target, limits)};
  return llvm::map_to_vector<0>(rankTilings(problem, target), [](const AttentionTiling &tiling) {
    return Schedule{.attribute = tiling.schedule,
                    .tiles = tiling.blocks,
                    .threads = tiling.threads,
                    .sharedBytes = tiling.sharedBytes,
                    .seconds = tiling.estimatedSeconds,
                    .work = tiling.multiplyAdds};
  });
}

} // namespace weft

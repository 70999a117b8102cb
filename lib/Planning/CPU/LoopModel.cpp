#include "LoopModel.h"

#include "ProductModel.h"
#include "Tasks.h"
#include "lib/Planning/StageQueries.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "weft/Analysis/Intensity.h"
#include "weft/Analysis/Reductions.h"

using namespace mlir;

namespace weft {
namespace {

/// About how many instructions one vector of `stage`'s points takes, with one term of each
/// reduction.
int64_t countInstructions(plan::StageOp stage) {
  // A function is a polynomial, and a gather goes a lane at a time.
  constexpr int64_t kForLongOps = 20;
  int64_t count = 0;
  stage.walk([&](Operation *op) {
    auto read = dyn_cast<te::ReadOp>(op);
    bool isLong = isa<math::MathDialect>(op->getDialect()) || (read && !read.getSymbols().empty());
    count += isLong ? kForLongOps : 1;
  });
  return count;
}

/// A long body has enough to overlap within itself, and each copy of it costs time to compile.
int64_t limitCopies(plan::StageOp stage, int64_t wanted) {
  constexpr int64_t kMostInstructions = 1000;
  return std::clamp<int64_t>(kMostInstructions / countInstructions(stage), 1,
                             std::max<int64_t>(wanted, 1));
}

/// How many vectors a sweep should take through its ops together.
int64_t countVectorsInFlight(plan::StageOp stage) {
  // Two multipliers that take four cycles need this many sums that do not wait for each other.
  constexpr int64_t kSumsInFlight = 8;
  int64_t sums = 0;
  for (const ReductionGroup &group : groupReductions(stage)) {
    int64_t results = 0;
    for (te::ComputeOp op : group)
      results += op.getNumResults();
    sums = std::max(sums, results);
  }
  int64_t results = (*stage.getComputes().begin()).getNumResults();
  return limitCopies(stage, sums > 0 ? kSumsInFlight / sums : kStrands / results);
}

Loops chooseSweepLoops(plan::StageOp stage, const Processor &processor, int64_t tasks) {
  enum Axis : uint8_t { Lines, Positions, Channels };
  SmallVector<int64_t> extents = plan::getParallelExtents(stage);
  Loops loops{.nest = plan::Nest::Sweep, .lanes = processor.lanes};
  int64_t inFlight = countVectorsInFlight(stage);

  constexpr int64_t kMostUnrolledTaps = 11;
  te::ComputeOp head = *stage.getComputes().begin();
  int64_t taps = head.isReduction() && !stage.getRecurrent() ? findSlidingDigit(head).extent : 1;
  if (taps > 1 && taps <= kMostUnrolledTaps) {
    loops.depth = taps;
  } else {
    // Tasks are cut between register tiles, so channels that must supply them have narrow tiles.
    constexpr int64_t kMostParts = 4;
    int64_t others = extents[Positions] * (stage.getRecurrent() ? 1 : extents[Lines]);
    int64_t parts = std::clamp<int64_t>(tasks / others, 1, kMostParts);
    int64_t vectors = llvm::divideCeilSigned(extents[Channels], loops.lanes);
    loops.vectors = cutToFit(vectors, std::clamp<int64_t>(vectors / parts, 1, inFlight), 1);
  }
  loops.rows = cutToFit(extents[Positions], inFlight / loops.vectors, 1);
  loops.tile = cutIntoTasks(stage, tasks, {1, loops.rows, loops.vectors * loops.lanes});
  return loops;
}

Loops chooseRowLoops(plan::StageOp stage, const Processor &processor, int64_t tasks) {
  constexpr int64_t kMostVectors = 4;
  int64_t columns = std::max<int64_t>(stage.getDomain()[1], 1);
  int64_t lanes = std::min<int64_t>(processor.lanes, llvm::PowerOf2Ceil(columns));
  return {.nest = plan::Nest::Rows,
          .tile = cutIntoTasks(stage, tasks, {1}),
          .vectors = limitCopies(stage, std::min(columns / lanes / 2, kMostVectors)),
          .lanes = lanes};
}

Loops chooseLoopsOfNest(plan::StageOp stage, const Processor &processor, bool isSlabbed) {
  int64_t tasks = isSlabbed ? 1 : countTasks(stage, processor);
  switch (chooseNest(stage)) {
  case plan::Nest::Sweep:
    return chooseSweepLoops(stage, processor, tasks);
  case plan::Nest::Rows:
    return chooseRowLoops(stage, processor, tasks);
  case plan::Nest::Product:
    return chooseProductLoops(stage, processor, isSlabbed);
  case plan::Nest::Attention:
    return chooseAttentionLoops(stage, processor);
  }
  llvm_unreachable("every nest is handled");
}

} // namespace

plan::Nest chooseNest(plan::StageOp stage) {
  if (stage.getRecurrent())
    return plan::Nest::Sweep;
  if (Attention::match(*stage.getBody()))
    return plan::Nest::Attention;
  if (plan::getParallelExtents(stage).size() == 1)
    return plan::Nest::Rows;
  std::optional<Contraction> product = Contraction::match(*stage.getComputes().begin());
  bool isProduct = product && !getAxesUsed(product->lhs)[2] && !getAxesUsed(product->rhs)[1] &&
                   hasOnlyEpilogue(stage);
  return isProduct ? plan::Nest::Product : plan::Nest::Sweep;
}

plan::LoopsAttr chooseLoops(plan::StageOp stage, const Processor &processor,
                            std::optional<int64_t> slabs) {
  Loops loops = chooseLoopsOfNest(stage, processor, slabs.has_value());
  if (slabs) {
    loops.tile = plan::getParallelExtents(stage);
    loops.tile[0] /= *slabs;
  }
  MLIRContext *context = stage.getContext();
  return plan::LoopsAttr::get(context, loops.nest, DenseI64ArrayAttr::get(context, loops.tile),
                              loops.rows, loops.vectors, loops.lanes, loops.depth, loops.byColumns,
                              loops.packsLhs, loops.packsRhs, loops.prefetches);
}

double countCycles(plan::StageOp stage, ArrayRef<int64_t> part, const Processor &processor) {
  plan::Nest nest = chooseNest(stage);
  if (nest == plan::Nest::Product)
    return part[0] * stage.getDomain().back() * chooseRegisters(processor, part[1], part[2]).cycles;
  SmallVector<int64_t> padded(part);
  if (nest != plan::Nest::Rows)
    padded.back() = alignUp(padded.back(), processor.lanes);
  return Intensity(stage).operations / (kOperationsPerCycle * processor.lanes) *
         ShapedType::getNumElements(padded) /
         ShapedType::getNumElements(plan::getParallelExtents(stage));
}

} // namespace weft

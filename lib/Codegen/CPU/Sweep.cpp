// A sweep holds a few positions by a few vectors of channels in registers, and takes them through
// all of its stage's ops together. Each lane walks its own reductions, so the positions and vectors
// are what keeps the multipliers busy while a sum waits for its last term.

#include "Stages.h"
#include "weft/Analysis/Reductions.h"
#include "weft/Analysis/Window.h"

using namespace mlir;

namespace weft::cpu {

/// The sliding digit of a window's taps is unrolled, and the digits above and below it are loops.
/// Neighbouring positions then load the same inputs in the same turn, and LLVM keeps one of each.
static void reduce(Task &task, ArrayRef<te::ComputeOp> ops, MutableArrayRef<Point> points,
                   int64_t unrolled) {
  te::ComputeOp first = ops.front();
  int64_t below = unrolled > 1 ? findSlidingDigit(first).unit : 1;
  int64_t above = first.getReductionExtents().front() / (unrolled * below);
  auto forEachState = [&](ArrayRef<Value> states, auto visit) {
    for (Point &point : points) {
      for (te::ComputeOp op : ops) {
        visit(point, op, Values(states.take_front(op.getNumResults())));
        states = states.drop_front(op.getNumResults());
      }
    }
  };

  Values identities;
  for (const Point &point : points)
    for (te::ComputeOp op : ops)
      identities.append(getIdentities(task, op, point.getLanes()));
  auto reduceBlock = [&](const Span &block) {
    return task.walk(block, 1, identities, [&](const Span &high, Values outer) {
      return task.loop(below, std::move(outer), [&](AffineExpr low, const Values &inner) {
        Values next;
        forEachState(inner, [&](const Point &point, te::ComputeOp op, Values state) {
          for (int64_t tap : llvm::seq(unrolled))
            state = point.extend((high.start * unrolled + tap) * below + low, point.getLanes())
                        .accumulate(op, state);
          next.append(state);
        });
        return next;
      });
    });
  };
  auto addBlock = [&](const Span &block, const Values &before) {
    Values next;
    forEachState(reduceBlock(block), [&](const Point &, te::ComputeOp op, const Values &own) {
      next.append(combine(task, op, ArrayRef(before).slice(next.size(), own.size()), own));
    });
    return next;
  };
  // A long reduction has two levels, so that its rounding errors do not pile up.
  constexpr int64_t kLongestChain = 512;
  Values states = above <= kLongestChain
                      ? reduceBlock(task.getAll(above))
                      : task.walk(task.getAll(above), kLongestChain, identities, addBlock);
  forEachState(states, [&](Point &point, te::ComputeOp op, const Values &state) {
    for (auto [tensor, value] : llvm::zip_equal(op.getResults(), conclude(task, op, state)))
      point.set(tensor, value);
  });
}

static void sweepRegisters(Task &task, const TiledStage &stage, AffineExpr line,
                           const Span &positions, const Span &channels) {
  SmallVector<Point, 0> points;
  for (const Span &vector : cutIntoVectors(channels, stage.loops.getLanes()))
    for (int64_t row : llvm::seq(positions.count))
      points.emplace_back(task, Indices{line, positions.start + row, vector.start + task.getLane()},
                          vector.count);

  for (auto [index, group] : llvm::enumerate(groupReductions(stage.op))) {
    // What a body reads of the stage's maps is computed before its loop.
    for (te::ComputeOp op : group)
      for (te::ReadOp read : op.getReads())
        if (isa<TensorType>(read.getSourceType()))
          for (Point &point : points)
            point.get(read.getSource());
    reduce(task, group, points, index == 0 ? stage.loops.getDepth() : 1);
  }
  storeAll(task, stage.op, points);
}

void buildSweep(Task &task, const TiledStage &stage) {
  plan::LoopsAttr loops = stage.loops;
  task.walk(stage.tile[0], 1, [&](const Span &line) {
    task.walk(stage.tile[1], loops.getRows(), [&](const Span &positions) {
      task.walk(stage.tile[2], loops.getVectors() * loops.getLanes(), [&](const Span &channels) {
        sweepRegisters(task, stage, line.start, positions, channels);
      });
    });
  });
}

} // namespace weft::cpu

// A sweep holds a few positions by a few vectors of channels in registers, and takes them through
// all of its stage's ops together. Each lane walks its own reductions, so the positions and vectors
// are what keeps the multipliers busy while a sum waits for its last term.

#include "Stages.h"
#include "weft/Analysis/Window.h"

using namespace mlir;

namespace weft::cpu {

/// The sliding digit of a window's taps is unrolled, and the digits above and below it are loops.
/// Neighbouring positions then load the same inputs in the same turn, and LLVM keeps one of each.
static void reduce(Task &task, te::ComputeOp op, MutableArrayRef<Point> points, int64_t unrolled) {
  int64_t below = unrolled > 1 ? findSlidingDigit(op).unit : 1;
  int64_t above = op.getReductionExtents().front() / (unrolled * below);
  size_t results = op.getNumResults();

  Values states;
  for (const Point &point : points)
    states.append(getIdentities(task, op, point.getLanes()));
  states = task.loop(above, states, [&](AffineExpr high, Values outer) {
    return task.loop(below, std::move(outer), [&](AffineExpr low, const Values &inner) {
      Values next;
      for (auto [index, point] : llvm::enumerate(points)) {
        Values state(ArrayRef(inner).slice(index * results, results));
        for (int64_t tap : llvm::seq(unrolled))
          state = point.extend((high * unrolled + tap) * below + low, point.getLanes())
                      .accumulate(op, state);
        next.append(state);
      }
      return next;
    });
  });

  for (auto [index, point] : llvm::enumerate(points)) {
    Values values = conclude(task, op, ArrayRef(states).slice(index * results, results));
    for (auto [tensor, value] : llvm::zip_equal(op.getResults(), values))
      point.set(tensor, value);
  }
}

static void sweepRegisters(Task &task, const TiledStage &stage, AffineExpr line,
                           const Span &positions, const Span &channels) {
  SmallVector<Point, 0> points;
  for (const Span &vector : cutIntoVectors(channels, stage.loops.getLanes()))
    for (int64_t row : llvm::seq(positions.count))
      points.emplace_back(task, Indices{line, positions.start + row, vector.start + task.getLane()},
                          vector.count);

  auto ops = llvm::to_vector(plan::StageOp(stage.op).getComputes());
  for (te::ComputeOp op : ops) {
    if (!op.isReduction())
      continue;
    // What its body reads of the stage's maps is computed before its loop.
    for (te::ReadOp read : op.getReads())
      if (isa<TensorType>(read.getSourceType()))
        for (Point &point : points)
          point.get(read.getSource());
    reduce(task, op, points, op == ops.front() ? stage.loops.getDepth() : 1);
  }
  for (Point &point : points)
    for (te::ComputeOp op : ops)
      point.store(op);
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

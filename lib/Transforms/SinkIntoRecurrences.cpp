// Moves what lies between stacked recurrences into the later one, so that its first step needs only
// the first step of the earlier one, and the planner can run them as a wavefront.
//
//   %h = te.recur {...}                          %h = te.recur {...}
//   %p = %h[d0, k] * %w[k, n] for all steps  ->  te.recur { %p = ...; tanh(%p + ...) }
//   te.recur { tanh(%p[d0, n] + ...) }
//
// A product over all the steps at once is more efficient than one for each step, so a recurrence
// that stands alone keeps it outside.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "weft/Analysis/Constants.h"
#include "weft/Transforms/Bodies.h"
#include "weft/Transforms/Passes.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_SINKINTORECURRENCES
#include "weft/Transforms/Passes.h.inc"

namespace {

/// About the multiply-adds that a card's scalar units do in the time of one join. Sinking saves a
/// join at each step, so it may add this much to a step.
constexpr int64_t kMostPointsPerStep = 1 << 23;

bool isAtStep(te::ReadOp read) {
  return !read.getIndices().empty() &&
         read.getIndices()[0] == getAffineDimExpr(0, read.getContext());
}

int64_t countPointsPerStep(ArrayRef<te::ComputeOp> ops) {
  int64_t points = 0;
  for (te::ComputeOp op : ops)
    points += ShapedType::getNumElements(ArrayRef(op.getDomain()).drop_front());
  return points;
}

/// The expressions that only `recurrence` needs, and only a step at a time, in dependence order.
SmallVector<te::ComputeOp> findSinkable(te::RecurOp recurrence, const DenseSet<Value> &constants) {
  SetVector<te::ComputeOp, SmallVector<te::ComputeOp>> found;
  auto isInside = [&](Operation *user) {
    auto read = dyn_cast<te::ReadOp>(user);
    return read && isAtStep(read) &&
           (recurrence->isAncestor(read) || found.contains(read.getParentOp()));
  };
  auto visit = [&](te::ReadOp read) {
    auto op = read.getSource().getDefiningOp<te::ComputeOp>();
    if (op && op->getBlock() == recurrence->getBlock() && !constants.contains(read.getSource()) &&
        llvm::all_of(op->getUsers(), isInside) && op.getShape()[0] == recurrence.getSteps())
      found.insert(op);
  };
  recurrence.walk(visit);
  // NOLINTNEXTLINE(modernize-loop-convert): the walk adds to `found`.
  for (size_t next = 0; next < found.size(); ++next)
    found[next]->walk(visit);
  SmallVector<te::ComputeOp> ops = found.takeVector();
  llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return ops;
}

void sink(ArrayRef<te::ComputeOp> ops, te::RecurOp recurrence) {
  for (te::ComputeOp op : llvm::reverse(ops))
    op->moveBefore(&recurrence.getBody()->front());
}

class Sinker {
public:
  explicit Sinker(Block &block) : constants(findConstantTensors(block)) {
    for (auto recurrence : block.getOps<te::RecurOp>())
      sinkBetween(recurrence);
    for (auto recurrence : block.getOps<te::RecurOp>())
      if (!followers.contains(recurrence) && slowestFollower.contains(recurrence))
        sinkIntoFirst(recurrence);
  }

private:
  /// Sinks what is computed, step by step, from the results of earlier recurrences.
  void sinkBetween(te::RecurOp recurrence) {
    SmallVector<te::ComputeOp> between;
    SetVector<Operation *> leaders;
    for (te::ComputeOp op : findSinkable(recurrence, constants)) {
      bool follows = false;
      for (te::ReadOp read : op.getReads()) {
        auto leader = read.getSource().getDefiningOp<te::RecurOp>();
        if (leader && (!isAtStep(read) || leader.getSteps() != recurrence.getSteps()))
          return;
        if (leader)
          leaders.insert(leader);
        follows |= leader || is_contained(between, read.getSource().getDefiningOp<te::ComputeOp>());
      }
      if (follows)
        between.push_back(op);
    }
    if (between.empty() || countPointsPerStep(between) > kMostPointsPerStep)
      return;
    sink(between, recurrence);
    followers.insert(recurrence);
    for (Operation *leader : leaders)
      slowestFollower[leader] = std::max(slowestFollower[leader], countPointsPerStep(between));
  }

  /// A tick lasts as long as its slowest stage, so the first layer can take on as much as the next
  /// one did for nothing. That saves the global step before the wavefront.
  void sinkIntoFirst(te::RecurOp recurrence) {
    SmallVector<te::ComputeOp> last = findSinkable(recurrence, constants);
    llvm::erase_if(last, [&](te::ComputeOp op) {
      return !llvm::all_of(op->getUsers(),
                           [&](Operation *user) { return recurrence->isAncestor(user); });
    });
    if (countPointsPerStep(last) <= slowestFollower.at(recurrence))
      sink(last, recurrence);
  }

  DenseSet<Value> constants;
  DenseSet<Operation *> followers;
  /// For a recurrence, the most points a step that were sunk into one that reads it.
  DenseMap<Operation *, int64_t> slowestFollower;
};

struct SinkIntoRecurrencesPass : impl::SinkIntoRecurrencesBase<SinkIntoRecurrencesPass> {
  void runOnOperation() override { Sinker{getOperation().front()}; }
};

} // namespace
} // namespace weft

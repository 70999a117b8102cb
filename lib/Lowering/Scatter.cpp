// A scatter as reads: each row of the result looks for the updates that are aimed at it. There are
// no atomics, so the result is the same on every run.
//
// If the updates are few, a row tries them all. Otherwise they are sorted by target, each group of
// equal targets is folded into its last member, and a row finds that member by bisection.

#include "Lowerings.h"

#include "dialects/TE/Combiners.h"

using namespace mlir;

namespace weft::lowering {
namespace {

using graph::Predicate;
using graph::ScatterKind;
using te::Combiner;

std::optional<Combiner> getCombiner(ScatterKind kind) {
  switch (kind) {
  case ScatterKind::Last:
    return std::nullopt;
  case ScatterKind::Add:
    return Combiner::Add;
  case ScatterKind::Mul:
    return Combiner::Mul;
  case ScatterKind::Max:
    return Combiner::Max;
  case ScatterKind::Min:
    return Combiner::Min;
  }
  llvm_unreachable("unknown kind");
}

class Scatterer {
public:
  Scatterer(Emitter &emit, graph::ScatterOp op)
      : emit(emit), op(op), shape(getShape(op)), count(getShape(op.getTargets())[1]),
        combiner(getCombiner(op.getKind())),
        flips(std::exchange(emit.isUnsigned, false) && combiner >= Combiner::Max) {}

  Value tryEach();
  Value search();

  bool hasFewUpdates() const {
    constexpr int64_t kFew = 128, kMostTries = 1 << 24;
    return count <= kFew || shape[0] * shape[1] * (combiner ? shape[2] : 1) <= kMostTries / count;
  }

private:
  /// Unsigned elements are held in signed order, in which they can be combined.
  Value flip(Body &b, Value element) const { return flips ? b.flipTopBit(element) : element; }

  Value orIdentity(Body &b, Value counts, Value element) const {
    return b.select(counts, element, b.constant(te::getIdentity(*combiner, element.getType())));
  }

  Value readUpdate(Body &b, Value updates, Value index) const {
    return b.read(updates, {b.axis(0), b.symbol(0), b.axis(2)}, b.clampIndex(index, count));
  }

  /// The result's element, given all its updates combined.
  Value combineWithInput(Body &b, Value total) const {
    return flip(b, b.combine(*combiner, flip(b, b.load(op.getInput())), total));
  }

  /// The result, given for each row one of `updates`, or -1.
  Value apply(Value updates, Value choices);
  Value foldGroups(Value targets, Value updates);

  Emitter &emit;
  mutable graph::ScatterOp op;
  ShapeRef shape;
  int64_t count;
  std::optional<Combiner> combiner;
  bool flips;
};

Value Scatterer::apply(Value updates, Value choices) {
  return emit.result([&](Body &b) {
    Value choice = b.read(choices, b.axes(2));
    Value update = b.widen(readUpdate(b, updates, choice));
    Value changed = combiner ? combineWithInput(b, update) : update;
    Value isKept = b.isNegative(choice);
    return b.select(isKept, b.load(op.getInput()), changed);
  });
}

Value Scatterer::tryEach() {
  auto isAimedHere = [&](Body &b, AffineExpr update) {
    Value target = b.read(op.getTargets(), {b.axis(0), update});
    return b.compare(Predicate::Eq, target, b.valueOf(b.axis(1)));
  };
  if (!combiner)
    return apply(op.getUpdates(),
                 emit.reduce(shape.drop_back(), count, Combiner::Max, [&](Body &b) {
                   Value isHere = isAimedHere(b, b.axis(2)), update = b.valueOf(b.axis(2));
                   return b.select(isHere, update, b.integer(-1));
                 }));
  Value totals = emit.reduce(shape, count, *combiner, [&](Body &b) {
    Value update = flip(b, b.widen(b.read(op.getUpdates(), {b.axis(0), b.axis(3), b.axis(2)})));
    return orIdentity(b, isAimedHere(b, b.axis(3)), update);
  });
  return emit.result([&](Body &b) { return combineWithInput(b, b.read(totals, b.axes())); });
}

/// Gives each of the sorted `updates` those before it in its group too: 16 of them after one round,
/// 256 after two, and so on.
Value Scatterer::foldGroups(Value targets, Value updates) {
  constexpr int64_t kRadix = 16;
  for (int64_t stride = 1; stride < count; stride *= kRadix) {
    int64_t terms = std::min<int64_t>(kRadix, llvm::divideCeil(count, stride));
    updates = emit.reduce(getShape(updates), terms, *combiner, [&](Body &b) {
      AffineExpr earlier = b.axis(1) - b.axis(3) * stride;
      Value own = b.read(targets, b.axes(2));
      Value other = b.readIf(targets, {b.axis(0), earlier}, earlier, own);
      Value identity = b.constant(te::getIdentity(*combiner, getElementType(updates)));
      Value update = b.readIf(updates, {b.axis(0), earlier, b.axis(2)}, earlier, identity);
      return orIdentity(b, b.compare(Predicate::Eq, own, other), update);
    });
  }
  return updates;
}

Value Scatterer::search() {
  auto lookUp = [&](Body &b, Value list, Value index) {
    return b.read(list, {b.axis(0), b.symbol(0)}, b.clampIndex(index, count));
  };
  Value order = sortRows(emit, op.getTargets(), count);
  Value targets =
      emit.map(getShape(order), [&](Body &b) { return lookUp(b, op.getTargets(), b.load(order)); });
  Value updates = emit.map(getShape(op.getUpdates()), [&](Body &b) {
    return flip(b, b.widen(readUpdate(b, op.getUpdates(), b.read(order, b.axes(2)))));
  });
  Value lasts = emit.map(shape.drop_back(), [&](Body &b) {
    Value row = b.valueOf(b.axis(1)), last = b.integer(0);
    for (int64_t step = llvm::bit_floor<uint64_t>(count); step > 0; step /= 2) {
      Value later = b.add(last, b.integer(step));
      last = b.select(b.compare(Predicate::Le, lookUp(b, targets, later), row), later, last);
    }
    Value isHere = b.compare(Predicate::Eq, lookUp(b, targets, last), row);
    return b.select(isHere, last, b.integer(-1));
  });
  return apply(combiner ? foldGroups(targets, updates) : updates, lasts);
}

} // namespace

Value lower(Emitter &emit, graph::ScatterOp op) {
  Scatterer scatterer(emit, op);
  return scatterer.hasFewUpdates() ? scatterer.tryEach() : scatterer.search();
}

} // namespace weft::lowering

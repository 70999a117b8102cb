#include "weft/Analysis/Slabs.h"

#include "weft/Analysis/Access.h"
#include "weft/Analysis/Parts.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

using namespace mlir;

namespace weft {
namespace {

SmallVector<int64_t> getDivisors(int64_t number) {
  SmallVector<int64_t> divisors;
  for (int64_t divisor = 1; divisor * divisor <= number; ++divisor) {
    if (number % divisor != 0)
      continue;
    divisors.push_back(divisor);
    if (divisor * divisor != number)
      divisors.push_back(number / divisor);
  }
  llvm::sort(divisors);
  return divisors;
}

/// The leading axes that mean the same to every op of `stage`, and that no op reduces.
SmallVector<int64_t> getSharedAxes(plan::StageOp stage) {
  SmallVector<int64_t> shared = stage.getDomain();
  int64_t reductions = 0;
  for (te::ComputeOp op : stage.getComputes()) {
    shared.truncate(std::min(shared.size(), op.getShape().size()));
    reductions += op.isReduction();
  }
  // Attention's third axis is the keys to its first product, and a head's width to its second.
  if (reductions > 1 && shared.size() > 2)
    shared.truncate(2);
  return shared;
}

IndexSimplifier getSimplifier(te::ReadOp read) {
  return IndexSimplifier(read.getParentOp().getDomain(), read.getSymbolExtents());
}

/// The producer's slab that holds what `read` reads, in terms of the reader's axes.
std::optional<AffineExpr> getSlabRead(te::ReadOp read, plan::StoreOp store, Slabbing slabbing) {
  MLIRContext *context = read.getContext();
  std::optional<IndexVector> point = invertStore(store);
  if (!point)
    return std::nullopt;
  AffineExpr slab = IndexSimplifier(read.getSourceType().getShape())
                        .simplify(slabbing.getSlab(context).replaceDims(*point));
  return getSimplifier(read).simplify(slab.replaceDims(read.getIndices()));
}

SmallVector<std::pair<te::ReadOp, plan::StoreOp>> getReadsOf(plan::StageOp consumer,
                                                             plan::StageOp producer) {
  SmallVector<std::pair<te::ReadOp, plan::StoreOp>> pairs;
  for (te::ReadOp read : consumer.getLoads())
    for (plan::StoreOp store : producer.getStores())
      if (mayRead(read, store))
        pairs.emplace_back(read, store);
  return pairs;
}

/// Whether `holds` at each point of `extents`.
bool holdsEverywhere(ArrayRef<int64_t> extents, function_ref<bool(ArrayRef<int64_t>)> holds) {
  SmallVector<int64_t> point(extents.size());
  for (int64_t left = ShapedType::getNumElements(extents); left > 0; --left) {
    if (!holds(point))
      return false;
    for (size_t axis = 0; axis < point.size() && ++point[axis] == extents[axis]; ++axis)
      point[axis] = 0;
  }
  return true;
}

/// What `follows` asks of one read and one store, answered exactly, an element at a time.
bool followsPointByPoint(te::ReadOp read, Slabbing ofConsumer, plan::StoreOp store,
                         Slabbing ofProducer) {
  MLIRContext *context = read.getContext();
  ArrayRef<int64_t> shape = read.getSourceType().getShape();
  constexpr int64_t kNotStored = -1;
  std::vector<int64_t> slabs(ShapedType::getNumElements(shape), kNotStored);
  AffineExpr position = flatten(store.getIndices(), shape, context);
  AffineExpr slab = ofProducer.getSlab(context);
  holdsEverywhere(store.getValue().getType().getShape(), [&](ArrayRef<int64_t> point) {
    slabs[evaluateAt(position, point)] = evaluateAt(slab, point);
    return true;
  });

  // The symbols become further axes, and an axis that nothing here uses has one point.
  SmallVector<int64_t> extents = read.getParentOp().getDomain();
  IndexVector symbols = getAxes(context, read.getSymbols().size(), extents.size());
  llvm::SmallBitVector used = getAxesUsed(read).set(ofConsumer.axis);
  for (auto [axis, extent] : llvm::enumerate(extents))
    extent = used[axis] ? extent : 1;
  extents.append(read.getSymbolExtents());
  position = flatten(read.getIndices(), shape, context).replaceSymbols(symbols);
  slab = ofConsumer.getSlab(context);
  auto guard = llvm::map_to_vector(
      read.getGuard(), [&](AffineExpr condition) { return condition.replaceSymbols(symbols); });
  return holdsEverywhere(extents, [&](ArrayRef<int64_t> point) {
    return llvm::any_of(guard,
                        [&](AffineExpr condition) { return evaluateAt(condition, point) < 0; }) ||
           llvm::is_contained({kNotStored, evaluateAt(slab, point)},
                              slabs[evaluateAt(position, point)]);
  });
}

/// The lengths of the innermost axes that `store` and its readers show `axis` to end in. A store to
/// [d0 mod 96, d0 floordiv 96] shows 96 channels, and so does a reader of just 96 of [d0].
void addSpans(SetVector<int64_t> &spans, plan::StoreOp store, unsigned axis, int64_t extent) {
  AffineExpr whole = getAffineDimExpr(axis, store.getContext());
  for (auto [position, index] : llvm::enumerate(store.getIndices())) {
    if (auto digit = dyn_cast<AffineBinaryOpExpr>(index);
        digit && index.getKind() == AffineExprKind::Mod && digit.getLHS() == whole)
      spans.insert(std::gcd(extent, cast<AffineConstantExpr>(digit.getRHS()).getValue()));
    if (index != whole)
      continue;
    int64_t span = extent;
    for (Operation *user : store.getBuffer().getUsers())
      if (auto read = dyn_cast<te::ReadOp>(user))
        span = std::gcd(span, Bounds(read).sizes[position]);
    spans.insert(span);
  }
}

} // namespace

SmallVector<Slabbing> getSlabbings(plan::StageOp stage) {
  SmallVector<Slabbing> slabbings = {{}};
  for (auto [axis, extent] : llvm::enumerate(getSharedAxes(stage))) {
    SetVector<int64_t> spans;
    spans.insert(extent);
    for (plan::StoreOp store : stage.getStores())
      addSpans(spans, store, axis, extent);
    for (int64_t span : spans)
      for (int64_t count : getDivisors(span))
        if (count > 1)
          slabbings.push_back({static_cast<unsigned>(axis), span / count, count});
  }
  return slabbings;
}

Slabbing getPlacedSlabbing(plan::StageOp stage) {
  return {0, stage.getDomain()[0] / stage.getSlabs(), stage.getSlabs()};
}

bool follows(plan::StageOp consumer, Slabbing ofConsumer, plan::StageOp producer,
             Slabbing ofProducer) {
  if (ofConsumer.count != ofProducer.count)
    return false;
  return ofProducer.count == 1 || llvm::all_of(getReadsOf(consumer, producer), [&](auto pair) {
           auto [read, store] = pair;
           if (getSlabRead(read, store, ofProducer) ==
               getSimplifier(read).simplify(ofConsumer.getSlab(read.getContext())))
             return true;
           // Placing a stage re-indexes it, which can hide from the simplifier what it saw before.
           // That is rare, so a finished plan can afford the exact answer.
           return consumer.getPlacement() &&
                  followsPointByPoint(read, ofConsumer, store, ofProducer);
         });
}

std::optional<Slabbing> findFollowing(plan::StageOp consumer, plan::StageOp producer,
                                      Slabbing ofProducer) {
  int64_t count = ofProducer.count;
  if (count == 1)
    return Slabbing();
  auto pairs = getReadsOf(consumer, producer);
  // It reads only other parts of the producer's buffers, so any slabs will do.
  if (pairs.empty()) {
    SmallVector<Slabbing> any = getSlabbings(consumer);
    const Slabbing *found = std::ranges::find(any, count, &Slabbing::count);
    return found == any.end() ? std::nullopt : std::optional(*found);
  }
  auto [read, store] = pairs.front();
  std::optional<AffineExpr> slab = getSlabRead(read, store, ofProducer);
  for (auto [axis, extent] : llvm::enumerate(getSharedAxes(consumer))) {
    if (!slab || !slab->isFunctionOfDim(axis) || extent % count != 0)
      continue;
    for (int64_t unit : getDivisors(extent / count)) {
      Slabbing candidate{static_cast<unsigned>(axis), unit, count};
      if (getSimplifier(read).simplify(candidate.getSlab(read.getContext())) == slab &&
          follows(consumer, candidate, producer, ofProducer))
        return candidate;
    }
  }
  return std::nullopt;
}

} // namespace weft

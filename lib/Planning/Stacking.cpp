// The stacked stage has a new first axis, d0, and each sibling is a stretch of it. Siblings of 128
// and 64 channels are two layers and one layer of 64.
//
// Bodies are merged from what they yield backwards. Where the siblings have like ops there is one
// op, whose indices may now move with d0. Where they have different weights or constants there is
// a table of them. Anything else is computed both ways, and chosen by d0.

#include "Stacking.h"

#include "StageEdits.h"
#include "StageQueries.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "weft/Transforms/Bodies.h"

#include <map>
#include <numeric>

using namespace mlir;

namespace weft {

SmallVector<te::ComputeOp> getHead(plan::StageOp stage) {
  auto ops = llvm::to_vector(stage.getComputes());
  while (!ops.empty() && !ops.back().isReduction())
    ops.pop_back();
  return ops;
}

std::optional<unsigned> findChannelAxis(plan::StageOp stage) {
  te::ComputeOp op = *stage.getComputes().begin();
  if (!op.isReduction())
    return std::nullopt;
  llvm::SmallBitVector weights(op.getDomain().size()), others = weights;
  for (te::ReadOp read : op.getReads())
    (isWeight(read.getSource()) ? weights : others) |= getAxesUsed(read);
  weights.reset(others).resize(op.getShape().size());
  return weights.any() ? std::optional<unsigned>(weights.find_last()) : std::nullopt;
}

namespace {

/// A sibling on its own stretch of the new axis, which it counts from 0.
struct Member {
  OwningOpRef<plan::StageOp> stage;
  int64_t begin, end;
};

using Members = ArrayRef<Member>;

/// The conditions for d0 to lie in [`begin`, `end`).
IndexVector getBetween(MLIRContext *context, int64_t begin, int64_t end) {
  AffineExpr layer = getAffineDimExpr(0, context);
  return {layer - begin, end - 1 - layer};
}

AffineExpr shiftLayer(AffineExpr expr, int64_t distance) {
  AffineExpr layer = getAffineDimExpr(0, expr.getContext());
  return expr.replace(layer, layer + distance);
}

/// Indices that are each member's own on its stretch, if they move evenly from layer to layer.
std::optional<IndexVector> mergeIndices(Members members, ArrayRef<Indices> lists,
                                        ArrayRef<int64_t> symbolExtents = {}) {
  if (!llvm::all_equal(llvm::map_range(lists, [](Indices list) { return list.size(); })))
    return std::nullopt;
  const Member &first = members.front();
  IndexVector merged;
  for (auto [position, index] : llvm::enumerate(lists.front())) {
    AffineExpr local = index;
    if (first.end - first.begin == 1 && members.size() > 1)
      local = local + getAffineDimExpr(0, index.getContext()) *
                          (evaluateAt(lists[1][position]) - evaluateAt(index));
    merged.push_back(shiftLayer(local, -first.begin));
    for (auto [member, list] : llvm::zip_equal(members, lists))
      if (IndexSimplifier(member.stage.get().getDomain(), symbolExtents)
              .simplify(shiftLayer(merged.back(), member.begin) - list[position]) != 0)
        return std::nullopt;
  }
  return merged;
}

/// Lays constant `tensors` end to end along their first axis. Each element costs a guarded read of
/// every operand, so many are joined as a tree.
Value concatenate(OpBuilder &builder, Location loc, SmallVector<Value> tensors) {
  constexpr size_t kMostOperands = 4;
  if (tensors.size() == 1)
    return tensors.front();
  if (size_t size = llvm::divideCeil(tensors.size(), kMostOperands); size > 1) {
    SmallVector<Value> groups;
    for (ArrayRef rest(tensors); !rest.empty(); rest = rest.drop_front(std::min(size, rest.size())))
      groups.push_back(concatenate(builder, loc, llvm::to_vector(rest.take_front(size))));
    tensors = groups;
  }
  auto type = cast<ShapedType>(tensors.front().getType());
  auto getLength = [](Value tensor) { return cast<ShapedType>(tensor.getType()).getDimSize(0); };
  SmallVector<int64_t> shape(type.getShape());
  shape[0] = 0;
  for (Value tensor : tensors)
    shape[0] += getLength(tensor);
  te::ComputeOp joined = te::buildMap(builder, loc, shape, [&](OpBuilder &body) {
    Value element = arith::ConstantOp::create(body, loc, body.getZeroAttr(type.getElementType()));
    int64_t end = 0;
    for (Value tensor : tensors) {
      int64_t begin = std::exchange(end, end + getLength(tensor));
      IndexVector indices = getAxes(loc.getContext(), shape.size());
      indices[0] = indices[0] - begin;
      element = te::ReadOp::create(body, loc, tensor, indices, ValueRange(),
                                   getBetween(loc.getContext(), begin, end), element);
    }
    return element;
  });
  simplifyBody(joined);
  return joined.getResult(0);
}

/// Builds the body of one op of the stacked stage.
class BodyMerger {
public:
  /// `heads` maps the tensors of the members' heads to those of the stacked stage.
  BodyMerger(te::ComputeOp op, OpBuilder &declarations, const DenseMap<Value, Value> &heads,
             bool mayChoose)
      : builder(OpBuilder::atBlockEnd(op.getBody())), declarations(declarations), heads(heads),
        domain(op.getDomain()), loc(op.getLoc()), mayChoose(mayChoose) {}

  /// A scalar that is each member's value on its stretch, or null. A value is a scalar, or a
  /// tensor that stands for its element at the current point.
  Value merge(Members members, SmallVector<Value> values) {
    for (Value &value : values)
      value = resolve(value);
    auto key = llvm::map_to_vector(values, [](Value value) { return value.getAsOpaquePointer(); });
    auto [known, isNew] = merged.try_emplace(key);
    if (!isNew)
      return known->second;
    Value result = mergeAlike(members, values);
    if (!result)
      result = readTable(members, values);
    if (!result && mayChoose && members.size() > 1)
      result = choose(members, values);
    return known->second = result;
  }

private:
  /// Looks through the tail's maps, to a scalar op or a tensor of the head.
  Value resolve(Value value) const {
    if (auto read = value.getDefiningOp<te::ReadOp>();
        read && isa<TensorType>(read.getSourceType()))
      return resolve(read.getSource());
    auto map = value.getDefiningOp<te::ComputeOp>();
    if (!map || heads.contains(value))
      return value;
    return resolve(map.getYielded()[cast<OpResult>(value).getResultNumber()]);
  }

  /// Whether the two are made by the same operation, if not from the same operands and indices.
  bool areAlike(Value a, Value b) const {
    if (heads.contains(a) || heads.contains(b))
      return heads.lookup(a) == heads.lookup(b);
    Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
    if (x->getName() != y->getName() || a.getType() != b.getType() ||
        !llvm::equal(x->getOperandTypes(), y->getOperandTypes()))
      return false;
    if (auto read = dyn_cast<te::ReadOp>(x))
      return read.getSource() == cast<te::ReadOp>(y).getSource() &&
             read.getSymbolExtents() == cast<te::ReadOp>(y).getSymbolExtents();
    return isa<te::IndexOp>(x) || x->getAttrDictionary() == y->getAttrDictionary();
  }

  bool areAll(Members members) const {
    return members.back().end - members.front().begin == domain[0];
  }

  Value mergeAlike(Members members, ArrayRef<Value> values) {
    if (!llvm::all_of(values, [&](Value value) { return areAlike(values.front(), value); }))
      return nullptr;
    if (Value tensor = heads.lookup(values.front()))
      return te::ReadOp::create(
          builder, loc, tensor,
          getAxes(loc.getContext(), cast<ShapedType>(tensor.getType()).getRank()));
    // On another member's stretch, an index that nobody uses would still fault.
    Operation *op = values.front().getDefiningOp();
    if (isa<te::BoundOp>(op) && !areAll(members))
      return nullptr;
    if (isa<te::IndexOp>(op)) {
      auto lists = llvm::map_to_vector(values, [](Value value) {
        return value.getDefiningOp<te::IndexOp>().getMap().getResults();
      });
      std::optional<IndexVector> index = mergeIndices(members, lists);
      return index ? te::IndexOp::create(builder, loc, index->front()) : Value();
    }

    SmallVector<Value> operands(op->getOperands());
    for (size_t position : llvm::seq<size_t>(isa<te::ReadOp>(op), operands.size())) {
      operands[position] = merge(members, llvm::map_to_vector(values, [&](Value value) {
                                   return value.getDefiningOp()->getOperand(position);
                                 }));
      if (!operands[position])
        return nullptr;
    }
    if (isa<te::ReadOp>(op))
      return mergeReads(members, values, operands);
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    copy->setLoc(loc);
    return copy->getResult(0);
  }

  /// `operands` are the source, the merged symbols, and any merged `else` value.
  Value mergeReads(Members members, ArrayRef<Value> values, ArrayRef<Value> operands) {
    auto first = values.front().getDefiningOp<te::ReadOp>();
    auto mergeLists = [&](Indices (te::ReadOp::*getList)()) {
      auto lists = llvm::map_to_vector(
          values, [&](Value value) { return (value.getDefiningOp<te::ReadOp>().*getList)(); });
      return mergeIndices(members, lists, first.getSymbolExtents());
    };
    std::optional<IndexVector> indices = mergeLists(&te::ReadOp::getIndices),
                               guard = mergeLists(&te::ReadOp::getGuard);
    if (!indices || !guard)
      return nullptr;
    return load(members, operands.front(), *indices, operands.slice(1, first.getSymbols().size()),
                *guard, first.getOtherwise() ? operands.back() : nullptr);
  }

  /// A read that is made only on the stretches of `members`.
  Value load(Members members, Value buffer, Indices indices, ValueRange symbols = {},
             IndexVector guard = {}, Value otherwise = nullptr) {
    if (!areAll(members))
      guard.append(getBetween(loc.getContext(), members.front().begin, members.back().end));
    if (!otherwise)
      otherwise = arith::ConstantOp::create(builder, loc,
                                            builder.getZeroAttr(getElementTypeOrSelf(buffer)));
    return te::ReadOp::create(builder, loc, buffer, indices, symbols, guard, otherwise);
  }

  /// If each value is a constant or comes straight from a weight, reads a new weight that has them
  /// all. Its axes are those of the domain that they use.
  Value readTable(Members members, ArrayRef<Value> values) {
    llvm::SmallBitVector axes(domain.size());
    axes.set(0);
    int64_t given = 0;
    for (Value value : values) {
      auto read = value.getDefiningOp<te::ReadOp>();
      if (read ? !isWeight(read.getSource()) || read->getNumOperands() > 1
               : !value.getDefiningOp<arith::ConstantOp>())
        return nullptr;
      axes |= getAxesUsed(value);
      given = std::max(given, read ? read.getSourceType().getNumElements() : 1);
    }
    MLIRContext *context = loc.getContext();
    SmallVector<int64_t> shape;
    IndexVector indices, point(domain.size(), getAffineConstantExpr(0, context));
    for (unsigned axis : axes.set_bits()) {
      point[axis] = getAffineDimExpr(shape.size(), context);
      indices.push_back(getAffineDimExpr(axis, context));
      shape.push_back(domain[axis]);
    }
    // A window that slides over a weight would repeat it.
    if (ShapedType::getNumElements(ArrayRef(shape).drop_front()) > given)
      return nullptr;

    SmallVector<Value> layers;
    for (auto [member, value] : llvm::zip_equal(members, values)) {
      shape[0] = member.end - member.begin;
      auto body = [&](OpBuilder &inside) -> Value {
        auto read = value.getDefiningOp<te::ReadOp>();
        if (!read)
          return inside.clone(*value.getDefiningOp())->getResult(0);
        return te::ReadOp::create(inside, loc,
                                  read.getSource().getDefiningOp<plan::WeightOp>().getContents(),
                                  substitute(read.getIndices(), point));
      };
      layers.push_back(te::buildMap(declarations, value.getLoc(), shape, body).getResult(0));
    }
    shape[0] = members.back().end - members.front().begin;
    indices[0] = indices[0] - members.front().begin;
    Value contents = concatenate(declarations, loc, layers);
    return load(members,
                plan::WeightOp::create(declarations, loc,
                                       MemRefType::get(shape, values.front().getType()), contents),
                indices);
  }

  /// Merges the members before and after the first difference apart, and selects between them.
  Value choose(Members members, ArrayRef<Value> values) {
    size_t split =
        llvm::find_if(values, [&](Value value) { return !areAlike(values.front(), value); }) -
        values.begin();
    if (split == values.size())
      split /= 2;
    Value before = merge(members.take_front(split), llvm::to_vector(values.take_front(split)));
    Value after = merge(members.drop_front(split), llvm::to_vector(values.drop_front(split)));
    if (!before || !after)
      return nullptr;
    Value layer = te::IndexOp::create(builder, loc, builder.getAffineDimExpr(0));
    Value limit =
        arith::ConstantOp::create(builder, loc, builder.getI64IntegerAttr(members[split].begin));
    Value isBefore = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::slt, layer, limit);
    return arith::SelectOp::create(builder, loc, isBefore, before, after);
  }

  OpBuilder builder;
  OpBuilder &declarations;
  const DenseMap<Value, Value> &heads;
  SmallVector<int64_t> domain;
  Location loc;
  bool mayChoose;
  std::map<SmallVector<void *>, Value> merged;
};

/// The loads and the arithmetic that the tail of `stage` does for each point.
int64_t countTailOps(plan::StageOp stage) {
  int64_t count = 0;
  for (te::ComputeOp op : llvm::drop_begin(stage.getComputes(), getHead(stage).size()))
    count += llvm::count_if(op.getBody()->without_terminator(), [](Operation &scalar) {
      if (auto read = dyn_cast<te::ReadOp>(scalar))
        return isa<MemRefType>(read.getSourceType());
      return !isa<arith::ConstantOp, arith::CmpIOp, te::IndexOp>(scalar);
    });
  return count;
}

plan::StoreOp getStore(plan::StageOp stage, size_t position) {
  return *std::next(stage.getStores().begin(), static_cast<ptrdiff_t>(position));
}

class Stacker {
public:
  explicit Stacker(ArrayRef<plan::StageOp> siblings)
      : siblings(siblings), leader(siblings.front()), context(leader.getContext()),
        channelAxis(findChannelAxis(leader)),
        declarations(*llvm::min_element(
            siblings, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); })),
        inside(context) {
    auto locs = llvm::map_to_vector(siblings, [](Operation *op) { return op->getLoc(); });
    stacked = buildEmptyStage(inside, inside.getFusedLoc(locs));
    inside.setInsertionPointToEnd(stacked->getBody());
  }

  bool run() {
    cutIntoLayers();
    if (!buildHead() || !buildTail() || !pays())
      return false;
    plan::StageOp stage = stacked.release();
    declarations.insert(stage);
    declarations.setInsertionPoint(stage);
    for (auto [position, tensor] : llvm::enumerate(stored))
      if (isRelocatable(getStore(leader, position)))
        relocate(position, tensor);
      else
        plan::StoreOp::create(inside, stage.getLoc(), tensor,
                              getStore(leader, position).getBuffer(),
                              getIndicesAttr(context, storeIndices[position]));
    hoistBuffers(stage);
    for (plan::StageOp sibling : siblings)
      sibling.erase();
    return true;
  }

private:
  void cutIntoLayers() {
    auto getChannels = [&](plan::StageOp stage) {
      return channelAxis ? stage.getDomain()[*channelAxis] : 1;
    };
    for (plan::StageOp sibling : siblings)
      layerChannels = std::gcd(layerChannels, getChannels(sibling));
    SmallVector<int64_t> extents = leader.getDomain();
    IndexVector point = getAxes(context, extents.size(), /*first=*/1);
    extents.truncate(getParallelRank(leader));
    if (channelAxis) {
      extents[*channelAxis] = layerChannels;
      point[*channelAxis] = getAffineDimExpr(0, context) * layerChannels + point[*channelAxis];
    }
    extents.insert(extents.begin(), 0);
    for (plan::StageOp sibling : siblings) {
      extents[0] = getChannels(sibling) / layerChannels;
      members.push_back({cloneOnDomain(sibling, extents, point), layers, layers + extents[0]});
      layers += extents[0];
    }
  }

  /// What `get` gives for each member's stage.
  template <typename Get>
  auto collect(Get get) const {
    return llvm::map_to_vector(members,
                               [&](const Member &member) { return get(member.stage.get()); });
  }

  /// Adds an op that yields each list of `results` merged, and reduces as any `model` does.
  te::ComputeOp addOp(ArrayRef<int64_t> ownShape, ArrayRef<SmallVector<Value>> results,
                      te::ComputeOp model = nullptr) {
    SmallVector<int64_t> shape(ownShape);
    shape[0] = layers;
    auto types = llvm::map_to_vector(results, [&](ArrayRef<Value> values) -> Type {
      return RankedTensorType::get(shape, getElementTypeOrSelf(values.front()));
    });
    auto op = te::ComputeOp::create(inside, stacked->getLoc(), types,
                                    model ? model.getReductionExtents() : ArrayRef<int64_t>(),
                                    model ? model.getIdentitiesAttr() : ArrayAttr());
    op.getElement().emplaceBlock();
    if (IRMapping mapping; model)
      model.getCombiner().cloneInto(&op.getCombiner(), mapping);

    // A choice within a reduction would be made for every term.
    BodyMerger merger(op, declarations, heads, /*mayChoose=*/!model);
    auto yielded = llvm::map_to_vector(
        results, [&](const SmallVector<Value> &values) { return merger.merge(members, values); });
    if (llvm::is_contained(yielded, Value()))
      return nullptr;
    OpBuilder end = OpBuilder::atBlockEnd(op.getBody());
    te::YieldOp::create(end, op.getLoc(), yielded);
    simplifyBody(op);
    for (te::ReadOp read : op.getReads())
      if (isa<TensorType>(read.getSourceType()))
        redirect(read, read.getSource(), getAxes(context, read.getSourceType().getRank()));
    return op;
  }

  bool buildHead() {
    auto ops = collect(getHead);
    for (auto [position, model] : llvm::enumerate(ops.front())) {
      SmallVector<SmallVector<Value>> results(model.getNumResults());
      for (SmallVector<te::ComputeOp> &head : ops)
        for (auto [values, value] : llvm::zip_equal(results, head[position].getYielded()))
          values.push_back(value);
      te::ComputeOp op = addOp(model.getShape(), results, model);
      if (!op)
        return false;
      for (SmallVector<te::ComputeOp> &head : ops)
        for (auto [own, tensor] : llvm::zip_equal(head[position].getResults(), op.getResults()))
          heads[own] = tensor;
    }
    return true;
  }

  /// The tail has one map for all the stored tensors of a shape.
  bool buildTail() {
    llvm::MapVector<ArrayRef<int64_t>, SmallVector<size_t>> byShape;
    for (auto [position, store] : llvm::enumerate(members.front().stage->getStores())) {
      byShape[store.getValue().getType().getShape()].push_back(position);
      std::optional<IndexVector> indices = IndexVector();
      if (!isRelocatable(getStore(leader, position)))
        indices = mergeIndices(members, collect([&](plan::StageOp stage) {
                                 return getStore(stage, position).getIndices();
                               }));
      if (!indices)
        return false;
      storeIndices.push_back(IndexSimplifier(getDomain()).simplify(*indices));
    }
    stored.resize(storeIndices.size());
    for (const auto &[shape, positions] : byShape) {
      te::ComputeOp op = addOp(shape, llvm::map_to_vector(positions, [&](size_t position) {
                                 return collect([&](plan::StageOp stage) -> Value {
                                   return getStore(stage, position).getValue();
                                 });
                               }));
      if (!op)
        return false;
      for (auto [position, tensor] : llvm::zip_equal(positions, op.getResults()))
        stored[position] = lookThroughCopy(tensor);
    }
    return true;
  }

  SmallVector<int64_t> getDomain() const {
    SmallVector<int64_t> domain = members.front().stage.get().getDomain();
    domain[0] = layers;
    return domain;
  }

  bool pays() {
    // A tile has one product to an epilogue. A sum over a window of each channel would become a
    // batch of products, each too thin for a tile.
    if (std::optional<Contraction> product = getTiledContraction(*stacked);
        product && !getTiledContraction(leader) &&
        (!product->batch.empty() || !llvm::all_of(stacked->getComputes(), [&](te::ComputeOp op) {
          return op == product->op ||
                 (!op.isReduction() && op.getShape() == product->op.getShape());
        })))
      return false;

    // Every layer runs all the tails. On tensor cores one such op takes as long as about 16 terms
    // of the sum, so this allows a third more time there, and 2% more arithmetic.
    constexpr int64_t kTermsPerExtraOp = 48;
    int64_t extra = countTailOps(*stacked) * layers;
    for (const Member &member : members)
      extra -= countTailOps(*member.stage) * (member.end - member.begin);
    SmallVector<int64_t> domain = leader.getDomain();
    return extra * kTermsPerExtraOp <=
           layers *
               ShapedType::getNumElements(ArrayRef(domain).drop_front(getParallelRank(leader)));
  }

  /// Stores `tensor` to a new buffer, and moves the readers of the siblings' buffers to it.
  void relocate(size_t position, Value tensor) {
    auto type = cast<ShapedType>(tensor.getType());
    auto getIndices = [&](AffineExpr layer, IndexVector element) {
      if (channelAxis)
        element[*channelAxis] = layer * layerChannels + element[*channelAxis];
      else
        element.insert(element.begin(), layer);
      return element;
    };
    SmallVector<int64_t> shape(type.getShape().drop_front(channelAxis ? 1 : 0));
    if (channelAxis)
      shape[*channelAxis] *= layers;
    Value buffer = plan::TemporaryOp::create(declarations, tensor.getLoc(),
                                             MemRefType::get(shape, type.getElementType()),
                                             /*zeroed=*/false, IntegerAttr());
    IndexVector indices =
        getIndices(getAffineDimExpr(0, context), getAxes(context, type.getRank() - 1, /*first=*/1));
    plan::StoreOp::create(
        inside, tensor.getLoc(), tensor, buffer,
        getIndicesAttr(context, IndexSimplifier(type.getShape()).simplify(indices)));

    for (auto [sibling, member] : llvm::zip_equal(siblings, members)) {
      plan::StoreOp store = getStore(sibling, position);
      for (te::ReadOp read : getReads(store.getBuffer()))
        redirect(
            read, buffer,
            getIndices(getAffineConstantExpr(member.begin, context), getElementRead(read, store)));
    }
  }

  ArrayRef<plan::StageOp> siblings;
  plan::StageOp leader;
  MLIRContext *context;
  std::optional<unsigned> channelAxis;
  int64_t layers = 0, layerChannels = 0;
  std::vector<Member> members;

  OpBuilder declarations, inside;
  OwningOpRef<plan::StageOp> stacked;
  DenseMap<Value, Value> heads;
  /// For each store, its tensor, and its indices unless it is relocated.
  SmallVector<Value> stored;
  SmallVector<IndexVector> storeIndices;
};

} // namespace

bool stackStages(ArrayRef<plan::StageOp> siblings) { return Stacker(siblings).run(); }

} // namespace weft

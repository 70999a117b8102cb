// Vertical fusion within `te`: a read of a map becomes the map's body, at the indices read.
//
//   %t = te.compute [d0, d1] { te.read %a[d1, d0] }
//   %y = te.compute [d0, d1] { relu(te.read %t[d0 * 2, d1]) }
//     ->  %y = te.compute [d0, d1] { relu(te.read %a[d1, d0 * 2]) }
//
// Assumes simplified `te`, and leaves it so. A map with several readers is repeated in them only if
// that costs less than a trip through memory. Otherwise --form-stages decides whether it takes one.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"
#include "weft/Analysis/Access.h"
#include "weft/Analysis/Constants.h"
#include "weft/Analysis/Contraction.h"
#include "weft/Transforms/Bodies.h"
#include "weft/Transforms/Passes.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_INLINEPRODUCERS
#include "weft/Transforms/Passes.h.inc"

namespace {

/// Reshapes whose factors do not nest can double an index's size each, and a chain of maps is
/// copied once for each link. Past these sizes a producer stays a tensor of its own.
constexpr int64_t kMostIndexTerms = 256, kMostBodyOps = 256;

bool isSmall(te::ComputeOp op) {
  int64_t terms = 0;
  for (te::ReadOp read : op.getReads())
    read.getIndexMap().walkExprs([&](AffineExpr) { ++terms; });
  return terms <= kMostIndexTerms && llvm::hasNItemsOrLess(*op.getBody(), kMostBodyOps);
}

Attribute getConstant(Value value) {
  Attribute constant;
  return matchPattern(value, m_Constant(&constant)) ? constant : nullptr;
}

/// A view does no work, so any number of readers can take it over. It is a constant, or one read
/// that may be padded with a constant.
bool isInlinableView(te::ReadOp read, te::ComputeOp producer) {
  Value element = producer.getYielded().front();
  if (getConstant(element))
    return read.getGuard().empty() && read.getSymbols().empty();
  auto inner = element.getDefiningOp<te::ReadOp>();
  if (!inner || !inner.getSymbols().empty())
    return false;
  if (!inner.getOtherwise())
    return true;
  // A read has one fill value, so two guards merge only if theirs agree.
  Attribute fill = getConstant(inner.getOtherwise());
  return fill && (!read.getOtherwise() || getConstant(read.getOtherwise()) == fill);
}

/// Reading a 16-bit float and widening it costs less than reading an f32. A contraction's operands
/// are left as plain reads.
bool isInlinableWidening(te::ReadOp read, te::ComputeOp producer) {
  Value element = producer.getYielded().front(), narrow = getUnwidened(element);
  return narrow != element && narrow.getDefiningOp<te::ReadOp>() && !read.getOtherwise() &&
         !Contraction::match(read.getParentOp());
}

bool isInlinableMap(te::ReadOp read, te::ComputeOp producer) {
  te::ComputeOp consumer = read.getParentOp();
  if (!producer->hasOneUse() || !read.getGuard().empty() || !read.getSymbols().empty())
    return false;
  // A map of a reduction's result is free where it is, as the reduction's epilogue. It may grow
  // only into another map that can still be one.
  bool isEpilogue = llvm::any_of(producer.getReads(), [](te::ReadOp inner) {
    auto source = inner.getSource().getDefiningOp<te::ComputeOp>();
    return source && source.isReduction();
  });
  if (isEpilogue)
    return !consumer.isReduction() && invertRead(read);
  return ShapedType::getNumElements(consumer.getDomain()) <= read.getSourceType().getNumElements();
}

/// Whether `map` would be a stage of its own, and its readers can repeat its work for less.
bool isWorthRepeating(te::ComputeOp map, const DenseSet<Value> &constants) {
  /// What a load or a store costs, in scalar ops.
  constexpr int64_t kOpsPerAccess = 8;
  int64_t perPoint = 0;
  for (Operation &op : map.getBody()->without_terminator()) {
    auto read = dyn_cast<te::ReadOp>(op);
    if (read && read.getSource().getDefiningOp<te::ComputeOp>() &&
        !constants.contains(read.getSource()) && invertRead(read))
      return false; // It can run in the stage that makes its input.
    perPoint += read ? kOpsPerAccess : op.hasTrait<OpTrait::ConstantLike>() ? 0 : 1;
  }

  int64_t points = ShapedType::getNumElements(map.getShape()), pointsRead = 0;
  bool canShareStage = true;
  for (Operation *user : map->getUsers()) {
    auto read = dyn_cast<te::ReadOp>(user);
    if (!read || read.getOtherwise() || !read.getSymbols().empty() ||
        Contraction::match(read.getParentOp()))
      return false;
    pointsRead += ShapedType::getNumElements(read.getParentOp().getDomain());
    canShareStage &= invertRead(read).has_value();
  }
  return !canShareStage && !constants.contains(map.getResult(0)) &&
         pointsRead * perPoint <= points * perPoint + (points + pointsRead) * kOpsPerAccess;
}

void inlineRead(te::ReadOp read, te::ComputeOp producer) {
  OpBuilder builder(read);
  Value element = cloneBodyAt(builder, producer, read.getIndices(), read.getSymbols()).front();
  if (read.getOtherwise()) {
    auto inner = element.getDefiningOp<te::ReadOp>();
    IndexVector guard(read.getGuard());
    llvm::append_range(guard, inner.getGuard());
    inner.setGuardMapAttr(getIndicesAttr(read.getContext(), guard));
    inner.getOtherwiseMutable().assign(read.getOtherwise());
  }
  te::ComputeOp consumer = read.getParentOp();
  consumer->setLoc(builder.getFusedLoc({producer.getLoc(), consumer.getLoc()}));
  read.replaceAllUsesWith(element);
  read.erase();
  if (producer.use_empty())
    producer.erase();
}

void inlineWhere(Block &block,
                 function_ref<bool(te::ReadOp, te::ComputeOp producer)> shouldInline) {
  auto isCandidate = [&](te::ReadOp read) {
    auto producer = read.getSource().getDefiningOp<te::ComputeOp>();
    return producer && !producer.isReduction() && producer.getNumResults() == 1 &&
           isSmall(producer) && shouldInline(read, producer);
  };
  SmallVector<te::ComputeOp> consumers;
  block.walk([&](te::ComputeOp op) { consumers.push_back(op); });
  for (te::ComputeOp consumer : consumers) {
    // Simplifying can merge two reads of a tensor, and so make its producer a candidate.
    while (true) {
      auto reads = consumer.getReads();
      auto found = llvm::find_if(reads, isCandidate);
      if (found == reads.end())
        break;
      inlineRead(*found, (*found).getSource().getDefiningOp<te::ComputeOp>());
      simplifyBody(consumer);
    }
  }
  block.walk([](te::RecurOp op) { eraseUnusedTensors(*op.getBody()); });
  eraseUnusedTensors(block);
}

struct InlineProducersPass : impl::InlineProducersBase<InlineProducersPass> {
  void runOnOperation() override {
    Block &block = getOperation().front();
    // Views go first, so that a map is judged by the readers behind them.
    inlineWhere(block, isInlinableView);
    inlineWhere(block, isInlinableWidening);

    // Arithmetic on constants stays among them, where it is done once, at compile time. A weight
    // that the model quantises itself stays a tensor, for --dequantize-on-read to find.
    DenseSet<Value> constants = findConstantTensors(block);
    inlineWhere(block, [&](te::ReadOp read, te::ComputeOp producer) {
      bool isConstant = constants.contains(read.getSource());
      return isConstant == constants.contains(read.getParentOp().getResult(0)) &&
             (!isConstant || !read.getType().isInteger(8)) && isInlinableMap(read, producer);
    });

    // Of two such maps in a row only the first is repeated, since the costs would multiply.
    DenseSet<Operation *> repeated;
    for (te::ComputeOp op : block.getOps<te::ComputeOp>())
      if (!op.isReduction() && isWorthRepeating(op, constants) &&
          llvm::none_of(op.getReads(), [&](te::ReadOp read) {
            return repeated.contains(read.getSource().getDefiningOp());
          }))
        repeated.insert(op);
    inlineWhere(block,
                [&](te::ReadOp, te::ComputeOp producer) { return repeated.contains(producer); });
  }
};

} // namespace
} // namespace weft

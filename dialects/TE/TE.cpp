// The `te` dialect's builders, queries and verifiers.

#include "dialects/TE/TE.h"

#include "dialects/TE/Combiners.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FoldInterfaces.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

#include "dialects/TE/TEDialect.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/TE/TEOps.cpp.inc"

namespace weft {

IndexVector getAxes(MLIRContext *context, unsigned count, unsigned first) {
  return llvm::to_vector(llvm::map_range(llvm::seq(first, first + count), [&](unsigned axis) {
    return getAffineDimExpr(axis, context);
  }));
}

AffineMapAttr getIndicesAttr(MLIRContext *context, Indices indices) {
  return AffineMapAttr::get(AffineMap::inferFromExprList({indices}, context).front());
}

SmallVector<StringRef> getNodeNames(Location loc) {
  SetVector<StringRef, SmallVector<StringRef>> names;
  loc->walk([&](Location part) {
    if (auto named = dyn_cast<NameLoc>(part))
      names.insert(named.getName());
    return WalkResult::advance();
  });
  return names.takeVector();
}

} // namespace weft

namespace weft::te {

namespace {
/// Keeps a body's constants in it (compute.4) when upstream passes fold.
struct FoldInterface : DialectFoldInterface {
  using DialectFoldInterface::DialectFoldInterface;
  bool shouldMaterializeInto(Region *) const override { return true; }
};
} // namespace

void TEDialect::initialize() {
  addInterfaces<FoldInterface>();
  addOperations<
#define GET_OP_LIST
#include "dialects/TE/TEOps.cpp.inc"
      >();
}

//===- te.compute ---------------------------------------------------------------------------===//

ComputeOp buildMap(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape, BodyBuilder body) {
  auto block = std::make_unique<Block>();
  OpBuilder inside(builder.getContext());
  inside.setInsertionPointToEnd(block.get());
  Value element = body(inside);
  YieldOp::create(inside, loc, element);
  auto op = ComputeOp::create(builder, loc, RankedTensorType::get(shape, element.getType()),
                              ArrayRef<int64_t>(), ArrayAttr());
  op.getElement().push_back(block.release());
  return op;
}

ComputeOp buildReduction(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape,
                         ArrayRef<int64_t> extents, Combiner combiner, BodyBuilder body) {
  ComputeOp op = buildMap(builder, loc, shape, body);
  Type type = op.getYielded().front().getType();
  op.setReductionExtents(extents);
  op.setIdentitiesAttr(builder.getArrayAttr(getIdentity(combiner, type)));
  buildCombiner(op.getCombiner(), loc, combiner, type);
  return op;
}

ArrayRef<int64_t> ComputeOp::getShape() {
  return cast<RankedTensorType>(getResult(0).getType()).getShape();
}

SmallVector<int64_t> ComputeOp::getDomain() {
  SmallVector<int64_t> domain(getShape());
  llvm::append_range(domain, getReductionExtents());
  return domain;
}

OperandRange ComputeOp::getYielded() { return getBody()->getTerminator()->getOperands(); }

static LogicalResult verifyScalarRegion(Region &region) {
  for (Operation &op : region.getOps()) {
    if (!isa_and_present<TEDialect, arith::ArithDialect, math::MathDialect>(op.getDialect()) ||
        !llvm::all_of(op.getResultTypes(), [](Type type) { return type.isSignlessIntOrFloat(); }))
      return op.emitOpError("is not a scalar op of te, arith or math (compute.4)");
    for (Value operand : op.getOperands())
      if (!isa<ShapedType>(operand.getType()) && operand.getParentRegion() != &region)
        return op.emitOpError("uses a scalar from outside its region (compute.4)");
  }
  return success();
}

static bool yields(Block &block, TypeRange types) {
  auto yield = dyn_cast<YieldOp>(block.back());
  return yield && llvm::equal(yield.getValues().getTypes(), types);
}

LogicalResult ComputeOp::verifyRegions() {
  if (getNumResults() == 0 || failed(verifyCompatibleShapes(getResultTypes())))
    return emitOpError("needs results of one shape (compute.1)");
  auto elements = llvm::to_vector(
      llvm::map_range(getResultTypes(), [](Type type) { return getElementTypeOrSelf(type); }));
  if (getBody()->getNumArguments() != 0 || !yields(*getBody(), elements))
    return emitOpError("must yield one element for each result (compute.2)");

  if (!isReduction()) {
    if (!getReductionExtents().empty() || getIdentities())
      return emitOpError("reduces without a combiner (compute.3)");
    return verifyScalarRegion(getElement());
  }
  auto identifies = [](Attribute identity, Type type) {
    return isa<IntegerAttr, FloatAttr>(identity) && cast<TypedAttr>(identity).getType() == type;
  };
  if (!getIdentities() || !llvm::all_of_zip(*getIdentities(), elements, identifies))
    return emitOpError("needs an identity for each result (compute.3)");
  Block &combiner = getCombiner().front();
  if (!llvm::equal(combiner.getArgumentTypes(), llvm::concat<Type>(elements, elements)) ||
      !yields(combiner, elements) || !combiner.getOps<ReadOp>().empty() ||
      !combiner.getOps<IndexOp>().empty())
    return emitOpError("needs a combiner from two tuples of state to one (compute.3)");
  return failure(failed(verifyScalarRegion(getElement())) ||
                 failed(verifyScalarRegion(getCombiner())));
}

//===- te.recur -----------------------------------------------------------------------------===//

int64_t RecurOp::getSteps() { return cast<ShapedType>(getResult(0).getType()).getDimSize(0); }

LogicalResult RecurOp::verifyRegions() {
  auto hasSteps = [&](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.getRank() > 0 && tensor.getDimSize(0) == getSteps() && getSteps() > 1;
  };
  auto continues = [&](Type initial, Type result) {
    return hasSteps(result) &&
           initial == RankedTensorType(
                          RankedTensorType::Builder(cast<RankedTensorType>(result)).dropDim(0));
  };
  if (getNumResults() == 0 ||
      !llvm::all_of_zip(getInitial().getTypes(), getResultTypes(), continues) ||
      !llvm::equal(getBody()->getArgumentTypes(), getResultTypes()) ||
      !yields(*getBody(), getResultTypes()))
    return emitOpError("needs states that each gain an axis of at least 2 steps (recur.1)");

  auto isOwn = [&](Value tensor) { return tensor.getParentBlock() == getBody(); };
  if (!llvm::all_of(getYielded(), [&](Value v) { return isOwn(v) && isa<OpResult>(v); }) ||
      !llvm::all_of(*getBody(),
                    [&](Operation &op) { return llvm::all_of(op.getResultTypes(), hasSteps); }))
    return emitOpError("must make what it yields, a step at a time (recur.2)");
  for (ComputeOp op : getComputes())
    for (ReadOp read : op.getReads())
      if (isOwn(read.getSource()) && read.getIndices()[0] != getAffineDimExpr(0, getContext()))
        return read.emitOpError("reads another step than the one being computed (recur.3)");
  return success();
}

//===- Ops in a body ------------------------------------------------------------------------===//

/// Whether `map` names only the axes around `op` and `symbols` symbols, and divides only by
/// positive constants.
static bool isIndexMap(AffineMap map, Operation *op, size_t symbols) {
  auto parent = cast<ComputeOp>(op->getParentOp());
  if (parent.getNumResults() == 0)
    return true; // compute.1 reports it.
  bool valid = map.getNumDims() <= parent.getDomain().size() && map.getNumSymbols() <= symbols;
  map.walkExprs([&](AffineExpr expr) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary || expr.getKind() == AffineExprKind::Add)
      return;
    auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
    valid &= constant && expr.getKind() != AffineExprKind::CeilDiv &&
             (expr.getKind() == AffineExprKind::Mul || constant.getValue() > 0);
  });
  return valid;
}

void ReadOp::build(OpBuilder &builder, OperationState &state, Value source, Indices indices,
                   ValueRange symbols, Indices guard, Value otherwise) {
  MLIRContext *context = builder.getContext();
  build(builder, state, getElementTypeOrSelf(source), source, getIndicesAttr(context, indices),
        symbols, guard.empty() ? nullptr : getIndicesAttr(context, guard),
        guard.empty() ? nullptr : otherwise);
}

SmallVector<int64_t> ReadOp::getSymbolExtents() {
  return llvm::to_vector(llvm::map_range(getSymbols(), [](Value symbol) -> int64_t {
    return symbol.getDefiningOp<BoundOp>().getExtent();
  }));
}

void ReadOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (isa<MemRefType>(getSourceType()))
    effects.emplace_back(MemoryEffects::Read::get(), &getSourceMutable());
}

LogicalResult ReadOp::verify() {
  if (std::ssize(getIndices()) != getSourceType().getRank() ||
      getType() != getSourceType().getElementType())
    return emitOpError("does not select one element of ") << getSourceType() << " (read.1)";
  if (!isIndexMap(getIndexMap(), *this, getSymbols().size()) ||
      (getGuardMap() && !isIndexMap(*getGuardMap(), *this, getSymbols().size())))
    return emitOpError("has an expression that is not an index of its domain (read.2)");
  if (!llvm::all_of(getSymbols(), [](Value symbol) { return symbol.getDefiningOp<BoundOp>(); }))
    return emitOpError("takes an index from data without a te.bound (read.3)");
  if (getGuard().empty() != !getOtherwise() ||
      (getOtherwise() && getOtherwise().getType() != getType()))
    return emitOpError("needs a guard and an else value together (read.4)");
  return success();
}

void IndexOp::build(OpBuilder &builder, OperationState &state, AffineExpr expr) {
  build(builder, state, builder.getI64Type(), getIndicesAttr(builder.getContext(), expr));
}

LogicalResult IndexOp::verify() {
  if (getMap().getNumResults() != 1 || !isIndexMap(getMap(), *this, 0))
    return emitOpError("needs one index expression of its domain (index.1)");
  return success();
}

LogicalResult BoundOp::verify() {
  if (getExtentAttr().getInt() <= 0)
    return emitOpError("needs a positive extent (bound.1)");
  return success();
}

} // namespace weft::te

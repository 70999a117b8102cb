#include "weft/Analysis/Access.h"

#include "weft/Analysis/Digits.h"

using namespace mlir;

namespace weft {

/// The ops of its body that the scalar `value` is computed by, last first.
static SmallVector<Operation *> getOpsBehind(Value value) {
  SmallVector<Operation *> ops;
  SmallPtrSet<Operation *, 8> needed = {value.getDefiningOp()};
  for (Operation &op : llvm::reverse(*value.getParentBlock())) {
    if (!needed.contains(&op))
      continue;
    for (Value operand : op.getOperands())
      needed.insert(operand.getDefiningOp());
    ops.push_back(&op);
  }
  return ops;
}

llvm::SmallBitVector getAxesUsed(Value value) {
  auto compute = value.getParentRegion()->getParentOfType<te::ComputeOp>();
  llvm::SmallBitVector axes(compute.getDomain().size());
  auto add = [&](Indices exprs) {
    for (AffineExpr expr : exprs)
      expr.walk([&](AffineExpr part) {
        if (auto axis = dyn_cast<AffineDimExpr>(part))
          axes.set(axis.getPosition());
      });
  };

  for (Operation *op : getOpsBehind(value)) {
    if (auto index = dyn_cast<te::IndexOp>(op))
      add(index.getExpr());
    if (auto read = dyn_cast<te::ReadOp>(op)) {
      add(read.getIndices());
      add(read.getGuard());
    }
  }
  return axes;
}

SmallVector<te::ReadOp> getReadsBehind(Value value) {
  SmallVector<te::ReadOp> reads;
  for (Operation *op : getOpsBehind(value))
    if (auto read = dyn_cast<te::ReadOp>(op))
      reads.push_back(read);
  return reads;
}

std::optional<IndexVector> invertRead(te::ReadOp read) {
  if (!read.getGuard().empty() || !read.getSymbols().empty())
    return std::nullopt;
  return IndexSimplifier(read.getParentOp().getDomain())
      .invert(read.getIndices(), read.getSourceType().getShape(), read.getContext());
}

static AffineExpr getOffset(Value buffer, Indices indices, ArrayRef<int64_t> strides) {
  auto type = cast<ShapedType>(buffer.getType());
  SmallVector<int64_t> own;
  if (auto memref = dyn_cast<MemRefType>(type); memref && strides.empty())
    strides = own = memref.getStridesAndOffset().first;
  if (strides.empty())
    return flatten(indices, type.getShape(), type.getContext());

  AffineExpr offset = getAffineConstantExpr(0, type.getContext());
  for (auto [index, stride] : llvm::zip_equal(indices, strides))
    offset = offset + index * stride;
  return offset;
}

Access::Access(te::ReadOp read, ArrayRef<int64_t> strides)
    : buffer(read.getSource()), guard(read.getGuard()), domain(read.getParentOp().getDomain()),
      symbolExtents(read.getSymbolExtents()), gatheredAxes(domain.size()) {
  offset = IndexSimplifier(domain, symbolExtents)
               .simplify(getOffset(buffer, read.getIndices(), strides));
  for (Value symbol : read.getSymbols())
    gatheredAxes |= getAxesUsed(symbol);
}

Access::Access(plan::StoreOp store, ArrayRef<int64_t> strides)
    : buffer(store.getBuffer()), domain(store.getValue().getType().getShape()),
      gatheredAxes(domain.size()) {
  offset = IndexSimplifier(domain).simplify(getOffset(buffer, store.getIndices(), strides));
}

Lanes Access::getLanes(unsigned axis, int64_t width) const {
  if (axis >= domain.size() || width == 1)
    return Lanes::Uniform;
  if (gatheredAxes[axis])
    return Lanes::Scattered;

  // Split the axis into a vector's number and a lane, and see what depends on the lane.
  MLIRContext *context = offset.getContext();
  unsigned laneAxis = domain.size();
  SmallVector<int64_t> extents = domain;
  extents[axis] = llvm::divideCeil(domain[axis], width);
  extents.push_back(width);
  IndexSimplifier simplifier(extents, symbolExtents);
  AffineExpr lane = getAffineDimExpr(laneAxis, context);
  IndexVector axes = getAxes(context, domain.size());
  axes[axis] = axes[axis] * width + lane;
  auto varies = [&](AffineExpr expr) {
    return simplifier.simplify(expr).isFunctionOfDim(laneAxis);
  };

  // A condition may vary and still keep its sign: d0 * 8 + lane - 16 >= 0 is d0 - 2 >= 0.
  for (AffineExpr condition : substitute(guard, axes))
    if (varies(condition) && varies(condition.floorDiv(width)))
      return Lanes::Scattered;

  AffineExpr position = offset.replaceDims(axes);
  if (!varies(position))
    return Lanes::Uniform;
  return !varies(position - lane) && simplifier.isMultipleOf(position - lane, width)
             ? Lanes::Contiguous
             : Lanes::Scattered;
}

int64_t Access::getStride(unsigned axis) const {
  if (axis >= domain.size() || domain[axis] == 1)
    return 0;
  MLIRContext *context = offset.getContext();
  AffineExpr zero = getAffineConstantExpr(0, context);
  IndexVector point(domain.size(), zero), symbols(symbolExtents.size(), zero);
  AffineExpr first = offset.replaceDimsAndSymbols(point, symbols);
  point[axis] = zero + 1;
  AffineExpr step = offset.replaceDimsAndSymbols(point, symbols) - first;
  int64_t stride = std::abs(cast<AffineConstantExpr>(step).getValue());
  return gatheredAxes[axis] ? std::numeric_limits<int64_t>::max() : stride;
}

SmallVector<Access, 0> getAccessesBehind(Value value) {
  SmallVector<Access, 0> accesses;
  for (te::ReadOp read : getReadsBehind(value))
    accesses.emplace_back(read);
  return accesses;
}

int64_t countEvenRun(ArrayRef<Access> accesses, unsigned axis, int64_t extent) {
  IndexVector exprs;
  for (const Access &access : accesses) {
    exprs.push_back(access.offset);
    exprs.append(access.guard);
  }
  return extent > 1 ? Digits::guess(exprs, axis, extent).front().extent : extent;
}

} // namespace weft

#include "weft/Analysis/Parts.h"

using namespace mlir;

namespace weft {

static void enclose(Bounds &box, Indices indices, const IndexSimplifier &simplifier,
                    ArrayRef<int64_t> shape) {
  for (auto [index, extent] : llvm::zip_equal(indices, shape)) {
    auto [min, max] = simplifier.getRange(index);
    box.starts.push_back(std::clamp<int64_t>(min, 0, extent));
    box.sizes.push_back(std::clamp<int64_t>(max + 1, 0, extent) - box.starts.back());
  }
}

Bounds::Bounds(plan::StoreOp store) {
  enclose(*this, store.getIndices(), IndexSimplifier(store.getValue().getType().getShape()),
          store.getBuffer().getType().getShape());
}

Bounds::Bounds(te::ReadOp read) {
  enclose(*this, read.getIndices(),
          IndexSimplifier(read.getParentOp().getDomain(), read.getSymbolExtents()),
          read.getSourceType().getShape());
}

bool Bounds::overlaps(const Bounds &other) const {
  return llvm::all_of(llvm::seq(starts.size()), [&](size_t axis) {
    return starts[axis] < other.starts[axis] + other.sizes[axis] &&
           other.starts[axis] < starts[axis] + sizes[axis];
  });
}

IndexVector Bounds::localize(Indices indices) const {
  IndexVector local(indices);
  for (auto [index, start] : llvm::zip_equal(local, starts))
    index = index - start;
  return local;
}

bool fillsBuffer(plan::StoreOp store) {
  return store.getValue().getType().getNumElements() ==
         store.getBuffer().getType().getNumElements();
}

bool mayRead(te::ReadOp read, plan::StoreOp store) {
  return read.getSource() == store.getBuffer() &&
         (fillsBuffer(store) || Bounds(read).overlaps(Bounds(store)));
}

std::optional<IndexVector> invertStore(plan::StoreOp store) {
  MLIRContext *context = store.getContext();
  Bounds box(store);
  std::optional<IndexVector> point =
      IndexSimplifier(store.getValue().getType().getShape())
          .invert(box.localize(store.getIndices()), box.sizes, context);
  if (!point)
    return std::nullopt;
  return substitute(*point, box.localize(getAxes(context, box.sizes.size())));
}

int64_t evaluateAt(AffineExpr expr, ArrayRef<int64_t> point) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto axis = dyn_cast<AffineDimExpr>(expr))
    return axis.getPosition() < point.size() ? point[axis.getPosition()] : 0;
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return 0;
  int64_t lhs = evaluateAt(binary.getLHS(), point), rhs = evaluateAt(binary.getRHS(), point);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::FloorDiv:
    return llvm::divideFloorSigned(lhs, rhs);
  case AffineExprKind::Mod:
    return llvm::mod(lhs, rhs);
  default:
    llvm_unreachable("the verifiers admit no other index expression");
  }
}

} // namespace weft

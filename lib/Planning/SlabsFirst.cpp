#include "SlabsFirst.h"

#include "TeamChains.h"
#include "weft/Transforms/Bodies.h"

#include <set>

using namespace mlir;

namespace weft {
namespace {

/// `place`, a function of a buffer's indices, at the indices that `user` gives.
IndexVector evaluateAt(Indices place, Operation *user) {
  if (auto store = dyn_cast<plan::StoreOp>(user))
    return IndexSimplifier(store.getValue().getType().getShape())
        .simplify(substitute(place, store.getIndices()));
  auto read = cast<te::ReadOp>(user);
  return IndexSimplifier(read.getParentOp().getDomain(), read.getSymbolExtents())
      .simplify(substitute(place, read.getIndices()));
}

/// The strides of `type` without any gaps, in the same order.
SmallVector<int64_t> getDenseStrides(MemRefType type) {
  SmallVector<int64_t> strides = type.getStridesAndOffset().first, dense;
  for (int64_t stride : strides) {
    dense.push_back(1);
    for (auto [extent, other] : llvm::zip_equal(type.getShape(), strides))
      dense.back() *= other < stride ? extent : 1;
  }
  return dense;
}

/// Moves the digit `address / unit mod slabs` to the front. The other digits keep their order, so
/// that vectors stay whole, and the axes keep their bounds, but for any that the digit cuts across.
Reindexing moveToFront(MemRefType type, AffineExpr address, int64_t unit, int64_t slabs) {
  std::set<int64_t, std::greater<>> strides = {1, type.getNumElements() / slabs};
  for (int64_t stride : getDenseStrides(type))
    if (unit % stride == 0 || stride % (unit * slabs) == 0)
      strides.insert(unit % stride == 0 ? stride : stride / slabs);
  SmallVector<int64_t> shape = {slabs};
  for (auto [outer, inner] : llvm::zip(strides, llvm::drop_begin(strides)))
    shape.push_back(outer / inner);

  IndexVector indices = unflatten(address.floorDiv(unit * slabs) * unit + address % unit,
                                  ArrayRef(shape).drop_front());
  indices.insert(indices.begin(), address.floorDiv(unit) % slabs);
  return {MemRefType::get(shape, type.getElementType()),
          IndexSimplifier(type.getShape()).simplify(indices)};
}

} // namespace

std::optional<Reindexing> putSlabsFirst(plan::TemporaryOp buffer, int64_t slabs) {
  MemRefType type = buffer.getType();
  int64_t elements = type.getNumElements(), perSlab = elements / slabs;
  if (elements == 0 || elements % slabs != 0)
    return std::nullopt;
  AffineExpr address = getAffineConstantExpr(0, buffer.getContext());
  for (auto [axis, stride] : llvm::enumerate(getDenseStrides(type)))
    address = address + getAffineDimExpr(axis, buffer.getContext()) * stride;

  IndexSimplifier simplifier(type.getShape());
  auto isSlab = [&](int64_t unit) {
    AffineExpr digit = simplifier.simplify(address.floorDiv(unit) % slabs);
    return llvm::all_of(buffer->getUsers(), [&](Operation *user) {
      return isOwnSlab(evaluateAt(digit, user).front(), user);
    });
  };
  for (int64_t divisor = 1; divisor * divisor <= perSlab; ++divisor)
    for (int64_t unit : {perSlab / divisor, divisor})
      if (perSlab % divisor == 0 && isSlab(unit))
        return moveToFront(type, address, unit, slabs);
  return std::nullopt;
}

void makeLocal(plan::TemporaryOp buffer, const Reindexing &reindexing, int64_t offsetBytes) {
  OpBuilder builder(buffer);
  Value local = plan::LocalOp::create(builder, buffer.getLoc(), reindexing.type, offsetBytes);
  for (Operation *user : llvm::to_vector(buffer->getUsers())) {
    IndexVector indices = evaluateAt(reindexing.indices, user);
    if (auto store = dyn_cast<plan::StoreOp>(user)) {
      store.getBufferMutable().set(local);
      store.setIndexMapAttr(getIndicesAttr(buffer.getContext(), indices));
    } else {
      redirect(cast<te::ReadOp>(user), local, indices);
    }
  }
  buffer.erase();
}

} // namespace weft

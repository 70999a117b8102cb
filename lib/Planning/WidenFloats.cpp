#include "weft/Planning/WidenFloats.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "weft/Reference/HostTensor.h"

using namespace mlir;

namespace weft {

static bool isNarrow(Type type) { return isa<Float16Type, BFloat16Type, FloatTF32Type>(type); }

static Attribute widenAttribute(Attribute attribute) {
  auto f32 = Float32Type::get(attribute.getContext());
  if (auto number = dyn_cast<FloatAttr>(attribute); number && isNarrow(number.getType()))
    return FloatAttr::get(f32, number.getValueAsDouble());
  if (auto elements = dyn_cast<ElementsAttr>(attribute);
      elements && isNarrow(elements.getElementType())) {
    HostTensor tensor = llvm::cantFail(HostTensor::fromAttribute(attribute));
    return HostTensor::fromDoubles(tensor.getType().clone(f32), tensor.toDoubles()).toAttribute();
  }
  if (auto array = dyn_cast<ArrayAttr>(attribute))
    return ArrayAttr::get(attribute.getContext(), llvm::map_to_vector(array, widenAttribute));
  return attribute;
}

/// A bitcast still needs the `narrow` type on its float side.
static void restoreBitcast(arith::BitcastOp op, Type narrow) {
  OpBuilder builder(op);
  if (op.getIn().getType().isF32()) {
    op.getInMutable().assign(arith::TruncFOp::create(builder, op.getLoc(), narrow, op.getIn()));
    return;
  }
  Value cast = arith::BitcastOp::create(builder, op.getLoc(), narrow, op.getIn());
  op.replaceAllUsesWith(arith::ExtFOp::create(builder, op.getLoc(), op.getType(), cast).getOut());
  op.erase();
}

void widenFloats(plan::ProgramOp program) {
  SmallVector<std::pair<arith::BitcastOp, Type>> bitcasts;
  program.walk([&](arith::BitcastOp op) {
    for (Type type : {op.getIn().getType(), op.getType()})
      if (isNarrow(type))
        bitcasts.emplace_back(op, type);
  });

  AttrTypeReplacer types;
  types.addReplacement([](FloatType type) -> Type {
    return isNarrow(type) ? Float32Type::get(type.getContext()) : type;
  });
  types.recursivelyReplaceElementsIn(program, /*replaceAttrs=*/false, /*replaceLocs=*/false,
                                     /*replaceTypes=*/true);
  program.walk([](Operation *op) {
    for (NamedAttribute attribute : op->getAttrDictionary())
      op->setAttr(attribute.getName(), widenAttribute(attribute.getValue()));
    // Buffers grow, so they can no longer share the arena.
    if (auto temporary = dyn_cast<plan::TemporaryOp>(op))
      temporary.removeOffsetBytesAttr();
    if (isa<arith::TruncFOp, arith::ExtFOp>(op) &&
        op->getOperand(0).getType() == op->getResult(0).getType()) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  });
  for (auto [op, narrow] : bitcasts)
    restoreBitcast(op, narrow);
}

} // namespace weft

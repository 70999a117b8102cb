#include "Body.h"

#include "dialects/TE/Combiners.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace weft::lowering {

Type getArithmeticType(Type type) {
  return type.isF16() || type.isBF16() ? Float32Type::get(type.getContext()) : type;
}

IndexVector Body::axes(unsigned count, unsigned first) const {
  return getAxes(builder.getContext(), count, first);
}

Value Body::read(Value tensor, Indices indices, ValueRange symbols) {
  return create<te::ReadOp>(tensor, indices, symbols);
}

Value Body::readIf(Value tensor, Indices indices, Indices guard, Value otherwise) {
  if (graph::isEmpty(getShape(tensor)))
    return otherwise;
  return create<te::ReadOp>(tensor, indices, ValueRange(), guard, otherwise);
}

Value Body::readBroadcast(Value tensor, Indices indices) {
  IndexVector own(indices.take_back(getRank(tensor)));
  for (auto [expr, size] : llvm::zip_equal(own, getShape(tensor)))
    if (size == 1)
      expr = index(0);
  return read(tensor, own);
}

Value Body::constant(TypedAttr value) { return create<arith::ConstantOp>(value); }

Value Body::constant(Type type, double value) {
  if (isa<FloatType>(type))
    return constant(builder.getFloatAttr(type, value));
  APInt bits(64, static_cast<int64_t>(value), /*isSigned=*/true);
  return constant(builder.getIntegerAttr(type, bits.trunc(type.getIntOrFloatBitWidth())));
}

Value Body::convert(Value x, Type type) {
  Type from = x.getType();
  if (from == type)
    return x;
  // 16-bit floats convert only to and from wider floats.
  if (getArithmeticType(from) != from)
    return convert(create<arith::ExtFOp>(builder.getF32Type(), x), type);
  if (type.isInteger(1))
    return compare(graph::Predicate::Ne, x, like(x, 0));

  bool narrows = type.getIntOrFloatBitWidth() < from.getIntOrFloatBitWidth();
  if (isa<FloatType>(from)) {
    if (isa<FloatType>(type))
      return narrows ? create<arith::TruncFOp>(type, x) : create<arith::ExtFOp>(type, x);
    return isUnsigned ? create<arith::FPToUIOp>(type, x) : create<arith::FPToSIOp>(type, x);
  }
  bool hasSign = !isUnsigned && !from.isInteger(1);
  if (isa<FloatType>(type)) {
    Type wide = getArithmeticType(type);
    return convert(hasSign ? create<arith::SIToFPOp>(wide, x) : create<arith::UIToFPOp>(wide, x),
                   type);
  }
  if (narrows)
    return create<arith::TruncIOp>(type, x);
  return hasSign ? create<arith::ExtSIOp>(type, x) : create<arith::ExtUIOp>(type, x);
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp>
Value Body::arithmetic(Value x, Value y) {
  if (isa<FloatType>(x.getType()))
    return create<FloatOp>(x, y);
  return isUnsigned ? create<UnsignedOp>(x, y) : create<SignedOp>(x, y);
}

Value Body::add(Value x, Value y) { return arithmetic<arith::AddFOp, arith::AddIOp>(x, y); }
Value Body::sub(Value x, Value y) { return arithmetic<arith::SubFOp, arith::SubIOp>(x, y); }
Value Body::mul(Value x, Value y) { return arithmetic<arith::MulFOp, arith::MulIOp>(x, y); }

Value Body::div(Value x, Value y) {
  return arithmetic<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(x, y);
}

Value Body::rem(Value x, Value y) {
  return arithmetic<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(x, y);
}

Value Body::max(Value x, Value y) {
  return arithmetic<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(x, y);
}

Value Body::min(Value x, Value y) {
  return arithmetic<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(x, y);
}

Value Body::neg(Value x) {
  return isa<FloatType>(x.getType()) ? create<arith::NegFOp>(x) : sub(like(x, 0), x);
}

Value Body::compare(graph::Predicate predicate, Value x, Value y) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  struct Forms {
    F ofFloats;
    I ofSigned, ofUnsigned;
  };
  // In the order of graph::Predicate.
  static constexpr Forms kForms[] = {{F::OEQ, I::eq, I::eq},   {F::UNE, I::ne, I::ne},
                                     {F::OLT, I::slt, I::ult}, {F::OLE, I::sle, I::ule},
                                     {F::OGT, I::sgt, I::ugt}, {F::OGE, I::sge, I::uge}};
  const Forms &forms = kForms[llvm::to_underlying(predicate)];
  if (isa<FloatType>(x.getType()))
    return create<arith::CmpFOp>(forms.ofFloats, x, y);
  return create<arith::CmpIOp>(isUnsigned ? forms.ofUnsigned : forms.ofSigned, x, y);
}

Value Body::select(Value condition, Value x, Value y) {
  return create<arith::SelectOp>(condition, x, y);
}

Value Body::both(Value x, Value y) { return create<arith::AndIOp>(x, y); }
Value Body::either(Value x, Value y) { return create<arith::OrIOp>(x, y); }

Value Body::combine(te::Combiner combiner, Value x, Value y) {
  switch (combiner) {
  case te::Combiner::Add:
    return add(x, y);
  case te::Combiner::Mul:
    return mul(x, y);
  case te::Combiner::Max:
    return max(x, y);
  case te::Combiner::Min:
    return min(x, y);
  }
  llvm_unreachable("unknown combiner");
}

Value Body::flipTopBit(Value x) {
  APInt topBit = APInt::getSignMask(x.getType().getIntOrFloatBitWidth());
  return create<arith::XOrIOp>(x, constant(IntegerAttr::get(x.getType(), topBit)));
}

Value Body::clampIndex(Value x, int64_t extent) {
  Value positive = create<arith::MaxSIOp>(x, integer(0));
  Value inside = create<arith::MinSIOp>(positive, integer(extent - 1));
  return create<te::BoundOp>(x.getType(), inside, static_cast<uint64_t>(extent));
}

Emitter::Emitter(Operation *op)
    : builder(op), loc(op->getLoc()), type(cast<RankedTensorType>(op->getResult(0).getType())),
      isUnsigned(op->hasAttr("is_unsigned")) {}

Value Emitter::map(ShapeRef shape, Formula element) {
  auto build = [&](OpBuilder &inside) {
    Body body(inside, loc, shape.size(), isUnsigned);
    return element(body);
  };
  return te::buildMap(builder, loc, shape, build).getResult(0);
}

Value Emitter::reduce(ShapeRef shape, ShapeRef extents, te::Combiner combiner, Formula element) {
  if (extents.empty())
    return map(shape, element);
  auto build = [&](OpBuilder &inside) {
    Body body(inside, loc, shape.size(), isUnsigned);
    return element(body);
  };
  te::ComputeOp op = te::buildReduction(builder, loc, shape, extents, combiner, build);
  if (!graph::isEmpty(extents))
    return op.getResult(0);
  // Later passes are spared empty domains.
  TypedAttr identity = te::getIdentity(combiner, getElementType(op.getResult(0)));
  op.erase();
  return map(shape, [&](Body &b) { return b.constant(identity); });
}

Value Emitter::result(Formula element) {
  return map(type.getShape(),
             [&](Body &b) { return b.convert(element(b), type.getElementType()); });
}

Value Emitter::round(Value tensor) {
  if (tensor.getType() == type)
    return tensor;
  return result([&](Body &b) { return b.read(tensor, b.axes()); });
}

} // namespace weft::lowering

#include "ScalarOps.h"

#include "Functions.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace weft::cpu {
namespace {

using arith::CmpFPredicate;
using arith::CmpIPredicate;

bool isNarrow(Type type) { return type.isF16() || type.isBF16(); }

//===- Floating point -------------------------------------------------------------------------===//

/// An f64 as an f32 from which rounding to fewer bits is right. What does not fit is gathered into
/// the last bit, since rounding twice could manufacture a tie.
Value roundToOdd(Arithmetic &b, Value wide) {
  Value near = b.convert<arith::TruncFOp>(wide, b.getF32Type());
  Value back = b.convert<arith::ExtFOp>(near, b.getF64Type());
  Value bits = b.convert<arith::BitcastOp>(near, b.getI32Type()), one = b.integer(bits, 1);
  Value size = b.create<math::AbsFOp>(wide);
  Value grew = b.compare(CmpFPredicate::OGT, b.create<math::AbsFOp>(back), size);
  Value odd = b.apply<arith::OrIOp>(b.select(grew, b.apply<arith::SubIOp>(bits, one), bits), one);
  Value isInexact = b.compare(CmpFPredicate::ONE, back, wide);
  return b.convert<arith::BitcastOp>(b.select(isInexact, odd, bits), b.getF32Type());
}

/// Rounds an f32 or f64 to `type`.
Value round(Arithmetic &b, Value value, Type type) {
  bool isWide = getElementType(value).isF64();
  if (isNarrow(type))
    return decode(b, encode(b, isWide ? roundToOdd(b, value) : value, type), type);
  return isWide && type.isF32() ? b.convert<arith::TruncFOp>(value, type) : value;
}

/// Calls the C library's function of this name, a lane at a time.
Value callLibrary(Arithmetic &b, StringRef stem, ValueRange operands) {
  Type type = getElementType(operands.front());
  std::string name = (stem + (type.isF32() ? "f" : "")).str();
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto function = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!function)
    function = OpBuilder::atBlockBegin(module.getBody())
                   .create<LLVM::LLVMFuncOp>(
                       b.getLoc(), name,
                       LLVM::LLVMFunctionType::get(type, SmallVector<Type>(operands.size(), type)));
  Values results;
  for (int64_t lane : llvm::seq(countLanes(operands.front()))) {
    Values scalars = llvm::map_to_vector(operands, [&](Value v) { return b.slice(v, lane, 1); });
    results.push_back(b.create<LLVM::CallOp>(function, scalars).getResult());
  }
  if (results.size() == 1)
    return results.front();
  return b.create<vector::FromElementsOp>(operands.front().getType(), results);
}

/// The same op, on the types that registers have.
Value repeat(Arithmetic &b, Operation *op, ValueRange operands) {
  Type type = getVectorType(getRegisterType(op->getResult(0).getType()), countLanes(operands[0]));
  return b.create(b.getLoc(), op->getName().getIdentifier(), operands, type, op->getAttrs())
      ->getResult(0);
}

Value buildMath(Arithmetic &b, Operation *op, ValueRange operands) {
  Value x = operands.front();
  if (getElementType(x).isF32()) {
    if (isa<math::ExpOp>(op))
      return buildExp(b, x);
    if (isa<math::ErfOp>(op))
      return buildErf(b, x);
    if (isa<math::TanhOp>(op))
      return buildTanh(b, x);
  }
  if (isa<math::RoundEvenOp>(op))
    return b.create<LLVM::RintOp>(x);
  if (isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::FloorOp, math::RsqrtOp, math::SqrtOp>(op))
    return repeat(b, op, operands);
  return callLibrary(b, isa<math::PowFOp>(op) ? "pow" : op->getName().stripDialect(), operands);
}

/// A general maximum or minimum takes several instructions to mind NaNs and the signs of zeros. One
/// with a constant, as in a ReLU, need not.
Value buildLimit(Arithmetic &b, Operation *op, ValueRange operands) {
  APFloat limit(0.0F);
  if (!op->getResult(0).getType().isF32() ||
      !matchPattern(op->getOperand(1), m_ConstantFloat(&limit)) || limit.isNaN() ||
      limit.isNegZero())
    return repeat(b, op, operands);
  if (isa<arith::MinimumFOp>(op))
    return lowerTo(b, operands[0], limit.convertToFloat());
  Value raised = raiseTo(b, operands[0], limit.convertToFloat());
  // -0 + 0 is 0.
  return limit.isZero() ? b.apply<arith::AddFOp>(raised, b.f32(0)) : raised;
}

Value buildIntegerToFloat(Arithmetic &b, Value value, Type type, bool isSigned) {
  Type exact = isNarrow(type) ? b.getF64Type() : type;
  return round(b,
               isSigned ? b.convert<arith::SIToFPOp>(value, exact)
                        : b.convert<arith::UIToFPOp>(value, exact),
               type);
}

Value buildSaturation(Arithmetic &b, Value value, Type type, StringRef intrinsic) {
  return b
      .create<LLVM::CallIntrinsicOp>(getVectorType(type, countLanes(value)),
                                     b.getStringAttr(intrinsic), value)
      .getResult(0);
}

//===- Integers -------------------------------------------------------------------------------===//

/// Dividing by 0 would trap, and so would dividing the least number by -1.
Value buildDivision(Arithmetic &b, Operation *op, Value x, Value divisor) {
  Value zero = b.integer(x, 0);
  Value isZero = b.compare(CmpIPredicate::eq, divisor, zero), isUnsafe = isZero;
  if (isa<arith::DivSIOp, arith::RemSIOp>(op)) {
    Value negates = b.compare(CmpIPredicate::eq, divisor, b.integer(x, -1));
    x = b.select(negates, b.apply<arith::SubIOp>(zero, x), x);
    isUnsafe = b.apply<arith::OrIOp>(isZero, negates);
  }
  Value result = repeat(b, op, {x, b.select(isUnsafe, b.integer(x, 1), divisor)});
  return b.select(isZero, zero, result);
}

/// A shift by the width or more shifts every bit out.
Value buildShift(Arithmetic &b, Operation *op, Value x, Value amount) {
  Value most = b.integer(x, getElementType(x).getIntOrFloatBitWidth() - 1);
  Value shifted = repeat(b, op, {x, b.apply<arith::MinUIOp>(amount, most)});
  if (isa<arith::ShRSIOp>(op))
    return shifted;
  return b.select(b.compare(CmpIPredicate::ugt, amount, most), b.integer(x, 0), shifted);
}

} // namespace

Type getRegisterType(Type element) {
  return isNarrow(element) ? Float32Type::get(element.getContext()) : element;
}

Type getMemoryType(Type element) {
  if (element.isInteger(1) || element.isBF16())
    return IntegerType::get(element.getContext(), element.isBF16() ? 16 : 8);
  return element;
}

Value decode(Arithmetic &b, Value stored, Type element) {
  if (element.isInteger(1))
    return b.compare(CmpIPredicate::ne, stored, b.integer(stored, 0));
  if (element.isF16())
    return b.convert<arith::ExtFOp>(stored, b.getF32Type());
  if (!element.isBF16())
    return stored;
  Value bits = b.convert<arith::ExtUIOp>(stored, b.getI32Type());
  return b.convert<arith::BitcastOp>(b.apply<arith::ShLIOp>(bits, b.integer(bits, 16)),
                                     b.getF32Type());
}

Value encode(Arithmetic &b, Value value, Type element) {
  if (element.isInteger(1))
    return b.convert<arith::ExtUIOp>(value, b.getI8Type());
  if (element.isF16())
    return b.convert<arith::TruncFOp>(value, element);
  if (!element.isBF16())
    return value;
  // Half of the last place kept, less one if that place is even, carries just when it should.
  Value bits = b.convert<arith::BitcastOp>(value, b.getI32Type()), dropped = b.integer(bits, 16);
  Value kept = b.apply<arith::ShRUIOp>(bits, dropped);
  Value isOdd = b.apply<arith::AndIOp>(kept, b.integer(bits, 1));
  Value half = b.apply<arith::AddIOp>(isOdd, b.integer(bits, 0x7FFF));
  Value rounded = b.apply<arith::ShRUIOp>(b.apply<arith::AddIOp>(bits, half), dropped);
  Value isNaN = b.compare(CmpFPredicate::UNO, value, value);
  return b.convert<arith::TruncIOp>(b.select(isNaN, b.integer(bits, 0x7FC0), rounded),
                                    b.getI16Type());
}

Value buildConstant(Arithmetic &b, TypedAttr value) {
  if (isNarrow(value.getType()))
    return b.f32(cast<FloatAttr>(value).getValue().convertToFloat());
  return b.constant(value);
}

Value buildScalarOp(Arithmetic &b, Operation *op, ValueRange scalarsOrVectors) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return buildConstant(b, constant.getValue());
  if (isa<arith::SelectOp>(op))
    return b.select(scalarsOrVectors[0], scalarsOrVectors[1], scalarsOrVectors[2]);

  Values operands = b.spreadAlike(scalarsOrVectors);
  Value x = operands.front();
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::ExtFOp) { return to.isF64() ? repeat(b, op, x) : x; })
      .Case([&](arith::TruncFOp) { return round(b, x, to); })
      .Case([&](arith::SIToFPOp) { return buildIntegerToFloat(b, x, to, /*isSigned=*/true); })
      .Case([&](arith::UIToFPOp) { return buildIntegerToFloat(b, x, to, /*isSigned=*/false); })
      .Case([&](arith::FPToSIOp) { return buildSaturation(b, x, to, "llvm.fptosi.sat"); })
      .Case([&](arith::FPToUIOp) { return buildSaturation(b, x, to, "llvm.fptoui.sat"); })
      .Case([&](arith::BitcastOp) {
        return decode(b, b.convert<arith::BitcastOp>(encode(b, x, from), getMemoryType(to)), to);
      })
      .Case<arith::MaximumFOp, arith::MinimumFOp>([&](auto) { return buildLimit(b, op, operands); })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          [&](auto) { return buildDivision(b, op, x, operands[1]); })
      .Case<arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp>(
          [&](auto) { return buildShift(b, op, x, operands[1]); })
      .Default([&](Operation *) {
        bool isMath = isa<math::MathDialect>(op->getDialect());
        return round(b, isMath ? buildMath(b, op, operands) : repeat(b, op, operands), to);
      });
}

} // namespace weft::cpu

// Ops whose elements depend on one element of each operand.

#include "Lowerings.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace weft::lowering {

using graph::Predicate;

static Value applyUnary(Body &b, graph::UnaryKind kind, Value x) {
  using enum graph::UnaryKind;
  switch (kind) {
  case Abs:
    return isa<FloatType>(x.getType()) ? b.create<math::AbsFOp>(x) : b.create<math::AbsIOp>(x);
  case Neg:
    return b.neg(x);
  case Sign: {
    Value isPositive = b.compare(Predicate::Gt, x, b.like(x, 0));
    Value isNegative = b.isNegative(x);
    Value otherwise = b.select(isNegative, b.like(x, -1), x);
    return b.select(isPositive, b.like(x, 1), otherwise);
  }
  case Not:
    return b.create<arith::XOrIOp>(x, b.like(x, -1));
  case Floor:
    return b.create<math::FloorOp>(x);
  case Ceil:
    return b.create<math::CeilOp>(x);
  case Round:
    return b.create<math::RoundEvenOp>(x);
  case Sqrt:
    return b.create<math::SqrtOp>(x);
  case Rsqrt:
    return b.create<math::RsqrtOp>(x);
  case Exp:
    return b.create<math::ExpOp>(x);
  case Log:
    return b.create<math::LogOp>(x);
  case Erf:
    return b.create<math::ErfOp>(x);
  case Sin:
    return b.create<math::SinOp>(x);
  case Cos:
    return b.create<math::CosOp>(x);
  case Tan:
    return b.create<math::TanOp>(x);
  case Asin:
    return b.create<math::AsinOp>(x);
  case Acos:
    return b.create<math::AcosOp>(x);
  case Atan:
    return b.create<math::AtanOp>(x);
  case Sinh:
    return b.create<math::SinhOp>(x);
  case Cosh:
    return b.create<math::CoshOp>(x);
  case Tanh:
    return b.create<math::TanhOp>(x);
  case Asinh:
    return b.create<math::AsinhOp>(x);
  case Acosh:
    return b.create<math::AcoshOp>(x);
  case Atanh:
    return b.create<math::AtanhOp>(x);
  }
  llvm_unreachable("unknown kind");
}

Value lower(Emitter &emit, graph::UnaryOp op) {
  return emit.result([&](Body &b) { return applyUnary(b, op.getKind(), b.load(op.getInput())); });
}

static Value applyActivation(Body &b, graph::ActivationOp op, Value x) {
  double alpha = op.getAlpha().convertToDouble(), beta = op.getBeta().convertToDouble();
  auto number = [&](double value) { return b.like(x, value); };
  auto times = [&](Value y, double factor) { return factor == 1 ? y : b.mul(y, number(factor)); };
  auto plus = [&](Value y, double term) { return b.add(y, number(term)); };
  auto relu = [&](Value y) { return b.max(y, number(0)); };
  auto sigmoid = [&](Value y) {
    Value denominator = plus(b.create<math::ExpOp>(b.neg(y)), 1);
    return b.div(number(1), denominator);
  };
  auto hardSigmoid = [&] {
    Value positive = relu(plus(times(x, alpha), beta));
    return b.min(positive, number(1));
  };
  // log(1 + exp(x)), arranged so that the exponential cannot overflow.
  auto softplus = [&] {
    Value small = b.create<math::ExpOp>(b.neg(b.create<math::AbsFOp>(x)));
    Value rest = b.create<math::Log1pOp>(small);
    return b.add(relu(x), rest);
  };
  auto ifNegative = [&](Value y) { return b.select(b.isNegative(x), y, x); };
  auto gate = [&](Value signedGate) {
    Value doubled = plus(signedGate, 1);
    return b.mul(times(x, 0.5), doubled);
  };

  using enum graph::ActivationKind;
  switch (op.getKind()) {
  case Relu:
    return relu(x);
  case LeakyRelu:
    return ifNegative(times(x, alpha));
  case Elu:
    return times(ifNegative(times(b.create<math::ExpM1Op>(x), alpha)), beta);
  case Celu:
    return ifNegative(times(b.create<math::ExpM1Op>(b.div(x, number(alpha))), alpha));
  case Sigmoid:
    return sigmoid(x);
  case HardSigmoid:
    return hardSigmoid();
  case Swish:
    return b.mul(x, sigmoid(times(x, alpha)));
  case HardSwish:
    return b.mul(x, hardSigmoid());
  case Softplus:
    return softplus();
  case Softsign:
    return b.div(x, plus(b.create<math::AbsFOp>(x), 1));
  case Mish:
    return b.mul(x, b.create<math::TanhOp>(softplus()));
  case Gelu:
    return gate(b.create<math::ErfOp>(times(x, 1 / std::numbers::sqrt2)));
  case TanhGelu: {
    Value cubic = b.add(x, times(b.mul(b.mul(x, x), x), 0.044715));
    return gate(b.create<math::TanhOp>(times(cubic, std::sqrt(2 / std::numbers::pi))));
  }
  }
  llvm_unreachable("unknown kind");
}

Value lower(Emitter &emit, graph::ActivationOp op) {
  return emit.result([&](Body &b) { return applyActivation(b, op, b.load(op.getInput())); });
}

/// The value of a constant whose elements are all the same.
static std::optional<double> getUniformValue(Value tensor) {
  APFloat real(0.0);
  APInt integer;
  if (matchPattern(tensor, m_ConstantFloat(&real)))
    return real.convertToDouble();
  if (matchPattern(tensor, m_ConstantInt(&integer)) && integer.isNonNegative())
    return integer.signedRoundToDouble();
  return std::nullopt;
}

/// x to a constant power, if a root or a few multiplications give it.
static Value raiseCheaply(Body &b, Value x, double exponent) {
  constexpr double kMostMultiplied = 4;
  if (std::abs(exponent) == 0.5) {
    // Unlike a root, a power takes -0 and -inf as positive.
    Value isLowest = b.compare(Predicate::Eq, x, b.like(x, -INFINITY));
    x = b.select(isLowest, b.like(x, INFINITY), b.add(x, b.like(x, 0)));
    return exponent > 0 ? b.create<math::SqrtOp>(x) : b.create<math::RsqrtOp>(x);
  }
  if (exponent != std::trunc(exponent) || std::abs(exponent) > kMostMultiplied)
    return nullptr;
  Value power = exponent == 0 ? b.like(x, 1) : x;
  for (int factors = 1; factors < std::abs(exponent); ++factors)
    power = b.mul(power, x);
  return exponent < 0 ? b.div(b.like(x, 1), power) : power;
}

/// Squares and multiplies over the exponent's low six bits. With any other exponent, only a base
/// of 1 or -1 has a power that is neither 0 nor an overflow, and the lowest bit decides that power.
static Value raiseInteger(Body &b, Value base, Value exponent) {
  constexpr int kBits = 6;
  Value zero = b.like(base, 0), one = b.like(base, 1);
  auto hasAny = [&](int mask) {
    return b.compare(Predicate::Ne, b.both(exponent, b.like(base, mask)), zero);
  };
  Value power = one, square = base;
  for (int bit = 0; bit < kBits; ++bit) {
    if (bit > 0)
      square = b.mul(square, square);
    power = b.mul(power, b.select(hasAny(1 << bit), square, one));
  }
  Value isUnit = b.compare(Predicate::Eq, b.create<math::AbsIOp>(base), one);
  Value ofLargeExponent = b.select(isUnit, power, zero);
  return b.select(hasAny(-(1 << kBits)), ofLargeExponent, power);
}

/// The remainder that has the divisor's sign: -7 mod 3 is 2.
static Value floorMod(Body &b, Value x, Value y) {
  Value remainder = b.rem(x, y);
  Value signsDiffer = b.isNegative(b.create<arith::XOrIOp>(remainder, y));
  Value isInexact = b.compare(Predicate::Ne, remainder, b.like(x, 0));
  Value adjusted = b.add(remainder, y);
  return b.select(b.both(signsDiffer, isInexact), adjusted, remainder);
}

static Value applyBinary(Body &b, graph::BinaryKind kind, Value x, Value y) {
  using enum graph::BinaryKind;
  switch (kind) {
  case Add:
    return b.add(x, y);
  case Sub:
    return b.sub(x, y);
  case Mul:
    return b.mul(x, y);
  case Div:
    return b.div(x, y);
  case Rem:
    return b.rem(x, y);
  case Pow:
    return isa<FloatType>(x.getType()) ? b.create<math::PowFOp>(x, y) : raiseInteger(b, x, y);
  case Max:
    return b.max(x, y);
  case Min:
    return b.min(x, y);
  case Mod:
    return floorMod(b, x, y);
  case And:
    return b.both(x, y);
  case Or:
    return b.either(x, y);
  case Xor:
    return b.create<arith::XOrIOp>(x, y);
  case Shl:
    return b.create<arith::ShLIOp>(x, y);
  case Shr:
    return b.create<arith::ShRUIOp>(x, y);
  }
  llvm_unreachable("unknown kind");
}

Value lower(Emitter &emit, graph::BinaryOp op) {
  return emit.result([&](Body &b) {
    Value x = b.load(op.getLhs());
    if (op.getKind() == graph::BinaryKind::Pow)
      if (std::optional<double> exponent = getUniformValue(op.getRhs()))
        if (Value power = raiseCheaply(b, x, *exponent))
          return power;
    return applyBinary(b, op.getKind(), x, b.load(op.getRhs()));
  });
}

Value lower(Emitter &emit, graph::CompareOp op) {
  return emit.result([&](Body &b) {
    Value x = b.load(op.getLhs());
    return b.compare(op.getPredicate(), x, b.load(op.getRhs()));
  });
}

Value lower(Emitter &emit, graph::SelectOp op) {
  return emit.result([&](Body &b) {
    Value condition = b.load(op.getCondition());
    Value onTrue = b.load(op.getOnTrue());
    return b.select(condition, onTrue, b.load(op.getOnFalse()));
  });
}

Value lower(Emitter &emit, graph::CastOp op) { return emit.round(op.getInput()); }

Value lower(Emitter &emit, graph::BitcastOp op) {
  return emit.result([&](Body &b) {
    return b.create<arith::BitcastOp>(getElementType(op), b.read(op.getInput(), b.axes()));
  });
}

Value lower(Emitter &emit, graph::ScaleShiftOp op) {
  return emit.result([&](Body &b) {
    Value x = b.load(op.getInput());
    Value scaled = b.mul(x, b.convert(b.load(op.getScale()), x.getType()));
    return b.add(scaled, b.convert(b.load(op.getShift()), x.getType()));
  });
}

Value lower(Emitter &emit, graph::IotaOp) {
  return emit.result([](Body &b) { return b.create<te::IndexOp>(b.axis(0)); });
}

Value lower(Emitter &emit, graph::BoundOp op) {
  return emit.result([&](Body &b) {
    Value index = b.convert(b.load(op.getInput()), getElementType(op));
    return b.create<te::BoundOp>(index.getType(), index, static_cast<uint64_t>(op.getExtent()));
  });
}

} // namespace weft::lowering

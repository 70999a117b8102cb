// The coefficients are minimax fits of the relative error, by Lawson's reweighted least squares.
// They are listed from the constant term up.

#include "Functions.h"

#include <numbers>

using namespace mlir;

namespace weft::cpu {
namespace {

using arith::CmpFPredicate;

Value evaluatePolynomial(Arithmetic &b, Value x, ArrayRef<float> coefficients) {
  Value sum = b.f32(coefficients.back());
  for (float coefficient : llvm::reverse(coefficients.drop_back()))
    sum = b.multiplyAdd(sum, x, b.f32(coefficient));
  return sum;
}

constexpr int kMantissaBits = 23, kExponentBias = 127;

/// exp(x) as `fraction` * 2^n. The low bits of `exponent` hold n plus the bias asked for.
struct Power {
  Value fraction, exponent;
};

Power splitExp(Arithmetic &b, Value x, int bias) {
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
  Value rounder = b.f32(static_cast<float>((3 << (kMantissaBits - 1)) + bias));
  Value rounded = b.multiplyAdd(x, b.f32(std::numbers::log2e_v<float>), rounder);
  Value n = b.apply<arith::SubFOp>(rounded, rounder);
  // ln 2 comes in two parts, the first so short that its product with n is exact.
  constexpr float kHigh = 0x1.62ep-1F, kLow = std::numbers::ln2 - kHigh;
  Value rest = b.multiplyAdd(n, b.f32(-kHigh), x);
  rest = b.multiplyAdd(n, b.f32(-kLow), rest);
  return {evaluatePolynomial(
              b, rest,
              {1, 1, 0.499999931F, 0.166665148F, 0.0416684568F, 0.00836941893F, 0.00138131446F}),
          b.convert<arith::BitcastOp>(rounded, b.getI32Type())};
}

/// 2^(n - 127), where n is the low 9 bits of `exponent`.
Value getPowerOfTwo(Arithmetic &b, Value exponent) {
  Value bits = b.apply<arith::ShLIOp>(exponent, b.integer(exponent, kMantissaBits));
  return b.convert<arith::BitcastOp>(bits, b.getF32Type());
}

Value scale(Arithmetic &b, Value x, Value exponent) {
  return b.apply<arith::MulFOp>(x, getPowerOfTwo(b, exponent));
}

/// x P(x^2) / Q(x^2) up to `limit`, from where the function rounds to 1.
Value buildOddSigmoid(Arithmetic &b, Value x, float limit, ArrayRef<float> p, ArrayRef<float> q) {
  Value square = b.apply<arith::MulFOp>(x, x);
  Value numerator = b.apply<arith::MulFOp>(evaluatePolynomial(b, square, p), x);
  Value ratio = b.apply<arith::DivFOp>(numerator, evaluatePolynomial(b, square, q));
  Value isFar = b.compare(CmpFPredicate::OGT, square, b.f32(limit * limit));
  return lowerTo(b, raiseTo(b, b.select(isFar, x, ratio), -1), 1);
}

} // namespace

Value raiseTo(Arithmetic &b, Value x, float least) {
  Value limit = b.spread(b.f32(least), countLanes(x));
  return b.select(b.compare(CmpFPredicate::OGT, limit, x), limit, x);
}

Value lowerTo(Arithmetic &b, Value x, float most) {
  Value limit = b.spread(b.f32(most), countLanes(x));
  return b.select(b.compare(CmpFPredicate::OLT, limit, x), limit, x);
}

Value buildExp(Arithmetic &b, Value x) {
  // n runs from -150 to 128, which one exponent field cannot hold. So each half of it has one.
  auto [fraction, exponent] = splitExp(b, lowerTo(b, raiseTo(b, x, -104), 89), 2 * kExponentBias);
  Value half = b.apply<arith::ShRUIOp>(exponent, b.integer(exponent, 1));
  Value halfway = scale(b, fraction, half);
  return scale(b, halfway, b.apply<arith::SubIOp>(exponent, half));
}

Value buildExpOfNegative(Arithmetic &b, Value x) {
  // At -88, n is -127, and the exponent field of 0 makes the scale 0.
  auto [fraction, exponent] = splitExp(b, raiseTo(b, x, -88), kExponentBias);
  return scale(b, fraction, exponent);
}

Value buildSigmoidDivisor(Arithmetic &b, Value x) {
  // At 89, n is 128, and the exponent field of 255 makes the scale infinite.
  Value negated = b.create<arith::NegFOp>(lowerTo(b, raiseTo(b, x, -89), 88));
  auto [fraction, exponent] = splitExp(b, negated, kExponentBias);
  return b.multiplyAdd(fraction, getPowerOfTwo(b, exponent), b.f32(1));
}

Value buildErf(Arithmetic &b, Value x) {
  return buildOddSigmoid(
      b, x, 3.92F,
      {1.12837911F, 0.190407038F, 0.052748803F, 0.00376564288F, 2.84883543e-4F, 2.0500861e-6F},
      {1, 0.502076566F, 0.114109352F, 0.0149692679F, 0.00116254226F, 3.80917445e-5F});
}

Value buildTanh(Arithmetic &b, Value x) {
  return buildOddSigmoid(b, x, 9.02F,
                         {1, 0.133797199F, 0.00349403592F, 2.0583504e-5F, 1.33190996e-8F},
                         {1, 0.467130333F, 0.0258710794F, 3.28309514e-4F, 7.76203137e-7F});
}

} // namespace weft::cpu

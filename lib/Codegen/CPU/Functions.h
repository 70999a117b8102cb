// The f32 functions that models spend their time in, as straight-line vector code. Each propagates
// NaN, and is exact at zero and at the infinities.
#pragma once

#include "Arithmetic.h"

namespace weft::cpu {

/// One instruction each. They leave a zero's sign as it is.
Value raiseTo(Arithmetic &b, Value x, float least);
Value lowerTo(Arithmetic &b, Value x, float most);

/// Within 2 ulp, down to the denormals.
Value buildExp(Arithmetic &b, Value x);
/// The same for x <= 0, in fewer steps, but 0 below 2^-126. That suits a softmax, whose greatest
/// term is 1.
Value buildExpOfNegative(Arithmetic &b, Value x);
/// 1 + exp(-x), which a sigmoid divides by. It is infinite from 2^127.5.
Value buildSigmoidDivisor(Arithmetic &b, Value x);

/// Within 4e-7 of the result, and never outside [-1, 1].
Value buildErf(Arithmetic &b, Value x);
Value buildTanh(Arithmetic &b, Value x);

} // namespace weft::cpu

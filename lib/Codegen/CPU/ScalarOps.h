// The `arith` and `math` ops of `te` bodies, with the meaning that the reference interpreter gives
// them.
//
// Registers hold an f16 or a bf16 as the f32 that equals it. Memory holds a boolean as a byte.
#pragma once

#include "Arithmetic.h"

namespace weft::cpu {

Type getRegisterType(Type element);
Type getMemoryType(Type element);

/// Between a value of type `element` as memory holds it, and as registers do.
Value decode(Arithmetic &b, Value stored, Type element);
Value encode(Arithmetic &b, Value value, Type element);

Value buildConstant(Arithmetic &b, mlir::TypedAttr value);

/// Does what `op` does, to `operands`.
Value buildScalarOp(Arithmetic &b, mlir::Operation *op, mlir::ValueRange operands);

} // namespace weft::cpu

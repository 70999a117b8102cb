// Builds arithmetic on values that are either vectors, or scalars that all lanes share.
//
// A value stays a scalar until it meets a vector, so what is the same in every lane is computed
// once.
#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace weft::cpu {

using mlir::Type;
using mlir::Value;
using Values = llvm::SmallVector<Value>;

/// 1 for a scalar.
int64_t countLanes(Value value);
Type getElementType(Value value);
/// `element` itself if there is one lane.
Type getVectorType(Type element, int64_t lanes);

class Arithmetic : public mlir::ImplicitLocOpBuilder {
public:
  explicit Arithmetic(mlir::MLIRContext *context)
      : ImplicitLocOpBuilder(mlir::UnknownLoc::get(context), context) {}

  Value constant(mlir::TypedAttr value) { return create<mlir::arith::ConstantOp>(value); }
  /// Scalars with the elements of `like`.
  Value real(Value like, double value);
  Value integer(Value like, int64_t value);
  Value i64(int64_t value) { return constant(getI64IntegerAttr(value)); }
  Value f32(float value) { return constant(getF32FloatAttr(value)); }

  /// `value` as a vector, which it may be already.
  Value spread(Value value, int64_t lanes);
  /// Spreads each of `values` to the lanes of the widest.
  Values spreadAlike(mlir::ValueRange values);
  /// Chooses lanes of `a` and then `b`, which have one type.
  Value shuffle(Value a, Value b, llvm::ArrayRef<int64_t> choices);
  Value slice(Value vector, int64_t first, int64_t lanes);
  /// The `count` lanes of `value`, and then `fill` until there are `lanes`.
  Value widen(Value value, int64_t count, int64_t lanes, Value fill);
  /// Exchanges the rows and lanes of a square whose side is a power of two.
  Values transpose(Values rows);

  template <typename Op>
  Value apply(Value a, Value b) {
    Values both = spreadAlike({a, b});
    return create<Op>(both[0], both[1]);
  }
  template <typename Op>
  Value convert(Value value, Type element) {
    return create<Op>(getVectorType(element, countLanes(value)), value);
  }
  Value compare(mlir::arith::CmpFPredicate predicate, Value a, Value b);
  Value compare(mlir::arith::CmpIPredicate predicate, Value a, Value b);
  Value select(Value condition, Value ifTrue, Value ifFalse);
  /// a * b + c, in one instruction if the processor has it.
  Value multiplyAdd(Value a, Value b, Value c);
  /// Whether any lane of `mask` holds.
  Value any(Value mask);
};

} // namespace weft::cpu

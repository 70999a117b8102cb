// A vocabulary for writing `te.compute`s, so that a lowering reads like its formula.
#pragma once

#include "dialects/Graph/Graph.h"
#include "dialects/TE/TE.h"

namespace weft::lowering {

using graph::getElementType;
using graph::getRank;
using graph::getShape;
using graph::Shape;
using graph::ShapeRef;
using mlir::AffineExpr;
using mlir::Type;
using mlir::Value;

/// The type that arithmetic on `type` is done in: f32 for 16-bit floats, and otherwise `type`.
Type getArithmeticType(Type type);

/// Emits the scalar ops of a region. Arithmetic picks the float or the integer op by type.
class Body {
public:
  Body(mlir::OpBuilder &builder, mlir::Location loc, unsigned rank, bool isUnsigned)
      : builder(builder), loc(loc), rank(rank), isUnsigned(isUnsigned) {}

  template <typename Op, typename... Arguments>
  Value create(const Arguments &...arguments) {
    return Op::create(builder, loc, arguments...);
  }

  AffineExpr axis(unsigned position) const { return builder.getAffineDimExpr(position); }
  IndexVector axes(unsigned count, unsigned first = 0) const;
  /// The axes of the result.
  IndexVector axes() const { return axes(rank); }
  AffineExpr index(int64_t value) const { return builder.getAffineConstantExpr(value); }
  AffineExpr symbol(unsigned position) const { return builder.getAffineSymbolExpr(position); }

  Value read(Value tensor, Indices indices, mlir::ValueRange symbols = {});
  /// Gives `otherwise` where an expression of `guard` is negative.
  Value readIf(Value tensor, Indices indices, Indices guard, Value otherwise);
  /// The element of `tensor` that broadcasts to `indices`.
  Value readBroadcast(Value tensor, Indices indices);
  /// The element of `tensor` that broadcasts to this point, in its arithmetic type.
  Value load(Value tensor) { return widen(readBroadcast(tensor, axes())); }

  Value constant(mlir::TypedAttr value);
  Value constant(Type type, double value);
  /// A constant of the type that `other` has.
  Value like(Value other, double value) { return constant(other.getType(), value); }

  /// Converts as `graph.cast` does.
  Value convert(Value x, Type type);
  Value widen(Value x) { return convert(x, getArithmeticType(x.getType())); }

  Value add(Value x, Value y);
  Value sub(Value x, Value y);
  Value mul(Value x, Value y);
  Value div(Value x, Value y);
  Value rem(Value x, Value y);
  Value max(Value x, Value y);
  Value min(Value x, Value y);
  Value neg(Value x);
  Value compare(graph::Predicate predicate, Value x, Value y);
  Value isNegative(Value x) { return compare(graph::Predicate::Lt, x, like(x, 0)); }
  Value select(Value condition, Value x, Value y);
  Value both(Value x, Value y);
  Value either(Value x, Value y);
  Value combine(te::Combiner combiner, Value x, Value y);
  /// Turns unsigned order into the signed order that `te`'s combiners have, and back.
  Value flipTopBit(Value x);

  /// An i64.
  Value integer(int64_t value) { return constant(builder.getI64IntegerAttr(value)); }
  Value valueOf(AffineExpr expr) { return create<te::IndexOp>(expr); }
  /// The index in [0, `extent`) that is nearest to the i64 `x`, for use as a symbol.
  Value clampIndex(Value x, int64_t extent);

private:
  template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
  Value arithmetic(Value x, Value y);

  mlir::OpBuilder &builder;
  mlir::Location loc;
  unsigned rank;
  bool isUnsigned;
};

using Formula = llvm::function_ref<Value(Body &)>;

/// Emits the `te.compute`s that stand for one `graph` op, before it and with its location.
class Emitter {
public:
  explicit Emitter(mlir::Operation *op);

  Value map(ShapeRef shape, Formula element);
  /// The axes after `shape`'s run over `extents`.
  Value reduce(ShapeRef shape, ShapeRef extents, te::Combiner combiner, Formula element);
  /// A map that has the op's own type: the element is rounded to it.
  Value result(Formula element);
  /// `tensor`, which has the op's shape, with the op's element type.
  Value round(Value tensor);

  mlir::OpBuilder builder;
  mlir::Location loc;
  mlir::RankedTensorType type;
  bool isUnsigned;
};

} // namespace weft::lowering

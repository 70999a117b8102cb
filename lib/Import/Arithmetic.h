// Operators on tensors, so that an importer reads like the formula in ONNX's specification.
// Operands broadcast, and a number takes the type of the tensor beside it.
#pragma once

#include "Builder.h"

namespace weft::importer {

/// A tensor, or a number.
class Operand {
public:
  Operand(Tensor tensor) : tensor(tensor) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number(static_cast<double>(number)) {}

  /// One of the two must be a tensor.
  Tensor beside(const Operand &other) const {
    return tensor ? tensor : other.tensor.builder->scalar(other.tensor.type, number);
  }

private:
  Tensor tensor;
  double number = 0;
};

inline Tensor apply(BinaryKind kind, Operand x, Operand y) {
  Tensor lhs = x.beside(y);
  return lhs.builder->binary(kind, lhs, y.beside(x));
}

inline Tensor apply(Predicate predicate, Operand x, Operand y) {
  Tensor lhs = x.beside(y);
  return lhs.builder->compare(predicate, lhs, y.beside(x));
}

inline Tensor apply(UnaryKind kind, Tensor x) { return x.builder->unary(kind, x); }

inline Tensor operator+(Operand x, Operand y) { return apply(BinaryKind::Add, x, y); }
inline Tensor operator-(Operand x, Operand y) { return apply(BinaryKind::Sub, x, y); }
inline Tensor operator*(Operand x, Operand y) { return apply(BinaryKind::Mul, x, y); }
inline Tensor operator/(Operand x, Operand y) { return apply(BinaryKind::Div, x, y); }
/// Of integers, with the divisor's sign.
inline Tensor operator%(Operand x, Operand y) { return apply(BinaryKind::Mod, x, y); }
inline Tensor operator&(Operand x, Operand y) { return apply(BinaryKind::And, x, y); }
inline Tensor operator|(Operand x, Operand y) { return apply(BinaryKind::Or, x, y); }
inline Tensor operator^(Operand x, Operand y) { return apply(BinaryKind::Xor, x, y); }
inline Tensor operator~(Tensor x) { return apply(UnaryKind::Not, x); }
inline Tensor operator<(Operand x, Operand y) { return apply(Predicate::Lt, x, y); }
inline Tensor operator<=(Operand x, Operand y) { return apply(Predicate::Le, x, y); }
inline Tensor operator>(Operand x, Operand y) { return apply(Predicate::Gt, x, y); }
inline Tensor operator>=(Operand x, Operand y) { return apply(Predicate::Ge, x, y); }
inline Tensor equal(Operand x, Operand y) { return apply(Predicate::Eq, x, y); }
inline Tensor isNaN(Tensor x) { return apply(Predicate::Ne, x, x); }

inline Tensor minimum(Operand x, Operand y) { return apply(BinaryKind::Min, x, y); }
inline Tensor maximum(Operand x, Operand y) { return apply(BinaryKind::Max, x, y); }
inline Tensor power(Operand x, Operand y) { return apply(BinaryKind::Pow, x, y); }
inline Tensor clamp(Tensor x, Operand least, Operand most) {
  return minimum(maximum(x, least), most);
}

inline Tensor where(Tensor condition, Operand x, Operand y) {
  Tensor onTrue = x.beside(y);
  return condition.builder->select(condition, onTrue, y.beside(x));
}

/// For an optional bias.
inline Tensor plusAny(Tensor x, Tensor addend) { return addend ? x + addend : x; }

} // namespace weft::importer

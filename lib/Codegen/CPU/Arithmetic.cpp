#include "Arithmetic.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::cpu {

int64_t countLanes(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getNumElements() : 1;
}

Type getElementType(Value value) { return getElementTypeOrSelf(value.getType()); }

Type getVectorType(Type element, int64_t lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

Value Arithmetic::real(Value like, double value) {
  return constant(getFloatAttr(getElementType(like), value));
}

Value Arithmetic::integer(Value like, int64_t value) {
  Type type = getElementType(like);
  return constant(getIntegerAttr(
      type, APInt(type.getIntOrFloatBitWidth(), value, /*isSigned=*/true, /*implicitTrunc=*/true)));
}

Value Arithmetic::spread(Value value, int64_t lanes) {
  if (countLanes(value) == lanes)
    return value;
  assert(countLanes(value) == 1 && "vectors of two lengths meet");
  return create<vector::SplatOp>(getVectorType(value.getType(), lanes), value);
}

Values Arithmetic::spreadAlike(ValueRange values) {
  int64_t lanes = 1;
  for (Value value : values)
    lanes = std::max(lanes, countLanes(value));
  return llvm::map_to_vector(values, [&](Value value) { return spread(value, lanes); });
}

Value Arithmetic::shuffle(Value a, Value b, ArrayRef<int64_t> choices) {
  return create<vector::ShuffleOp>(a, b, choices);
}

Value Arithmetic::slice(Value vector, int64_t first, int64_t lanes) {
  if (countLanes(vector) == 1)
    return vector;
  if (lanes == 1)
    return create<vector::ExtractOp>(vector, first);
  return shuffle(vector, vector, llvm::to_vector(llvm::seq(first, first + lanes)));
}

Value Arithmetic::widen(Value value, int64_t count, int64_t lanes, Value fill) {
  if (count == lanes)
    return spread(value, lanes);
  // A shuffle takes only vectors.
  int64_t width = std::max<int64_t>(count, 2);
  auto choices = llvm::map_to_vector(llvm::seq(lanes),
                                     [&](int64_t lane) { return lane < count ? lane : width; });
  Value own = spread(value, width);
  return shuffle(own, spread(fill, width), choices);
}

Values Arithmetic::transpose(Values rows) {
  // Interleaving row i with row i + side / 2 rotates the bits of (row, lane) by one place.
  int64_t side = std::ssize(rows), half = side / 2;
  for (int64_t done = 1; done < side; done *= 2) {
    Values next;
    for (int64_t row : llvm::seq(side)) {
      auto choices = llvm::map_to_vector(llvm::seq(side), [&](int64_t lane) {
        return row % 2 * half + lane / 2 + lane % 2 * side;
      });
      next.push_back(shuffle(rows[row / 2], rows[row / 2 + half], choices));
    }
    rows = next;
  }
  return rows;
}

Value Arithmetic::compare(arith::CmpFPredicate predicate, Value a, Value b) {
  Values both = spreadAlike({a, b});
  return create<arith::CmpFOp>(predicate, both[0], both[1]);
}

Value Arithmetic::compare(arith::CmpIPredicate predicate, Value a, Value b) {
  Values both = spreadAlike({a, b});
  return create<arith::CmpIOp>(predicate, both[0], both[1]);
}

Value Arithmetic::select(Value condition, Value ifTrue, Value ifFalse) {
  Values all = spreadAlike({condition, ifTrue, ifFalse});
  return create<arith::SelectOp>(countLanes(condition) == 1 ? condition : all[0], all[1], all[2]);
}

Value Arithmetic::multiplyAdd(Value a, Value b, Value c) {
  Values all = spreadAlike({a, b, c});
  if (countLanes(all[0]) > 1)
    return create<vector::FMAOp>(all[0], all[1], all[2]);
  auto fuses = arith::FastMathFlags::contract;
  return create<arith::AddFOp>(create<arith::MulFOp>(a, b, fuses), c, fuses);
}

Value Arithmetic::any(Value mask) {
  if (countLanes(mask) == 1)
    return mask;
  return create<vector::ReductionOp>(vector::CombiningKind::OR, mask);
}

} // namespace weft::cpu

#include "weft/Analysis/Contraction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "weft/Analysis/Access.h"

using namespace mlir;

namespace weft {

std::optional<Contraction> Contraction::match(te::ComputeOp op) {
  if (op.getSimpleCombiner() != te::Combiner::Add)
    return std::nullopt;
  auto product = op.getYielded().front().getDefiningOp<arith::MulFOp>();
  if (!product || !product.getType().isF32())
    return std::nullopt;

  Contraction result{.op = op, .lhs = product.getLhs(), .rhs = product.getRhs()};
  auto lhs = result.lhs.getDefiningOp<arith::ExtFOp>();
  auto rhs = result.rhs.getDefiningOp<arith::ExtFOp>();
  if (lhs && rhs && lhs.getIn().getType() == rhs.getIn().getType()) {
    result.lhs = lhs.getIn();
    result.rhs = rhs.getIn();
  }

  llvm::SmallBitVector inLhs = getAxesUsed(result.lhs), inRhs = getAxesUsed(result.rhs);
  for (unsigned axis : llvm::seq<unsigned>(inLhs.size())) {
    if (axis >= op.getShape().size())
      result.k.push_back(axis);
    else if (!inRhs[axis])
      result.m.push_back(axis);
    else
      (inLhs[axis] ? result.batch : result.n).push_back(axis);
  }
  return result;
}

int64_t Contraction::getExtent(ArrayRef<unsigned> axes) const {
  SmallVector<int64_t> domain = te::ComputeOp(op).getDomain();
  int64_t extent = 1;
  for (unsigned axis : axes)
    extent *= domain[axis];
  return extent;
}

bool Contraction::isWorthTiling() const {
  auto [shorter, longer] = std::minmax({getExtent(m), getExtent(n)});
  return shorter >= 4 && longer >= 8;
}

constexpr int64_t kShortestSide = 8;

bool Contraction::suitsTensorCores() const {
  return std::min({getExtent(m), getExtent(n), getExtent(k)}) >= kShortestSide;
}

Value Contraction::getLargeMatrix() const {
  constexpr int64_t kFewestElements = 1 << 16;
  int64_t side = std::max(getExtent(m), getExtent(n));
  if (std::min(side, getExtent(k)) < kShortestSide ||
      getExtent(batch) * side * getExtent(k) < kFewestElements)
    return nullptr;
  return side == getExtent(n) ? rhs : lhs;
}

void Contraction::transpose() {
  std::swap(lhs, rhs);
  std::swap(m, n);
}

Value getUnwidened(Value factor) {
  auto widening = factor.getDefiningOp<arith::ExtFOp>();
  return widening && isa<Float16Type, BFloat16Type>(widening.getIn().getType()) ? widening.getIn()
                                                                                : factor;
}

te::ReadOp getPlainRead(Value operand) {
  if (auto rounding = operand.getDefiningOp<arith::TruncFOp>();
      rounding && operand.getType().isTF32() && rounding.getIn().getType().isF32())
    operand = rounding.getIn();
  auto read = operand.getDefiningOp<te::ReadOp>();
  if (read && read.getOtherwise() && !matchPattern(read.getOtherwise(), m_AnyZeroFloat()))
    return nullptr;
  return read;
}

} // namespace weft

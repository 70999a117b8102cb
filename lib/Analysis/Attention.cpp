#include "weft/Analysis/Attention.h"

#include "dialects/TE/Combiners.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"
#include "weft/Analysis/Access.h"

using namespace mlir;

namespace weft {

te::ComputeOp buildOnlineSoftmax(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape,
                                 int64_t keys) {
  Type f32 = builder.getF32Type();
  TypedAttr masked = te::getIdentity(te::Combiner::Max, f32), zero = builder.getZeroAttr(f32);
  auto op =
      te::ComputeOp::create(builder, loc, SmallVector<Type>(3, RankedTensorType::get(shape, f32)),
                            ArrayRef(keys), builder.getArrayAttr({masked, zero, zero}));
  op.getElement().emplaceBlock();

  OpBuilder inside(builder.getContext());
  Block *combiner = inside.createBlock(&op.getCombiner(), {}, SmallVector<Type>(6, f32),
                                       SmallVector<Location>(6, loc));
  ValueRange a = combiner->getArguments().take_front(3), b = combiner->getArguments().take_back(3);
  Value greatest = arith::MaximumFOp::create(inside, loc, a[0], b[0]);
  Value isMasked = arith::CmpFOp::create(inside, loc, arith::CmpFPredicate::OEQ, greatest,
                                         arith::ConstantOp::create(inside, loc, masked));
  Value shift = arith::SelectOp::create(inside, loc, isMasked,
                                        arith::ConstantOp::create(inside, loc, zero), greatest);
  auto getFactor = [&](Value own) -> Value {
    return math::ExpOp::create(inside, loc, arith::SubFOp::create(inside, loc, own, shift));
  };
  Value factorA = getFactor(a[0]), factorB = getFactor(b[0]);
  auto add = [&](unsigned i) -> Value {
    Value first = arith::MulFOp::create(inside, loc, a[i], factorA);
    return arith::AddFOp::create(inside, loc, first,
                                 arith::MulFOp::create(inside, loc, b[i], factorB));
  };
  te::YieldOp::create(inside, loc, ValueRange{greatest, add(1), add(2)});
  return op;
}

static bool isOnlineSoftmax(te::ComputeOp op) {
  if (op.getNumResults() != 3 || op.getShape().size() != 3 || op.getReductionExtents().size() != 1)
    return false;
  OpBuilder builder(op.getContext());
  OwningOpRef<te::ComputeOp> model = buildOnlineSoftmax(builder, op.getLoc(), {}, 1);
  return op.getIdentitiesAttr() == model->getIdentitiesAttr() &&
         OperationEquivalence::isRegionEquivalentTo(&op.getCombiner(), &model->getCombiner(),
                                                    OperationEquivalence::IgnoreLocations) &&
         matchPattern(op.getYielded()[1], m_OneFloat());
}

/// The op whose one result `read` alone takes, all of it, at [batch, M, `keyAxis`].
static te::ComputeOp getPrivateSource(te::ReadOp read, unsigned keyAxis) {
  auto source = read ? read.getSource().getDefiningOp<te::ComputeOp>() : nullptr;
  if (!source || source.getNumResults() != 1 || !source->hasOneUse() || !read.getGuard().empty())
    return nullptr;
  SmallVector<int64_t> domain = read.getParentOp().getDomain();
  IndexVector point = getAxes(read.getContext(), 2);
  point.push_back(getAffineDimExpr(keyAxis, read.getContext()));
  IndexSimplifier simplifier(domain);
  bool linesUp = source.getShape() == ArrayRef({domain[0], domain[1], domain[keyAxis]}) &&
                 simplifier.simplify(read.getIndices()) == simplifier.simplify(point);
  return linesUp ? source : nullptr;
}

/// Both products take one multiplier: a narrow one if all three operands are widened from one type,
/// and otherwise that for f32.
static void chooseOperands(Attention &attention) {
  Contraction &products = attention.products;
  auto widened = attention.values.getDefiningOp<arith::ExtFOp>();
  if (widened && widened.getIn().getType() == products.lhs.getType()) {
    attention.values = widened.getIn();
    return;
  }
  auto multiply = products.op.getYielded().front().getDefiningOp<arith::MulFOp>();
  products.lhs = multiply.getLhs();
  products.rhs = multiply.getRhs();
}

bool Attention::fitsOnChip(Type type, int64_t depth, int64_t n) {
  constexpr int64_t kLongestHead = 128;
  return (type.isF16() || type.isBF16() || type.isTF32() || type.isF32()) &&
         std::max(depth, n) <= kLongestHead;
}

std::optional<Attention> Attention::match(te::ComputeOp online) {
  if (!isOnlineSoftmax(online))
    return std::nullopt;
  te::ComputeOp scores = getPrivateSource(online.getYielded()[0].getDefiningOp<te::ReadOp>(), K);
  if (!scores || scores.isReduction() || getAxesUsed(online.getYielded()[2])[M])
    return std::nullopt;

  for (te::ReadOp read : scores.getReads()) {
    te::ComputeOp source = getPrivateSource(read, N);
    std::optional<Contraction> products = source ? Contraction::match(source) : std::nullopt;
    if (!products || products->k.size() != 1 || getAxesUsed(products->lhs)[N] ||
        getAxesUsed(products->rhs)[M])
      continue;
    Attention attention{*products, scores, online, online.getYielded()[2]};
    chooseOperands(attention);
    if (fitsOnChip(attention.values.getType(), products->getExtent(products->k),
                   online.getShape()[N]))
      return attention;
  }
  return std::nullopt;
}

std::optional<Attention> Attention::match(Block &stage) {
  auto ops = stage.getOps<te::ComputeOp>();
  return llvm::hasNItemsOrMore(ops, 3) ? match(*std::next(ops.begin(), 2)) : std::nullopt;
}

} // namespace weft

// A product checks its operand's guard once for each run of channels. An image has three, so its
// first convolution would do little but check. It reads a padded copy instead:
//
//   te.read %x[d4, d2 + d5 - 1] if [d2 + d5 - 1, 224 - d2 - d5] else %zero : memref<3x224xf32>
//     ->  te.read %padded[d4, d2 + d5] : memref<3x226xf32>

#include "lib/Planning/StageEdits.h"
#include "lib/Planning/StageQueries.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "weft/Planning/Passes.h"
#include "weft/Transforms/Bodies.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_PADOPERANDS
#include "weft/Planning/Passes.h.inc"

namespace {

bool hasShortRuns(te::ReadOp read, const Contraction &product) {
  constexpr int64_t kShortestRun = 8;
  auto isUnguarded = [&](unsigned axis) {
    return llvm::none_of(read.getGuard(), [&](AffineExpr e) { return e.isFunctionOfDim(axis); });
  };
  auto unguarded = llvm::filter_to_vector(product.k, isUnguarded);
  return unguarded.size() < product.k.size() && product.getExtent(unguarded) < kShortestRun;
}

/// `condition` in terms of `element`, the indices that `read` takes, if it limits one of them.
std::optional<AffineExpr> restate(AffineExpr condition, te::ReadOp read, Indices element) {
  IndexSimplifier simplifier(read.getParentOp().getDomain());
  for (auto [index, own] : llvm::zip_equal(read.getIndices(), element))
    for (int64_t sign : {1, -1})
      if (AffineExpr rest = simplifier.simplify(condition - index * sign);
          isa<AffineConstantExpr>(rest))
        return own * sign + rest;
  return std::nullopt;
}

void pad(te::ReadOp read, plan::StageOp stage) {
  MLIRContext *context = read.getContext();
  IndexSimplifier simplifier(read.getParentOp().getDomain());
  SmallVector<int64_t> shape;
  IndexVector element, shifted, guard;
  for (AffineExpr index : read.getIndices()) {
    auto [least, most] = simplifier.getRange(index);
    element.push_back(getAffineDimExpr(shape.size(), context) + least);
    shifted.push_back(simplifier.simplify(index - least));
    shape.push_back(most - least + 1);
  }
  for (AffineExpr condition : read.getGuard()) {
    std::optional<AffineExpr> restated = restate(condition, read, element);
    if (!restated)
      return;
    guard.push_back(*restated);
  }
  // An index may be out of bounds only where a condition says so.
  for (auto [index, extent] : llvm::zip_equal(element, read.getSourceType().getShape())) {
    guard.push_back(index);
    guard.push_back(extent - 1 - index);
  }

  OpBuilder builder(stage);
  Location loc = stage.getLoc();
  Value padded = plan::TemporaryOp::create(builder, loc, MemRefType::get(shape, read.getType()),
                                           /*zeroed=*/false, IntegerAttr());
  builder.setInsertionPointToEnd(buildEmptyStage(builder, loc).getBody());
  te::ComputeOp copy = te::buildMap(builder, loc, shape, [&](OpBuilder &body) {
    Value fill = body.clone(*read.getOtherwise().getDefiningOp())->getResult(0);
    return te::ReadOp::create(body, loc, read.getSource(), element, ValueRange(), guard, fill);
  });
  simplifyBody(copy);
  plan::StoreOp::create(builder, loc, copy.getResult(0), padded,
                        getIndicesAttr(context, getAxes(context, shape.size())));
  redirect(read, padded, shifted);
  read.removeGuardMapAttr();
  read.getOtherwiseMutable().clear();
}

struct PadOperandsPass : impl::PadOperandsBase<PadOperandsPass> {
  void runOnOperation() override {
    for (auto stage : getOperation().getOps<plan::StageOp>()) {
      std::optional<Contraction> product = getTiledContraction(stage);
      if (!product)
        continue;
      for (Value factor : {product->lhs, product->rhs})
        if (te::ReadOp read = getPlainRead(factor); read && !isWeight(read.getSource()) &&
                                                    read.getSymbols().empty() &&
                                                    hasShortRuns(read, *product))
          pad(read, stage);
    }
  }
};

} // namespace
} // namespace weft

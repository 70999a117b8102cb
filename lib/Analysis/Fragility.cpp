#include "weft/Analysis/Fragility.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "weft/Analysis/Contraction.h"

using namespace mlir;

namespace weft {

DenseSet<Value> findPositions(Block &block, const DenseSet<Value> &constants) {
  DenseSet<Value> positions;
  for (te::ComputeOp op : block.getOps<te::ComputeOp>()) {
    bool usesPositions = llvm::any_of(*op.getBody(), [](Operation &scalar) {
      return isa<arith::SIToFPOp, arith::UIToFPOp>(scalar) &&
             scalar.getOperand(0).getType().getIntOrFloatBitWidth() >= 32;
    });
    bool usesData = false;
    for (te::ReadOp read : op.getReads()) {
      if (positions.contains(read.getSource()))
        usesPositions = true;
      else if (isa<FloatType>(read.getType()))
        usesData |= !constants.contains(read.getSource()) || !read.getSymbols().empty();
    }
    std::optional<Contraction> contraction = Contraction::match(op);
    if (usesPositions && !usesData && !(contraction && contraction->suitsTensorCores()))
      positions.insert_range(op.getResults());
  }
  return positions;
}

static bool isSumOrProduct(Operation *op) {
  return isa<te::ReadOp, arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::MulFOp>(op);
}

DenseSet<Value> findAngles(Block &block) {
  DenseSet<Value> angles;
  auto takesAngle = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<te::YieldOp>(user)) {
      auto op = dyn_cast<te::ComputeOp>(user->getParentOp());
      return op && (!op.isReduction() || op.getSimpleCombiner() == te::Combiner::Add) &&
             angles.contains(op.getResult(use.getOperandNumber()));
    }
    return isa<math::SinOp, math::CosOp, math::TanOp>(user) ||
           ((isSumOrProduct(user) || isa<arith::DivFOp>(user)) &&
            angles.contains(user->getResult(0)));
  };
  auto visit = [&](Operation &op) {
    for (Value result : op.getResults())
      if (llvm::all_of(result.getUses(), takesAngle))
        angles.insert(result);
  };
  for (Operation &op : llvm::reverse(block))
    if (auto compute = dyn_cast<te::ComputeOp>(op)) {
      visit(op);
      llvm::for_each(llvm::reverse(*compute.getBody()), visit);
    }
  return angles;
}

DenseSet<Value> findHugeValues(Block &block, function_ref<bool(Value)> isHuge) {
  DenseSet<Value> huge;
  for (te::ComputeOp op : block.getOps<te::ComputeOp>()) {
    if (op.isReduction())
      continue;
    for (Operation &scalar : *op.getBody()) {
      bool spreads = isSumOrProduct(&scalar) || isa<arith::SelectOp>(scalar);
      // A huge bound makes nothing huge, but a rectifier passes on what is.
      bool passesOn = spreads || isa<arith::MaximumFOp, arith::MinimumFOp>(scalar);
      if (passesOn && llvm::any_of(scalar.getOperands(), [&](Value operand) {
            return operand.getDefiningOp<arith::ConstantOp>() ? spreads && isHuge(operand)
                                                              : huge.contains(operand);
          }))
        huge.insert(scalar.getResult(0));
    }
    for (auto [result, element] : llvm::zip_equal(op.getResults(), op.getYielded()))
      if (huge.contains(element))
        huge.insert(result);
  }
  return huge;
}

} // namespace weft

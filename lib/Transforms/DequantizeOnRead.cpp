// Keeps 8-bit weights in 8 bits. An expression of constants is evaluated when the bundle is
// written, which would store a dequantised weight as floats. So its readers take the expression
// over:
//
//   %w = te.compute { arith.sitofp (te.read %w8) * te.read %scale }
//   %y = te.compute reduce add { te.read %x * te.read %w }
//     ->  %y = te.compute reduce add { te.read %x * (arith.sitofp (te.read %w8) * te.read %scale) }
//
// A recurrence reads its weights at every step, and so keeps them as floats.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "weft/Analysis/Constants.h"
#include "weft/Transforms/Bodies.h"
#include "weft/Transforms/Passes.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_DEQUANTIZEONREAD
#include "weft/Transforms/Passes.h.inc"

namespace {

/// The constant maps that widen a large 8-bit tensor, directly or through others.
DenseSet<Value> findWidened(Block &block, const DenseSet<Value> &constants) {
  constexpr int64_t kFewestElements = 256, kMostOps = 256;
  // How many ops each takes, with those before it inlined.
  DenseMap<Value, int64_t> costs;
  for (te::ComputeOp op : block.getOps<te::ComputeOp>()) {
    if (op.isReduction() || op.getNumResults() != 1 || !constants.contains(op.getResult(0)) ||
        op.getYielded().front().getType().getIntOrFloatBitWidth() <= 8)
      continue;
    bool widens = false;
    int64_t cost = std::ssize(op.getBody()->getOperations());
    for (te::ReadOp read : op.getReads()) {
      // Zero points are 8-bit too, but are broadcast.
      int64_t count = read.getSourceType().getNumElements();
      widens |= costs.contains(read.getSource()) ||
                (read.getType().isInteger(8) && count >= kFewestElements &&
                 2 * count > ShapedType::getNumElements(op.getShape()));
      cost += costs.lookup(read.getSource());
    }
    if (widens && cost <= kMostOps)
      costs[op.getResult(0)] = cost;
  }
  return {llvm::from_range, llvm::make_first_range(costs)};
}

/// Makes `element`, which was computed just before `read`, obey the guard of `read`. `first` is the
/// first op of that computation.
Value applyGuard(OpBuilder &builder, te::ReadOp read, Operation *first, Value element) {
  Location loc = read.getLoc();
  for (Operation *op = first; op != read; op = op->getNextNode()) {
    auto inner = dyn_cast<te::ReadOp>(op);
    if (!inner)
      continue;
    IndexVector guard(read.getGuard());
    llvm::append_range(guard, inner.getGuard());
    inner.setGuardMapAttr(getIndicesAttr(read.getContext(), guard));
    if (OpBuilder before(inner); !inner.getOtherwise())
      inner.getOtherwiseMutable().assign(
          arith::ConstantOp::create(before, loc, before.getZeroAttr(inner.getType())));
  }
  Value zero = arith::ConstantOp::create(builder, loc, builder.getI64IntegerAttr(0));
  for (AffineExpr condition : read.getGuard()) {
    Value holds = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sge,
                                        te::IndexOp::create(builder, loc, condition), zero);
    element = arith::SelectOp::create(builder, loc, holds, element, read.getOtherwise());
  }
  return element;
}

/// A guarded read may lie outside its source, where an index from data could fault.
bool canInline(te::ReadOp read) {
  auto producer = read.getSource().getDefiningOp<te::ComputeOp>();
  return read.getGuard().empty() ||
         (read.getSymbols().empty() && producer.getBody()->getOps<te::BoundOp>().empty());
}

void inlineRead(te::ReadOp read) {
  OpBuilder builder(read);
  Operation *previous = read->getPrevNode();
  Value element = cloneBodyAt(builder, read.getSource().getDefiningOp<te::ComputeOp>(),
                              read.getIndices(), read.getSymbols())
                      .front();
  if (!read.getGuard().empty())
    element = applyGuard(builder, read,
                         previous ? previous->getNextNode() : &read->getBlock()->front(), element);
  read.replaceAllUsesWith(element);
  read.erase();
}

struct DequantizeOnReadPass : impl::DequantizeOnReadBase<DequantizeOnReadPass> {
  void runOnOperation() override {
    Block &block = getOperation().front();
    DenseSet<Value> constants = findConstantTensors(block), widened = findWidened(block, constants);
    if (widened.empty())
      return;
    auto isCandidate = [&](te::ReadOp read) {
      return widened.contains(read.getSource()) && canInline(read);
    };
    for (te::ComputeOp op : block.getOps<te::ComputeOp>())
      while (!constants.contains(op.getResult(0)) && llvm::any_of(op.getReads(), isCandidate)) {
        for (te::ReadOp read : llvm::filter_to_vector(op.getReads(), isCandidate))
          inlineRead(read);
        simplifyBody(op);
      }
    eraseUnusedTensors(block);
  }
};

} // namespace
} // namespace weft

// Puts `te` in the form that later passes assume: indices and bodies are simplified, every tensor
// is used, nothing reads an empty tensor, and a simple reduction has something to reduce.
//
//   te.compute [d0 = 8] reduce add [d1 = 1] { te.read %x[d0, d1] }
//     ->  te.compute [d0 = 8] { te.read %x[d0, 0] }

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "weft/Transforms/Bodies.h"
#include "weft/Transforms/Passes.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_SIMPLIFY
#include "weft/Transforms/Passes.h.inc"

namespace {

void dropReduction(te::ComputeOp op) {
  op.setReductionExtents({});
  op.removeIdentitiesAttr();
  op.getCombiner().getBlocks().clear();
}

void yieldConstants(te::ComputeOp op, ArrayRef<Attribute> values) {
  op.getElement().getBlocks().clear();
  OpBuilder builder(op.getContext());
  builder.createBlock(&op.getElement());
  auto constants = llvm::to_vector(llvm::map_range(values, [&](Attribute value) -> Value {
    return arith::ConstantOp::create(builder, op.getLoc(), cast<TypedAttr>(value));
  }));
  te::YieldOp::create(builder, op.getLoc(), constants);
  dropReduction(op);
}

void simplify(te::ComputeOp op) {
  if (llvm::is_contained(op.getShape(), 0)) {
    auto zeros = llvm::to_vector(llvm::map_range(op.getYielded(), [](Value value) -> Attribute {
      return Builder(value.getContext()).getZeroAttr(value.getType());
    }));
    return yieldConstants(op, zeros);
  }
  int64_t terms = ShapedType::getNumElements(op.getReductionExtents());
  if (terms == 0)
    return yieldConstants(op, op.getIdentitiesAttr().getValue());

  // This sets the axes of extent 1 to 0, so that a reduction over nothing else can go.
  simplifyBody(op);
  if (terms == 1 && op.getSimpleCombiner())
    dropReduction(op);
}

struct SimplifyPass : impl::SimplifyBase<SimplifyPass> {
  void runOnOperation() override {
    getOperation().walk(simplify);
    getOperation().walk([](te::RecurOp op) { eraseUnusedTensors(*op.getBody()); });
    eraseUnusedTensors(getOperation().front());
  }
};

} // namespace
} // namespace weft

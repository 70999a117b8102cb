// Turns a function of simplified `te` into a `plan.program` of stages that have no schedule yet.
//
// A tensor gets a buffer only if it is an output or another stage reads it. Constant expressions
// move to the top of the program unevaluated, and those that stages read become weights.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "weft/Analysis/Constants.h"
#include "weft/Analysis/Partition.h"
#include "weft/Planning/Passes.h"
#include "weft/Transforms/Bodies.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_FORMSTAGES
#include "weft/Planning/Passes.h.inc"

namespace {

MemRefType getBufferType(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  return MemRefType::get(type.getShape(), type.getElementType());
}

class ProgramBuilder {
public:
  explicit ProgramBuilder(func::FuncOp function)
      : function(function), constants(findConstantTensors(function.front())), builder(function) {}

  void build(bool fuse) {
    copyUncomputedResults();
    Block *body = builder.createBlock(
        &plan::ProgramOp::create(builder, function.getLoc(), IntegerAttr()).getRegion());
    declarePorts();

    SmallVector<te::ComputeOp> work;
    for (Operation &op : llvm::make_early_inc_range(function.front().without_terminator())) {
      if (constants.contains(op.getResult(0)))
        op.moveBefore(body, body->end());
      else if (getBufferType(op.getResult(0)).getNumElements() > 0)
        work.push_back(cast<te::ComputeOp>(op));
    }
    for (const StageGroup &group : partitionIntoStages(work, fuse))
      buildStage(group);
    function.erase();
    eraseUnusedTensors(*body);
  }

private:
  /// An output that is an input or a constant still has to be written.
  void copyUncomputedResults() {
    Operation *terminator = function.front().getTerminator();
    OpBuilder before(terminator);
    for (OpOperand &result : terminator->getOpOperands())
      if (isa<BlockArgument>(result.get()) || constants.contains(result.get()))
        result.set(buildCopy(before, result.get().getLoc(), result.get()).getResult(0));
  }

  void declarePorts() {
    for (BlockArgument input : function.getArguments())
      buffers[input].push_back(plan::InputOp::create(builder, input.getLoc(), getBufferType(input),
                                                     input.getArgNumber()));
    for (auto [port, output] : llvm::enumerate(function.front().getTerminator()->getOperands()))
      buffers[output].push_back(
          plan::OutputOp::create(builder, output.getLoc(), getBufferType(output), port));
  }

  void buildStage(const StageGroup &group) {
    auto locs = llvm::map_to_vector(group.prelude, [](te::ComputeOp op) { return op.getLoc(); });
    for (const StageMember &member : group.members)
      locs.push_back(member.op->getLoc());
    auto stage =
        plan::StageOp::create(builder, builder.getFusedLoc(locs), Attribute(),
                              plan::PlacementAttr(), Value(), Value(), /*recurrent=*/false);
    OpBuilder declarations(stage), inside(stage.getContext());
    inside.createBlock(&stage.getRegion());

    DenseMap<Value, Value> onChip;
    auto connect = [&](te::ComputeOp op, te::ComputeOp copy) {
      for (te::ReadOp read : copy.getReads()) {
        Value tensor = onChip.lookup(read.getSource());
        if (!tensor) {
          read.getSourceMutable().set(getBufferToRead(declarations, read.getSource()));
          continue;
        }
        IndexVector point = getAxes(op.getContext(), getBufferType(tensor).getRank());
        // An online softmax walks its scores along the axis that it reduces.
        if (group.kind == StageGroup::Kind::Attention && op.isReduction())
          point.back() = getAffineDimExpr(group.parallelRank, op.getContext());
        redirect(read, tensor, point);
      }
      for (auto [original, tensor] : llvm::zip_equal(op.getResults(), copy.getResults()))
        onChip[original] = tensor;
    };
    for (te::ComputeOp op : group.prelude)
      connect(op, cast<te::ComputeOp>(inside.clone(*op)));
    for (auto [op, place, rank] : group.members) {
      ArrayRef<int64_t> shape = ArrayRef(group.domain).take_front(rank);
      ArrayRef<int64_t> extents = ArrayRef(group.domain).drop_front(rank);
      connect(op, cloneOnDomain(inside, op, shape, op.isReduction() ? extents : ArrayRef<int64_t>(),
                                place));
    }

    for (auto [op, place, rank] : group.members) {
      auto indices =
          getIndicesAttr(op.getContext(), Indices(place).take_front(op.getShape().size()));
      for (Value tensor : op.getResults()) {
        bool readElsewhere = llvm::any_of(tensor.getUsers(), [&](Operation *user) {
          return isa<te::ReadOp>(user) && !onChip.contains(user->getParentOp()->getResult(0));
        });
        if (readElsewhere && !buffers.contains(tensor))
          buffers[tensor].push_back(plan::TemporaryOp::create(
              declarations, op.getLoc(), getBufferType(tensor), /*zeroed=*/false, IntegerAttr()));
        for (Value buffer : buffers.lookup(tensor))
          plan::StoreOp::create(inside, op.getLoc(), onChip[tensor], buffer, indices);
      }
    }
  }

  Value getBufferToRead(OpBuilder &declarations, Value tensor) {
    if (!buffers.contains(tensor)) {
      assert(constants.contains(tensor) && "an earlier stage should have stored it");
      buffers[tensor].push_back(
          plan::WeightOp::create(declarations, tensor.getLoc(), getBufferType(tensor), tensor));
    }
    return buffers[tensor].front();
  }

  func::FuncOp function;
  DenseSet<Value> constants;
  OpBuilder builder;
  /// A tensor has several buffers when it is several outputs.
  DenseMap<Value, SmallVector<Value, 1>> buffers;
};

struct FormStagesPass : impl::FormStagesBase<FormStagesPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : llvm::make_early_inc_range(getOperation().getOps<func::FuncOp>()))
      ProgramBuilder(function).build(fuse);
  }
};

} // namespace
} // namespace weft

#include "StageEdits.h"

#include "weft/Transforms/Bodies.h"

using namespace mlir;

namespace weft {

plan::StageOp buildEmptyStage(OpBuilder &builder, Location loc) {
  auto stage = plan::StageOp::create(builder, loc, Attribute(), plan::PlacementAttr(), Value(),
                                     Value(), /*recurrent=*/false);
  stage.getRegion().emplaceBlock();
  return stage;
}

static bool isInRecurrence(Operation *op) {
  return op->getParentOfType<plan::StageOp>().getRecurrent();
}

bool isMovable(plan::StageOp stage) {
  return llvm::none_of(stage.getStores(), [](plan::StoreOp store) {
    return llvm::any_of(store.getBuffer().getUsers(), [](Operation *user) {
      return isa<plan::StoreOp>(user) && isInRecurrence(user);
    });
  });
}

bool isMaps(plan::StageOp stage) {
  return llvm::none_of(stage.getComputes(), [](te::ComputeOp op) { return op.isReduction(); });
}

size_t getParallelRank(plan::StageOp stage) {
  size_t rank = stage.getDomain().size();
  for (te::ComputeOp op : stage.getComputes())
    rank = std::min(rank, op.getShape().size());
  return rank;
}

OwningOpRef<plan::StageOp> cloneOnDomain(plan::StageOp stage, ArrayRef<int64_t> extents,
                                         Indices point) {
  MLIRContext *context = stage.getContext();
  OpBuilder builder(context);
  plan::StageOp copy = buildEmptyStage(builder, stage.getLoc());
  builder.setInsertionPointToEnd(copy.getBody());

  DenseMap<Value, Value> tensors;
  size_t rank = getParallelRank(stage);
  for (te::ComputeOp op : stage.getComputes()) {
    SmallVector<int64_t> shape(extents);
    llvm::append_range(shape, op.getShape().drop_front(rank));
    te::ComputeOp clone = cloneOnDomain(builder, op, shape, op.getReductionExtents(), point);
    for (te::ReadOp read : clone.getReads())
      if (Value tensor = tensors.lookup(read.getSource()))
        redirect(read, tensor, getAxes(context, cast<ShapedType>(tensor.getType()).getRank()));
    for (auto [original, tensor] : llvm::zip_equal(op.getResults(), clone.getResults()))
      tensors[original] = tensor;
  }
  IndexSimplifier simplifier(copy.getDomain());
  for (plan::StoreOp store : stage.getStores())
    plan::StoreOp::create(
        builder, store.getLoc(), tensors.at(store.getValue()), store.getBuffer(),
        getIndicesAttr(context, simplifier.simplify(substitute(store.getIndices(), point))));
  return copy;
}

OwningOpRef<plan::StageOp> clonePart(plan::StageOp stage, unsigned axis, int64_t begin,
                                     int64_t end) {
  SmallVector<int64_t> extents = stage.getDomain();
  IndexVector point = getAxes(stage.getContext(), extents.size());
  extents.truncate(getParallelRank(stage));
  extents[axis] = end - begin;
  point[axis] = point[axis] + begin;
  return cloneOnDomain(stage, extents, point);
}

bool isRelocatable(plan::StoreOp store) {
  auto mergesAxes = [&](AffineExpr index) {
    return llvm::count_if(llvm::seq(store.getValue().getType().getRank()),
                          [&](int64_t axis) { return index.isFunctionOfDim(axis); }) > 1;
  };
  return store.getBuffer().getDefiningOp<plan::TemporaryOp>() && fillsBuffer(store) &&
         llvm::none_of(store.getIndices(), mergesAxes) &&
         llvm::none_of(store.getBuffer().getUsers(), isInRecurrence) && invertStore(store);
}

SmallVector<te::ReadOp> getReads(Value buffer) {
  SmallVector<te::ReadOp> reads;
  for (Operation *user : buffer.getUsers())
    if (auto read = dyn_cast<te::ReadOp>(user))
      reads.push_back(read);
  return reads;
}

IndexVector getElementRead(te::ReadOp read, plan::StoreOp store) {
  return IndexSimplifier(read.getParentOp().getDomain(), read.getSymbolExtents())
      .simplify(substitute(*invertStore(store), read.getIndices()));
}

Value lookThroughCopy(Value tensor) {
  Value element =
      tensor.getDefiningOp<te::ComputeOp>().getYielded()[cast<OpResult>(tensor).getResultNumber()];
  auto read = element.getDefiningOp<te::ReadOp>();
  return read && read.getSourceType() == tensor.getType() ? read.getSource() : tensor;
}

void hoistBuffers(plan::StageOp stage) {
  stage.walk([&](Operation *op) {
    for (Value buffer : op->getOperands())
      if (isa<MemRefType>(buffer.getType()) && stage->isBeforeInBlock(buffer.getDefiningOp()))
        buffer.getDefiningOp()->moveBefore(stage);
  });
}

void eraseUnused(plan::ProgramOp program) {
  auto stages = llvm::to_vector(program.getOps<plan::StageOp>());
  for (plan::StageOp stage : llvm::reverse(stages)) {
    if (stage.getRecurrent())
      continue;
    for (plan::StoreOp store : llvm::make_early_inc_range(stage.getStores()))
      if (store.getBuffer().getDefiningOp<plan::TemporaryOp>() &&
          llvm::all_of(store.getBuffer().getUsers(), llvm::IsaPred<plan::StoreOp>))
        store.erase();
    eraseUnusedTensors(*stage.getBody());
    if (stage.getBody()->empty())
      stage.erase();
  }
  for (Operation &op : llvm::make_early_inc_range(*program.getBody()))
    if (isa<plan::TemporaryOp, plan::WeightOp>(op) && op.use_empty())
      op.erase();
  eraseUnusedTensors(*program.getBody());
}

} // namespace weft

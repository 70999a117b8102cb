// Builds the function of a kernel: it finds its buffers, and the tile that its task stands for.

#include "weft/Codegen/CPU/Kernel.h"

#include "Stages.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "weft/Analysis/Spread.h"

using namespace mlir;

namespace weft::cpu {
namespace {

/// The tile with this `number`, among those that cover `extents`.
SmallVector<Span> findTile(Task &task, plan::LoopsAttr loops, ArrayRef<int64_t> extents,
                           Value number) {
  ArrayRef<int64_t> sizes = loops.getTile().asArrayRef();
  SmallVector<size_t> fastestFirst = llvm::to_vector(llvm::reverse(llvm::seq(extents.size())));
  if (loops.getByColumns())
    std::swap(fastestFirst[0], fastestFirst[1]);
  SmallVector<Span> tile(extents.size());
  for (size_t axis : fastestFirst) {
    int64_t tiles = llvm::divideCeilSigned(extents[axis], sizes[axis]);
    AffineExpr along = task.bind(task.apply<arith::RemUIOp>(number, task.i64(tiles)), tiles);
    tile[axis] = getTile(along, sizes[axis], extents[axis]);
    number = task.apply<arith::DivUIOp>(number, task.i64(tiles));
  }
  return tile;
}

void buildStage(Task &task, const TiledStage &stage) {
  switch (stage.loops.getNest()) {
  case plan::Nest::Sweep:
    return buildSweep(task, stage);
  case plan::Nest::Rows:
    return buildRows(task, stage);
  case plan::Nest::Product:
    return buildProduct(task, stage);
  case plan::Nest::Attention:
    return buildAttention(task, stage);
  }
}

/// A stage of a wavefront has tasks of its own, and a step in every `period` ticks.
void buildStep(Task &task, plan::StageOp stage, AffineExpr tick, AffineExpr number) {
  plan::PlacementAttr placement = stage.getPlacementAttr();
  SmallVector<int64_t> extents = plan::getParallelExtents(stage);
  int64_t steps = std::exchange(extents[0], 1);
  AffineExpr time = tick - placement.getSkew(), own = number - placement.getFirst();
  AffineExpr step = time.floorDiv(placement.getPeriod());
  IndexVector conditions = {own, plan::countCellTiles(stage) - 1 - own, time,
                            -(time % placement.getPeriod()), steps - 1 - step};
  task.when(conditions, [&] {
    auto compute = [&](AffineExpr e) { return task.compute(task.getSimplifier().simplify(e)); };
    auto loops = cast<plan::LoopsAttr>(stage.getScheduleAttr());
    AffineExpr start = task.bind(compute(step), steps);
    SmallVector<Span> tile = findTile(task, loops, extents, compute(own));
    tile[0].start = start;
    buildStage(task, {stage, loops, tile});
  });
}

void bindBuffers(Task &task, plan::KernelOp kernel, Value arguments, AffineExpr number) {
  Type pointer = arguments.getType();
  auto getArgument = [&](size_t index) -> Value {
    Value slot = task.create<LLVM::GEPOp>(pointer, pointer, arguments, task.i64(index));
    return task.create<LLVM::LoadOp>(pointer, slot);
  };
  auto getElement = [](Value buffer) {
    return cast<MemRefType>(buffer.getType()).getElementType();
  };
  SmallVector<Value> buffers = kernel.getBuffers();
  for (auto [index, buffer] : llvm::enumerate(buffers))
    task.arrays[buffer] = {getArgument(index), getElement(buffer)};
  task.status = getArgument(buffers.size());

  // A local buffer starts so far before the scratch memory that the task's own slab falls in it.
  kernel.walk([&](plan::StoreOp store) {
    if (auto local = store.getBuffer().getDefiningOp<plan::LocalOp>()) {
      int64_t slabBytes = plan::getBufferBytes(local.getType()) / kernel.getBlocks();
      AffineExpr start = number * -slabBytes + local.getOffsetBytes();
      task.arrays[local] = {task.advance(task.scratch, task.getI8Type(), start), getElement(local)};
    }
  });
}

} // namespace

void getDependentDialects(DialectRegistry &registry) {
  registry.insert<LLVM::LLVMDialect, scf::SCFDialect, vector::VectorDialect>();
}

KernelModule buildKernel(plan::KernelOp kernel) {
  Task task(kernel.getContext());
  OwningOpRef<ModuleOp> module = ModuleOp::create(task.getLoc());
  task.setInsertionPointToEnd(module->getBody());
  Type pointer = LLVM::LLVMPointerType::get(task.getContext()), i64 = task.getI64Type();
  auto function = task.create<LLVM::LLVMFuncOp>(
      kEntryName, LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(task.getContext()),
                                              {pointer, i64, i64, pointer}));
  task.setInsertionPointToStart(function.addEntryBlock(task));
  Value tick = function.getArgument(1), number = function.getArgument(2);
  task.scratch = function.getArgument(3);
  task.scratchBytes = kernel.getSharedBytes();
  bindBuffers(task, kernel, function.getArgument(0), task.bind(number, kernel.getBlocks()));

  for (plan::StageOp stage : kernel.getStages()) {
    task.releaseScratchAfter(kernel.getSharedBytes());
    if (stage.getRecurrent()) {
      AffineExpr now = task.bind(tick, countLaunches(kernel));
      buildStep(task, stage, now, task.bind(number, kernel.getBlocks()));
      continue;
    }
    auto loops = cast<plan::LoopsAttr>(stage.getScheduleAttr());
    buildStage(task,
               {stage, loops, findTile(task, loops, plan::getParallelExtents(stage), number)});
  }
  task.create<LLVM::ReturnOp>(ValueRange());
  return {std::move(module), task.scratchBytes};
}

} // namespace weft::cpu

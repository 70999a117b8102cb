// Checks a finished plan for the three ways in which its stages could meet wrongly: a read that
// does not wait for its write, blocks that wait for others that cannot start, and two buffers that
// are live in the same bytes. It trusts nothing that the planner decided, only what the plan says.

#include "Schedules.h"
#include "weft/Analysis/Slabs.h"
#include "weft/Analysis/StageOrder.h"
#include "weft/Planning/Passes.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_VERIFYJOINS
#include "weft/Planning/Passes.h.inc"

namespace {

LogicalResult verifyReaders(plan::StoreOp store, const StageOrder &order) {
  auto writer = cast<plan::StageOp>(store->getParentOp());
  for (plan::StageOp reader : order.getUsers(store.getBuffer())) {
    auto isOfStore = [&](te::ReadOp read) { return read.getSource() == store.getBuffer(); };
    if (llvm::none_of(reader.getLoads(), isOfStore) || order.precedes(writer, reader))
      continue;
    bool isChained = order.precedesInChain(writer, reader);
    if (isChained && follows(reader, getPlacedSlabbing(reader), writer, getPlacedSlabbing(writer)))
      continue;
    InFlightDiagnostic error =
        reader.emitOpError(isChained ? "waits for one slab, and may read others"
                                     : "uses a buffer without waiting for its writer");
    error.attachNote(store.getLoc()) << "written here";
    return error;
  }
  return success();
}

/// Every block takes the stages in one order, and waits only for earlier ones. So the block that is
/// furthest behind can always go on, provided that it is resident.
LogicalResult verifyProgress(plan::KernelOp kernel, const Target &target) {
  int64_t cluster = kernel.getCluster(), blocks = kernel.getBlocks();
  if (cluster > target.clusterBlocks)
    return kernel.emitOpError("has larger clusters than ") << target.name << " allows";
  if (!kernel.isCooperative())
    return success();
  if (!target.allowsWaits)
    return kernel.emitOpError("has blocks that wait for each other, which ")
           << target.name << " does not allow";

  constexpr int64_t kMostRegisters = 256;
  int64_t threads = kernel.getThreads(), sharedBytes = kernel.getSharedBytes();
  int64_t resident =
      target.multiprocessors *
      std::min(Target::kRegistersPerMultiprocessor / (threads * kMostRegisters),
               target.sharedBytesPerMultiprocessor / (sharedBytes + Target::kReservedSharedBytes));
  if (cluster > 1)
    resident = std::min(resident, target.residentClusters * cluster);
  if (blocks > resident)
    return kernel.emitOpError("could deadlock: its ")
           << blocks << " blocks wait for each other, and only " << resident << " can be resident";
  return success();
}

LogicalResult verifyArena(plan::ProgramOp program, const StageOrder &order) {
  auto buffers = llvm::to_vector(program.getOps<plan::TemporaryOp>());
  for (plan::TemporaryOp buffer : buffers)
    if (!buffer.getOffsetBytes())
      return buffer.emitOpError("has no offset");
  llvm::stable_sort(buffers, [](plan::TemporaryOp a, plan::TemporaryOp b) {
    return a.getOffsetBytes() < b.getOffsetBytes();
  });
  for (auto [index, low] : llvm::enumerate(buffers)) {
    uint64_t end = *low.getOffsetBytes() + plan::getBufferBytes(low.getType());
    if (end > program.getWorkspaceBytes().value_or(0))
      return low.emitOpError("ends outside the workspace");
    for (plan::TemporaryOp high : ArrayRef(buffers).drop_front(index + 1)) {
      if (*high.getOffsetBytes() >= end)
        break;
      if (order.canShareBytes(low, high))
        continue;
      InFlightDiagnostic error = high.emitOpError("takes bytes that may still be in use");
      error.attachNote(low.getLoc()) << "by this buffer";
      return error;
    }
  }
  return success();
}

struct VerifyJoinsPass : impl::VerifyJoinsBase<VerifyJoinsPass> {
  using Base::Base;

  void runOnOperation() override {
    plan::ProgramOp program = getOperation();
    const Target *card = findTargetFor(program, target);
    StageOrder order(program);
    bool valid = card && succeeded(verifyArena(program, order));
    for (auto kernel : program.getOps<plan::KernelOp>()) {
      valid = valid && succeeded(verifyProgress(kernel, *card));
      kernel.walk(
          [&](plan::StoreOp store) { valid = valid && succeeded(verifyReaders(store, order)); });
    }
    if (!valid)
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace weft

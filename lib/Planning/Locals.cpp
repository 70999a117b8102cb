// The verifier trusts nothing that --hold-on-chip decided, only what the plan says. That a stage's
// slots and scratch end below the locals is asserted where their size is known, in merged.cuh.

#include "weft/Planning/Locals.h"

#include "TeamChains.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace weft {

int64_t countTeams(plan::StageOp stage) {
  auto kernel = cast<plan::KernelOp>(stage->getParentOp());
  return kernel.getBlocks() / kernel.getCluster();
}

int64_t getShareBytes(MemRefType type, plan::StageOp stage) {
  int64_t cluster = cast<plan::KernelOp>(stage->getParentOp()).getCluster();
  int64_t slabBytes = plan::getBufferBytes(type) / type.getDimSize(0);
  int64_t teamBytes = llvm::divideCeilSigned(type.getDimSize(0), countTeams(stage)) * slabBytes;
  return llvm::alignTo(llvm::divideCeilSigned(teamBytes, cluster), plan::kBufferAlignment);
}

int64_t getLocalBytes(plan::KernelOp kernel) {
  int64_t bytes = 0;
  kernel.walk([&](plan::StoreOp store) {
    if (auto local = store.getBuffer().getDefiningOp<plan::LocalOp>())
      bytes = std::max<int64_t>(bytes, kernel.getSharedBytes() - local.getOffsetBytes());
  });
  return bytes;
}

namespace {

/// Positions in a chain, both included.
struct LiveRange {
  size_t first, last;
};

LogicalResult verifyUse(Operation *user, plan::LocalOp local, plan::StageOp stage) {
  auto read = dyn_cast<te::ReadOp>(user);
  MemRefType type = local.getType();
  if (type.getRank() == 0 || type.getDimSize(0) != stage.getSlabs() ||
      !type.getLayout().isIdentity())
    return local.emitOpError("must be row-major, with its chain's slabs as its first axis");
  if (!isOwnSlab((read ? read.getIndices() : cast<plan::StoreOp>(user).getIndices()).front(), user))
    return user->emitOpError("may leave its own slab of a local buffer");
  if (findCopiedOperand(user))
    return user->emitOpError("is of a local buffer, so its operand must be computed");
  return success();
}

LogicalResult verifyChain(const TeamChain &chain, DenseSet<Operation *> &seen) {
  llvm::MapVector<plan::LocalOp, LiveRange> ranges;
  for (size_t position : llvm::seq(chain.size())) {
    plan::StageOp stage = chain[position];
    WalkResult result = stage.walk([&](Operation *user) -> WalkResult {
      for (Value buffer : user->getOperands()) {
        auto local = buffer.getDefiningOp<plan::LocalOp>();
        if (!local)
          continue;
        if (failed(verifyUse(user, local, stage)))
          return failure();
        auto [entry, isNew] = ranges.insert({local, {position, position}});
        entry->second.last = position;
        if (isNew && !seen.insert(local).second)
          return LogicalResult(local.emitOpError("is used by more than one chain of team joins"));
      }
      return success();
    });
    if (result.wasInterrupted())
      return failure();
  }

  plan::StageOp head = chain.front();
  auto getEnd = [&](plan::LocalOp local) {
    return local.getOffsetBytesAttr().getInt() + getShareBytes(local.getType(), head);
  };
  for (auto [index, entry] : llvm::enumerate(ranges)) {
    auto [local, range] = entry;
    int64_t offset = local.getOffsetBytesAttr().getInt();
    if (offset < 0 || offset % plan::kBufferAlignment != 0)
      return local.emitOpError("is not aligned");
    if (std::cmp_greater(getEnd(local), cast<plan::KernelOp>(head->getParentOp()).getSharedBytes()))
      return local.emitOpError("ends outside its kernel's shared memory");
    for (auto [other, otherRange] : ranges.getArrayRef().take_front(index)) {
      if (otherRange.last < range.first || getEnd(other) <= offset ||
          getEnd(local) <= other.getOffsetBytesAttr().getInt())
        continue;
      InFlightDiagnostic error = local.emitOpError("takes bytes that may still be in use");
      error.attachNote(other.getLoc()) << "by this buffer";
      return error;
    }
  }
  return success();
}

} // namespace

LogicalResult verifyLocals(plan::ProgramOp program) {
  for (auto local : program.getOps<plan::LocalOp>()) {
    for (Operation *user : local->getUsers()) {
      auto stage = user->getParentOfType<plan::StageOp>();
      if (!isa<te::ReadOp, plan::StoreOp>(user) || !stage ||
          !isa<plan::KernelOp>(stage->getParentOp()) || !stage.getPlacement() ||
          !stage.getPlacement()->getByTeam() || stage.getRecurrent())
        return user->emitOpError("uses a local buffer outside a chain of team joins");
    }
  }
  DenseSet<Operation *> seen;
  for (auto kernel : program.getOps<plan::KernelOp>())
    for (const TeamChain &chain : getTeamChains(kernel))
      if (failed(verifyChain(chain, seen)))
        return failure();
  return success();
}

} // namespace weft

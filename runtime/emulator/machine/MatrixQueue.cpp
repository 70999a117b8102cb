#include "machine/MatrixQueue.h"

#include "machine/Grid.h"

namespace weft::emulator {

void MatrixQueue::start(const Kernel &kernel) {
  *this = {};
  fragments.resize(kernel.fragments);
}

void MatrixQueue::checkIsFree(const Fragment &fragment, unsigned lane,
                              std::string_view verb) const {
  if (isInFlight(fragment.group))
    failLane(CUDA_ERROR_LAUNCH_FAILED, lane, "this ", verb,
             fragment.columns ? " an accumulator" : " an A fragment",
             " of a wgmma that no wgmma.wait_group has retired");
}

void MatrixQueue::issue(Warp &warp, const FragmentUse &use, unsigned columns) {
  Block &block = warp.block();
  if (lastGroups.empty()) {
    lastGroups.resize(block.shared.size() / Shadow::kLineBytes + 1);
    block.multiplyingWarps |= laneBit(warp.index);
  }
  auto requireFence = [](bool isMissing, std::string_view what) {
    if (isMissing)
      failLane(CUDA_ERROR_LAUNCH_FAILED, 0, "no wgmma.fence lies between this wgmma and ", what);
  };
  requireFence(fences == 0, "the start of the kernel");
  latestGroup = committed + 1;

  for (uint32_t number : use.reads) {
    Fragment &factor = fragments[number];
    if (factor.columns)
      checkIsFree(factor, 0, "reads");
    requireFence(factor.writtenAt == fences, "a write of its A fragment");
    if (number)
      factor = {latestGroup};
  }
  for (uint32_t number : use.writes) {
    Fragment &sum = fragments[number];
    if (sum.columns != columns) {
      checkIsFree(sum, 0, "wgmma of another shape takes");
      requireFence(sum.writtenAt == fences, "a write of its accumulator");
    }
    requireFence(sum.readAt == fences, "a read of its accumulator");
    sum = {latestGroup, columns, fences};
  }
}

void MatrixQueue::retire(Warp &warp, uint32_t pendingGroups) {
  if (committed <= retireTimes.size() + pendingGroups)
    return;
  BlockOrder &order = warp.block().order;
  auto [done, reads] = order.complete(kFirstWgmmaAgent + warp.index);
  retireTimes.resize(committed - pendingGroups, timeOf(done));
  order.acquire(warp.index, kAllLanes, reads);
}

Stamp MatrixQueue::stampOf(const Warp &warp, uint32_t group) const {
  return makeStamp(warp.block().order.serial,
                   isInFlight(group) ? kInFlight : retireTimes[group - 1],
                   kFirstWgmmaAgent + warp.index);
}

void MatrixQueue::touch(const FragmentUse &use, unsigned lane) {
  // The assembler gives both sides of a mov one register, so a mov only renames.
  if (use.isMove) {
    Fragment &renamed = fragments[use.writes[0]];
    renamed = fragments[use.reads.empty() ? 0 : use.reads[0]];
    renamed.readAt = 0;
    return;
  }
  for (uint32_t number : use.reads) {
    checkIsFree(fragments[number], lane, "reads");
    fragments[number].readAt = fences;
  }
  for (uint32_t number : use.writes) {
    checkIsFree(fragments[number], lane, "writes");
    fragments[number] = {.writtenAt = fences};
  }
}

void touchFragments(Warp &warp, const Instruction &instruction, Mask mask) {
  const FragmentUse &use = warp.fragmentUse(instruction);
  warp.products.touch(use, firstLane(mask));
  use.execute(warp, instruction, mask);
}

void checkWarpgroups(const Block &block) {
  unsigned atLaunch = block.grid.launch.kernel->registersAtLaunch;
  size_t wanted = 0, pool = atLaunch * block.warps.size() * kLanes;
  for (const Warp &warp : block.warps) {
    unsigned first = warp.index / 4 * 4;
    if (warp.products.digest != block.warps[first].products.digest)
      failLane(CUDA_ERROR_LAUNCH_FAILED, 0, "warps ", first, " and ", warp.index,
               " are of one warpgroup, and differ in their wgmmas, descriptors or setmaxnreg");
    wanted +=
        size_t{kLanes} * (warp.products.firstRegisters ? warp.products.firstRegisters : atLaunch);
  }
  if (wanted > pool)
    failLane(CUDA_ERROR_LAUNCH_TIMEOUT, 0, "deadlock: setmaxnreg asks for ", wanted,
             " registers in all, and the block has ", pool, ", at ", atLaunch, " a thread");
}

} // namespace weft::emulator

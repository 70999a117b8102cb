#include "machine/Block.h"

#include "machine/Grid.h"
#include "machine/Random.h"

#include <algorithm>

namespace weft::emulator {

Block::Block(Grid &grid)
    : grid(grid), order(grid.work, 0),
      shared(grid.launch.kernel->staticSharedBytes + grid.launch.dynamicSharedBytes),
      shadow(shared.size()) {
  for (unsigned index = 0; index * kLanes < volume(grid.launch.block); ++index)
    warps.emplace_back(*this, index);
}

void Block::start(Dimensions newPosition, uint32_t serial, std::shared_ptr<Cluster> newCluster) {
  cluster = std::move(newCluster);
  position = newPosition;
  order = BlockOrder(grid.work, serial);
  if (grid.launch.attributes.isCooperative)
    order.knownTimes.resize(volume(grid.launch.grid));
  rank = indexOf(modulo(position, grid.launch.cluster()), grid.launch.cluster());
  // Otherwise the shadow needs no reset: the stamps of earlier blocks are below its horizon.
  if (grid.launch.kernel->reachesPeers) {
    shadow = Shadow(shared.size());
    cluster->admit(*this);
  }
  std::ranges::fill(shared, kPoison);
  barriers.fill({});
  mbarriers.clear();
  multiplyingWarps = 0;
  hasAwaitedPrimaries = hasTriggeredEarly = false;
  for (Warp &warp : warps) {
    warp.start();
    liveWarps |= laneBit(warp.index);
  }
}

Viewpoint Block::viewShared() const {
  return grid.launch.kernel->reachesPeers ? Viewpoint::ofGlobal(order) : Viewpoint::ofShared(order);
}

bool Block::run() {
  for (Warp &warp : warps)
    if (warp.state == Warp::State::Spinning)
      warp.state = Warp::State::Ready;

  for (;;) {
    PerLane<Warp *> ready;
    unsigned count = 0;
    for (Warp &warp : warps)
      if (warp.state == Warp::State::Ready)
        ready[count++] = &warp;
    if (count == 0)
      break;
    ready[grid.random.below(count)]->run();
  }
  if (liveWarps && !std::ranges::count(warps, Warp::State::Spinning, &Warp::state) &&
      !std::ranges::count(warps, Warp::State::AtClusterBarrier, &Warp::state))
    raiseDeadlock("every warp of the block has exited or waits at a barrier that cannot complete");
  return !liveWarps;
}

void Block::arrive(Warp &warp, const Arrival &arrival) {
  unsigned lane = firstLane(arrival.lanes);
  BarrierKind kind = barrierKind(*arrival.instruction);
  if (kind == BarrierKind::ClusterWait) {
    warp.state = Warp::State::AtClusterBarrier;
    return cluster->wait(warp, lane);
  }
  if (kind == BarrierKind::ClusterArrive || kind == BarrierKind::ClusterArriveRelaxed)
    return cluster->arrive(warp, lane, kind == BarrierKind::ClusterArrive);

  if (arrival.barrier >= barriers.size() || arrival.expectedThreads % kLanes)
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "barrier ", arrival.barrier, " for ",
             arrival.expectedThreads, " threads: barriers are 0 to 15, and count whole warps");
  Barrier &barrier = barriers[arrival.barrier];
  if (!barrier.arrived)
    barrier.first = arrival;
  const Instruction &mine = *arrival.instruction, &first = *barrier.first.instruction;
  bool mustMatch = arrival.expectedThreads == 0 && isAligned(mine) && isAligned(first);
  if (arrival.expectedThreads != barrier.first.expectedThreads || (mustMatch && &mine != &first))
    failLane(CUDA_ERROR_LAUNCH_FAILED, lane, "divergent barrier: warp ", firstLane(barrier.arrived),
             " reached barrier ", arrival.barrier, " at PTX line ", first.line,
             mustMatch ? " instead" : " and expects another number of threads");
  if (hasLane(barrier.arrived, warp.index))
    failLane(CUDA_ERROR_LAUNCH_FAILED, lane, "the warp arrives twice at barrier ", arrival.barrier);

  barrier.arrived |= laneBit(warp.index);
  barrier.threads += std::popcount(arrival.lanes);
  barrier.votes += std::popcount(arrival.votes);
  if (arrival.expectedThreads)
    barrier.arrivals.join(order.arrive(warp.index));
  if (kind == BarrierKind::Arrive)
    warp.leaveBarrier(0);
  else
    barrier.waiting |= laneBit(warp.index);
  releaseIfComplete(barrier);
}

void Block::releaseIfComplete(Barrier &barrier) {
  uint32_t expected = barrier.first.expectedThreads;
  if (expected ? std::popcount(barrier.arrived) * kLanes < expected : liveWarps & ~barrier.arrived)
    return;

  uint32_t result = barrier.votes;
  if (BarrierKind kind = barrierKind(*barrier.first.instruction); kind != BarrierKind::Count)
    result = kind == BarrierKind::All ? barrier.votes == barrier.threads : barrier.votes != 0;
  if (!expected)
    order.syncBlock();
  forEachLane(barrier.waiting, [&](unsigned warp) {
    order.depart(warp, barrier.arrivals);
    warps[warp].leaveBarrier(result);
  });
  barrier = {};
}

void Block::noteExit(Warp &warp) {
  cluster->noteExit(warp);
  liveWarps &= ~laneBit(warp.index);
  if (warp.products.isBusy())
    failLane(CUDA_ERROR_LAUNCH_FAILED, 0, "the warp exits before it has waited for a wgmma");
  if (!liveWarps)
    checkEnd();
  if (grid.launch.kernel->reachesPeers)
    cluster->closeVisits(warp, !liveWarps);
  for (Barrier &barrier : barriers)
    if (barrier.arrived)
      releaseIfComplete(barrier);
}

void Block::checkEnd() const {
  for (const auto &[offset, mbarrier] : mbarriers)
    if (mbarrier.hasCopies())
      failLane(CUDA_ERROR_LAUNCH_FAILED, 0,
               "the block exits while a TMA copy may be in flight to it: no thread has waited for "
               "the mbarrier at offset ",
               offset);
  checkWarpgroups(*this);
}

Warp *Block::findStarvedWarp() {
  auto starved = std::ranges::find_if(warps, [](const Warp &warp) {
    return warp.state == Warp::State::Spinning && warp.awaited && warp.awaited->lacksOnlyBytes();
  });
  return starved != warps.end() ? &*starved : nullptr;
}

void Block::raiseDeadlock(std::string_view cause) {
  if (Warp *starved = findStarvedWarp())
    starved->raiseDeadlock(cause);
  auto spinning = std::ranges::find(warps, Warp::State::Spinning, &Warp::state);
  (spinning != warps.end() ? *spinning : warps[firstLane(liveWarps)]).raiseDeadlock(cause);
}

} // namespace weft::emulator

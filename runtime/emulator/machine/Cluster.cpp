#include "machine/Cluster.h"

#include "machine/Grid.h"

#include <algorithm>
#include <utility>

namespace weft::emulator {

void Cluster::arrive(Warp &warp, unsigned lane, bool releases) {
  if (warp.clusterPhase)
    failLane(CUDA_ERROR_LAUNCH_FAILED, lane,
             "the warp arrives twice at the cluster's barrier, with no wait between");
  BlockOrder &order = warp.block().order;
  arriving.accesses.join(order.arriveInCluster(warp.index, releases));
  arriving.waits = std::max(arriving.waits, order.waits);
  warp.clusterPhase = phase;
  warp.leaveBarrier(0);
  countArrival(warp);
}

void Cluster::wait(Warp &warp, unsigned lane) {
  if (!warp.clusterPhase)
    failLane(CUDA_ERROR_LAUNCH_FAILED, lane,
             "the warp waits at the cluster's barrier, at which it has not arrived");
  if (warp.clusterPhase == phase)
    waiting.push_back(&warp);
  else
    depart(warp);
}

void Cluster::noteExit(Warp &warp) {
  --liveWarps;
  if (std::exchange(warp.clusterPhase, std::nullopt) != phase)
    countArrival(warp);
}

void Cluster::countArrival(Warp &warp) {
  if (--absentWarps)
    return;
  ++phase;
  absentWarps = liveWarps;
  completed = std::exchange(arriving, {});
  for (Warp *waiter : std::exchange(waiting, {}))
    depart(*waiter);
  warp.grid().idleRounds = 0;
}

void Cluster::depart(Warp &warp) const {
  BlockOrder &order = warp.block().order;
  order.depart(warp.index, completed.accesses);
  order.waits = std::max(order.waits, completed.waits);
  warp.clusterPhase.reset();
  warp.hasMetCluster = true;
  warp.leaveBarrier(0);
}

void Cluster::admit(Block &block) {
  const Launch &launch = block.grid.launch;
  members.resize(volume(launch.cluster()));
  members[block.rank].block = &block;
  members[block.rank].visits.resize(members.size() * volume(launch.block));
}

Block &Cluster::find(Warp &warp, Mask lanes, uint64_t rank) {
  Block &visitor = warp.block();
  if (rank == visitor.rank)
    return visitor;
  if (rank >= members.size())
    failLane(CUDA_ERROR_ILLEGAL_ADDRESS, firstLane(lanes), "access to the shared memory of rank ",
             rank, " in a cluster of ", members.size(), " blocks");
  Member &host = members[rank];
  if (host.hasExited)
    failLane(CUDA_ERROR_ILLEGAL_ADDRESS, firstLane(lanes), "access to the shared memory of rank ",
             rank, ", which has exited");

  forEachLane(lanes, [&](unsigned lane) {
    unsigned thread = warp.thread(lane);
    if (!warp.hasMetCluster &&
        (!host.block || !visitor.order.precedes(makeStamp(host.block->order.serial), thread)))
      failLane(CUDA_ERROR_ILLEGAL_ADDRESS, lane, "access to the shared memory of rank ", rank,
               ", which no barrier has shown to have started");
  });
  return *host.block;
}

Block &Cluster::visit(Warp &warp, Mask lanes, uint64_t rank) {
  Block &visitor = warp.block(), &host = find(warp, lanes, rank);
  if (&host != &visitor)
    forEachLane(lanes, [&](unsigned lane) {
      members[rank].visits[visitor.rank * volume(warp.grid().launch.block) + warp.thread(lane)] =
          visitor.order.now(warp.thread(lane), Scope::Weak);
    });
  return host;
}

void Cluster::closeVisits(Warp &warp, bool isLast) {
  Block &block = warp.block();
  Member &host = members[block.rank];
  for (Stamp &visit : host.visits) {
    for (unsigned lane = 0; visit && lane < kLanes; ++lane)
      if (block.order.hasFinished(visit, warp.thread(lane)))
        visit = 0;
    if (visit && isLast)
      failLane(CUDA_ERROR_ILLEGAL_ADDRESS, 0, "the block exits while block ",
               describe(block.grid.positionOf(serialOf(visit))),
               " may still be using its shared memory");
  }
  if (isLast)
    host = {.hasExited = true};
}

} // namespace weft::emulator

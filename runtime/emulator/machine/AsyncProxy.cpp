#include "machine/AsyncProxy.h"

#include "machine/Grid.h"

#include <algorithm>

namespace weft::emulator {

ProxyChecker::ProxyChecker(const Warp &warp, Mask lanes, Space space)
    : order(warp.block().order), warp(warp.index), lanes(lanes),
      fenced(space == Space::Shared ? Fact::FencedInShared : Fact::FencedInGlobal) {
  // A shadow that no peer sees still has the stamps of the blocks that used it before.
  bool isPrivate = space == Space::Shared && !warp.grid().launch.kernel->reachesPeers;
  oldest = makeStamp(isPrivate ? order.serial : order.work->horizon);
}

void ProxyChecker::check(Stamp earlier, bool isWrite, size_t offset) {
  bool isOfThisLaunch = serialOf(earlier) >= order.work->firstSerial;
  bool needsFence = isWrite && isOfThisLaunch && !isOfAsyncProxy(earlier);
  uint32_t horizon = kInFlight + 1;
  if (isOfThisLaunch) {
    horizon = order.horizon(earlier, Fact::Ordered, warp, lanes);
    if (needsFence)
      horizon = std::min(horizon, order.horizon(earlier, fenced, warp, lanes));
    else if (timeOf(earlier) >= horizon)
      horizon = order.horizon(earlier, Fact::Finished, warp, lanes);
  }
  (isWrite ? writers : readers).set(earlier, horizon);
  if (isOfThisLaunch && timeOf(earlier) < horizon)
    return;

  forEachLane(lanes, [&](unsigned lane) {
    unsigned thread = warp * kLanes + lane;
    bool isOrdered =
        needsFence ? order.precedes(earlier, thread) : order.hasFinished(earlier, thread);
    if (!isOrdered || (needsFence && !order.knows(earlier, fenced, thread)))
      throw Race{earlier, order.now(thread, Scope::Weak), isWrite, offset, isOrdered};
  });
}

void fenceProxy(Warp &warp, Mask lanes, Space space) {
  BlockOrder &order = warp.block().order;
  uint32_t blocks = volume(warp.grid().launch.cluster());
  uint32_t firstPeer = order.serial - (order.serial - order.work->firstSerial) % blocks;
  auto fence = [&](Mask together) {
    VectorClock known = order.release(warp.index, together, true), fenced;
    if (space != Space::Global)
      fenced = known.as(Fact::FencedInShared, firstPeer, blocks);
    if (space != Space::Shared)
      fenced.join(known.as(Fact::FencedInGlobal));
    order.acquire(warp.index, together, fenced);
  };
  // Lanes that fence together learn of each other's fences, which is harmless until they are
  // ordered too.
  if (warp.widen(lanes) == kAllLanes)
    fence(kAllLanes);
  else
    forEachLane(lanes, [&](unsigned lane) { fence(laneBit(lane)); });
}

void checkOperandsAreFree(const Warp &warp, const Block &block, unsigned lane, size_t offset,
                          size_t bytes) {
  const BlockOrder &order = warp.block().order;
  forEachLane(block.multiplyingWarps, [&](unsigned index) {
    const Warp &reader = block.warps[index];
    auto groups = reader.products.groupsThatRead(offset, bytes);
    uint32_t latest = std::ranges::max(groups);
    if (!latest)
      return;
    Stamp read = reader.products.stampOf(reader, latest);
    if (!order.hasFinished(read, warp.thread(lane)))
      throw Race{read, order.now(warp.thread(lane), Scope::Weak), false,
                 offset +
                     (std::ranges::find(groups, latest) - groups.begin()) * Shadow::kLineBytes};
  });
}

void checkOperandsAreFree(const Warp &warp, const Block &block, const Addresses &addresses,
                          Mask lanes) {
  const BlockOrder &order = warp.block().order;
  bool areFree = true;
  forEachLane(block.multiplyingWarps, [&](unsigned index) {
    const Warp &reader = block.warps[index];
    uint32_t latest = 0;
    forEachLane(lanes, [&](unsigned lane) {
      latest =
          std::max(latest, reader.products.groupsThatRead(addresses[lane] - kSharedBase, 1)[0]);
    });
    if (!latest)
      return;
    Stamp read = reader.products.stampOf(reader, latest);
    areFree &= timeOf(read) < order.horizon(read, Fact::Ordered, warp.index, lanes);
  });
  if (!areFree)
    forEachLane(lanes, [&](unsigned lane) {
      checkOperandsAreFree(warp, block, lane, addresses[lane] - kSharedBase, 1);
    });
}

} // namespace weft::emulator

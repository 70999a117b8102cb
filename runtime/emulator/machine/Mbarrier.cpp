#include "machine/Mbarrier.h"

#include "machine/Access.h"
#include "machine/Grid.h"

#include <algorithm>

namespace weft::emulator {
namespace {

constexpr unsigned kBytes = 8;
/// Of arrivals, and of bytes.
constexpr int64_t kMaxCount = (1 << 20) - 1;

} // namespace

template <typename... Parts>
void Mbarrier::fault(unsigned lane, const Parts &...parts) const {
  failLane(CUDA_ERROR_LAUNCH_FAILED, lane, "the mbarrier at offset ", offset, " of block ",
           describe(block->position), " ", parts...);
}

void Mbarrier::initialize(Warp &warp, unsigned lane, uint32_t address, uint32_t count) {
  Block &block = warp.block();
  Addresses addresses;
  addresses.fill(address);
  Pointers pointers =
      locate(warp, addresses, laneBit(lane), {.space = Space::Shared, .bytes = kBytes}, Use::Write);
  std::fill_n(pointers[lane], kBytes, kPoison);

  uint32_t offset = address - kSharedBase;
  unsigned agent = kFirstTmaAgent + block.mbarriers.size();
  Mbarrier &mbarrier = block.mbarriers.try_emplace(offset, block, offset, agent).first->second;
  if (mbarrier.agent == kMbarrierAgent)
    mbarrier.fault(lane, "passes the emulator's limit of ", agent - kFirstTmaAgent, " in a block");
  if (count == 0 || count > kMaxCount)
    mbarrier.fault(lane, "cannot count ", count, " arrivals; the range is 1 to ", kMaxCount);
  Stamp now = block.order.now(warp.thread(lane), Scope::Weak);
  mbarrier.state = {now, count, count};
  block.shadow.complete(offset, kBytes, now, block.order.inFlight(kMbarrierAgent),
                        block.viewShared());
}

Mbarrier &Mbarrier::find(Warp &warp, unsigned lane, Block &block, uint32_t address) {
  auto found = block.mbarriers.find(address - kSharedBase);
  if (found == block.mbarriers.end() || !found->second.state.initialized)
    failLane(CUDA_ERROR_LAUNCH_FAILED, lane, "the mbarrier at offset ",
             int64_t{address} - kSharedBase, " of block ", describe(block.position),
             " is used with no mbarrier.init ordered before, or after its mbarrier.inval");
  Mbarrier &mbarrier = found->second;
  const BlockOrder &order = warp.block().order;
  Stamp initialized = mbarrier.state.initialized;
  if (!order.precedes(initialized, warp.thread(lane)) &&
      !order.knows(initialized, Fact::Initialized, warp.thread(lane)))
    mbarrier.fault(lane, "is used with no mbarrier.init ordered before");
  return mbarrier;
}

void Mbarrier::noteUse(const Warp &warp, unsigned lane) {
  size_t index = warp.block().rank * block->warps.size() + warp.index;
  state.uses.resize(std::max(state.uses.size(), index + 1));
  state.uses[index] = warp.block().order.now(warp.thread(lane), Scope::Weak);
}

void Mbarrier::invalidate(Warp &warp, unsigned lane) {
  const BlockOrder &order = block->order;
  if (hasCopies())
    fault(lane, "is invalidated while a TMA copy may be in flight to it");
  for (Stamp use : state.uses)
    if (use && !order.hasFinished(use, warp.thread(lane)))
      fault(lane, "is invalidated while warp ", threadOf(use) / kLanes, " of block ",
            describe(block->grid.positionOf(serialOf(use))), " may still be using it");
  state = {};
  block->shadow.complete(offset, kBytes, order.inFlight(kMbarrierAgent),
                         order.now(warp.thread(lane), Scope::Weak), block->viewShared());
}

void Mbarrier::release(Warp &warp, Mask lanes, Scope scope) {
  bool isRemote = &warp.block() != block;
  VectorClock known = warp.block().order.release(warp.index, warp.widen(lanes), isRemote);
  state.arriving.inBlock.join(isRemote ? known.as(Fact::Finished) : known);
  if (isRemote && scope == Scope::Cluster)
    state.arriving.inCluster.join(known);
}

void Mbarrier::arrive(unsigned lane, uint32_t arrivals) {
  if (!isObserved())
    fault(lane, "gets an arrival before any thread has waited for its last phase, which took ",
          state.count);
  if (arrivals == 0 || arrivals > state.arrivals)
    fault(lane, "gets ", arrivals, " arrivals, and its phase awaits ", state.arrivals);
  state.arrivals -= arrivals;
  completeIfDue(lane);
}

void Mbarrier::expectBytes(unsigned lane, uint32_t bytes) {
  state.bytes += bytes;
  if (state.bytes > kMaxCount)
    fault(lane, "expects ", state.bytes, " bytes, and the limit is ", kMaxCount);
  completeIfDue(lane);
}

Stamp Mbarrier::admitCopy(const Warp &warp, unsigned lane) const {
  if (state.observed && !warp.block().order.hasFinished(state.observed, warp.thread(lane)))
    fault(lane, "completed a phase without this copy, and no wait for that phase precedes the "
                "copy: the transaction count is too low, or the copy is early");
  return block->order.inFlight(agent);
}

void Mbarrier::addCopy(unsigned lane, TensorCopy copy) {
  state.bytes -= copy.bytes;
  state.copies.push_back(std::move(copy));
  completeIfDue(lane);
}

void Mbarrier::completeIfDue(unsigned lane) {
  if (state.arrivals || state.bytes > 0)
    return;
  if (state.bytes < 0)
    fault(lane, "gets ", -state.bytes,
          " bytes more than its phase expects: the transaction count is too low");
  ++state.phase;
  state.arrivals = state.count;
  state.completed = state.arriving;
  state.observed = block->order.inFlight(agent);
  block->grid.noteProgress();
  for (Warp &warp : block->warps)
    if (warp.awaited == this && warp.state == Warp::State::Spinning)
      warp.state = Warp::State::Ready;
}

void Mbarrier::observe() {
  auto [done, copies] = block->order.complete(agent);
  for (const TensorCopy &copy : state.copies)
    copy.complete(*block, state.observed, done);
  state.copies.clear();
  state.observed = done;
  state.completed.inBlock.join(copies);
}

bool Mbarrier::test(Warp &warp, Mask lanes, bool parity, Scope scope) {
  if (state.phase % 2 == parity)
    return false;
  if (!isObserved())
    observe();
  block->order.acquire(warp.index, warp.widen(lanes), state.completed.inBlock);
  if (scope == Scope::Cluster)
    block->order.acquire(warp.index, warp.widen(lanes), state.completed.inCluster);
  return true;
}

std::string Mbarrier::describeWait() const {
  std::string phase = concat("phase ", state.phase, " of the mbarrier at offset ", offset);
  if (lacksOnlyBytes())
    return concat(phase, " expects ", state.bytes,
                  " bytes that no copy brings: the transaction count is too high");
  return concat(phase, " lacks ", state.arrivals, " of its ", state.count, " arrivals");
}

} // namespace weft::emulator

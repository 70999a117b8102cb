#include "machine/Ordering.h"

#include "Error.h"
#include "machine/Lanes.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace weft::emulator {
namespace {

// From the top, an owner is a fact, a serial number, and a thread, a warp or the whole block.
constexpr unsigned kSerialShift = 12, kFactShift = 48;
constexpr uint64_t threadOwner(uint64_t serial, unsigned thread) {
  return serial << kSerialShift | thread;
}
constexpr uint64_t warpOwner(uint64_t serial, unsigned warp) {
  return threadOwner(serial, kThreadLimit + warp);
}
constexpr uint64_t blockOwner(uint64_t serial) { return threadOwner(serial, 2 * kThreadLimit - 1); }
constexpr uint64_t about(Fact fact) { return uint64_t{static_cast<uint8_t>(fact)} << kFactShift; }
/// With its fact, which is 0 for Ordered.
constexpr uint64_t serialOfOwner(uint64_t owner) { return owner >> kSerialShift; }

/// No block has the serial number 0, so it stands for all of a launch's primaries.
constexpr Stamp kPrimaries = makeStamp(0);

} // namespace

const SerialRange *findRange(const SerialRanges &ranges, uint32_t serial) {
  auto above = std::ranges::upper_bound(ranges, serial, {}, &SerialRange::first);
  return above != ranges.begin() && above[-1]->contains(serial) ? above[-1].get() : nullptr;
}

VectorClock VectorClock::of(uint64_t owner, uint32_t time) {
  VectorClock clock;
  clock.entries = std::make_shared<std::vector<Entry>>(1, Entry{owner, time});
  return clock;
}

VectorClock VectorClock::ofThread(uint32_t serial, unsigned thread, uint32_t time) {
  return of(threadOwner(serial, thread), time);
}

VectorClock VectorClock::ofWarp(uint32_t serial, unsigned warp, uint32_t time) {
  return of(warpOwner(serial, warp), time);
}

VectorClock VectorClock::ofBlock(uint32_t serial, uint32_t time) {
  return of(blockOwner(serial), time);
}

uint32_t VectorClock::timeFor(uint64_t owner) const {
  auto entry = std::ranges::lower_bound(*entries, owner, {}, &Entry::owner);
  return entry != entries->end() && entry->owner == owner ? entry->time : 0;
}

uint32_t VectorClock::horizon(Stamp access, Fact fact) const {
  if (!entries)
    return 0;
  uint32_t serial = serialOf(access);
  unsigned thread = threadOf(access);
  uint64_t part =
      isOfAgent(access) ? threadOwner(serial, thread) : warpOwner(serial, thread / kLanes);
  return std::max(timeFor(about(fact) | blockOwner(serial)), timeFor(about(fact) | part));
}

bool VectorClock::covers(Stamp access, Fact fact) const {
  return entries &&
         (timeOf(access) < horizon(access, fact) ||
          timeOf(access) < timeFor(about(fact) | threadOwner(serialOf(access), threadOf(access))));
}

VectorClock VectorClock::as(Fact fact, uint32_t firstSerial, uint32_t count) const {
  if (!entries)
    return {};
  auto from = [&](uint64_t serial) {
    return std::ranges::lower_bound(*entries, threadOwner(serial, 0), {}, &Entry::owner);
  };
  std::vector<Entry> stated(from(firstSerial), from(firstSerial + count));
  for (Entry &entry : stated)
    entry.owner |= about(fact);
  VectorClock clock;
  clock.entries = std::make_shared<std::vector<Entry>>(std::move(stated));
  return clock;
}

void VectorClock::join(const VectorClock &other) {
  if (!other.entries || other.entries == entries)
    return;
  if (!entries) {
    entries = other.entries;
    return;
  }
  // Of two entries with one owner, the later sorts first, and is the one that stays.
  std::vector<Entry> merged(entries->size() + other.entries->size());
  std::ranges::merge(*entries, *other.entries, merged.begin(), [](Entry a, Entry b) {
    return a.owner != b.owner ? a.owner < b.owner : a.time > b.time;
  });
  merged.erase(std::ranges::unique(merged, {}, &Entry::owner).begin(), merged.end());
  // A block's entry follows those of its threads and warps, and replaces any that are no later.
  auto kept = merged.end();
  Entry block{};
  for (Entry entry : std::views::reverse(merged)) {
    if (entry.owner == blockOwner(serialOfOwner(entry.owner)))
      *--kept = block = entry;
    else if (serialOfOwner(entry.owner) != serialOfOwner(block.owner) || entry.time > block.time)
      *--kept = entry;
  }
  merged.erase(merged.begin(), kept);
  entries = std::make_shared<std::vector<Entry>>(std::move(merged));
}

void VectorClock::getBlockTimes(uint32_t firstSerial, std::span<uint32_t> times) const {
  for (Entry entry : *entries)
    if (entry.owner == blockOwner(serialOfOwner(entry.owner)) &&
        serialOfOwner(entry.owner) - firstSerial < times.size())
      times[serialOfOwner(entry.owner) - firstSerial] = entry.time;
}

bool BlockOrder::precedes(Stamp earlier, unsigned thread) const {
  if (serialOf(earlier) < work->firstSerial)
    return !findRange(work->concurrent, serialOf(earlier)) &&
           (followsPrimaries(thread) || !findRange(work->primaries, serialOf(earlier)));
  if (timeOf(earlier) == kInFlight)
    return false;
  const WarpState &warp = warps[thread / kLanes];
  if (serialOf(earlier) == serial) {
    bool sameWarp = threadOf(earlier) / kLanes == thread / kLanes;
    if (threadOf(earlier) == thread || timeOf(earlier) < barrierTime ||
        (sameWarp && timeOf(earlier) < warp.syncTime))
      return true;
  }
  return knows(earlier, Fact::Ordered, thread);
}

bool BlockOrder::knows(Stamp earlier, Fact fact, unsigned thread) const {
  if (warps[thread / kLanes].acquired.covers(earlier, fact) || acquired.covers(earlier, fact))
    return true;
  auto state = threads.find(thread);
  return state != threads.end() && state->second.acquired.covers(earlier, fact);
}

uint32_t BlockOrder::horizon(Stamp earlier, Fact fact, unsigned warp, Mask lanes) const {
  uint32_t known =
      std::max(acquired.horizon(earlier, fact), warps[warp].acquired.horizon(earlier, fact));
  if (fact == Fact::Ordered && serialOf(earlier) == serial)
    known = std::max(
        {known, barrierTime, threadOf(earlier) / kLanes == warp ? warps[warp].syncTime : 0});
  if (!std::has_single_bit(lanes))
    return known;
  auto state = threads.find(warp * kLanes + firstLane(lanes));
  return state == threads.end() ? known
                                : std::max(known, state->second.acquired.horizon(earlier, fact));
}

uint32_t BlockOrder::tick() {
  if (++time == kInFlight)
    failLane(CUDA_ERROR_LAUNCH_TIMEOUT, 0, "the block has synchronised ", time,
             " times, which is the emulator's limit");
  return time;
}

void BlockOrder::syncBlock() {
  barrierTime = tick();
  VectorClock before = acquired;
  for (WarpState &warp : warps)
    if (!warp.acquired.isEmpty())
      acquired.join(std::exchange(warp.acquired, {}));
  for (auto &[thread, state] : threads)
    acquired.join(std::exchange(state.acquired, {}));
  if (!knownTimes.empty() && !acquired.isCopyOf(before))
    acquired.getBlockTimes(work->firstSerial, knownTimes);
}

void BlockOrder::syncWarp(unsigned warp) {
  warps[warp].syncTime = tick();
  auto end = threads.lower_bound((warp + 1) * kLanes);
  for (auto state = threads.lower_bound(warp * kLanes); state != end; ++state)
    warps[warp].acquired.join(std::exchange(state->second.acquired, {}));
}

void BlockOrder::syncLanes(unsigned warp, Mask lanes) {
  tick();
  VectorClock all;
  forEachLane(lanes, [&](unsigned lane) {
    all.join(threads[warp * kLanes + lane].acquired);
    all.join(VectorClock::ofThread(serial, warp * kLanes + lane, time));
  });
  forEachLane(lanes, [&](unsigned lane) { threads[warp * kLanes + lane].acquired = all; });
}

VectorClock BlockOrder::arrive(unsigned warp) {
  syncWarp(warp);
  VectorClock known = VectorClock::ofWarp(serial, warp, time);
  known.join(warps[warp].acquired);
  return known;
}

void BlockOrder::depart(unsigned warp, const VectorClock &arrivals) {
  warps[warp].acquired.join(arrivals);
}

VectorClock BlockOrder::arriveInCluster(unsigned warp, bool releases) {
  VectorClock known;
  if (releases) {
    known = arrive(warp);
    known.join(VectorClock::ofBlock(serial, barrierTime));
    known.join(acquired);
    return known;
  }
  auto end = threads.lower_bound((warp + 1) * kLanes);
  for (auto state = threads.lower_bound(warp * kLanes); state != end; ++state)
    known.join(state->second.fencedInCluster);
  return known;
}

VectorClock BlockOrder::release(unsigned warp, Mask lanes, bool leavesBlock) {
  tick();
  VectorClock known =
      VectorClock::ofWarp(serial, warp, lanes == kAllLanes ? time : warps[warp].syncTime);
  if (lanes != kAllLanes)
    forEachLane(lanes, [&](unsigned lane) {
      known.join(VectorClock::ofThread(serial, warp * kLanes + lane, time));
    });
  auto end = threads.lower_bound((warp + 1) * kLanes);
  for (auto state = threads.lower_bound(warp * kLanes); state != end; ++state)
    if (hasLane(lanes, state->first % kLanes))
      known.join(state->second.acquired);
  known.join(warps[warp].acquired);
  if (leavesBlock) {
    known.join(VectorClock::ofBlock(serial, barrierTime));
    known.join(acquired);
  }
  return known;
}

void BlockOrder::acquire(unsigned warp, Mask lanes, const VectorClock &released) {
  if (lanes == kAllLanes)
    return depart(warp, released);
  forEachLane(lanes, [&](unsigned lane) { threads[warp * kLanes + lane].acquired.join(released); });
}

std::pair<Stamp, VectorClock> BlockOrder::complete(unsigned agent) {
  Stamp done = now(agent, Scope::Weak);
  return {done, VectorClock::ofThread(serial, agent, tick())};
}

void BlockOrder::awaitPrimaries(unsigned warp, Mask lanes) {
  if (!work->primaries.empty())
    acquire(warp, lanes, VectorClock::ofBlock(serialOf(kPrimaries), 1));
}

bool BlockOrder::followsPrimaries(unsigned thread) const {
  unsigned warp = thread / kLanes;
  if (work->primaries.empty() || hasLane(warpsAfterPrimaries, warp))
    return true;
  if (horizon(kPrimaries, Fact::Ordered, warp, kAllLanes))
    warpsAfterPrimaries |= laneBit(warp);
  return knows(kPrimaries, Fact::Ordered, thread);
}

void BlockOrder::fenceMbarrierInit(unsigned thread) {
  threads[thread].fencedInCluster.join(
      VectorClock::ofThread(serial, thread, tick()).as(Fact::Initialized));
}

void BlockOrder::fence(unsigned thread, Scope scope) {
  ThreadState &state = threads[thread];
  state.acquired.join(std::exchange(state.observedInBlock, {}));
  if (scope == Scope::Device)
    state.acquired.join(std::exchange(state.observedInDevice, {}));
  state.fencedInBlock = knownTo(thread);
  if (scope >= Scope::Cluster)
    state.fencedInCluster.join(state.fencedInBlock);
  if (scope == Scope::Device)
    state.fencedInDevice = state.fencedInBlock;
}

void BlockOrder::observe(unsigned thread, uint64_t address, MemoryAccess access, bool isWait,
                         const Publications *device) {
  auto own = published.find(address);
  if (own != published.end()) {
    ThreadState &state = threads[thread];
    (access.acquires ? state.acquired : state.observedInBlock).join(own->second.accesses);
  }
  if (!device || access.scope != Scope::Device)
    return;
  auto others = device->find(address);
  if (others == device->end())
    return;
  ThreadState &state = threads[thread];
  (access.acquires ? state.acquired : state.observedInDevice).join(others->second.accesses);
  if (isWait || access.acquires)
    waits = std::max(waits, others->second.waits + isWait);
}

void BlockOrder::publish(unsigned thread, uint64_t address, MemoryAccess access, bool isUpdate,
                         Publications *device) {
  if (!isUpdate) {
    published.erase(address);
    if (device)
      device->erase(address);
  }
  VectorClock inBlock, inDevice;
  if (access.releases) {
    inBlock = inDevice = knownTo(thread);
  } else if (auto state = threads.find(thread); state != threads.end()) {
    inBlock = state->second.fencedInBlock;
    inDevice = state->second.fencedInDevice;
  }
  if (inBlock.isEmpty())
    return;
  published[address].accesses.join(inBlock);
  if (device && access.scope == Scope::Device && !inDevice.isEmpty()) {
    Publication &all = (*device)[address];
    all.accesses.join(inDevice);
    all.waits = std::max(all.waits, waits);
  }
}

} // namespace weft::emulator

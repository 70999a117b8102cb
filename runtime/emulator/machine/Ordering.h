// Which memory accesses happen before which: the PTX memory model's causality order.
#ifndef WEFT_EMULATOR_MACHINE_ORDERING_H
#define WEFT_EMULATOR_MACHINE_ORDERING_H

#include "machine/Kernel.h"

#include <map>
#include <span>

namespace weft::emulator {

/// Who made an access, and when: from the top, a block's serial number (29 bits), that block's time
/// (22), the thread (11) and the scope (2). Serial numbers rise through the life of the process,
/// and a copy or a memset takes one as if it were a block. A block's time ticks when its threads
/// synchronise. 0 is no access.
using Stamp = uint64_t;

inline constexpr uint32_t kSerialLimit = 1U << 29;
/// The time of an asynchronous copy that nobody has waited for, which precedes nothing.
inline constexpr uint32_t kInFlight = (1U << 22) - 1;

/// What ends apart from any thread belongs to an *agent*, and those are numbered after the threads.
/// Each warp has one for the cp.asyncs that it hands to mbarriers, and one for its wgmmas. Each
/// mbarrier has one for its TMA copies.
inline constexpr unsigned kFirstCopyAgent = 1024, kFirstWgmmaAgent = kFirstCopyAgent + 32,
                          kFirstTmaAgent = kFirstWgmmaAgent + 32;
inline constexpr unsigned kThreadLimit = 2048;
/// Holds the bytes of an mbarrier, in flight, for as long as it is valid.
inline constexpr unsigned kMbarrierAgent = kThreadLimit - 1;

constexpr Stamp makeStamp(uint32_t serial, uint32_t time = 0, unsigned thread = 0,
                          Scope scope = Scope::Weak) {
  return Stamp{serial} << 35 | Stamp{time} << 13 | thread << 2 | static_cast<unsigned>(scope);
}
constexpr uint32_t serialOf(Stamp stamp) { return stamp >> 35; }
constexpr uint32_t timeOf(Stamp stamp) { return stamp >> 13 & kInFlight; }
constexpr unsigned threadOf(Stamp stamp) { return stamp >> 2 & (kThreadLimit - 1); }
constexpr Scope scopeOf(Stamp stamp) { return static_cast<Scope>(stamp & 3); }
constexpr bool isOfAgent(Stamp stamp) { return threadOf(stamp) >= kFirstCopyAgent; }
constexpr bool isOfAsyncProxy(Stamp stamp) { return threadOf(stamp) >= kFirstWgmmaAgent; }
/// The bits that say who made an access.
inline constexpr Stamp kIdentity = makeStamp(kSerialLimit - 1, 0, kThreadLimit - 1);

/// The serial numbers that one launch, copy or memset took.
struct SerialRange {
  uint32_t first, count;
  std::string name;

  bool contains(uint32_t serial) const { return serial - first < count; }
};

/// In the order in which they ran.
using SerialRanges = std::vector<std::shared_ptr<const SerialRange>>;

/// The one that contains `serial`, or null.
const SerialRange *findRange(const SerialRanges &ranges, uint32_t serial);

/// Where a launch, copy or memset stands among those that ran before it.
struct WorkOrder {
  uint32_t firstSerial = 0;
  /// Lower serial numbers precede this work and all that is still queued.
  uint32_t horizon = 0;
  /// Earlier work with no path of stream order, events or graph edges to this.
  SerialRanges concurrent;
  /// Earlier launches that may still be running, until griddepcontrol.wait.
  SerialRanges primaries;
  /// Whether no work, done or queued, is concurrent with this.
  bool isAlone = false;
};

/// What a thread can know of an access. All of it travels along the causality order.
enum class Fact : uint8_t {
  Ordered,        ///< It precedes what the thread does next.
  FencedInShared, ///< A proxy fence for shared memory followed it.
  FencedInGlobal,
  Finished,    ///< It is over, but a scope too narrow for its block left what it wrote unseen.
  Initialized, ///< It is ordered, provided that it is an mbarrier.init.
};

/// For each fact, a set of accesses, closed under "earlier in the same thread". Copies are cheap.
class VectorClock {
public:
  bool covers(Stamp access, Fact fact = Fact::Ordered) const;
  /// The time before which it covers the whole warp, or the agent, that made `access`.
  uint32_t horizon(Stamp access, Fact fact) const;
  /// States `fact` of the ordered accesses of `count` blocks.
  VectorClock as(Fact fact, uint32_t firstSerial = 0, uint32_t count = kSerialLimit) const;
  void join(const VectorClock &other);
  bool isEmpty() const { return !entries; }
  /// Whether it is a copy of `other`.
  bool isCopyOf(const VectorClock &other) const { return entries == other.entries; }
  /// Sets `times[i]` to the time before which all of block `firstSerial + i` is covered.
  void getBlockTimes(uint32_t firstSerial, std::span<uint32_t> times) const;

  /// The accesses before `time` of one thread, of one warp, or of the whole block.
  static VectorClock ofThread(uint32_t serial, unsigned thread, uint32_t time);
  static VectorClock ofWarp(uint32_t serial, unsigned warp, uint32_t time);
  static VectorClock ofBlock(uint32_t serial, uint32_t time);

private:
  struct Entry {
    uint64_t owner;
    uint32_t time;
  };
  static VectorClock of(uint64_t owner, uint32_t time);
  uint32_t timeFor(uint64_t owner) const;

  std::shared_ptr<const std::vector<Entry>> entries; ///< Sorted by owner.
};

/// What the releases to one address, or at one barrier, have published.
struct Publication {
  VectorClock accesses;
  unsigned waits = 0; ///< The longest chain of waits behind them.
};
/// By address.
using Publications = std::map<uint64_t, Publication>;

/// The order among one block's accesses, and what the block has learnt of other blocks'.
///
/// Block-wide barriers and whole-warp syncs, which are nearly all there is, each move one number.
/// Everything else passes vector clocks.
class BlockOrder {
public:
  BlockOrder(const WorkOrder &work, uint32_t serial) : work(&work), serial(serial) {}

  Stamp now(unsigned thread, Scope scope) const { return makeStamp(serial, time, thread, scope); }
  Stamp inFlight(unsigned thread) const { return makeStamp(serial, kInFlight, thread); }
  /// This block's stamps below this one precede all that its threads do from now on.
  Stamp lastBarrier() const { return makeStamp(serial, barrierTime); }
  bool precedes(Stamp earlier, unsigned thread) const;
  /// Only what vector clocks have brought it, so for Ordered ask `precedes`.
  bool knows(Stamp earlier, Fact fact, unsigned thread) const;
  bool hasFinished(Stamp earlier, unsigned thread) const {
    return precedes(earlier, thread) || knows(earlier, Fact::Finished, thread);
  }
  /// A time before which `lanes` know `fact` of the whole warp, or the agent, that made `earlier`.
  uint32_t horizon(Stamp earlier, Fact fact, unsigned warp, Mask lanes) const;

  void syncBlock();
  void syncWarp(unsigned warp);
  void syncLanes(unsigned warp, Mask lanes);
  /// The two halves of a barrier that only some warps take part in.
  VectorClock arrive(unsigned warp);
  void depart(unsigned warp, const VectorClock &arrivals);
  /// What a warp passes on to its cluster. Unless it `releases`, that is only what it has fenced.
  VectorClock arriveInCluster(unsigned warp, bool releases);

  /// The two halves of an mbarrier. What the whole block knows matters only if it `leavesBlock`.
  VectorClock release(unsigned warp, Mask lanes, bool leavesBlock);
  void acquire(unsigned warp, Mask lanes, const VectorClock &released);
  /// Ends an agent's accesses: the stamp that they take, and what a wait for them acquires.
  std::pair<Stamp, VectorClock> complete(unsigned agent);

  /// griddepcontrol.wait, and whether one precedes a thread.
  void awaitPrimaries(unsigned warp, Mask lanes);
  bool followsPrimaries(unsigned thread) const;

  void fence(unsigned thread, Scope scope);
  void fenceMbarrierInit(unsigned thread);
  /// A strong read, which `isWait` unless it is part of an update. `device` is null in shared
  /// memory.
  void observe(unsigned thread, uint64_t address, MemoryAccess access, bool isWait,
               const Publications *device);
  /// A strong write. An update continues the address's release sequence; a store starts a new one.
  void publish(unsigned thread, uint64_t address, MemoryAccess access, bool isUpdate,
               Publications *device);

  const WorkOrder *work;
  uint32_t serial;
  unsigned waits = 0; ///< The longest chain of waits on other blocks that ends here.
  /// For each block of a cooperative launch, the time before which its accesses precede all that
  /// this block does. It only saves searching the vector clocks, and is otherwise empty.
  std::vector<uint32_t> knownTimes;

private:
  struct ThreadState {
    VectorClock acquired;
    /// For a fence to acquire: what relaxed reads saw from this block, and from the device.
    VectorClock observedInBlock, observedInDevice;
    /// For a relaxed write to release: what preceded the last fence of each scope.
    VectorClock fencedInBlock, fencedInCluster, fencedInDevice;
  };
  struct WarpState {
    uint32_t syncTime = 0;
    VectorClock acquired;
  };

  uint32_t tick();
  VectorClock knownTo(unsigned thread) {
    return release(thread / kLanes, Mask{1} << thread % kLanes, true);
  }

  uint32_t time = 0, barrierTime = 0;
  mutable Mask warpsAfterPrimaries = 0; ///< It only saves searching the vector clocks.
  VectorClock acquired;
  std::array<WarpState, 32> warps;
  std::map<unsigned, ThreadState> threads;
  Publications published; ///< By this block's threads.
};

} // namespace weft::emulator

#endif

// A kernel of several stages: which block takes which tile, and the joins between the stages.
// `#plan.placement` and `plan.kernel` define both.
#pragma once

#include "kernel.cuh"
#include "local.cuh"

namespace weft {

//===- Arguments ----------------------------------------------------------------------------===//

/// A buffer's address, which becomes whichever pointer a stage takes.
struct Address {
  u64 global;

  // A plain pointer that is chosen at run time gives generic loads and stores. Assuming
  // `__isGlobal` of it cures that, but splits 16-byte stores of narrow floats into four.
  template <class T>
  WEFT_INLINE operator T *() const {
    return static_cast<T *>(__cvta_global_to_generic(global));
  }

  /// A tensor map lies in the parameter itself, in the place of this and the next 15 addresses.
  WEFT_INLINE operator const TensorMap *() const {
    return reinterpret_cast<const TensorMap *>(this);
  }
};

/// The kernel's one parameter.
template <u32 kCount>
using Buffers = Vec<Address, kCount>;
template <u32 kCount>
struct alignas(TensorMap) MapsAndBuffers : Buffers<kCount> {};

//===- Counters -----------------------------------------------------------------------------===//

/// A word of global memory at which blocks meet, round after round. It is never reset.
///
/// The arrivals of a round add up to `kRound`, however many they are, so a waiter need only know
/// the round's number. The word wraps every four rounds, and no waiter is two rounds from it.
class Counter {
public:
  WEFT_INLINE explicit Counter(u32 *word) : address(__cvta_generic_to_global(word)) {}

  static constexpr u32 kRound = 1 << 30;

  /// Publishes what the block wrote before its last barrier, as arrival `index` of `count`.
  WEFT_INLINE void arrive(Block block, u32 index, u32 count) const {
    u32 share = index == 0 ? kRound - (count - 1) : 1;
    if (block.thread == 0)
      asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(address), "r"(share)
                   : "memory");
  }

  /// Waits until `rounds` rounds are complete. The barrier extends thread 0's acquire to its block.
  WEFT_INLINE void await(Block block, u32 rounds) const {
    constexpr u32 kFirstPauseNs = 16, kLongestPauseNs = 128;
    if (block.thread == 0) {
#pragma unroll 1
      for (u32 pause = kFirstPauseNs; i32(acquire() - rounds * kRound) < 0;
           pause = lesser(2 * pause, kLongestPauseNs))
        asm volatile("nanosleep.u32 %0;" ::"r"(pause));
    }
    block.sync();
  }

private:
  WEFT_INLINE u32 acquire() const {
    u32 value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
  }

  u64 address;
};

//===- Steps --------------------------------------------------------------------------------===//

enum class Join : u32 { None, Team, Slab, Grid, Tick };

/// What differs between the runs of one stage's code, besides its buffers.
struct Step {
  Join join;
  /// Less than the number of teams, or of blocks.
  u32 first = 0;
  /// For a grid join, how many there have been with this one. For a slab join, where its counters
  /// start in the epochs.
  u32 awaits = 0;
  /// The next step's `awaits` if that has a slab join, and otherwise 0.
  u32 signals = 0;
  /// The tick in which a recurrent stage runs its first step.
  u32 skew = 0;
};

/// A row of the table that a rolled kernel walks. `buffers` are positions in its parameter.
template <u32 kMostBuffers>
struct TableRow {
  u32 stage;
  Step step;
  u16 buffers[kMostBuffers];
};

struct Placement {
  u32 slabs;
  bool byTeam;
};

/// What the stages of a wavefront share. `counter` is a position in the epochs.
struct Wavefront {
  u32 first, blocks, ticks, period, counter;
};

struct MergedLaunch {
  u32 blocks, threads, sharedBytes, cluster, gridJoins;
  bool isCooperative, isRelaunched = false, overlaps = false;
  /// The top of the shared memory, which local buffers have.
  u32 localBytes = 0;
};

/// One block's way through the stages.
///
/// A stage ends with a block barrier after its last access. So the next one may overwrite shared
/// memory at once, a team of one block has joined already, and one thread can arrive for all.
template <MergedLaunch kLaunch>
class MergedKernel {
public:
  /// Each block counts the kernel's runs in a word of its own, which only its thread 0 touches.
  WEFT_INLINE explicit MergedKernel(u32 *epochs = nullptr) : epochs(epochs) {
    if (kLaunch.isCooperative && threadIdx.x == 0)
      earlierRuns = epochs[1 + blockIdx.x];
  }

  /// For a kernel that is launched once for each tick.
  WEFT_INLINE MergedKernel(decltype(nullptr), Address tick) : launchTick(tick.global) {}

  WEFT_INLINE void finish() const {
    if (kLaunch.isCooperative && threadIdx.x == 0)
      epochs[1 + blockIdx.x] = earlierRuns + 1;
    // A block's shared memory goes with it, and a peer may still be reading.
    if constexpr (kLaunch.cluster > 1)
      if (hasLentMemory)
        syncCluster();
  }

  template <class T, u32 kOffsetBytes, u32 kShareBytes>
  WEFT_INLINE static auto getLocal() {
    static_assert(kOffsetBytes + kShareBytes <= kLaunch.sharedBytes,
                  "a local buffer ends outside the kernel's shared memory");
    return Local<T, kOffsetBytes, kShareBytes, kLaunch.cluster>{};
  }

  /// Comes before a stage that stores to a local buffer. The team's other blocks must have started,
  /// and be done with whatever had those bytes. A team or grid join shows that already.
  WEFT_INLINE void claimLocals(const Step &step) const {
    hasLentMemory = kLaunch.cluster > 1;
    if constexpr (kLaunch.cluster > 1)
      if (step.join != Join::Team && step.join != Join::Grid)
        syncCluster();
  }

  template <Placement kPlacement, class Stage>
  WEFT_INLINE void run(const Stage &stage, const Step &step) const {
    static_assert(kLaunch.sharedBytes - kLaunch.localBytes >= kSharedBytes<Stage>,
                  "the kernel has less shared memory than a stage needs");
    static_assert(kLaunch.threads == Stage::kThreads, "the kernel and a stage differ in threads");
    static_assert(Stage::kTiles % kPlacement.slabs == 0, "a tile crosses a slab");
    static_assert(Stage::kTiles <= Counter::kRound, "a stage has too many tiles to count");
    constexpr u32 kPerSlab = Stage::kTiles / kPlacement.slabs;
    constexpr u32 kTurns =
        kPlacement.byTeam ? ceilDiv(ceilDiv(kPlacement.slabs, kTeams) * kPerSlab, kLaunch.cluster)
                          : ceilDiv(Stage::kTiles, kLaunch.blocks);

    arrive(step);
    if (getTile<kPlacement, kPerSlab>(step, 0) >= Stage::kTiles)
      return await(getBlock(), step);

    Ring<Stage::kSlots, Stage::kSlotBytes> ring{kSharedBytes<Stage> ? getSharedMemory() : 0};
    u32 readySlab = kPlacement.slabs;
#pragma unroll 1
    for (u32 turn = 0; turn < kTurns; ++turn) {
      u32 tile = getTile<kPlacement, kPerSlab>(step, turn), slab = tile / kPerSlab;
      if (tile >= Stage::kTiles)
        break;
      Block block = getBlock();
      runTile(stage, tile, block, ring, [&]() WEFT_LAMBDA {
        if (turn == 0)
          await(block, step);
        if (kLaunch.isCooperative && step.join == Join::Slab && slab != readySlab)
          Counter(epochs + step.awaits + slab).await(block, earlierRuns + 1);
        readySlab = slab;
      });
      bool signals = kLaunch.isCooperative && step.signals != 0;
      if (kSharedBytes<Stage> > 0 || signals)
        block.sync();
      // Each part of a split tile counts, so the part that runs the epilogue is among them.
      if (signals)
        Counter(epochs + step.signals + slab).arrive(block, tile % kPerSlab, kPerSlab);
    }
    if (kSharedBytes<Stage> == 0)
      getBlock().sync();
  }

  /// A block that has a tile of `stage` stays here until the whole wavefront is done. The others
  /// pass on, to the stage that has theirs.
  template <Wavefront kWavefront, class Stage>
  WEFT_INLINE void run(const Stage &stage, const Step &step) const {
    static_assert(kLaunch.sharedBytes >= Stage::kHeldBytes,
                  "the kernel cannot hold a stage's weights");
    static_assert(kLaunch.threads == Stage::kThreads, "the kernel and a stage differ in threads");
    static_assert(!kLaunch.isRelaunched || Stage::kHeldBytes == 0, "nothing outlives a launch");

    arrive(step);
    Block block = getBlock();
    u32 tile = rotate(blockIdx.x, step.first, kLaunch.blocks);
    if (tile >= Stage::kTiles)
      return await(block, step);
    Shared held = Stage::kHeldBytes ? getSharedMemory() : 0;
    auto runTick = [&](u32 tick) WEFT_LAMBDA {
      u32 since = tick - step.skew;
      if (since % kWavefront.period == 0 && since < Stage::kSteps * kWavefront.period)
        stage.advance(tile, since / kWavefront.period, getBlock().thread, held);
    };
    if constexpr (kLaunch.isRelaunched)
      return runTick(launchTick);

    stage.hold(tile, block.thread, held);
    await(block, step);
    block.sync();
#pragma unroll 1
    for (u32 tick = 0; tick < kWavefront.ticks; ++tick) {
      if (kWavefront.blocks > 1 && tick > 0) {
        Counter counter(epochs + kWavefront.counter);
        counter.arrive(block, rotate(blockIdx.x, kWavefront.first, kLaunch.blocks),
                       kWavefront.blocks);
        counter.await(block, earlierRuns * (kWavefront.ticks - 1) + tick);
      }
      runTick(tick);
      block.sync();
    }
  }

private:
  static constexpr u32 kTeams = kLaunch.blocks / kLaunch.cluster;

  /// Hides that the thread's number never changes. Otherwise the addresses of every stage are
  /// computed ahead of the loops over steps and tiles, and all held in registers at once.
  WEFT_INLINE static Block getBlock() {
    u32 thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    __builtin_assume(thread < kLaunch.threads);
    return {thread};
  }

  /// How far `index` is after `first`, in a circle of `count`.
  WEFT_INLINE static u32 rotate(u32 index, u32 first, u32 count) {
    return index - first + (index < first ? count : 0);
  }

  /// This block's tiles rise with `turn`, until they pass the stage's last.
  template <Placement kPlacement, u32 kPerSlab>
  WEFT_INLINE static u32 getTile(const Step &step, u32 turn) {
    if (!kPlacement.byTeam)
      return rotate(blockIdx.x, step.first, kLaunch.blocks) + turn * kLaunch.blocks;
    u32 inTeam = blockIdx.x % kLaunch.cluster + turn * kLaunch.cluster;
    u32 slab =
        rotate(blockIdx.x / kLaunch.cluster, step.first, kTeams) + inTeam / kPerSlab * kTeams;
    return lesser(slab, kPlacement.slabs) * kPerSlab + inTeam % kPerSlab;
  }

  // The two halves of a grid or team join. Constants are requested between them.

  WEFT_INLINE void arrive(const Step &step) const {
    if (kLaunch.gridJoins > 0 && step.join == Join::Grid)
      Counter(epochs).arrive(getBlock(), blockIdx.x, kLaunch.blocks);
    if constexpr (kLaunch.cluster > 1)
      if (step.join == Join::Team)
        arriveInCluster();
  }

  WEFT_INLINE void await(Block block, const Step &step) const {
    if (kLaunch.gridJoins > 0 && step.join == Join::Grid)
      Counter(epochs).await(block, earlierRuns * kLaunch.gridJoins + step.awaits);
    if constexpr (kLaunch.cluster > 1)
      if (step.join == Join::Team)
        awaitCluster();
    if (step.join == Join::None)
      LaunchJoin<kLaunch.overlaps>{}();
  }

  u32 *epochs = nullptr;
  u32 earlierRuns = 0, launchTick = 0;
  mutable bool hasLentMemory = false;
};

} // namespace weft

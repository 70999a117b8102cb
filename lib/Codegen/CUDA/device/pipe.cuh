// Feeds a stage that multiplies by wgmma: `#plan.warpgroups`.
//
// Each slot has two mbarriers. Its loaders wait for `empty`, fill it, and arrive at `full`. The
// stage's warps wait for `full`, multiply, and arrive at `empty`. The loaders are producers of
// their own or, in a merged kernel, those same warps. Such a stage declares
//
//   using Supply = weft::Supply<kGroups, its operands...>;
#pragma once

#include "box.cuh"
#include "kernel.cuh"
#include "wgmma.cuh"

namespace weft {

struct Warpgroups {
  u32 producers, multicast;
  bool isPersistent, isSwapped, sumsInCluster;
};

template <Warpgroups kGroups, class... Operands>
struct Supply {
  static constexpr Warpgroups kShape = kGroups;
  static constexpr bool kCopies = (Operands::kIsCopied || ...);
  static constexpr bool kComputes = (Operands::kIsComputed || ...);
  static constexpr bool kBulkActivations = ((Operands::kIsBulk && !Operands::kConstant) || ...);
  /// One thread can issue all of TMA's copies.
  static constexpr u32 kLoaders = kCopies || kComputes ? kWarpgroupThreads : 1;
};

template <class Stage>
concept Piped = requires { typename Stage::Supply; };

/// Shared memory has the slots and then the barriers. The scratch lies over the slots, unless they
/// are refilled while a tile is finished.
template <Piped Stage>
class Pipe {
  using Supply = typename Stage::Supply;
  static constexpr u32 kSlots = Stage::kSlots, kSharers = Supply::kShape.multicast;
  static constexpr u32 kRingBytes = kSlots * Stage::kSlotBytes;
  static_assert(kSlots >= 2, "one slot is filled while another is read");

public:
  static constexpr u32 kScratchOffset = Supply::kShape.isPersistent ? kRingBytes : 0;
  static constexpr u32 kBarriersOffset = greater(kRingBytes, kScratchOffset + Stage::kScratchBytes);
  static constexpr u32 kBytes = kBarriersOffset + kSlots * 2 * Barrier::kBytes;

  WEFT_INLINE explicit Pipe(Shared base) : base(base) {}

  /// Needs a barrier afterwards. The fence also lets TMA overwrite what the thread stored earlier.
  WEFT_INLINE void create(u32 thread) const {
    if (thread < kSlots) {
      getFull(thread).create(Supply::kLoaders);
      getEmpty(thread).create(Stage::kThreads / kWarpThreads * kSharers);
    }
    fenceSharedForAsync();
  }

  WEFT_INLINE void destroy(u32 thread) const {
    if (thread < kSlots) {
      getFull(thread).destroy();
      getEmpty(thread).destroy();
    }
  }

  //===- Loaders ---------------------------------------------------------------------------===//

  /// Starts on the constants of a new pipe's first round, which `fill` must then leave out.
  template <class Loader>
  WEFT_INLINE void prefetch(const Loader &loader, u32 steps) const {
#pragma unroll 1
    for (u32 step = 0; step < lesser(kSlots, steps); ++step)
      loader.constants(step, getSlot(step));
  }

  template <class Loader>
  WEFT_INLINE void fill(const Loader &loader, u32 step, bool withConstants) {
    getEmpty(filling.slot).await(filling.parity ^ 1);
    BulkSlot slot = getSlot(filling.advance());
    loader.activations(step, slot);
    if (withConstants)
      loader.constants(step, slot);
    if constexpr (Supply::kCopies)
      slot.landed.expectCopies();
    if constexpr (Supply::kComputes)
      fenceSharedForAsync();
    slot.landed.arrive();
  }

  /// A block must outlive its copies, and its peers' last arrivals at its barriers.
  WEFT_INLINE void drain() {
    if constexpr (Supply::kCopies)
      asm volatile("cp.async.wait_all;" ::: "memory");
    if constexpr (kSharers > 1)
#pragma unroll 1
      for (u32 left = kSlots; left > 0; --left, filling.advance())
        getEmpty(filling.slot).await(filling.parity ^ 1);
  }

  //===- The stage's warps -----------------------------------------------------------------===//

  WEFT_INLINE Shared acquire() {
    getFull(reading.slot).await(reading.parity);
    // Only now have the loaders' own copies landed, so they could not fence them.
    if constexpr (Supply::kCopies)
      fenceSharedForAsync();
    return getSlot(reading.advance());
  }

  /// Gives back the oldest slot that the warp holds, to each block that copies into it.
  WEFT_INLINE void release() {
    Barrier empty = getEmpty(releasing.advance());
    u32 lane = threadIdx.x % kWarpThreads;
    __syncwarp();
    if (lane < kSharers)
      kSharers == 1 ? empty.arrive() : empty.arriveAt(lane);
  }

private:
  struct Cursor {
    /// Gives this slot, and moves on.
    WEFT_INLINE u32 advance() {
      u32 current = slot;
      slot = current == kSlots - 1 ? 0 : current + 1;
      parity ^= slot == 0;
      return current;
    }

    u32 slot = 0, parity = 0;
  };

  WEFT_INLINE Barrier getFull(u32 slot) const {
    return Barrier(base + kBarriersOffset + slot * Barrier::kBytes);
  }
  WEFT_INLINE Barrier getEmpty(u32 slot) const { return getFull(kSlots + slot); }
  WEFT_INLINE BulkSlot getSlot(u32 slot) const {
    return {base + slot * Stage::kSlotBytes, getFull(slot)};
  }

  Shared base;
  Cursor filling, reading, releasing;
};

template <Piped Stage>
constexpr u32 kSharedBytes<Stage> = Pipe<Stage>::kBytes;

//===- Without producers --------------------------------------------------------------------===//

/// Refills each slot as soon as every warp has given it back.
template <Piped Stage, class Loader>
struct OwnFeed {
  WEFT_INLINE void fill(bool withConstants) {
    if (nextStep < steps && thread < Stage::Supply::kLoaders)
      pipe.fill(loader, nextStep, withConstants);
    ++nextStep;
    __syncwarp();
  }
  WEFT_INLINE Shared acquire() { return pipe.acquire(); }
  WEFT_INLINE void release() {
    pipe.release();
    fill(/*withConstants=*/true);
  }

  Pipe<Stage> &pipe;
  const Loader &loader;
  u32 thread, steps, nextStep = 0;
};

/// As kernel.cuh's. The barriers last for one tile, so the next stage finds plain memory.
template <Piped Stage, class Wait = NoJoin>
WEFT_INLINE void runTile(const Stage &stage, u32 tile, Block block,
                         Ring<Stage::kSlots, Stage::kSlotBytes> &ring, Wait join = {}) {
  static_assert(Stage::Supply::kShape.producers == 0 && Stage::kThreads == kWarpgroupThreads,
                "without producers, one warpgroup both loads and multiplies");
  constexpr bool kAhead = requires { stage.loadConstants(tile, 0); };
  Pipe<Stage> pipe(ring.base);
  pipe.create(block.thread);
  block.sync();
  if constexpr (kAhead)
    pipe.prefetch(stage.loadConstants(tile, block.thread), stage.getSteps(tile));
  join();
  if (Stage::Supply::kBulkActivations && block.thread == 0)
    fenceGlobalForAsync();

  auto loader = stage.load(tile, block.thread);
  OwnFeed<Stage, decltype(loader)> feed{pipe, loader, block.thread, stage.getSteps(tile)};
#pragma unroll 1
  for (u32 slot = 0; slot < Stage::kSlots; ++slot)
    feed.fill(/*withConstants=*/!kAhead);
  auto sums = stage.compute(tile, block.thread, feed);
  block.sync();
  pipe.destroy(block.thread);
  stage.finish(tile, block, ring.base, sums);
}

//===- With producers -----------------------------------------------------------------------===//

/// The threads that finish a tile together, when producers run beside them.
template <u32 kThreads>
struct Consumers {
  u32 thread = threadIdx.x;

  WEFT_INLINE void sync() const { asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory"); }
  WEFT_INLINE bool any(bool vote) const {
    u32 result = vote;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; bar.red.or.pred p, 1, %1, p;\n"
                 "selp.u32 %0, 1, 0, p; }"
                 : "+r"(result)
                 : "n"(kThreads)
                 : "memory");
    return result;
  }
};

template <Launch kLaunch, Piped Stage>
WEFT_INLINE void produce(const Stage &stage, Pipe<Stage> &pipe, u32 thread) {
  constexpr bool kAhead = requires { stage.loadConstants(0, 0); };
  if constexpr (kAhead)
    pipe.prefetch(stage.loadConstants(blockIdx.x, thread), stage.getSteps(blockIdx.x));
  LaunchJoin<kLaunch.overlaps>{}();
  forEachTile<kLaunch, Stage>([&](u32 tile) WEFT_LAMBDA {
    auto loader = stage.load(tile, thread);
#pragma unroll 1
    for (u32 step = 0; step < stage.getSteps(tile); ++step)
      pipe.fill(loader, step, !kAhead || tile != blockIdx.x || step >= Stage::kSlots);
  });
  pipe.drain();
}

template <Launch kLaunch, Piped Stage>
WEFT_INLINE void consume(const Stage &stage, Pipe<Stage> &pipe) {
  Consumers<Stage::kThreads> team;
  LaunchJoin<kLaunch.overlaps>{}();
  forEachTile<kLaunch, Stage>([&](u32 tile) WEFT_LAMBDA {
    auto sums = stage.compute(tile, team.thread, pipe);
    team.sync();
    stage.finish(tile, team, getSharedMemory() + Pipe<Stage>::kScratchOffset, sums);
  });
}

/// As kernel.cuh's. The producers are the block's last threads.
template <Launch kLaunch, Piped Stage>
  requires(Stage::Supply::kShape.producers > 0)
WEFT_INLINE void runKernel(const Stage &stage) {
  constexpr Warpgroups kGroups = Stage::Supply::kShape;
  static_assert(kLaunch.sharedBytes >= kSharedBytes<Stage>,
                "the kernel has less shared memory than its stage needs");
  static_assert(kLaunch.threads == Stage::kThreads + kGroups.producers &&
                    kGroups.producers >= Stage::Supply::kLoaders,
                "the kernel and its stage differ in threads");
  static_assert(kGroups.isPersistent ? kLaunch.blocks <= Stage::kTiles
                                     : kLaunch.blocks == Stage::kTiles,
                "only a persistent stage has fewer blocks than tiles, and none has more");
  __builtin_assume(threadIdx.x < kLaunch.threads);

  Pipe<Stage> pipe(getSharedMemory());
  pipe.create(threadIdx.x);
  if constexpr (kGroups.multicast > 1)
    syncCluster();
  else
    __syncthreads();

  // Three warpgroups start with 168 registers a thread, and producers need far fewer.
  constexpr bool kLends =
      kLaunch.threads == 3 * kWarpgroupThreads && sizeof(typename Stage::Sums) >= 512;
  constexpr u32 kKept = Stage::Supply::kLoaders == 1 ? 40 : 88, kHeld = (3 * 168 - kKept) / 2;
  if (getWarpgroup(threadIdx.x) < Stage::kThreads / kWarpgroupThreads) {
    if constexpr (kLends)
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kHeld));
    consume<kLaunch>(stage, pipe);
  } else {
    if constexpr (kLends)
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kKept));
    if (u32 thread = threadIdx.x - Stage::kThreads; thread < Stage::Supply::kLoaders)
      produce<kLaunch>(stage, pipe, thread);
  }
}

} // namespace weft

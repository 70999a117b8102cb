// A kernel owns the block, the loop over tiles and the shared memory. A stage supplies the work:
//
//   struct Stage {
//     static constexpr u32 kTiles, kThreads, kSlots, kSlotBytes, kScratchBytes;
//     u32 getSteps(u32 tile);                         // How many slots the tile consumes.
//     Loader load(u32 tile, u32 thread);              // Has constants(step, slot), which needs no
//                                                     // earlier stage, and activations(...).
//     Sums compute(u32 tile, u32 thread, Feed &feed); // Consumes the slots.
//     void finish(u32 tile, Team team, Shared scratch, Sums sums);
//   };
//
// A stage with no slots has only `finish`, without the sums. `load` itself may read what earlier
// stages wrote. A stage may also have `loadConstants`, which does not, and whose loader has only
// `constants`: they are then requested before the stage's join.
//
// `feed.acquire()` waits for the next step's slot and gives its address. `feed.release()` gives
// back the older slot, once the next one, if any, is acquired. So a stage never knows who fills the
// slots: the same warps, as here, or producer warps, as in pipe.cuh. Nor does it read `threadIdx`,
// or name a barrier of its block.
#pragma once

#include "shared.cuh"

namespace weft {

constexpr u32 kWarpThreads = 32;

/// The threads that finish a tile together, when they are the whole block.
struct Block {
  u32 thread = threadIdx.x;

  WEFT_INLINE void sync() const { __syncthreads(); }
  /// Synchronises, and tells whether any thread voted yes.
  WEFT_INLINE bool any(bool vote) const { return __syncthreads_or(vote); }
};

/// The two halves of a barrier for every thread of the cluster that has not exited.
WEFT_INLINE void arriveInCluster() { asm volatile("barrier.cluster.arrive.release;" ::: "memory"); }
WEFT_INLINE void awaitCluster() { asm volatile("barrier.cluster.wait.acquire;" ::: "memory"); }
WEFT_INLINE void syncCluster() {
  arriveInCluster();
  awaitCluster();
}

/// A position in a ring of slots, which outlives tiles and stages.
template <u32 kSlots, u32 kSlotBytes>
struct Ring {
  Shared base;
  u32 offset = 0;

  /// Gives this slot, and moves on.
  WEFT_INLINE Shared next() {
    Shared slot = base + offset;
    offset = offset == (kSlots - 1) * kSlotBytes ? 0 : offset + kSlotBytes;
    return slot;
  }
};

/// Feeds a stage from the warps that also compute, by keeping every free slot in flight.
template <u32 kSlots, u32 kSlotBytes, class Loader>
class CopyFeed {
public:
  static_assert(kSlots >= 2, "one slot is filled while another is read");

  WEFT_INLINE CopyFeed(Ring<kSlots, kSlotBytes> &ring, const Loader &loader, u32 steps)
      : head(ring), tail(ring), loader(loader), steps(steps) {}

  /// Starts on the constants. A join with earlier stages goes between this and `start`.
  WEFT_INLINE void prefetch() {
    Ring<kSlots, kSlotBytes> ahead = tail;
#pragma unroll 1
    for (u32 step = 0; step < lesser(kSlots, steps); ++step)
      loader.constants(step, ahead.next());
  }

  WEFT_INLINE void start() {
#pragma unroll 1
    for (u32 step = 0; step < kSlots; ++step) {
      if (step < steps)
        loader.activations(step, tail.next());
      // Empty groups past the last step keep the count in `acquire` constant.
      commitCopies();
    }
  }

  WEFT_INLINE Shared acquire() {
    if (holdsSlot)
      awaitCopies<kSlots - 2>();
    else
      awaitCopies<kSlots - 1>();
    holdsSlot = true;
    __syncthreads();
    return head.next();
  }

  /// The barrier in `acquire` has shown that every warp is done with the slot refilled here.
  WEFT_INLINE void release() {
    if (nextStep < steps) {
      Shared slot = tail.next();
      loader.activations(nextStep, slot);
      loader.constants(nextStep, slot);
    }
    ++nextStep;
    commitCopies();
  }

private:
  Ring<kSlots, kSlotBytes> &head, tail;
  const Loader &loader;
  u32 steps, nextStep = kSlots;
  bool holdsSlot = false;
};

/// Nothing is loaded while a tile is finished, so the scratch space lies over the slots.
template <class Stage>
constexpr u32 kSharedBytes = greater(Stage::kSlots * Stage::kSlotBytes, Stage::kScratchBytes);

/// Stands for the join of a stage that waits for nothing.
struct NoJoin {
  WEFT_INLINE void operator()() const {}
};

/// Waits for the kernel before this one, and then lets the next start on its own weights.
struct EarlierKernel {
  WEFT_INLINE void operator()() const {
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
  }
};

template <bool kOverlaps>
using LaunchJoin = Either<kOverlaps, EarlierKernel, NoJoin>;

/// Calls `join` once, as late as it can, but before anything reads an activation or writes a
/// result.
template <class Stage, class Wait = NoJoin>
WEFT_INLINE void runTile(const Stage &stage, u32 tile, Block block,
                         Ring<Stage::kSlots, Stage::kSlotBytes> &ring, Wait join = {}) {
  if constexpr (Stage::kSlots == 0) {
    join();
    stage.finish(tile, block, ring.base);
  } else {
    constexpr bool kAhead = !kSame<Wait, NoJoin> && requires { stage.loadConstants(tile, 0); };
    if constexpr (kAhead)
      CopyFeed(ring, stage.loadConstants(tile, block.thread), stage.getSteps(tile)).prefetch();
    join();
    auto loader = stage.load(tile, block.thread);
    CopyFeed feed(ring, loader, stage.getSteps(tile));
    if constexpr (!kAhead)
      feed.prefetch();
    feed.start();
    auto sums = stage.compute(tile, block.thread, feed);
    block.sync();
    stage.finish(tile, block, ring.base, sums);
  }
}

struct Launch {
  u32 blocks, threads, sharedBytes;
  bool overlaps = false;
};

/// Runs `body` on each tile that this block takes.
template <Launch kLaunch, class Stage, class Body>
WEFT_INLINE void forEachTile(Body body) {
#pragma unroll 1
  for (u32 tile = blockIdx.x;; tile += kLaunch.blocks) {
    body(tile);
    if (kLaunch.blocks == Stage::kTiles || tile + kLaunch.blocks >= Stage::kTiles)
      break;
  }
}

/// The whole of a kernel that holds one stage. With fewer blocks than tiles, it is persistent.
template <Launch kLaunch, class Stage>
WEFT_INLINE void runKernel(const Stage &stage) {
  static_assert(kLaunch.sharedBytes >= kSharedBytes<Stage>,
                "the kernel has less shared memory than its stage needs");
  static_assert(kLaunch.threads == Stage::kThreads, "the kernel and its stage differ in threads");
  static_assert(kLaunch.blocks <= Stage::kTiles, "the kernel has more blocks than tiles");
  __builtin_assume(threadIdx.x < kLaunch.threads);

  Block block;
  Ring<Stage::kSlots, Stage::kSlotBytes> ring{kLaunch.sharedBytes ? getSharedMemory() : 0};
  forEachTile<kLaunch, Stage>([&](u32 tile) WEFT_LAMBDA {
    if (kLaunch.sharedBytes && tile != blockIdx.x)
      block.sync();
    runTile(stage, tile, block, ring, LaunchJoin<kLaunch.overlaps>{});
  });
}

} // namespace weft

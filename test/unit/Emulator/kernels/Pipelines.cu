// One product in three styles, each with twists that must be accepted or caught.

#include "Hopper.h"
#include "Pipelines.h"

using enum Twist;

constexpr int kSlots = 2, kRowBytes = 128;

struct Problem {
  TensorMap a, b; ///< A box of `b` is half of its rows.
  uint4 *aChunks;
  const uint4 *bChunks;
  float *c;
  unsigned *counter;
};

struct alignas(1024) Slot {
  char a[kRows * kRowBytes], b[kColumns * kRowBytes];
};

struct Ring {
  __device__ void init(unsigned producers, unsigned consumers) {
    for (int slot = 0; slot < kSlots; ++slot) {
      full[slot].init(producers);
      empty[slot].init(consumers);
    }
  }

  Slot slots[kSlots];
  Mbarrier full[kSlots], empty[kSlots];
};

__device__ void multiply(Sums &sums, const Slot &slot) {
  for (int bytes = 0; bytes < kRowBytes; bytes += 32)
    sums.add(slot.a + bytes, slot.b + bytes);
  sums.commit();
}

__device__ void requestSlot(const Problem &problem, Slot &slot, int step, Mbarrier &full,
                            Twist twist) {
  full.arriveExpecting(sizeof slot + (twist == TooFewBytes     ? -16
                                      : twist == UncountedCopy ? -1024
                                      : twist == TooManyBytes  ? 16
                                                               : 0));
  copyTile(slot.a + (twist == MisalignedDestination) * 64, &problem.a + (twist == NotAMap) * -1,
           step * 64 + (twist == MisalignedBox), blockIdx.x * kRows, full);
  for (int half = 0; half < 2; ++half) {
    if (clusterBlocks() == 1)
      copyTile(slot.b + half * 1024, &problem.b, step * 64, half * 8, full);
    else if (half == clusterRank())
      multicastTile(slot.b + half * 1024, &problem.b, step * 64, half * 8, full, 3);
  }
}

/// A warpgroup multiplies what one more warp requests. A pair of blocks shares B by multicast.
extern "C" __global__ void specialized(const __grid_constant__ Problem problem, Twist twist) {
  __shared__ Ring ring;
  bool releasesToPeer = clusterBlocks() == 2 && twist != NoRemoteRelease;
  if (threadIdx.x == 0) {
    ring.init(1, (twist == OneWarpReleases ? 1 : 4) * (1 + releasesToPeer) +
                     (twist == TooFewArrivals));
    if (twist != NoInitFence)
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");

  if (threadIdx.x >= 128) {
    if (!isElected())
      return;
    asm volatile("prefetch.tensormap [%0];" ::"l"(&problem.a));
    asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {0, 0}];" ::"l"(&problem.b));
    for (int step = 0; step < kSteps + (twist == ExitDuringCopy); ++step) {
      if (twist != NoEmptyWait)
        ring.empty[step % kSlots].wait(step / kSlots % 2 ^ 1);
      requestSlot(problem, ring.slots[step % kSlots], step, ring.full[step % kSlots], twist);
    }
    return;
  }

  auto release = [&](int step) {
    if (threadIdx.x % (twist == OneWarpReleases ? 128 : 32) != 0)
      return;
    ring.empty[step % kSlots].arrive();
    if (releasesToPeer)
      ring.empty[step % kSlots].arriveAt(clusterRank() ^ 1);
  };
  Sums sums;
  for (int step = 0; step < kSteps; ++step) {
    if (twist != NoFullWait)
      ring.full[step % kSlots].wait(step / kSlots % 2);
    if (twist != NoFirstFence)
      sums.fence();
    multiply(sums, ring.slots[step % kSlots]);
    asm volatile("{ .reg .f32 t; mov.f32 t, %0; mov.f32 %0, t; }" : "+f"(sums.values[1]));
    if (twist == ReadMovedSumEarly)
      asm volatile("{ .reg .f32 t; mov.f32 t, %0; neg.f32 t, t; }" ::"f"(sums.values[2]));
    if (twist == ReadSumsEarly)
      sums.store(problem.c);
    if (twist == WriteSumsEarly)
      asm volatile("add.f32 %0, %1, %1;" : "+f"(sums.values[3]) : "f"(1.0F));
    if (step > 0 && twist == ReleaseBeforeWait)
      release(step - 1);
    sums.wait<1>();
    if (step > 0 && twist != ReleaseBeforeWait)
      release(step - 1);
  }
  if (twist == NoLastWait)
    return;
  if (twist == WarpsDisagree && threadIdx.x < 32)
    sums.commit();
  sums.wait<0>();
  sums.store(problem.c);
  if (twist != ExitBeforePeerArrives)
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// One warpgroup copies B without TMA, and the other multiplies, with A in registers.
extern "C" __global__ __launch_bounds__(256, 2) void staged(const __grid_constant__ Problem problem,
                                                            Twist twist) {
  __shared__ Ring ring;
  if (threadIdx.x == 0)
    ring.init(128, 128);
  __syncthreads();

  if (threadIdx.x >= 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    unsigned row = threadIdx.x % 128 / 8, chunk = threadIdx.x % 8;
    for (int step = 0; step < kSteps; ++step) {
      Mbarrier &full = ring.full[step % kSlots];
      if (twist != NoEmptyWait || step < kSlots)
        ring.empty[step % kSlots].wait(step / kSlots % 2 ^ 1);
      else
        full.wait(step / kSlots % 2 ^ 1);
      char *to = ring.slots[step % kSlots].b + row * kRowBytes + (chunk ^ row % 8) * 16;
      const uint4 *from = problem.bChunks + row * kDepth / 8 + step * 8 + chunk;
      if (twist == PlainStores || twist == NoProxyFenceAfterStores)
        *reinterpret_cast<uint4 *>(to) = *from;
      else
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(sharedAddress(to)), "l"(from)
                     : "memory");
      if (twist == CopiesArrive) {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(full.address())
                     : "memory");
        continue;
      }
      if (twist == CopiesDelayPhase || twist == FenceAfterHandOver || twist == ReadAfterHandOver) {
        asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(full.address()) : "memory");
        if (twist == CopiesDelayPhase && step == 1)
          asm volatile("cp.async.wait_all;" ::: "memory");
        if (twist != FenceAfterHandOver && step == 1)
          asm volatile("{ .reg .b32 r; ld.shared.b32 r, [%0]; }" ::"r"(sharedAddress(to))
                       : "memory");
        fenceShared();
        full.arrive();
        continue;
      }
      if (twist == FenceBeforeCopiesLand)
        fenceShared();
      asm volatile("cp.async.wait_all;" ::: "memory");
      if (twist == FenceOfOtherSpace)
        fenceGlobal();
      else if (twist != NoProxyFence && twist != NoProxyFenceAfterStores &&
               twist != FenceInReader && twist != FenceBeforeCopiesLand &&
               (twist != FenceInOneLane || threadIdx.x % 32 == 0))
        fenceShared();
      full.arrive();
    }
    return;
  }

  if (twist == TooManyRegisters)
    asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
  else
    asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
  unsigned row = blockIdx.x * kRows + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const unsigned *pairs = reinterpret_cast<const unsigned *>(problem.aChunks) + row * kDepth / 2;
  Sums sums;
  sums.fence();
  for (int step = 0; step < kSteps; ++step) {
    ring.full[step % kSlots].wait(step / kSlots % 2);
    if (twist == FenceInReader || twist == CopiesArrive || twist == CopiesDelayPhase ||
        twist == ReadAfterHandOver)
      fenceShared();
#pragma unroll 1
    for (int part = 0; part < 4; ++part) {
      unsigned a[4];
      for (int index = 0; index < 4; ++index)
        asm volatile("ld.global.b32 %0, [%1];"
                     : "=r"(a[index])
                     : "l"(pairs + index % 2 * 4 * kDepth + step * 32 + part * 8 + index / 2 * 4 +
                           threadIdx.x % 4));
      if (twist != NoFenceAfterLoading)
        sums.fence();
      if (twist == NoFenceAfterScaling)
        asm volatile("add.f32 %0, %0, %0;" : "+f"(sums.values[5]));
      sums.add(a, ring.slots[step % kSlots].b + part * 32);
      sums.commit();
      if (twist != WriteFactorEarly)
        sums.wait<0>();
    }
    if (twist != NoEmptyWait)
      ring.empty[step % kSlots].arrive();
  }
  sums.store(problem.c);
}

__device__ void syncGrid(unsigned *counter) {
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(counter) : "memory");
    for (unsigned seen = 0; seen < gridDim.x;)
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
  }
  __syncthreads();
}

/// Each block rewrites its neighbour's A. After a grid barrier, its one warpgroup requests its own
/// tiles, with a fresh mbarrier for each, and uses all those bytes as plain memory in between.
extern "C" __global__ void merged(const __grid_constant__ Problem problem, Twist twist) {
  __shared__ Slot slot;
  __shared__ Mbarrier full;
  constexpr int kChunks = kRows * kDepth / 8;
  auto rewrite = [&](unsigned block) {
    for (int index = threadIdx.x; index < kChunks; index += 128)
      __stcg(problem.aChunks + block * kChunks + index,
             __ldcg(problem.aChunks + block * kChunks + index));
  };
  rewrite((blockIdx.x + 1) % gridDim.x);
  if (twist == FenceOfOtherSpace)
    fenceShared();
  else if (twist != NoProxyFence && twist != FenceInReader)
    fenceGlobal();
  syncGrid(problem.counter);

  Sums sums;
  auto *words = reinterpret_cast<volatile unsigned *>(&slot);
  for (int step = 0; step < kSteps; ++step) {
    if (threadIdx.x == 0) {
      if (twist == FenceInReader)
        asm volatile("fence.proxy.async;" ::: "memory");
      else if (twist != NoFenceBeforeReuse)
        fenceShared();
      full.init(1);
      requestSlot(problem, slot, step, full, twist);
    }
    __syncthreads();
    if (twist == ReadDestinationEarly)
      sums.values[0] = words[threadIdx.x];
    if (twist == WriteSourceEarly)
      rewrite(blockIdx.x);
    full.wait(0);
    sums.fence();
    multiply(sums, slot);
    if (twist != ReleaseBeforeWait)
      sums.wait<0>();
    if (twist != EarlyInvalidation)
      __syncthreads();
    if (threadIdx.x == 0) {
      if (twist != NoInvalidation)
        full.invalidate();
      full.bits = step;
    }
    if (twist == EarlyInvalidation)
      __syncthreads();
    words[threadIdx.x] = step;
    sums.wait<0>();
    __syncthreads();
  }
  sums.store(problem.c);
}

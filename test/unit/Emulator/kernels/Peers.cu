// Kernels for sm_90 whose blocks use each other's shared memory.

#include "Hopper.h"

enum Mistake {
  None,
  NoneWithRelaxedStart,
  NoStart,
  WriteBeforeWait,
  RelaxedHandOver,
  NoHandOver,
  OverwriteWhileRead,
  ExitWhileRead,
  ReadAfterExit,
  PastTheEnd,
  NoSuchRank,
  PeerAddressInOwnWindow,
};

__device__ void arrive(bool releases = true) {
  if (releases)
    asm volatile("barrier.cluster.arrive.release;" ::: "memory");
  else
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
__device__ void wait() { asm volatile("barrier.cluster.wait.acquire;" ::: "memory"); }

__device__ unsigned map(const int *own, unsigned rank) {
  unsigned address = __cvta_generic_to_shared(own);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

__device__ void put(unsigned address, int value) {
  asm volatile("st.shared::cluster.b32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

__device__ int get(unsigned address) {
  int value;
  asm volatile("ld.shared::cluster.b32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
  return value;
}

/// Each block leaves its number with the next. A thread then reads its own block's cell, through an
/// address that was never mapped, and one of the block that its lane chooses.
extern "C" __global__ __cluster_dims__(4) void passAround(int *out, Mistake mistake) {
  __shared__ int cells[64];
  unsigned thread = threadIdx.x, next = (blockIdx.x + 1) % 4;
  unsigned to = map(cells + thread + (mistake == PastTheEnd), mistake == NoSuchRank ? 4 : next);
  if (mistake != NoStart)
    arrive(mistake != NoneWithRelaxedStart);
  if (mistake == WriteBeforeWait)
    put(to, 0);
  if (mistake != NoStart)
    wait();
  if (mistake == PeerAddressInOwnWindow)
    asm volatile("st.shared.b32 [%0], 0;" ::"r"(to) : "memory");
  put(to, blockIdx.x);

  if (mistake != NoHandOver) {
    arrive(mistake != RelaxedHandOver);
    wait();
  }
  // A barrier of the block alone must not hide what its peers have done.
  __syncthreads();
  int own = get(__cvta_generic_to_shared(cells + thread));
  if (mistake == ReadAfterExit) {
    if (blockIdx.x % 4 == 0)
      return;
    arrive();
    wait();
  }
  int chosen = get(map(cells + (thread ^ 32), thread % 4));
  out[blockIdx.x * 64 + thread] = own * 100 + chosen;
  __syncthreads();
  if (mistake == OverwriteWhileRead)
    cells[thread] = own;
  // A relaxed arrival keeps every block alive for now, yet orders no read before an exit.
  arrive(mistake != ExitWhileRead);
  wait();
}

enum class HandOver { Barrier, FencedBarrier, Mbarrier, NarrowArrival, NarrowWait };

/// Two warps of each block sum its neighbour's vectors, as split-K does, once the third has exited.
extern "C" __global__ void __cluster_dims__(2) sumNeighbour(int *out, HandOver how) {
  __shared__ int4 vectors[64];
  __shared__ Mbarrier ready;
  if (threadIdx.x >= 64)
    return;
  if (threadIdx.x == 0)
    ready.init(64);
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  vectors[threadIdx.x] = {1, 20, 300, 1000 * static_cast<int>(blockIdx.x)};
  unsigned vector, mbarrier;
  asm("mapa.shared::cluster.u32 %0, %2, %4; mapa.shared::cluster.u32 %1, %3, %4;"
      : "=&r"(vector), "=r"(mbarrier)
      : "r"(sharedAddress(&vectors[63 - threadIdx.x])), "r"(ready.address()),
        "r"(clusterRank() ^ 1));

  if (how == HandOver::Barrier) {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  } else if (how == HandOver::FencedBarrier) {
    asm volatile("fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::
                     : "memory");
  } else {
    if (how == HandOver::NarrowArrival)
      ready.arriveAt(clusterRank() ^ 1);
    else
      asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(mbarrier)
                   : "memory");
    if (how == HandOver::NarrowWait)
      ready.wait(0);
    else
      asm volatile(
          "{ .reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], 0;"
          "@!p bra again; }" ::"r"(ready.address())
          : "memory");
  }
  int4 seen;
  asm volatile("ld.shared::cluster.v4.s32 {%0, %1, %2, %3}, [%4];"
               : "=r"(seen.x), "=r"(seen.y), "=r"(seen.z), "=r"(seen.w)
               : "r"(vector)
               : "memory");
  // Each warp hands its sums to the other, over a named barrier that also counts to 64.
  __shared__ int sums[64];
  sums[threadIdx.x] = seen.x + seen.y + seen.z + seen.w;
  int count;
  asm volatile("{ .reg .pred p; setp.eq.s32 p, %1, 1; bar.red.popc.u32 %0, 1, 64, p; }"
               : "=r"(count)
               : "r"(seen.x)
               : "memory");
  out[blockIdx.x * 64 + threadIdx.x] = sums[threadIdx.x ^ 32] + count - 64;
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

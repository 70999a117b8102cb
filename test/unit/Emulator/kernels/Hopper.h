// Hopper's instructions, for the kernels of these tests.
#pragma once

struct alignas(64) TensorMap {
  char bytes[128];
};

__device__ inline unsigned sharedAddress(const void *pointer) {
  return __cvta_generic_to_shared(pointer);
}

__device__ inline unsigned clusterBlocks() { return __clusterSizeInBlocks(); }
__device__ inline unsigned clusterRank() { return __clusterRelativeBlockRank(); }

__device__ inline bool isElected() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

__device__ inline void fenceShared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
__device__ inline void fenceGlobal() { asm volatile("fence.proxy.async.global;" ::: "memory"); }
__device__ inline void awaitPrimaries() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
__device__ inline void launchDependents() {
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}

struct Mbarrier {
  __device__ unsigned address() const { return sharedAddress(this); }
  __device__ void init(unsigned count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(count) : "memory");
  }
  __device__ void invalidate() {
    asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(address()) : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  __device__ void arriveExpecting(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  __device__ void arriveAt(unsigned rank) {
    asm volatile("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1;"
                 "mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::"r"(address()),
                 "r"(rank)
                 : "memory");
  }
  __device__ void wait(unsigned parity) {
    for (unsigned done = 0; !done;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                   "selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(address()), "r"(parity)
                   : "memory");
  }

  unsigned long long bits;
};

#define TMA(form)                                                                                  \
  "cp.async.bulk.tensor." form ".shared::cluster.global.mbarrier::complete_tx::bytes"

__device__ inline void copyTile(void *to, const void *map, int x, int y, Mbarrier &full) {
  asm volatile(TMA("2d") " [%0], [%1, {%3, %4}], [%2];" ::"r"(sharedAddress(to)), "l"(map),
               "r"(full.address()), "r"(x), "r"(y)
               : "memory");
}

__device__ inline void multicastTile(void *to, const void *map, int x, int y, Mbarrier &full,
                                     unsigned short ranks) {
  asm volatile(
      TMA("2d") ".multicast::cluster [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(sharedAddress(to)),
      "l"(map), "r"(full.address()), "r"(x), "r"(y), "h"(ranks)
      : "memory");
}

/// Of K-major rows of 128 bytes, swizzled.
__device__ inline unsigned long long describe(const void *matrix) {
  return sharedAddress(matrix) >> 4 | 64ULL << 32 | 1ULL << 62;
}

/// A thread's share of a product of 64 by 16.
struct Sums {
  /// Keeps the compiler from moving their uses across an instruction that does not name them.
  __device__ void pin() {
    for (float &value : values)
      asm volatile("" : "+f"(value)::"memory");
  }
  __device__ void fence() {
    pin();
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }
  __device__ void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
  template <int Pending>
  __device__ void wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
    pin();
  }

#define WGMMA                                                                                      \
  "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
#define SUMS                                                                                       \
  "+f"(values[0]), "+f"(values[1]), "+f"(values[2]), "+f"(values[3]), "+f"(values[4]),             \
      "+f"(values[5]), "+f"(values[6]), "+f"(values[7])

  __device__ void add(const char *a, const char *b) {
    asm volatile(WGMMA "%8, %9, 1, 1, 1, 0, 0;" : SUMS : "l"(describe(a)), "l"(describe(b)));
  }
  __device__ void add(const unsigned (&a)[4], const char *b) {
    asm volatile(WGMMA "{%8, %9, %10, %11}, %12, 1, 1, 1, 0;"
                 : SUMS
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(describe(b)));
  }
  /// Into the block's 64 rows of `c`.
  __device__ void store(float *c) {
    unsigned row = blockIdx.x * 64 + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    for (int index = 0; index < 8; ++index)
      c[(row + index / 2 % 2 * 8) * 16 + index / 4 * 8 + threadIdx.x % 4 * 2 + index % 2] =
          values[index];
  }

  float values[8] = {};
};

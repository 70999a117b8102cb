// Kernels that each keep one part of a card busy, for `trips` trips of a loop.
//
// The joins and matrix instructions are the compiler's own. Every thread leaves one word, which
// depends on the work that is timed, and Measurements.cpp says what the words must add up to.

#include "barrier.cuh"
#include "merged.cuh"
#include "multiplier.cuh"
#include "wgmma.cuh"

using namespace weft;

/// `Arguments` in Stopwatch.cpp.
struct Arguments {
  u32 *results, *scratch;
  const u32 *data;
  u32 trips, operand;

  WEFT_INLINE void leave(u32 word) const { results[blockIdx.x * blockDim.x + threadIdx.x] = word; }
};

#define WEFT_PROBE extern "C" __global__ void

//===- Time ---------------------------------------------------------------------------------===//

/// A trip is one cycle.
WEFT_PROBE spin(Arguments a) {
  i64 start = clock64();
  while (clock64() - start < a.trips) {
  }
  a.leave(1);
}

/// Does next to nothing.
WEFT_PROBE mark(Arguments a) { a.leave(a.trips); }

//===- Memory -------------------------------------------------------------------------------===//

/// Passes L1 by.
WEFT_INLINE Vec<u32, 4> loadFromL2(const u32 *from) {
  Vec<u32, 4> w;
  asm volatile("ld.global.cg.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
               : "l"(__cvta_generic_to_global(from)));
  return w;
}

WEFT_INLINE u32 addUp(const Vec<u32, 4> &w) { return w[0] + w[1] + w[2] + w[3]; }

/// The data is a circle of `operand` windows, which the blocks take in turn. A window has four
/// chunks for each thread.
WEFT_PROBE __launch_bounds__(1024) sweep(Arguments a) {
  u32 sum = 0;
#pragma unroll 2
  for (u32 trip = 0; trip < a.trips; ++trip) {
    u32 window = (trip * gridDim.x + blockIdx.x) % a.operand;
    auto chunks = generate<4>([&](u32 i) WEFT_LAMBDA {
      return loadFromL2(a.data + 4 * ((4 * window + i) * blockDim.x + threadIdx.x));
    });
    sum += addUp({addUp(chunks[0]), addUp(chunks[1]), addUp(chunks[2]), addUp(chunks[3])});
  }
  a.leave(sum);
}

/// Each load gives the position of the next.
WEFT_PROBE chase(Arguments a) {
  u32 position = 0;
  for (u32 trip = 0; trip < a.trips; ++trip)
    position = loadFromL2(a.data + position)[0];
  a.leave(position);
}

/// The block reads all its shared memory in each trip. That has a chunk for each thread.
WEFT_PROBE __launch_bounds__(1024) readShared(Arguments a) {
  constexpr u32 kThreads = 1024;
  Shared base = getSharedMemory();
  storeShared(base + threadIdx.x * kChunkBytes, splat<4>(threadIdx.x));
  __syncthreads();
  u32 sum = 0;
#pragma unroll 8
  for (u32 trip = 0; trip < a.trips; ++trip)
    sum += addUp(loadShared<Vec<u32, 4>>(base + (threadIdx.x + 8 * trip) % kThreads * kChunkBytes));
  a.leave(sum);
}

//===- Arithmetic ---------------------------------------------------------------------------===//

// `operand` is 1 in the type multiplied, which no compiler can then know. The sums start at 0, 1, 2
// and so on, or equal ones would be computed once.

template <u32 kCount>
WEFT_INLINE Vec<Vec<f32, 4>, kCount> countUp() {
  Vec<Vec<f32, 4>, kCount> sums;
#pragma unroll
  for (u32 i = 0; i < 4 * kCount; ++i)
    sums[i / 4][i % 4] = i;
  return sums;
}

template <u32 kCount>
WEFT_INLINE u32 addUp(const Vec<Vec<f32, 4>, kCount> &sums) {
  u32 total = 0;
#pragma unroll
  for (u32 i = 0; i < 4 * kCount; ++i)
    total += u32(sums[i / 4][i % 4]);
  return total;
}

/// Adds 16 products to each of a thread's 32 sums in a trip.
WEFT_PROBE multiplyF32(Arguments a) {
  auto sums = countUp<8>();
  f32 one = __uint_as_float(a.operand);
#pragma unroll 1
  for (u32 trip = 0; trip < a.trips; ++trip)
#pragma unroll
    for (u32 i = 0; i < 16 * 32; ++i) {
      f32 &sum = sums[i / 4 % 8][i % 4];
      sum = fmaf(sum, one, one);
    }
  a.leave(addUp(sums));
}

/// Likewise 64 products.
template <class T>
WEFT_INLINE void multiplyByWarps(const Arguments &a) {
  constexpr u32 kSteps = 64 * sizeof(T) / (2 * kChunkBytes);
  auto sums = countUp<8>();
#pragma unroll 1
  for (u32 trip = 0; trip < a.trips; ++trip)
#pragma unroll
    for (u32 i = 0; i < kSteps * 8; ++i)
      mma<T>(sums[i % 8], splat<4>(a.operand), a.operand, a.operand);
  a.leave(addUp(sums));
}

WEFT_PROBE multiplyF16(Arguments a) { multiplyByWarps<f16>(a); }
WEFT_PROBE multiplyTf32(Arguments a) { multiplyByWarps<tf32>(a); }

//===- Joins --------------------------------------------------------------------------------===//

/// Before each join the block stores a word, as a stage would, and so the join has something to
/// publish. In the end each block reads the word of the next in its group.
template <class Meet>
WEFT_INLINE void meet(const Arguments &a, u32 groupBlocks, Meet join) {
  u32 *words = a.scratch + gridDim.x, rank = blockIdx.x % groupBlocks;
#pragma unroll 1
  for (u32 round = 1; round <= a.trips; ++round) {
    if (threadIdx.x == 0)
      words[blockIdx.x] = round;
    join(round, rank);
  }
  a.leave(words[blockIdx.x - rank + (rank + 1) % groupBlocks]);
}

WEFT_PROBE meetInBlock(Arguments a) {
  meet(a, 1, [](u32, u32) WEFT_LAMBDA { Block().sync(); });
}

/// Each group of `operand` blocks has a counter.
WEFT_PROBE meetAtCounter(Arguments a) {
  Block block;
  Counter counter(a.scratch + blockIdx.x / a.operand);
  meet(a, a.operand, [&](u32 round, u32 rank) WEFT_LAMBDA {
    block.sync();
    counter.arrive(block, rank, a.operand);
    counter.await(block, round);
  });
}

//===- Hopper -------------------------------------------------------------------------------===//

#if __CUDA_ARCH__ == 900

/// A cluster has `operand` blocks.
WEFT_PROBE meetInCluster(Arguments a) {
  meet(a, a.operand, [](u32, u32) WEFT_LAMBDA { syncCluster(); });
}

WEFT_PROBE markAfterEarlier(Arguments a) {
  EarlierKernel{}();
  a.leave(a.trips);
}

/// The operands of a 128 by 256 tile, with 64 of K. The left one is the top of the right one.
struct Operands {
  using Layout = PanelLayout<256, 8>;
  static constexpr bool kAlongK = true;
  static constexpr u32 kPerChunk = kChunkBytes / sizeof(f16);
};

/// Adds 64 products to each of a thread's 128 sums in a trip.
WEFT_PROBE __launch_bounds__(2 * kWarpgroupThreads, 1) multiplyByWarpgroups(Arguments a) {
  Shared tile = getSharedMemory();
  for (u32 chunk = threadIdx.x; chunk * kChunkBytes < Operands::Layout::kBytes; chunk += blockDim.x)
    storeShared(tile + chunk * kChunkBytes, splat<4>(a.operand));
  fenceSharedForAsync();
  __syncthreads();

  u32 firstRow = getWarpgroup(threadIdx.x) * kWarpgroupRows;
  WarpgroupSums<256> sums = countUp<32>();
  pin(sums);
#pragma unroll 1
  for (u32 trip = 0; trip < a.trips; ++trip) {
    openProducts();
#pragma unroll
    for (u32 k = 0; k < 64; k += kWarpgroupK)
      startProduct<f16>(sums, Matrix<Operands>(tile, firstRow, k), Matrix<Operands>(tile, 0, k));
    commitProducts();
    awaitProducts<1>();
  }
  awaitProducts<0>();
  pin(sums);
  a.leave(addUp(sums));
}

#endif

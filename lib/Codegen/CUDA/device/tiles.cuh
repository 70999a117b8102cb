// All of a contraction but the multiplying: its tiles and their order, the split of K, the loader
// and the epilogue.
#pragma once

#include "kernel.cuh"
#include "product.cuh"
#include "scalar.cuh"
#include "staging.cuh"

namespace weft {

struct ContractionShape {
  u32 batch, m, n, k;
  u32 tileM, tileN, tileK, warpsM, warpsN, slots, splitK, vector;
};

/// Where the blocks that share a tile meet.
struct SplitK {
  f32 *partials = nullptr;
  i32 *counters = nullptr;
};

/// `Lhs` and `Rhs` are `Operand`s, and `Slot` their `ProductSlot`. The epilogue is a function of
/// (batch, m, n) that does its loads, and returns a function that takes `vector` sums and stores.
template <ContractionShape kShape, class Slot, class Lhs, class Rhs, class Epilogue>
struct ContractionTiles {
  static constexpr u32 kThreads = kShape.warpsM * kShape.warpsN * kWarpThreads;
  static constexpr u32 kTilesM = ceilDiv(kShape.m, kShape.tileM);
  static constexpr u32 kTilesN = ceilDiv(kShape.n, kShape.tileN);
  static constexpr u32 kAllSteps = ceilDiv(kShape.k, kShape.tileK);
  static constexpr u32 kTiles = kShape.batch * kTilesM * kTilesN * kShape.splitK;
  static constexpr u32 kSlots = kShape.slots, kSlotBytes = Slot::kBytes;

  static_assert(kShape.splitK <= kAllSteps, "every split of K has a step");
  static_assert((kThreads & (kThreads - 1)) == 0, "the warps are a power of two");

  Lhs lhs;
  Rhs rhs;
  Epilogue epilogue;
  SplitK split;

  WEFT_INLINE static u32 getSteps(u32 tile) {
    if (kAllSteps % kShape.splitK == 0)
      return kAllSteps / kShape.splitK;
    return getFirstStep(tile % kShape.splitK + 1) - getFirstStep(tile % kShape.splitK);
  }

  WEFT_INLINE auto load(u32 tile, u32 thread) const { return makeLoader<true>(tile, thread); }
  WEFT_INLINE auto loadConstants(u32 tile, u32 thread) const {
    return makeLoader<false>(tile, thread);
  }

  /// Blocks that run together should share operands in L2, so tiles go column by column within a
  /// band of up to eight rows.
  WEFT_INLINE static Corner getCorner(u32 tile) {
    constexpr u32 kBand = lesser(kTilesM, 8u), kLastBand = (kTilesM - 1) % kBand + 1;
    u32 batch = kShape.batch == 1 ? 0 : tile / kShape.splitK / (kTilesM * kTilesN);
    u32 index = tile / kShape.splitK - batch * (kTilesM * kTilesN);
    u32 top = index / (kBand * kTilesN) * kBand, inBand = index % (kBand * kTilesN);
    bool isShort = kLastBand < kBand && top + kBand > kTilesM;
    u32 down = isShort ? inBand % kLastBand : inBand % kBand;
    u32 across = isShort ? inBand / kLastBand : inBand / kBand;
    return {batch, (top + down) * kShape.tileM, across * kShape.tileN};
  }

  /// Publishes this block's sums. The last block to do so gets the total, and true.
  template <class Team, class Sums>
  WEFT_INLINE bool gatherSplits(u32 tile, Team team, Sums &sums) const {
    // Partials keep the multiplier's order, interleaved by thread so that accesses coalesce.
    constexpr u32 kRuns = sizeof(Sums) / kChunkBytes;
    u32 group = tile / kShape.splitK;
    f32 *first = split.partials + (u64(group) * kShape.splitK * kRuns * kThreads + team.thread) * 4;
    auto getRun = [&](u32 part, u32 i) WEFT_LAMBDA {
      return first + u64(part) * (kRuns * kThreads * 4) + i * kThreads * 4;
    };
#pragma unroll
    for (u32 i = 0; i < kRuns; ++i)
      store(getRun(tile % kShape.splitK, i), sums[i]);

    // The barriers extend thread 0's release and acquire to its whole block. `inc` wraps to zero
    // after the last arrival, which leaves the counter ready for the next run.
    team.sync();
    u32 arrived = 0;
    if (team.thread == 0)
      asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                   : "=r"(arrived)
                   : "l"(__cvta_generic_to_global(split.counters + group)), "n"(kShape.splitK - 1)
                   : "memory");
    if (!team.any(arrived == kShape.splitK - 1))
      return false;

    // Its own part is read back too, so that the order does not depend on who came last.
    sums = {};
#pragma unroll(greater(16 / kRuns, 1u))
    for (u32 part = 0; part < kShape.splitK; ++part) {
#pragma unroll
      for (u32 i = 0; i < kRuns; ++i) {
        Vec<f32, 4> run = weft::load<4>(getRun(part, i));
#pragma unroll
        for (u32 lane = 0; lane < 4; ++lane)
          sums[i][lane] += run[lane];
      }
    }
    return true;
  }

  /// Finishes `kRows` by `kColumns` sums from `corner` on. Threads take `vector` each, in row-major
  /// order, and the loads of up to four passes are issued before the first is used.
  ///
  /// `view(row, column)` gives a function of (down, across, run), which reads the run of sums
  /// there.
  template <u32 kRows, u32 kColumns, class View>
  WEFT_INLINE void runEpilogue(Corner corner, u32 thread, View view) const {
    constexpr u32 kVector = kShape.vector, kPerRead = lesser(kVector, 4u);
    constexpr u32 kPerRow = kColumns / kVector;
    constexpr u32 kPasses = ceilDiv(lesser(kRows, kShape.m) * kPerRow, kThreads);
    constexpr u32 kTogether = kPasses % 4 == 0 ? 4 : kPasses % 2 == 0 ? 2 : 1;
    constexpr bool kRaggedM = kShape.m % kShape.tileM != 0, kRaggedN = kShape.n % kShape.tileN != 0;
    auto getDown = [](u32 run) WEFT_LAMBDA { return run / kPerRow; };
    auto getAcross = [](u32 run) WEFT_LAMBDA { return run % kPerRow * kVector; };

#pragma unroll 1
    for (u32 pass = 0; pass < kPasses; pass += kTogether) {
      u32 row = getDown(pass * kThreads + thread), column = getAcross(pass * kThreads + thread);
      if (kThreads > kRows * kPerRow && row >= kRows)
        break;
      auto getM = [&](u32 i) WEFT_LAMBDA { return corner.m + row + getDown(i * kThreads); };
      auto getN = [&](u32 i) WEFT_LAMBDA { return corner.n + column + getAcross(i * kThreads); };
      auto consumers = generate<kTogether>([&](u32 i) WEFT_LAMBDA {
        return epilogue(corner.batch, kRaggedM ? lesser(getM(i), kShape.m - 1) : getM(i),
                        kRaggedN ? lesser(getN(i), kShape.n - kVector) : getN(i));
      });

      auto read = view(row, column);
#pragma unroll
      for (u32 i = 0; i < kTogether; ++i) {
        Vec<Vec<f32, kPerRead>, kVector / kPerRead> runs;
#pragma unroll
        for (u32 j = 0; j < kVector / kPerRead; ++j)
          read(getDown(i * kThreads), getAcross(i * kThreads) + j * kPerRead, runs[j]);
        if ((!kRaggedM || getM(i) < kShape.m) && (!kRaggedN || getN(i) < kShape.n))
          consumers[i](bitCast<Vec<f32, kVector>>(runs));
      }
    }
  }

  /// The view of sums that this block has staged.
  template <class Staged>
  WEFT_INLINE static auto viewOwn(Shared scratch) {
    return [=](u32 row, u32 column) WEFT_LAMBDA {
      return [staged = Staged(scratch, row, column)]<class Run>(u32 down, u32 across, Run &run)
                 WEFT_LAMBDA { run = loadShared<Run>(staged.at(down, across)); };
    };
  }

  template <bool kWithActivations>
  WEFT_INLINE auto makeLoader(u32 tile, u32 thread) const {
    return Slot::template makeLoader<kWithActivations>(lhs, rhs, getCorner(tile),
                                                       getFirstStep(tile % kShape.splitK), thread);
  }

  WEFT_INLINE static u32 getFirstStep(u32 part) {
    return part * (kAllSteps / kShape.splitK) + lesser(part, kAllSteps % kShape.splitK);
  }
};

} // namespace weft

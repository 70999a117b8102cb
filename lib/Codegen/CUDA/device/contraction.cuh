// The stage for a batched matrix product, and so for a convolution: `#plan.contraction`.
#pragma once

#include "kernel.cuh"
#include "multiplier.cuh"
#include "product.cuh"
#include "scalar.cuh"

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

/// A tile of f32 sums, on its way from the multiplier's lanes to the epilogue's.
///
/// The multiplier writes two chunks in each of four rows at a time, `kRowStride` apart, so the row
/// chooses among the four pairs of chunks. An epilogue that takes eight sums reads every second
/// chunk, so every second 128 bytes swap the chunks within each pair.
template <u32 kTileN, u32 kRowStride>
class Staging {
public:
  /// A thread's view, from the given element on.
  WEFT_INLINE Staging(Shared tile, u32 row, u32 column)
      : tile(tile), first(getOffset(row, column)) {}

  /// The element so much further on. The distances are constants that share no bit with the
  /// starting point. The layout is linear under XOR, so most of them become immediate offsets.
  WEFT_INLINE Shared at(u32 down, u32 across) const {
    u32 distance = getOffset(down, across);
    return tile + (first ^ distance % 128) + distance / 128 * 128;
  }

private:
  WEFT_INLINE static u32 getOffset(u32 row, u32 column) {
    u32 offset = (row * kTileN + column) * sizeof(f32);
    u32 pair = kTileN >= 32 ? row / kRowStride % 4 : row / 2 % 2;
    return offset ^ (pair * 2 + offset / 128 % 2) * kChunkBytes;
  }

  Shared tile;
  u32 first;
};

/// `T` selects the multiplier. `Lhs` and `Rhs` are `Operand`s. The epilogue is a function of
/// (batch, m, n) that does its loads, and returns a function that takes `vector` sums and stores.
template <class T, ContractionShape kShape, class Lhs, class Rhs, class Epilogue>
struct Contraction {
  static constexpr u32 kThreads = kShape.warpsM * kShape.warpsN * kWarpThreads;
  static constexpr u32 kWarpM = kShape.tileM / kShape.warpsM, kWarpN = kShape.tileN / kShape.warpsN;
  static constexpr u32 kTilesM = ceilDiv(kShape.m, kShape.tileM);
  static constexpr u32 kTilesN = ceilDiv(kShape.n, kShape.tileN);
  static constexpr u32 kAllSteps = ceilDiv(kShape.k, kShape.tileK);
  static constexpr bool kTensorCores = !kSame<T, f32>;

  using LhsTile =
      OperandTile<Lhs, kShape.m, kShape.k, kShape.tileM, kShape.tileK, kThreads, kTensorCores>;
  using RhsTile =
      OperandTile<Rhs, kShape.n, kShape.k, kShape.tileN, kShape.tileK, kThreads, kTensorCores>;
  using Multiplier =
      Either<kTensorCores, TensorCoreMultiplier<T, LhsTile, RhsTile, kWarpM, kWarpN, kShape.tileK>,
             FmaMultiplier<LhsTile, RhsTile, kWarpM, kWarpN, kShape.tileK>>;
  using Sums = typename Multiplier::Sums;
  using Slot = ProductSlot<LhsTile, RhsTile, kShape.tileK>;

  static constexpr u32 kTiles = kShape.batch * kTilesM * kTilesN * kShape.splitK;
  static constexpr u32 kSlots = kShape.slots;
  static constexpr u32 kSlotBytes = Slot::kBytes;
  static constexpr u32 kScratchBytes = kShape.tileM * kShape.tileN * sizeof(f32);

  static_assert(Multiplier::kGroups >= 2, "tile_k holds two groups, one for each set of fragments");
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

  /// Reads each group's fragments while the group before is multiplied, across slots too.
  template <class Feed>
  WEFT_INLINE Sums compute(u32 tile, u32 thread, Feed &feed) const {
    Multiplier multiplier = getMultiplier(thread);
    Shared slot = feed.acquire();
    auto read = [&](u32 group)
                    WEFT_LAMBDA { return multiplier.read(slot, slot + Slot::kRhsOffset, group); };

    Sums sums{};
    typename Multiplier::Fragments fragments[2] = {read(0)};
#pragma unroll 1
    for (u32 left = getSteps(tile); left > 0; --left) {
#pragma unroll
      for (u32 group = 0; group < Multiplier::kGroups; ++group) {
        if (group + 1 < Multiplier::kGroups) {
          fragments[(group + 1) % 2] = read(group + 1);
        } else if (left > 1) {
          slot = feed.acquire();
          fragments[0] = read(0);
        }
        Multiplier::multiply(sums, fragments[group % 2]);
      }
      // Here, the copies' address arithmetic overlaps the last group, and delays no read.
      feed.release();
    }
    return sums;
  }

  template <class Team>
  WEFT_INLINE void finish(u32 tile, Team team, Shared scratch, Sums &sums) const {
    if constexpr (kShape.splitK > 1)
      if (!gatherSplits(tile, team, sums))
        return;
    Multiplier multiplier = getMultiplier(team.thread);
    Staged staged(scratch, multiplier.getFirstRow(), multiplier.getFirstColumn());
    Multiplier::forEachRun(sums, [&](u32 down, u32 across, auto run)
                                     WEFT_LAMBDA { storeShared(staged.at(down, across), run); });
    team.sync();
    runEpilogue(getCorner(tile), team.thread, scratch);
  }

private:
  using Staged = Staging<kShape.tileN, Multiplier::kLaneRowStride>;

  template <bool kWithActivations>
  WEFT_INLINE auto makeLoader(u32 tile, u32 thread) const {
    return Slot::template makeLoader<kWithActivations>(lhs, rhs, getCorner(tile),
                                                       getFirstStep(tile % kShape.splitK), thread);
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

  WEFT_INLINE static u32 getFirstStep(u32 part) {
    return part * (kAllSteps / kShape.splitK) + lesser(part, kAllSteps % kShape.splitK);
  }

  WEFT_INLINE static Multiplier getMultiplier(u32 thread) {
    u32 warp = thread / kWarpThreads;
    return {warp / kShape.warpsN * kWarpM, warp % kShape.warpsN * kWarpN, thread % kWarpThreads};
  }

  /// Publishes this block's sums. The last block to do so gets the total, and true.
  template <class Team>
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

  /// Threads take `vector` sums each, in row-major order. The loads of up to four passes are
  /// issued before the first is used.
  WEFT_INLINE void runEpilogue(Corner corner, u32 thread, Shared scratch) const {
    constexpr u32 kVector = kShape.vector, kPerRead = lesser(kVector, 4u);
    constexpr u32 kPerRow = kShape.tileN / kVector;
    constexpr u32 kPasses = ceilDiv(lesser(kShape.tileM, kShape.m) * kPerRow, kThreads);
    constexpr u32 kTogether = kPasses % 4 == 0 ? 4 : kPasses % 2 == 0 ? 2 : 1;
    constexpr bool kRaggedM = kShape.m % kShape.tileM != 0, kRaggedN = kShape.n % kShape.tileN != 0;
    auto getDown = [](u32 run) WEFT_LAMBDA { return run / kPerRow; };
    auto getAcross = [](u32 run) WEFT_LAMBDA { return run % kPerRow * kVector; };

#pragma unroll 1
    for (u32 pass = 0; pass < kPasses; pass += kTogether) {
      u32 row = getDown(pass * kThreads + thread), column = getAcross(pass * kThreads + thread);
      if (kThreads > kShape.tileM * kPerRow && row >= kShape.tileM)
        break;
      auto getM = [&](u32 i) WEFT_LAMBDA { return corner.m + row + getDown(i * kThreads); };
      auto getN = [&](u32 i) WEFT_LAMBDA { return corner.n + column + getAcross(i * kThreads); };
      auto consumers = generate<kTogether>([&](u32 i) WEFT_LAMBDA {
        return epilogue(corner.batch, kRaggedM ? lesser(getM(i), kShape.m - 1) : getM(i),
                        kRaggedN ? lesser(getN(i), kShape.n - kVector) : getN(i));
      });

      Staged staged(scratch, row, column);
#pragma unroll
      for (u32 i = 0; i < kTogether; ++i) {
        Vec<Vec<f32, kPerRead>, kVector / kPerRead> runs;
#pragma unroll
        for (u32 j = 0; j < kVector / kPerRead; ++j)
          runs[j] = loadShared<Vec<f32, kPerRead>>(
              staged.at(getDown(i * kThreads), getAcross(i * kThreads) + j * kPerRead));
        if ((!kRaggedM || getM(i) < kShape.m) && (!kRaggedN || getN(i) < kShape.n))
          consumers[i](bitCast<Vec<f32, kVector>>(runs));
      }
    }
  }
};

template <class T, ContractionShape kShape, class Lhs, class Rhs, class Epilogue>
WEFT_INLINE auto contraction(Lhs lhs, Rhs rhs, Epilogue epilogue, SplitK split = {}) {
  return Contraction<T, kShape, Lhs, Rhs, Epilogue>{lhs, rhs, epilogue, split};
}

} // namespace weft

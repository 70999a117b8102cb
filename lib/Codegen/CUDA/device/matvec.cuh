// The stage for a product that has only a few rows: `#plan.matvec`.
#pragma once

#include "kernel.cuh"
#include "product.cuh"
#include "scalar.cuh"

namespace weft {

struct MatVecShape {
  u32 batch, m, n, k;
  u32 tileN, tileK, warps, slots;
};

/// `Lhs` and `Rhs` are `Operand`s of f32, f16 or bf16, not necessarily the same. The epilogue is a
/// contraction's, and takes one sum.
///
/// A thread takes `kColumns` columns by `kDepth` terms of the matrix at a time, and has a sum for
/// each of those columns in every row. Neighbouring threads lie along whichever of K and N the
/// matrix's tile is contiguous in. A thread that is past the end of K or N rests.
template <MatVecShape kShape, class Lhs, class Rhs, class Epilogue>
struct MatVec {
  static constexpr u32 kThreads = kShape.warps * kWarpThreads;
  static constexpr u32 kTilesN = ceilDiv(kShape.n, kShape.tileN), kTiles = kShape.batch * kTilesN;
  static constexpr u32 kTileM = kShape.m <= 2 ? kShape.m : kShape.m <= 4 ? 4 : 8;

  using LhsTile =
      OperandTile<Lhs, kShape.m, kShape.k, kTileM, kShape.tileK, kThreads, Reader::Threads>;
  using RhsTile =
      OperandTile<Rhs, kShape.n, kShape.k, kShape.tileN, kShape.tileK, kThreads, Reader::Threads>;
  using Slot = ProductSlot<LhsTile, RhsTile, kShape.tileK>;

  static constexpr bool kAlongK = RhsTile::kAlongK;
  static constexpr u32 kDepth =
      kAlongK ? lesser(LhsTile::kPerChunk, RhsTile::kPerChunk) : LhsTile::kPerChunk;
  /// The threads that share a column. Along K that is a warp, unless the columns are too few.
  static constexpr u32 kThreadsK =
      kAlongK ? lesser(kShape.tileK / kDepth, greater(kWarpThreads, kThreads / kShape.tileN))
              : kThreads * RhsTile::kPerChunk / kShape.tileN;
  static constexpr u32 kThreadsN = kThreads / kThreadsK;
  static constexpr u32 kColumns = ceilDiv(kShape.tileN, kThreadsN);
  /// The warps that share a column each leave a part of its sum in a cell.
  static constexpr u32 kParts = kAlongK ? ceilDiv(kThreadsK, kWarpThreads) : kShape.warps;
  static constexpr u32 kCells = kShape.m * kColumns * kThreadsN;
  using Sums = Vec<f32, kShape.m * kColumns>;

  static constexpr u32 kSlots = kShape.slots, kSlotBytes = Slot::kBytes;
  static constexpr u32 kScratchBytes = kParts * kCells * sizeof(f32);

  static_assert(kShape.m <= kTileM, "there are at most eight rows");
  static_assert(LhsTile::kAlongK, "the rows are too few to copy along");
  static_assert(kAlongK || kThreadsN <= kWarpThreads, "a warp spans a row of the matrix's tile");
  static_assert((kThreads & (kThreads - 1)) == 0, "the warps are a power of two");

  Lhs lhs;
  Rhs rhs;
  Epilogue epilogue;

  WEFT_INLINE static u32 getSteps(u32) { return ceilDiv(kShape.k, kShape.tileK); }

  WEFT_INLINE auto load(u32 tile, u32 thread) const {
    return Slot::template makeLoader<true>(lhs, rhs, getCorner(tile), 0, thread);
  }
  WEFT_INLINE auto loadConstants(u32 tile, u32 thread) const {
    return Slot::template makeLoader<false>(lhs, rhs, getCorner(tile), 0, thread);
  }

  template <class Feed>
  WEFT_INLINE Sums compute(u32 tile, u32 thread, Feed &feed) const {
    constexpr u32 kStride = kThreadsK * kDepth;
    constexpr bool kWhole = kShape.k % kShape.tileK == 0 && kStride <= kShape.tileK;
    u32 across = getAcross(thread), first = getDown(thread) * kDepth;
    // Along N, the lanes that were left would share banks.
    bool hasColumns = !kAlongK || isInside(tile, getColumn(across, 0));

    Sums sums{};
    Shared slot = feed.acquire();
#pragma unroll 1
    for (u32 step = 0; step < getSteps(tile); ++step) {
      u32 terms = lesser(kShape.tileK, kShape.k - step * kShape.tileK);
#pragma unroll
      for (u32 turn = 0; turn < ceilDiv(kShape.tileK, kStride); ++turn)
        if (u32 k = first + turn * kStride; hasColumns && (kWhole || k < terms))
          multiply(sums, slot, across, k);
      if (step + 1 < getSteps(tile))
        slot = feed.acquire();
      feed.release();
    }
    return sums;
  }

  template <class Team>
  WEFT_INLINE void finish(u32 tile, Team team, Shared scratch, Sums &sums) const {
    // A thread takes a cell in each pass. The epilogue's loads overlap the additions.
    constexpr u32 kPasses = ceilDiv(kCells, kThreads);
    Corner corner = getCorner(tile);
    auto getCell = [&](u32 pass) WEFT_LAMBDA { return pass * kThreads + team.thread; };
    auto getColumnOf = [](u32 cell) WEFT_LAMBDA {
      return getColumn(cell % kThreadsN, cell / kThreadsN % kColumns);
    };
    auto consumers = generate<kPasses>([&](u32 pass) WEFT_LAMBDA {
      u32 cell = lesser(getCell(pass), kCells - 1);
      return epilogue(corner.batch, cell / (kColumns * kThreadsN),
                      lesser(corner.n + getColumnOf(cell), kShape.n - 1));
    });

    leaveParts(tile, team.thread, scratch, sums);
    team.sync();
#pragma unroll
    for (u32 pass = 0; pass < kPasses; ++pass) {
      u32 cell = getCell(pass);
      if (cell >= kCells || !isInside(tile, getColumnOf(cell)))
        continue;
      f32 sum = loadShared<f32>(scratch + cell * sizeof(f32));
#pragma unroll
      for (u32 part = 1; part < kParts; ++part)
        sum += loadShared<f32>(scratch + (part * kCells + cell) * sizeof(f32));
      consumers[pass](Vec<f32, 1>{sum});
    }
  }

private:
  WEFT_INLINE static Corner getCorner(u32 tile) {
    return {kShape.batch == 1 ? 0 : tile / kTilesN, 0, tile % kTilesN * kShape.tileN};
  }

  /// A thread's place among those that share its columns, and among those that share its terms.
  WEFT_INLINE static u32 getDown(u32 thread) {
    return kAlongK ? thread % kThreadsK : thread / kThreadsN;
  }
  WEFT_INLINE static u32 getAcross(u32 thread) {
    return kAlongK ? thread / kThreadsK : thread % kThreadsN;
  }
  WEFT_INLINE static u32 getColumn(u32 across, u32 i) {
    return kAlongK ? i * kThreadsN + across : across * kColumns + i;
  }
  WEFT_INLINE static bool isInside(u32 tile, u32 column) {
    return (kThreadsN <= kShape.tileN || column < kShape.tileN) &&
           (kShape.n % kShape.tileN == 0 || getCorner(tile).n + column < kShape.n);
  }

  /// `kCount` elements of a row of the tile's layout, from `first` on.
  template <class Tile, u32 kCount>
  WEFT_INLINE static auto read(Shared tile, u32 row, u32 first) {
    using Element = typename Tile::Element;
    u32 chunk = Tile::Layout::getOffset(row, first / Tile::kPerChunk);
    return loadShared<Vec<Element, kCount>>(tile + chunk +
                                            first % Tile::kPerChunk * sizeof(Element));
  }

  WEFT_INLINE static void multiply(Sums &sums, Shared slot, u32 across, u32 k) {
    constexpr u32 kReads = kAlongK ? kColumns : kDepth, kPerRead = kAlongK ? kDepth : kColumns;
    Vec<Vec<typename Lhs::Element, kDepth>, kShape.m> rows;
#pragma unroll
    for (u32 row = 0; row < kShape.m; ++row)
      rows[row] = read<LhsTile, kDepth>(slot, row, k);
#pragma unroll
    for (u32 i = 0; i < kReads; ++i) {
      auto weights =
          read<RhsTile, kPerRead>(slot + Slot::kRhsOffset, kAlongK ? getColumn(across, i) : k + i,
                                  kAlongK ? k : getColumn(across, 0));
#pragma unroll
      for (u32 j = 0; j < kPerRead; ++j)
#pragma unroll
        for (u32 row = 0; row < kShape.m; ++row)
          sums[row * kColumns + (kAlongK ? i : j)] +=
              f32(rows[row][kAlongK ? j : i]) * f32(weights[j]);
    }
  }

  /// Adds up each warp's sums, and writes them to its cells.
  WEFT_INLINE static void leaveParts(u32 tile, u32 thread, Shared scratch, Sums &sums) {
    constexpr u32 kLanes = kThreadsK / kParts, kApart = kAlongK ? 1 : kThreadsN;
    u32 firstOfWarp = thread / kWarpThreads * kWarpThreads, down = getDown(thread);
    if (!isInside(tile, getColumn(getAcross(firstOfWarp), 0)))
      return;
    Shared cells = scratch + (down / kLanes * kCells + getAcross(thread)) * sizeof(f32);
#pragma unroll
    for (u32 i = 0; i < kShape.m * kColumns; ++i) {
#pragma unroll
      for (u32 distance = kLanes / 2; distance > 0; distance /= 2)
        sums[i] += __shfl_xor_sync(~0u, sums[i], distance * kApart);
    }
    if (down % kLanes == 0) {
#pragma unroll
      for (u32 i = 0; i < kShape.m * kColumns; ++i)
        storeShared(cells + i * kThreadsN * sizeof(f32), sums[i]);
    }
  }
};

template <MatVecShape kShape, class Lhs, class Rhs, class Epilogue>
WEFT_INLINE MatVec<kShape, Lhs, Rhs, Epilogue> matvec(Lhs lhs, Rhs rhs, Epilogue epilogue) {
  return {lhs, rhs, epilogue};
}

} // namespace weft

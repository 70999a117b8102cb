// The stage for a `#plan.contraction` that has `warpgroups`.
#pragma once

#include "pipe.cuh"
#include "tiles.cuh"

namespace weft {

template <ContractionShape kShape, u32 kSharers, class Lhs, class Rhs>
using WarpgroupSlot = ProductSlot<
    WarpgroupTile<Lhs, kShape.m, kShape.k, kShape.tileM, kShape.tileK, kWarpgroupThreads>,
    WarpgroupTile<Rhs, kShape.n, kShape.k, kShape.tileN, kShape.tileK, kWarpgroupThreads, kSharers>,
    kShape.tileK>;

/// The warpgroups share out the *tall* operand's rows, 64 at a time, and each takes all of the
/// *wide* one. The tall one is the first, unless they are swapped.
template <class T, ContractionShape kShape, Warpgroups kGroups, class Lhs, class Rhs,
          class Epilogue, class Slot = WarpgroupSlot<kShape, kGroups.multicast, Lhs, Rhs>>
struct WarpgroupContraction : ContractionTiles<kShape, Slot, Lhs, Rhs, Epilogue> {
  using Tiles = ContractionTiles<kShape, Slot, Lhs, Rhs, Epilogue>;
  using Supply = weft::Supply<kGroups, Lhs, Rhs>;
  static constexpr bool kSwapped = kGroups.isSwapped;
  static constexpr u32 kTall = kSwapped ? kShape.tileN : kShape.tileM;
  static constexpr u32 kWide = kSwapped ? kShape.tileM : kShape.tileN;
  static constexpr u32 kOwnRows = kTall / (Tiles::kThreads / kWarpgroupThreads);
  static constexpr u32 kDown = kOwnRows / kWarpgroupRows;
  using Sums = Vec<WarpgroupSums<kWide>, kDown>;

  /// A persistent block has room beside its slots for only a band of the tile's columns.
  static constexpr u32 kBand =
      kGroups.isPersistent ? lesser(kShape.tileN, 8192 / kShape.tileM) : kShape.tileN;
  static constexpr u32 kScratchBytes = kShape.tileM * kBand * sizeof(f32);

  static_assert(sizeof(T) == 2, "wgmma would cut tf32 operands, and not round them");
  static_assert(Tiles::kThreads % kWarpgroupThreads == 0 && kDown > 0, "a warpgroup has 64 rows");
  static_assert(!kGroups.isPersistent || !(kSwapped || kGroups.sumsInCluster),
                "only sums that are not turned, and are whole, can be staged in bands");
  static_assert(kGroups.multicast == 1 ||
                    (Rhs::kIsBulk && kShape.splitK == 1 && Tiles::kTilesM % kGroups.multicast == 0),
                "the blocks of a cluster must want the same boxes");

  /// A slot is given back once the products of the next have started.
  template <class Feed>
  WEFT_INLINE Sums compute(u32 tile, u32 thread, Feed &feed) const {
    using TallMatrix = Matrix<Either<kSwapped, typename Slot::Right, typename Slot::Left>>;
    using WideMatrix = Matrix<Either<kSwapped, typename Slot::Left, typename Slot::Right>>;
    u32 firstRow = kOwnRows == kTall ? 0 : getWarpgroup(thread) * kOwnRows;
    Sums sums{};
    pinAll(sums);
#pragma unroll 1
    for (u32 step = 0; step < Tiles::getSteps(tile); ++step) {
      Shared left = feed.acquire(), right = left + Slot::kRhsOffset;
      openProducts();
#pragma unroll
      for (u32 k = 0; k < kShape.tileK; k += kWarpgroupK)
#pragma unroll
        for (u32 i = 0; i < kDown; ++i)
          startProduct<T>(sums[i],
                          TallMatrix(kSwapped ? right : left, firstRow + i * kWarpgroupRows, k),
                          WideMatrix(kSwapped ? left : right, 0, k));
      commitProducts();
      awaitProducts<1>();
      if (step > 0)
        feed.release();
    }
    awaitProducts<0>();
    pinAll(sums);
    feed.release();
    return sums;
  }

  template <class Team>
  WEFT_INLINE void finish(u32 tile, Team team, Shared scratch, Sums &sums) const {
    Corner corner = Tiles::getCorner(tile);
    if constexpr (kGroups.sumsInCluster) {
      stageBand(sums, 0, team.thread, scratch);
      finishInCluster(corner, tile % kShape.splitK, team.thread, scratch);
    } else if constexpr (kShape.splitK > 1) {
      auto runs = bitCast<Vec<Vec<f32, 4>, sizeof(Sums) / kChunkBytes>>(sums);
      if (this->gatherSplits(tile, team, runs))
        finishBands(corner, team, scratch, bitCast<Sums>(runs));
    } else {
      finishBands(corner, team, scratch, sums);
    }
  }

private:
  using Staged = Staging<kBand, kSwapped ? 2 : 1>;

  WEFT_INLINE static void pinAll(Sums &sums) {
#pragma unroll
    for (u32 i = 0; i < kDown; ++i)
      pin(sums[i]);
  }

  /// Swapped sums are turned back on the way.
  WEFT_INLINE static void stageBand(const Sums &sums, u32 band, u32 thread, Shared scratch) {
    u32 tall = thread / kWarpgroupThreads * kOwnRows + thread / kWarpThreads % 4 * 16 +
               thread % kWarpThreads / 4;
    u32 wide = thread % 4 * 2;
    Staged staged(scratch, kSwapped ? wide : tall, kSwapped ? tall : wide);
    constexpr u32 kBlocks = (kSwapped ? kWide : kBand) / 8;
#pragma unroll
    for (u32 at = 0; at < kDown * kBlocks * 2; ++at) {
      u32 i = at / 2 / kBlocks, j = at / 2 % kBlocks, half = at % 2;
      const Vec<f32, 4> &block = sums[i][band * kBlocks + j];
      u32 down = i * kWarpgroupRows + half * 8;
      if constexpr (kSwapped) {
        storeShared(staged.at(j * 8, down), block[2 * half]);
        storeShared(staged.at(j * 8 + 1, down), block[2 * half + 1]);
      } else {
        storeShared(staged.at(down, j * 8), Vec<f32, 2>{block[2 * half], block[2 * half + 1]});
      }
    }
  }

  template <class Team>
  WEFT_INLINE void finishBands(Corner corner, Team team, Shared scratch, const Sums &sums) const {
#pragma unroll 1
    for (u32 band = 0; band < kShape.tileN / kBand; ++band, corner.n += kBand) {
      if (band > 0)
        team.sync();
      // Registers cannot be indexed, so each band has its own stores. They share the epilogue.
#pragma unroll
      for (u32 each = 0; each < kShape.tileN / kBand; ++each)
        if (each == band)
          stageBand(sums, each, team.thread, scratch);
      team.sync();
      this->template runEpilogue<kShape.tileM, kBand>(corner, team.thread,
                                                      Tiles::template viewOwn<Staged>(scratch));
    }
  }

  /// Block `rank` adds up its share of the rows, in the order of the parts.
  WEFT_INLINE void finishInCluster(Corner corner, u32 rank, u32 thread, Shared scratch) const {
    constexpr u32 kRows = kShape.tileM / kShape.splitK;
    static_assert(kRows * kShape.splitK == kShape.tileM, "the blocks share the rows evenly");
    corner.m += rank * kRows;
    syncCluster();
    this->template runEpilogue<kRows, kBand>(corner, thread, [=](u32 row, u32 column) WEFT_LAMBDA {
      Staged staged(scratch, rank * kRows + row, column);
      return [=]<u32 kCount>(u32 down, u32 across, Vec<f32, kCount> &run) WEFT_LAMBDA {
        auto parts = generate<kShape.splitK>([&](u32 part) WEFT_LAMBDA {
          return loadPeer<Vec<f32, kCount>>(getPeer(staged.at(down, across), part));
        });
        run = parts[0];
#pragma unroll
        for (u32 at = kCount; at < kShape.splitK * kCount; ++at)
          run[at % kCount] += parts[at / kCount][at % kCount];
      };
    });
    // A block's shared memory goes with it, and a peer may still be reading.
    syncCluster();
  }
};

template <class T, ContractionShape kShape, Warpgroups kGroups, class Lhs, class Rhs,
          class Epilogue>
WEFT_INLINE auto contraction(Lhs lhs, Rhs rhs, Epilogue epilogue, SplitK split = {}) {
  return WarpgroupContraction<T, kShape, kGroups, Lhs, Rhs, Epilogue>{{lhs, rhs, epilogue, split}};
}

} // namespace weft

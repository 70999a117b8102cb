// The stage for a batched matrix product, and so for a convolution: `#plan.contraction`.
#pragma once

#include "multiplier.cuh"
#include "tiles.cuh"

namespace weft {

template <class T, ContractionShape kShape, class Lhs, class Rhs,
          u32 kThreads = kShape.warpsM * kShape.warpsN * kWarpThreads,
          Reader kReader = kSame<T, f32> ? Reader::Threads : Reader::Matrices>
using WarpSlot =
    ProductSlot<OperandTile<Lhs, kShape.m, kShape.k, kShape.tileM, kShape.tileK, kThreads, kReader>,
                OperandTile<Rhs, kShape.n, kShape.k, kShape.tileN, kShape.tileK, kThreads, kReader>,
                kShape.tileK>;

/// `T` selects the multiplier.
template <class T, ContractionShape kShape, class Lhs, class Rhs, class Epilogue>
struct Contraction : ContractionTiles<kShape, WarpSlot<T, kShape, Lhs, Rhs>, Lhs, Rhs, Epilogue> {
  using Slot = WarpSlot<T, kShape, Lhs, Rhs>;
  using LhsTile = typename Slot::Left;
  using RhsTile = typename Slot::Right;
  static constexpr u32 kWarpM = kShape.tileM / kShape.warpsM, kWarpN = kShape.tileN / kShape.warpsN;
  using Multiplier =
      Either<kSame<T, f32>, FmaMultiplier<LhsTile, RhsTile, kWarpM, kWarpN, kShape.tileK>,
             TensorCoreMultiplier<T, LhsTile, RhsTile, kWarpM, kWarpN, kShape.tileK>>;
  using Sums = typename Multiplier::Sums;
  static constexpr u32 kScratchBytes = kShape.tileM * kShape.tileN * sizeof(f32);

  static_assert(Multiplier::kGroups >= 2, "tile_k holds two groups, one for each set of fragments");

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
    for (u32 left = this->getSteps(tile); left > 0; --left) {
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
      if (!this->gatherSplits(tile, team, sums))
        return;
    Multiplier multiplier = getMultiplier(team.thread);
    Staged staged(scratch, multiplier.getFirstRow(), multiplier.getFirstColumn());
    Multiplier::forEachRun(sums, [&](u32 down, u32 across, auto run)
                                     WEFT_LAMBDA { storeShared(staged.at(down, across), run); });
    team.sync();
    this->template runEpilogue<kShape.tileM, kShape.tileN>(this->getCorner(tile), team.thread,
                                                           this->template viewOwn<Staged>(scratch));
  }

private:
  using Staged = Staging<kShape.tileN, Multiplier::kLaneRowStride>;

  WEFT_INLINE static Multiplier getMultiplier(u32 thread) {
    u32 warp = thread / kWarpThreads;
    return {warp / kShape.warpsN * kWarpM, warp % kShape.warpsN * kWarpN, thread % kWarpThreads};
  }
};

template <class T, ContractionShape kShape, class Lhs, class Rhs, class Epilogue>
WEFT_INLINE auto contraction(Lhs lhs, Rhs rhs, Epilogue epilogue, SplitK split = {}) {
  return Contraction<T, kShape, Lhs, Rhs, Epilogue>{{lhs, rhs, epilogue, split}};
}

} // namespace weft

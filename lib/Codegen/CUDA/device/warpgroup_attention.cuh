// The stage for a `#plan.attention` that has `warpgroups`: attention.cuh's, with another head.
#pragma once

#include "attention.cuh"
#include "pipe.cuh"

namespace weft {

/// The left operand of both products is in registers, so a warpgroup reads only the keys and the
/// values from shared memory, and each just once. Lanes have what they have in a `TensorCoreHead`.
template <class T, HeadShape kShape, class QueryTile, class KeyTile, class ValueTile>
class WarpgroupHead {
  using Share = LaneShare<kShape>;
  static constexpr u32 kDepthGroups = ceilDiv(kShape.depth, kWarpgroupK);
  static_assert(sizeof(T) == 2 && kShape.m == 16, "a warp has a quarter of wgmma's rows");

public:
  static constexpr u32 kSpacing = 1, kRun = 2;

  WEFT_INLINE static u32 getLine(u32 lane) { return lane / 4; }
  WEFT_INLINE static u32 getKey(u32 lane, u32 i) { return getColumn(lane, i); }
  WEFT_INLINE static u32 getColumn(u32 lane, u32 i) { return i / 2 * 8 + lane % 4 * 2 + i % 2; }

  WEFT_INLINE WarpgroupHead(Seat seat, Shared queries)
      : firstKey(__shfl_sync(~0u, seat.firstKey, 0)) {
    using Layout = typename QueryTile::Layout;
    u32 row = seat.firstRow + seat.lane / 8 % 2 * 8, line = seat.lane % 8;
#pragma unroll
    for (u32 group = 0; group < kDepthGroups; ++group) {
      u32 chunk = group * 2 + seat.lane / 16;
      held[group].words = loadMatrices<!QueryTile::kAlongK>(
          queries + (QueryTile::kAlongK ? Layout::getOffset(row + line, chunk)
                                        : Layout::getOffset(chunk * 8 + line, row / 8)));
    }
    // Otherwise TMA, refilling the slot, could overtake those reads.
    fenceSharedForAsync();
  }

  WEFT_INLINE typename Share::Scores multiplyKeys(Shared keys) const {
    typename Share::Scores scores;
#pragma unroll
    for (u32 i = 0; i < Share::kRows * Share::kKeys; ++i)
      scores[i / Share::kKeys][i % Share::kKeys] = 0;
    addProducts(scores, held,
                [&](u32 k) WEFT_LAMBDA { return Matrix<KeyTile>(keys, firstKey, k); });
    return scores;
  }

  WEFT_INLINE void multiplyValues(typename Share::Sums &sums, const typename Share::Scores &weights,
                                  Shared values) const {
    auto left = generate<kShape.keys / kWarpgroupK>([&](u32 group) WEFT_LAMBDA {
      return HeldMatrix{roundWeights<T>(weights[0], weights[1], group * 4)};
    });
    addProducts(sums, left,
                [&](u32 k) WEFT_LAMBDA { return Matrix<ValueTile>(values, 0, firstKey + k); });
  }

private:
  /// Adds each of `left` times the next 16 of K that `getRight` gives, and waits for the sums.
  template <u32 kPerRow, u32 kGroups, class GetRight>
  WEFT_INLINE static void addProducts(Vec<Vec<f32, kPerRow>, 2> &rows,
                                      Vec<HeldMatrix, kGroups> left, GetRight getRight) {
    WarpgroupSums<kPerRow * 4> sums;
#pragma unroll
    for (u32 i = 0; i < 2 * kPerRow; ++i)
      sums[i / 4][i % 4] = rows[i / 2 % 2][i / 4 * 2 + i % 2];
    pin(sums);
#pragma unroll
    for (u32 i = 0; i < 4 * kGroups; ++i)
      asm volatile("" : "+r"(left[i / 4].words[i % 4]));
    openProducts();
#pragma unroll
    for (u32 group = 0; group < kGroups; ++group)
      startProduct<T>(sums, left[group], getRight(group * kWarpgroupK));
    commitProducts();
    awaitProducts<0>();
    pin(sums);
#pragma unroll
    for (u32 i = 0; i < 2 * kPerRow; ++i)
      rows[i / 2 % 2][i / 4 * 2 + i % 2] = sums[i / 4][i % 4];
  }

  u32 firstKey;
  Vec<HeldMatrix, kDepthGroups> held;
};

template <class T>
struct ByWarpgroups {
  template <class Of, u32 kRows, u32 kK, u32 kTileRows, u32 kTileK, u32>
  using Tile = WarpgroupTile<Of, kRows, kK, kTileRows, kTileK, kWarpgroupThreads>;
  template <HeadShape kShape, class... Tiles>
  using Head = WarpgroupHead<T, kShape, Tiles...>;
  /// wgmma takes all of a tile's columns, even those past the values' end.
  static constexpr bool kWholeTiles = true;
};

template <class T, AttentionShape kShape, Warpgroups kGroups, class Queries, class Keys,
          class Values, class... Maps>
struct WarpgroupAttention : Attention<T, ByWarpgroups<T>, kShape, Queries, Keys, Values, Maps...> {
  using Supply = weft::Supply<kGroups, Queries, Keys, Values>;
};

template <class T, AttentionShape kShape, Warpgroups kGroups, class... Parts>
WEFT_INLINE auto attention(Parts... parts) {
  return WarpgroupAttention<T, kShape, kGroups, Parts...>{{parts...}};
}

} // namespace weft

// An operand whose tiles TMA copies. Its function of k says where a tile starts in a tensor map.
#pragma once

#include "barrier.cuh"
#include "operand.cuh"

namespace weft {

/// A slot, and the barrier that counts the bytes that land in it.
struct BulkSlot {
  Shared address;
  Barrier landed;

  WEFT_INLINE BulkSlot operator+(u32 bytes) const { return {address + bytes, landed}; }
  WEFT_INLINE operator Shared() const { return address; }
};

/// A box of a tensor, by its first element. With `kSharers`, it lands in each block of the cluster.
template <u32 kRank>
struct Box {
  const TensorMap *map;
  i32 at[kRank];

  template <u32 kSharers>
  WEFT_INLINE void copy(BulkSlot to) const {
    constexpr u16 kBlocks = (1 << kSharers) - 1;
    auto get = [&](u32 axis) WEFT_LAMBDA { return at[lesser(axis, kRank - 1)]; };
#define WEFT_COPY(rank, coordinates, multicast, mask)                                              \
  asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global.tile"                       \
               ".mbarrier::complete_tx::bytes" multicast " [%0], [%1, " coordinates "], [%2]" mask \
               ";" ::"r"(to.address),                                                              \
               "l"(map), "r"(to.landed.address), "n"(kBlocks), "r"(get(0)), "r"(get(1)),           \
               "r"(get(2)), "r"(get(3)), "r"(get(4))                                               \
               : "memory")
#define WEFT_COPY_RANK(rank, coordinates)                                                          \
  if constexpr (kRank == rank && kSharers == 1)                                                    \
    WEFT_COPY(rank, coordinates, "", "");                                                          \
  else if constexpr (kRank == rank)                                                                \
  WEFT_COPY(rank, coordinates, ".multicast::cluster", ", %3")
    WEFT_COPY_RANK(2, "{%4, %5}");
    WEFT_COPY_RANK(3, "{%4, %5, %6}");
    WEFT_COPY_RANK(4, "{%4, %5, %6, %7}");
    WEFT_COPY_RANK(5, "{%4, %5, %6, %7, %8}");
#undef WEFT_COPY_RANK
#undef WEFT_COPY
  }
};

/// Some channels of one tap of consecutive windows of an image, by the first window's corner.
template <u32 kRank>
struct Pixels {
  const TensorMap *map;
  i32 at[kRank], taps[kRank - 2];

  template <u32 kSharers>
  WEFT_INLINE void copy(BulkSlot to) const {
    static_assert(kSharers == 1, "each block has its own windows");
    auto get = [&](u32 axis) WEFT_LAMBDA { return at[lesser(axis, kRank - 1)]; };
    auto getTap = [&](u32 axis) WEFT_LAMBDA { return u16(taps[lesser(axis, kRank - 3)]); };
#define WEFT_COPY(rank, coordinates, offsets)                                                      \
  if constexpr (kRank == rank)                                                                     \
  asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global.im2col"                     \
               ".mbarrier::complete_tx::bytes [%0], [%1, " coordinates "], [%2], " offsets         \
               ";" ::"r"(to.address),                                                              \
               "l"(map), "r"(to.landed.address), "h"(getTap(0)), "h"(getTap(1)), "h"(getTap(2)),   \
               "r"(get(0)), "r"(get(1)), "r"(get(2)), "r"(get(3)), "r"(get(4))                     \
               : "memory")
    WEFT_COPY(3, "{%6, %7, %8}", "{%3}");
    WEFT_COPY(4, "{%6, %7, %8, %9}", "{%3, %4}");
    WEFT_COPY(5, "{%6, %7, %8, %9, %10}", "{%3, %4, %5}");
#undef WEFT_COPY
  }
};

/// An `OperandTile` that thread 0 fills, with a copy for each panel. Past any edge there are zeros.
/// Each of `kSharers` blocks copies its share of the lines for them all.
template <class Of, u32 kTileRows, u32 kTileK, u32 kSharers>
struct BoxTile {
  using Element = typename Of::Element;
  static constexpr u32 kPerChunk = kChunkBytes / sizeof(Element);
  static constexpr bool kAlongK = Of::kPath == Path::BoxAlongK;
  using Layout =
      PanelLayout<kAlongK ? kTileRows : kTileK, (kAlongK ? kTileK : kTileRows) / kPerChunk>;

  WEFT_INLINE static auto makeLoader(const Of &operand, u32 batch, u32 firstRow, u32 thread) {
    constexpr u32 kWidth = Layout::kRowBytes / sizeof(Element);
    u32 line = kSharers == 1 ? 0 : blockIdx.x % kSharers * (Layout::kRows / kSharers);
    auto panels = generate<Layout::kPanels>([&](u32 panel) WEFT_LAMBDA {
      return operand.atRow(batch, firstRow + (kAlongK ? line : panel * kWidth));
    });
    return [=](u32 firstK, BulkSlot tile) WEFT_LAMBDA {
      if (thread != 0)
        return;
      tile.landed.expectBytes(Layout::kBytes);
#pragma unroll
      for (u32 panel = 0; panel < Layout::kPanels; ++panel)
        panels[panel](firstK + (kAlongK ? panel * kWidth : line))
            .template copy<kSharers>(tile +
                                     (panel * Layout::Panel::kBytes + line * Layout::kRowBytes));
    };
  }
};

/// An operand's tile for wgmma, whoever fills it.
template <class Of, u32 kRows, u32 kK, u32 kTileRows, u32 kTileK, u32 kThreads, u32 kSharers = 1>
using WarpgroupTile =
    Either<Of::kIsBulk, BoxTile<Of, kTileRows, kTileK, kSharers>,
           OperandTile<Of, kRows, kK, kTileRows, kTileK, kThreads, Reader::Warpgroups>>;

} // namespace weft

// How a tile of sums lies in shared memory.
#pragma once

#include "shared.cuh"

namespace weft {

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

} // namespace weft

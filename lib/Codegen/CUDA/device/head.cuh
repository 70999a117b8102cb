// A warp's share of an attention: queries times keys, and then weights times values.
//
// Four lanes, a *quad*, share each query. A lane has every eighth of the warp's queries, and of
// each a quarter of the scores and a quarter of the weighted sums. A head has
//
//   Head(Seat seat, Shared queries);                  // Takes the queries into registers.
//   Scores multiplyKeys(Shared keys);
//   void multiplyValues(Sums &sums, const Scores &weights, Shared values);
//   static u32 getLine(lane);                         // A lane's first query.
//   static u32 getKey(lane, i), getColumn(lane, i);   // Its `i`th score, and its `i`th sum.
//   static constexpr u32 kSpacing;                    // From one lane of a quad to the next.
//   static constexpr u32 kRun;                        // How many of its sums are neighbours.
#pragma once

#include "multiplier.cuh"

namespace weft {

/// The queries and keys that a warp takes at a time, and the lengths of a key and of a value.
struct HeadShape {
  u32 m, keys, depth, n;
};

/// Where a warp's queries and keys start in their tiles.
struct Seat {
  u32 firstRow, firstKey, lane;
};

/// What one lane has, query by query.
template <HeadShape kShape>
struct LaneShare {
  static constexpr u32 kRows = kShape.m / 8, kKeys = kShape.keys / 4;
  static constexpr u32 kColumns = 4 * ceilDiv(kShape.n, 16u);
  using Scores = Vec<Vec<f32, kKeys>, kRows>;
  using Sums = Vec<Vec<f32, kColumns>, kRows>;
};

//===- Tensor cores -------------------------------------------------------------------------===//

/// Reads blocks of an `OperandTile`, each 16 rows by two chunks of K, as one of mma's operands.
template <class Tile, bool kLeft>
class BlockReader {
public:
  /// This lane addresses row `line` of one of a block's four matrices.
  WEFT_INLINE BlockReader(u32 firstRow, u32 firstK, u32 lane, u32 line) {
    u32 row = firstRow + (kLeft ? lane / 8 % 2 : lane / 16) * 8;
    u32 chunk = firstK / Tile::kPerChunk + (kLeft ? lane / 16 : lane / 8 % 2);
    offset = Tile::kAlongK ? Tile::Layout::getOffset(row + line, chunk)
                           : Tile::Layout::getOffset(chunk * 8 + line, row / 8);
  }

  WEFT_INLINE Vec<u32, 4> read(Shared tile, u32 block, u32 group) const {
    u32 across = Tile::kAlongK ? group : block, down = Tile::kAlongK ? block : group;
    Vec<u32, 4> words = loadMatrices<!Tile::kAlongK>(tile + (offset ^ across * 2 * kChunkBytes) +
                                                     down * 16 * Tile::Layout::kRowBytes);
    if constexpr (kSame<typename Tile::Element, f32>) {
#pragma unroll
      for (u32 i = 0; i < 4; ++i)
        words[i] = tf32(__uint_as_float(words[i])).bits;
    }
    return words;
  }

private:
  static_assert(Tile::kAlongK || Tile::kPerChunk == 8, "ldmatrix transposes only 16-bit elements");
  u32 offset;
};

template <class T>
WEFT_INLINE u32 roundPair(f32 low, f32 high) {
  u32 pair;
  if constexpr (kSame<T, f16>)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// One group of two rows' weights, from the `i`th on, as mma's left operand.
template <class T, class Row>
WEFT_INLINE Vec<u32, 4> roundWeights(const Row &top, const Row &bottom, u32 i) {
  if constexpr (sizeof(T) == 2)
    return {roundPair<T>(top[i], top[i + 1]), roundPair<T>(bottom[i], bottom[i + 1]),
            roundPair<T>(top[i + 2], top[i + 3]), roundPair<T>(bottom[i + 2], bottom[i + 3])};
  else
    return {tf32(top[i]).bits, tf32(bottom[i]).bits, tf32(top[i + 1]).bits,
            tf32(bottom[i + 1]).bits};
}

/// Multiplies f16, bf16 or tf32. The sums of one mma are laid out as the left operand of the next,
/// so the weights stay in their lanes.
template <class T, HeadShape kShape, class QueryTile, class KeyTile, class ValueTile>
class TensorCoreHead {
  using Share = LaneShare<kShape>;
  /// The elements along K of one mma.
  static constexpr u32 kGroup = 2 * kChunkBytes / sizeof(T);
  /// Blocks of 16 queries, of 8 keys and of 8 columns, and groups along the depth.
  static constexpr u32 kDown = kShape.m / 16, kKeyBlocks = kShape.keys / 8;
  static constexpr u32 kAcross = Share::kColumns / 2, kDepthGroups = ceilDiv(kShape.depth, kGroup);
  static_assert(kShape.m % 16 == 0 && kShape.keys % kGroup == 0, "a warp has whole blocks of mma");

public:
  static constexpr u32 kSpacing = 1, kRun = 2;

  WEFT_INLINE static u32 getLine(u32 lane) { return lane / 4; }
  WEFT_INLINE static u32 getKey(u32 lane, u32 i) { return i / 2 * 8 + orderKey(lane % 4, i % 2); }
  WEFT_INLINE static u32 getColumn(u32 lane, u32 i) { return i / 2 * 8 + lane % 4 * 2 + i % 2; }

  // A warp with only one block of keys reads it twice over.
  WEFT_INLINE TensorCoreHead(Seat seat, Shared queries)
      : keyReader(seat.firstKey, 0, kKeyBlocks == 1 ? seat.lane % 16 : seat.lane,
                  orderKey(seat.lane % 8 / 2, seat.lane % 2)),
        valueReader(0, seat.firstKey, seat.lane, seat.lane % 8) {
    BlockReader<QueryTile, true> reader(seat.firstRow, 0, seat.lane, seat.lane % 8);
#pragma unroll
    for (u32 i = 0; i < kDown * kDepthGroups; ++i)
      held[i / kDepthGroups][i % kDepthGroups] =
          reader.read(queries, i / kDepthGroups, i % kDepthGroups);
  }

  WEFT_INLINE typename Share::Scores multiplyKeys(Shared keys) const {
    // Given `scores{}`, NVRTC 13.0's optimiser never ends for some tiles of 16 by 16.
    typename Share::Scores scores;
#pragma unroll
    for (u32 i = 0; i < Share::kRows * Share::kKeys; ++i)
      scores[i / Share::kKeys][i % Share::kKeys] = 0;
#pragma unroll
    for (u32 group = 0; group < kDepthGroups; ++group) {
#pragma unroll
      for (u32 j = 0; j < kKeyBlocks; j += 2) {
        Vec<u32, 4> block = keyReader.read(keys, j / 2, group);
#pragma unroll
        for (u32 i = 0; i < kDown; ++i) {
          addProduct(scores, i, j, held[i][group], block[0], block[1]);
          if constexpr (kKeyBlocks > 1)
            addProduct(scores, i, j + 1, held[i][group], block[2], block[3]);
        }
      }
    }
    return scores;
  }

  WEFT_INLINE void multiplyValues(typename Share::Sums &sums, const typename Share::Scores &weights,
                                  Shared values) const {
#pragma unroll
    for (u32 group = 0; group < kShape.keys / kGroup; ++group) {
      auto left = generate<kDown>([&](u32 i) WEFT_LAMBDA {
        return roundWeights<T>(weights[2 * i], weights[2 * i + 1], group * kGroup / 4);
      });
#pragma unroll
      for (u32 j = 0; j < kAcross; j += 2) {
        Vec<u32, 4> block = valueReader.read(values, j / 2, group);
#pragma unroll
        for (u32 i = 0; i < kDown; ++i) {
          addProduct(sums, i, j, left[i], block[0], block[1]);
          addProduct(sums, i, j + 1, left[i], block[2], block[3]);
        }
      }
    }
  }

private:
  /// Which of a block's eight keys is the first or second in lane `place` of a quad. A tf32 operand
  /// has columns `place` and `place + 4` there, so the keys are read in the order that gives those.
  WEFT_INLINE static u32 orderKey(u32 place, u32 second) {
    return sizeof(T) == 2 ? place * 2 + second : place + second * 4;
  }

  /// One mma, on the block of `rows` that is `i` down and `j` across.
  template <class Rows>
  WEFT_INLINE static void addProduct(Rows &rows, u32 i, u32 j, const Vec<u32, 4> &a, u32 b0,
                                     u32 b1) {
    auto &top = rows[2 * i], &bottom = rows[2 * i + 1];
    Vec<f32, 4> block{top[2 * j], top[2 * j + 1], bottom[2 * j], bottom[2 * j + 1]};
    mma<T>(block, a, b0, b1);
    top[2 * j] = block[0], top[2 * j + 1] = block[1];
    bottom[2 * j] = block[2], bottom[2 * j + 1] = block[3];
  }

  BlockReader<KeyTile, false> keyReader;
  BlockReader<ValueTile, false> valueReader;
  Vec<Vec<Vec<u32, 4>, kDepthGroups>, kDown> held;
};

//===- Fused multiply-adds ------------------------------------------------------------------===//

/// Reads an `OperandTile` of f32, whichever way it lies. The distances from the starting point are
/// constants that share no bit with it, so most become immediate offsets.
template <class Tile>
class SquareReader {
public:
  WEFT_INLINE SquareReader(u32 row, u32 k) : first(getOffset(row, k)) {}

  /// Four neighbours, along the axis that the tile's chunks run along.
  WEFT_INLINE Vec<f32, 4> readChunk(Shared tile, u32 down, u32 along) const {
    u32 distance = getOffset(down, along);
    return loadShared<Vec<f32, 4>>(tile + (first ^ distance % 128) + distance / 128 * 128);
  }

  /// Four rows by four of K.
  WEFT_INLINE Vec<Vec<f32, 4>, 4> readSquare(Shared tile, u32 down, u32 along) const {
    Vec<Vec<f32, 4>, 4> square;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      Vec<f32, 4> chunk =
          Tile::kAlongK ? readChunk(tile, down + i, along) : readChunk(tile, down, along + i);
#pragma unroll
      for (u32 j = 0; j < 4; ++j)
        (Tile::kAlongK ? square[i][j] : square[j][i]) = chunk[j];
    }
    return square;
  }

private:
  WEFT_INLINE static u32 getOffset(u32 row, u32 k) {
    return Tile::kAlongK ? Tile::Layout::getOffset(row, k / 4)
                         : Tile::Layout::getOffset(k, row / 4);
  }

  u32 first;
};

/// Multiplies f32. A whole query would fill a lane's registers, so a quad takes turns at its
/// chunks, and adds up each score by shuffles. It takes turns at the chunks of a value too, and
/// passes the weights round. Neighbouring lanes have different queries and read the same chunk of a
/// key or value, which shared memory serves twice as fast.
template <HeadShape kShape, class QueryTile, class KeyTile, class ValueTile>
class FmaHead {
  using Share = LaneShare<kShape>;
  static constexpr u32 kRows = Share::kRows, kDepthGroups = ceilDiv(kShape.depth, 16u);
  static_assert(QueryTile::kAlongK, "a lane reads its queries in chunks along the depth");

public:
  static constexpr u32 kSpacing = 8, kRun = 4;

  WEFT_INLINE static u32 getLine(u32 lane) { return lane % 8; }
  WEFT_INLINE static u32 getKey(u32 lane, u32 i) { return i * 4 + lane / 8; }
  /// Every second four lanes swap chunks, so that eight store two chunks in each of four rows.
  WEFT_INLINE static u32 getColumn(u32 lane, u32 i) {
    return i / 4 * 16 + (lane / 8 ^ lane / 4 % 2) * 4 + i % 4;
  }

  WEFT_INLINE FmaHead(Seat seat, Shared queries)
      : lane(seat.lane), keyReader(seat.firstKey, lane / 8 * 4),
        valueReader(getColumn(lane, 0), seat.firstKey) {
    SquareReader<QueryTile> reader(seat.firstRow + getLine(lane), lane / 8 * 4);
#pragma unroll
    for (u32 i = 0; i < kRows * kDepthGroups; ++i)
      held[i / kDepthGroups][i % kDepthGroups] =
          reader.readChunk(queries, i / kDepthGroups * 8, i % kDepthGroups * 16);
  }

  WEFT_INLINE typename Share::Scores multiplyKeys(Shared keys) const {
    typename Share::Scores scores;
#pragma unroll
    for (u32 i = 0; i < Share::kKeys; ++i) {
      Vec<Vec<f32, 4>, kRows> parts{};
#pragma unroll
      for (u32 group = 0; group < kDepthGroups; ++group) {
        Square square = keyReader.readSquare(keys, i * 4, group * 16);
#pragma unroll
        for (u32 row = 0; row < kRows; ++row)
          addProduct(&parts[row][0], square, held[row][group]);
      }
#pragma unroll
      for (u32 row = 0; row < kRows; ++row)
        scores[row][i] = addOverQuad(parts[row]);
    }
    return scores;
  }

  WEFT_INLINE void multiplyValues(typename Share::Sums &sums, const typename Share::Scores &weights,
                                  Shared values) const {
#pragma unroll
    for (u32 i = 0; i < Share::kKeys; ++i) {
      Vec<Vec<f32, 4>, kRows> gathered;
#pragma unroll
      for (u32 at = 0; at < kRows * 4; ++at)
        gathered[at / 4][at % 4] =
            __shfl_sync(~0u, weights[at / 4][i], getLine(lane) + at % 4 * kSpacing);
#pragma unroll
      for (u32 first = 0; first < Share::kColumns; first += 4) {
        Square square = valueReader.readSquare(values, first * 4, i * 4);
#pragma unroll
        for (u32 row = 0; row < kRows; ++row)
          addProduct(&sums[row][first], square, gathered[row]);
      }
    }
  }

private:
  using Square = Vec<Vec<f32, 4>, 4>;

  /// Adds `square` times `column` to four sums.
  WEFT_INLINE static void addProduct(f32 *sums, const Square &square, const Vec<f32, 4> &column) {
#pragma unroll
    for (u32 at = 0; at < 16; ++at)
      sums[at % 4] += square[at % 4][at / 4] * column[at / 4];
  }

  /// Gives lane `i` of each quad the sum of the quad's `parts[i]`.
  WEFT_INLINE f32 addOverQuad(const Vec<f32, 4> &parts) const {
    auto trade = [&](f32 low, f32 high, u32 distance) WEFT_LAMBDA {
      bool isHigh = lane & distance;
      return (isHigh ? high : low) + __shfl_xor_sync(~0u, isHigh ? low : high, distance);
    };
    f32 low = trade(parts[0], parts[1], kSpacing), high = trade(parts[2], parts[3], kSpacing);
    return trade(low, high, 2 * kSpacing);
  }

  u32 lane;
  SquareReader<KeyTile> keyReader;
  SquareReader<ValueTile> valueReader;
  Vec<Vec<Vec<f32, 4>, kDepthGroups>, kRows> held;
};

} // namespace weft

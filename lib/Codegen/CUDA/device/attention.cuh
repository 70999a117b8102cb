// The stage for softmax(scores) times values, with no matrix of scores: `#plan.attention`.
//
// A tile's first slot holds its queries, which then stay in registers. Each later slot holds some
// keys and their values. A warp multiplies out their scores, maps them, turns them into weights and
// multiplies those by the values, all in registers.
#pragma once

#include "head.cuh"
#include "kernel.cuh"
#include "operand.cuh"
#include "scalar.cuh"
#include "staging.cuh"

namespace weft {

struct AttentionShape {
  /// Queries and keys have `depth` elements, and values `n`.
  u32 batch, m, n, keys, depth;
  u32 tileM, tileKeys, warps, slots;
  /// How many neighbours the map of the scores takes at a time, and how many the epilogue takes.
  u32 scoreVector, vector;
};

WEFT_INLINE constexpr u32 ceilPowerOfTwo(u32 x) {
  u32 power = 1;
  while (power < x)
    power *= 2;
  return power;
}

/// The greatest of some scores, and the sum of exp(score - greatest) over them.
struct Softmax {
  f32 greatest, total;

  WEFT_INLINE static f32 getMasked() { return __uint_as_float(0xff800000); }

  /// What to subtract from the scores. While all are masked it is 0, as -inf - -inf is NaN.
  WEFT_INLINE f32 getShift() const { return greatest == getMasked() ? 0 : greatest; }

  /// exp(score - shift). The difference is taken first, and fused with nothing: the lowest float
  /// times log2(e) overflows, and the greatest score must weigh exactly 1.
  WEFT_INLINE static f32 weigh(f32 score, f32 shift) {
    f32 power = __fsub_rn(score, shift) * 1.44269504f;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
  }
};

/// Attention by warps that multiply alone, and fill their own slots.
template <class T>
struct ByWarps {
  template <class Of, u32 kRows, u32 kK, u32 kTileRows, u32 kTileK, u32 kThreads>
  using Tile = OperandTile<Of, kRows, kK, kTileRows, kTileK, kThreads, Reader::Matrices>;
  template <HeadShape kShape, class... Tiles>
  using Head =
      Either<kSame<T, f32>, FmaHead<kShape, Tiles...>, TensorCoreHead<T, kShape, Tiles...>>;
  static constexpr bool kWholeTiles = false;
};

/// `Engine` gives the tiles and the head. `Queries` and `Keys` are `Operand`s whose K is the depth,
/// and `Values` one whose K is the keys. `ScoreMap` is a function of (batch, m, key) that does its
/// loads, and returns a function from products to scores. The epilogue is likewise a function of
/// (batch, m, n), whose result takes the greatest score, the total weight and the weighted sums.
template <class T, class Engine, AttentionShape kShape, class Queries, class Keys, class Values,
          class ScoreMap, class Epilogue>
struct Attention {
  static constexpr u32 kThreads = kShape.warps * kWarpThreads;
  /// Warps share out the queries. If there are too few, they also cut a slot's keys into parts.
  static constexpr u32 kWarpsM = lesser(kShape.warps, kShape.tileM / 16);
  static constexpr u32 kParts = kShape.warps / kWarpsM;
  static constexpr u32 kTileDepth =
      ceilPowerOfTwo(greater(kShape.depth, kSame<T, tf32> ? 8u : 16u));
  static constexpr u32 kTileN = ceilPowerOfTwo(greater(kShape.n, 16u));
  static constexpr HeadShape kWarp = {kShape.tileM / kWarpsM, kShape.tileKeys / kParts,
                                      kShape.depth, Engine::kWholeTiles ? kTileN : kShape.n};
  static constexpr u32 kTilesM = ceilDiv(kShape.m, kShape.tileM);
  static constexpr u32 kKeySteps = ceilDiv(kShape.keys, kShape.tileKeys);

  template <class Of, u32 kRows, u32 kK, u32 kTileRows, u32 kTileK>
  using Tile = typename Engine::template Tile<Of, kRows, kK, kTileRows, kTileK, kThreads>;
  using QueryTile = Tile<Queries, kShape.m, kShape.depth, kShape.tileM, kTileDepth>;
  using KeyTile = Tile<Keys, kShape.keys, kShape.depth, kShape.tileKeys, kTileDepth>;
  using ValueTile = Tile<Values, kShape.n, kShape.keys, kTileN, kShape.tileKeys>;
  using Head = typename Engine::template Head<kWarp, QueryTile, KeyTile, ValueTile>;
  using Share = LaneShare<kWarp>;

  static constexpr u32 kTiles = kShape.batch * kTilesM;
  static constexpr u32 kSlots = kShape.slots;
  static constexpr u32 kSlotBytes =
      greater(QueryTile::Layout::kBytes, KeyTile::Layout::kBytes + ValueTile::Layout::kBytes);
  /// Each part has a tile of weighted sums. After those, it has a `Softmax` for each query.
  static constexpr u32 kPartBytes = kShape.tileM * kTileN * sizeof(f32);
  static constexpr u32 kScratchBytes = kParts * (kPartBytes + kShape.tileM * sizeof(Softmax));

  static_assert((kThreads & (kThreads - 1)) == 0, "the warps are a power of two");
  static_assert(kShape.scoreVector == 1 ||
                    (kShape.scoreVector == 2 && sizeof(T) == 2 && kShape.keys % 2 == 0),
                "a lane has pairs of neighbouring keys only with 16-bit operands");

  struct Sums {
    typename Share::Sums weighted;
    /// The lanes of a quad agree on `greatest`, and each has a share of `total`.
    Softmax rows[Share::kRows];
  };

  Queries queries;
  Keys keys;
  Values values;
  ScoreMap scoreMap;
  Epilogue epilogue;

  WEFT_INLINE static u32 getSteps(u32) { return 1 + kKeySteps; }

  struct Loader {
    const Attention &stage;
    u32 tile, thread;

    WEFT_INLINE void constants(u32 step, auto slot) const { fill<true>(step, slot); }
    WEFT_INLINE void activations(u32 step, auto slot) const { fill<false>(step, slot); }

    template <bool kConstant>
    WEFT_INLINE void fill(u32 step, auto slot) const {
      u32 batch = getBatch(tile), key = (step - 1) * kShape.tileKeys;
      if (step == 0) {
        if constexpr (Queries::kConstant == kConstant)
          QueryTile::makeLoader(stage.queries, batch, getFirstM(tile), thread)(0, slot);
        return;
      }
      if constexpr (Keys::kConstant == kConstant)
        KeyTile::makeLoader(stage.keys, batch, key, thread)(0, slot);
      if constexpr (Values::kConstant == kConstant)
        ValueTile::makeLoader(stage.values, batch, 0, thread)(key, slot + KeyTile::Layout::kBytes);
    }
  };

  WEFT_INLINE Loader load(u32 tile, u32 thread) const { return {*this, tile, thread}; }

  template <class Feed>
  WEFT_INLINE Sums compute(u32 tile, u32 thread, Feed &feed) const {
    Seat seat = getSeat(thread);
    Head head(seat, feed.acquire());
    Sums sums{};
#pragma unroll
    for (u32 row = 0; row < Share::kRows; ++row)
      sums.rows[row].greatest = Softmax::getMasked();

#pragma unroll 1
    for (u32 step = 0; step < kKeySteps; ++step) {
      Shared slot = feed.acquire();
      feed.release();
      // A mask's loads are in flight while the products are made.
      auto finishScores = startScores(getBatch(tile), getFirstM(tile) + seat.firstRow,
                                      step * kShape.tileKeys + seat.firstKey, seat.lane);
      Scores scores = head.multiplyKeys(slot);
      finishScores(scores);
#pragma unroll
      for (u32 row = 0; row < Share::kRows; ++row)
        weighRow(sums, scores, row);
      head.multiplyValues(sums.weighted, scores, slot + KeyTile::Layout::kBytes);
    }
    feed.release();
    return sums;
  }

  template <class Team>
  WEFT_INLINE void finish(u32 tile, Team team, Shared scratch, Sums &sums) const {
    Seat seat = getSeat(team.thread);
    u32 part = seat.firstKey / kWarp.keys, firstRow = seat.firstRow + Head::getLine(seat.lane);
    Staged staged(scratch + part * kPartBytes, firstRow, Head::getColumn(seat.lane, 0));
#pragma unroll
    for (u32 row = 0; row < Share::kRows; ++row) {
      Softmax softmax = sums.rows[row];
      softmax.total = foldQuad(softmax.total, [](f32 a, f32 b) WEFT_LAMBDA { return a + b; });
      if (seat.lane / Head::kSpacing % 4 == 0)
        storeShared(getSoftmax(scratch, part, firstRow + row * 8), softmax);
#pragma unroll
      for (u32 first = 0; first < Share::kColumns; first += Head::kRun)
        storeShared(
            staged.at(row * 8, Head::getColumn(0, first)),
            generate<Head::kRun>([&](u32 i) WEFT_LAMBDA { return sums.weighted[row][first + i]; }));
    }
    team.sync();

    constexpr u32 kPerRow = kTileN / kShape.vector;
#pragma unroll 2
    for (u32 run = team.thread; run < kShape.tileM * kPerRow; run += kThreads) {
      u32 row = run / kPerRow, column = run % kPerRow * kShape.vector, m = getFirstM(tile) + row;
      auto consume = epilogue(getBatch(tile), kRaggedM ? lesser(m, kShape.m - 1) : m,
                              lesser(column, kShape.n - kShape.vector));
      auto [softmax, weighted] = combineParts(scratch, row, column);
      if ((!kRaggedM || m < kShape.m) && column < kShape.n)
        consume(softmax.greatest, softmax.total, weighted);
    }
  }

private:
  static constexpr bool kRaggedM = kShape.m % kShape.tileM != 0;
  static constexpr bool kRaggedKeys = kShape.keys % kShape.tileKeys != 0;

  using Staged = Staging<kTileN, 1>;
  using Scores = typename Share::Scores;
  struct Result {
    Softmax softmax;
    Vec<f32, kShape.vector> weighted;
  };

  WEFT_INLINE static u32 getBatch(u32 tile) { return kShape.batch == 1 ? 0 : tile / kTilesM; }
  WEFT_INLINE static u32 getFirstM(u32 tile) { return tile % kTilesM * kShape.tileM; }
  WEFT_INLINE static Seat getSeat(u32 thread) {
    u32 warp = thread / kWarpThreads;
    return {warp % kWarpsM * kWarp.m, kParts == 1 ? 0 : warp / kWarpsM * kWarp.keys,
            thread % kWarpThreads};
  }
  WEFT_INLINE static Shared getSoftmax(Shared scratch, u32 part, u32 row) {
    return scratch + kParts * kPartBytes + (part * kShape.tileM + row) * sizeof(Softmax);
  }

  template <class Combine>
  WEFT_INLINE static f32 foldQuad(f32 value, Combine combine) {
    value = combine(value, __shfl_xor_sync(~0u, value, Head::kSpacing));
    return combine(value, __shfl_xor_sync(~0u, value, 2 * Head::kSpacing));
  }

  /// Does the loads of this lane's scores, and gives a function that maps the products in place.
  /// Past an edge the map is evaluated at the last query or key, and a key there is masked.
  WEFT_INLINE auto startScores(u32 batch, u32 firstM, u32 firstKey, u32 lane) const {
    constexpr u32 kVector = kShape.scoreVector, kRuns = Share::kKeys / kVector;
    auto getKey = [=](u32 i) WEFT_LAMBDA { return firstKey + Head::getKey(lane, i); };
    auto maps = generate<Share::kRows>([&](u32 row) WEFT_LAMBDA {
      return generate<kRuns>([&](u32 run) WEFT_LAMBDA {
        u32 m = firstM + Head::getLine(lane) + row * 8, key = getKey(run * kVector);
        return scoreMap(batch, kRaggedM ? lesser(m, kShape.m - 1) : m,
                        kRaggedKeys ? lesser(key, kShape.keys - kVector) : key);
      });
    });
    return [=](Scores &scores) WEFT_LAMBDA {
#pragma unroll
      for (u32 at = 0; at < Share::kRows * kRuns; ++at) {
        u32 row = at / kRuns, first = at % kRuns * kVector;
        Vec<f32, kVector> run;
#pragma unroll
        for (u32 i = 0; i < kVector; ++i)
          run[i] = scores[row][first + i];
        run = maps[row][at % kRuns](run);
        bool isInside = !kRaggedKeys || getKey(first) < kShape.keys;
#pragma unroll
        for (u32 i = 0; i < kVector; ++i)
          scores[row][first + i] = isInside ? run[i] : Softmax::getMasked();
      }
    };
  }

  /// Turns a row's scores into weights, and rescales its sums to its new greatest score.
  WEFT_INLINE static void weighRow(Sums &sums, Scores &scores, u32 row) {
    Softmax &softmax = sums.rows[row];
    f32 before = softmax.greatest;
#pragma unroll
    for (u32 i = 0; i < Share::kKeys; ++i)
      softmax.greatest = maximumf(softmax.greatest, scores[row][i]);
    softmax.greatest =
        foldQuad(softmax.greatest, [](f32 a, f32 b) WEFT_LAMBDA { return maximumf(a, b); });

    f32 shift = softmax.getShift();
    if constexpr (kKeySteps > 1) {
      f32 factor = Softmax::weigh(before, shift);
      softmax.total *= factor;
#pragma unroll
      for (u32 i = 0; i < Share::kColumns; ++i)
        sums.weighted[row][i] *= factor;
    }
#pragma unroll
    for (u32 i = 0; i < Share::kKeys; ++i) {
      scores[row][i] = Softmax::weigh(scores[row][i], shift);
      softmax.total += scores[row][i];
    }
  }

  /// Brings the parts to one greatest score, and adds them in order.
  WEFT_INLINE static Result combineParts(Shared scratch, u32 row, u32 column) {
    constexpr u32 kPerRead = lesser(kShape.vector, 4u);
    auto parts = generate<kParts>(
        [&](u32 part) WEFT_LAMBDA { return loadShared<Softmax>(getSoftmax(scratch, part, row)); });
    Softmax all{parts[0].greatest, 0};
#pragma unroll
    for (u32 part = 1; part < kParts; ++part)
      all.greatest = maximumf(all.greatest, parts[part].greatest);

    Vec<f32, kShape.vector> weighted{};
#pragma unroll
    for (u32 part = 0; part < kParts; ++part) {
      f32 factor = kParts == 1 ? 1 : Softmax::weigh(parts[part].greatest, all.getShift());
      all.total += parts[part].total * factor;
      Staged staged(scratch + part * kPartBytes, row, column);
#pragma unroll
      for (u32 first = 0; first < kShape.vector; first += kPerRead) {
        auto run = loadShared<Vec<f32, kPerRead>>(staged.at(0, first));
#pragma unroll
        for (u32 i = 0; i < kPerRead; ++i)
          weighted[first + i] += run[i] * factor;
      }
    }
    return {all, weighted};
  }
};

template <class T, AttentionShape kShape, class... Parts>
WEFT_INLINE auto attention(Parts... parts) {
  return Attention<T, ByWarps<T>, kShape, Parts...>{parts...};
}

} // namespace weft

// A recurrent stage: `#plan.cell`. A block keeps one tile through all the steps, so the stage has
// an interface of its own, which `MergedKernel` runs tick by tick:
//
//   static constexpr u32 kTiles, kThreads, kSteps, kHeldBytes;
//   void hold(u32 tile, u32 thread, Shared held);              // Reads only weights.
//   void advance(u32 tile, u32 step, u32 thread, Shared held); // Has no barrier.
#pragma once

#include "rows.cuh"

namespace weft {

struct CellShape {
  u32 steps, rows, units, tileRows, tileUnits, threads, threadsPerUnit, vector, heldBytes;

  constexpr u32 getTilesPerRow() const { return ceilDiv(units, tileUnits); }
};

/// One thread's view of the unit, in one row, that it shares with its neighbours.
template <CellShape kShape>
struct Unit {
  /// Calls `visit(piece, k)` for each of this thread's runs of `vector` terms.
  template <u32 kTerms, class Visit>
  WEFT_INLINE void sweep(Visit visit) const {
    constexpr u32 kStride = kShape.threadsPerUnit * kShape.vector, kWhole = kTerms / kStride;
    u32 first = lane * kShape.vector;
    if constexpr (kWhole > 0) {
#pragma unroll(lesser(kWhole, 8u))
      for (u32 piece = 0; piece < kWhole; ++piece)
        visit(piece, first + piece * kStride);
    }
    if constexpr (kTerms % kStride != 0)
      if (first < kTerms % kStride)
        visit(kWhole, first + kWhole * kStride);
  }

  template <class Combine, class... State>
  WEFT_INLINE void reduce(Combine combine, State &...state) const {
    reduceLanes<kShape.threadsPerUnit>(combine, state...);
  }

  /// Where this thread's `T` of one piece of a held weight is. A warp's are side by side.
  template <class T>
  WEFT_INLINE Shared locate(u32 offset, u32 piece) const {
    u32 position = (piece * kShape.tileUnits + inTile) * kShape.threadsPerUnit + lane;
    return held + offset + position * sizeof(T);
  }
  /// The same, for a weight with one element for each unit.
  template <class T>
  WEFT_INLINE Shared locate(u32 offset) const {
    return held + offset + inTile * sizeof(T);
  }

  u32 row, index, inTile, lane;
  /// Threads past the tile's end must still shuffle, and repeat its last unit.
  bool isRepeat;
  Shared held;

  WEFT_INLINE bool stores() const { return lane == 0 && !isRepeat; }
};

/// `Hold` is a function of a `Unit`, and `Advance` of a `Unit` and the step.
template <CellShape kShape, class Hold, class Advance>
struct Cell {
  static constexpr u32 kTiles = ceilDiv(kShape.rows, kShape.tileRows) * kShape.getTilesPerRow();
  static constexpr u32 kThreads = kShape.threads, kSteps = kShape.steps;
  static constexpr u32 kHeldBytes = kShape.heldBytes;
  static_assert(kWarpThreads % kShape.threadsPerUnit == 0, "a unit's threads are in one warp");

  Hold holdUnit;
  Advance advanceUnit;

  WEFT_INLINE void hold(u32 tile, u32 thread, Shared held) const {
    forEachUnit<1>(tile, thread, held, [&](Unit<kShape> unit) WEFT_LAMBDA {
      if (!unit.isRepeat)
        holdUnit(unit);
    });
  }

  WEFT_INLINE void advance(u32 tile, u32 step, u32 thread, Shared held) const {
    forEachUnit<kShape.tileRows>(tile, thread, held,
                                 [&](Unit<kShape> unit) WEFT_LAMBDA { advanceUnit(unit, step); });
  }

private:
  template <u32 kRows, class Visit>
  WEFT_INLINE static void forEachUnit(u32 tile, u32 thread, Shared held, Visit visit) {
    constexpr u32 kPerWarp = kWarpThreads / kShape.threadsPerUnit;
    u32 firstRow = tile / kShape.getTilesPerRow() * kShape.tileRows;
    u32 firstUnit = tile % kShape.getTilesPerRow() * kShape.tileUnits;
    u32 units = lesser(kShape.tileUnits, kShape.units - firstUnit);
    u32 count = lesser(kRows, kShape.rows - firstRow) * units;
#pragma unroll 1
    for (u32 first = thread / kWarpThreads * kPerWarp; first < count;
         first += kThreads / kShape.threadsPerUnit) {
      u32 own = first + thread % kWarpThreads / kShape.threadsPerUnit;
      u32 item = lesser(own, count - 1), row = kRows == 1 ? 0 : item / units;
      u32 inTile = item - row * units;
      visit(Unit<kShape>{.row = firstRow + row,
                         .index = firstUnit + inTile,
                         .inTile = inTile,
                         .lane = thread % kShape.threadsPerUnit,
                         .isRepeat = own >= count,
                         .held = held});
    }
  }
};

template <CellShape kShape, class Hold, class Advance>
WEFT_INLINE Cell<kShape, Hold, Advance> cell(Hold hold, Advance advance) {
  return {hold, advance};
}

} // namespace weft

// The stage for pools, and for depthwise and narrowly grouped convolutions: `#plan.window`.
#pragma once

#include "kernel.cuh"
#include "scalar.cuh"

namespace weft {

struct WindowShape {
  u32 lines, positions, channels, threads, run, vector;
  /// Whether the epilogue takes a channel's `run` positions, or a position's `vector` channels.
  bool storesAlongPositions;
  /// Equal runs of lines, which no tile crosses.
  u32 slabs = 1;
};

/// A thread takes `run` positions of `vector` channels, and its neighbours take the next channels.
/// If the runs do not divide a line, the last one moves back to end with it. So every window is
/// inside the domain, and no load needs a guard of its own for the edge.
///
/// `Walk` is a function of (line, start, channel, finish), which calls `finish` with the states of
/// all these windows, position by position. `start` counts whole runs if they divide a line, and
/// otherwise positions. The epilogue is a function of (line, position, channel) that does its
/// loads, and returns a function that takes a vector of each state and stores.
template <WindowShape kShape, class Walk, class Epilogue>
struct Window {
  static constexpr u32 kRuns = ceilDiv(kShape.positions, kShape.run);
  static constexpr u32 kVectors = kShape.channels / kShape.vector;
  static constexpr u32 kPerSlab = kShape.lines / kShape.slabs * kRuns * kVectors;
  static constexpr u32 kThreads = kShape.threads, kTilesPerSlab = ceilDiv(kPerSlab, kThreads);
  static constexpr u32 kTiles = kShape.slabs * kTilesPerSlab;
  static constexpr u32 kSlots = 0, kSlotBytes = 0, kScratchBytes = 0;

  static constexpr bool kRagged = kShape.positions % kShape.run != 0;
  static constexpr bool kAlongPositions = kShape.storesAlongPositions;
  static constexpr u32 kPieces = kAlongPositions ? kShape.vector : kShape.run;
  static constexpr u32 kWidth = kAlongPositions ? kShape.run : kShape.vector;
  static_assert(kShape.run <= kShape.positions, "a run fits in a line");
  static_assert(!kRagged || !kAlongPositions, "vectors of positions are aligned");

  Walk walk;
  Epilogue epilogue;

  template <class Team>
  WEFT_INLINE void finish(u32 tile, Team team, Shared) const {
    u32 slab = kShape.slabs == 1 ? 0 : tile / kTilesPerSlab;
    u32 index = (tile - slab * kTilesPerSlab) * kThreads + team.thread;
    if (kPerSlab % kThreads != 0 && index >= kPerSlab)
      return;
    u32 line = slab * (kShape.lines / kShape.slabs) + index / (kRuns * kVectors);
    u32 run = index / kVectors % kRuns, channel = index % kVectors * kShape.vector;
    u32 own = run * kShape.run;
    u32 first = kRagged ? lesser(own, kShape.positions - kShape.run) : own;

    auto consumers = generate<kPieces>([&](u32 i) WEFT_LAMBDA {
      return kAlongPositions ? epilogue(line, first, channel + i)
                             : epilogue(line, first + i, channel);
    });
    walk(line, kRagged ? first : run, channel, [&](const auto &...states) WEFT_LAMBDA {
#pragma unroll
      for (u32 i = 0; i < kPieces; ++i)
        if (!kRagged || first + i >= own)
          consumers[i](getPiece(states, i)...);
    });
  }

private:
  template <class T, u32 kCount>
  WEFT_INLINE static Vec<T, kWidth> getPiece(const Vec<T, kCount> &states, u32 piece) {
    Vec<T, kWidth> result;
#pragma unroll
    for (u32 i = 0; i < kWidth; ++i)
      result[i] = states[kAlongPositions ? i * kShape.vector + piece : piece * kShape.vector + i];
    return result;
  }
};

template <WindowShape kShape, class Walk, class Epilogue>
WEFT_INLINE Window<kShape, Walk, Epilogue> window(Walk walk, Epilogue epilogue) {
  return {walk, epilogue};
}

} // namespace weft

// What the stages for products share: a slot that holds a tile of each of two operands.
#pragma once

#include "operand.cuh"

namespace weft {

/// Where a tile of the result starts.
struct Corner {
  u32 batch, m, n;
};

/// Fills each slot with `kTileK` more of both operands. `LhsTile` and `RhsTile` are `OperandTile`s,
/// and the second starts `kRhsOffset` bytes into the slot.
template <class LhsTile, class RhsTile, u32 kTileK>
struct ProductSlot {
  using Left = LhsTile;
  using Right = RhsTile;
  static constexpr u32 kRhsOffset = LhsTile::Layout::kBytes;
  static constexpr u32 kBytes = kRhsOffset + RhsTile::Layout::kBytes;

  template <class Lhs, class Rhs, class LoadLhs, class LoadRhs>
  struct Loader {
    LoadLhs loadLhs;
    LoadRhs loadRhs;
    u32 firstStep;

    WEFT_INLINE void constants(u32 step, auto slot) const { fill<true>(step, slot); }
    WEFT_INLINE void activations(u32 step, auto slot) const { fill<false>(step, slot); }

    template <bool kConstant>
    WEFT_INLINE void fill(u32 step, auto slot) const {
      u32 k = (firstStep + step) * kTileK;
      if constexpr (Lhs::kConstant == kConstant)
        loadLhs(k, slot);
      if constexpr (Rhs::kConstant == kConstant)
        loadRhs(k, slot + kRhsOffset);
    }
  };

  /// Making an operand's loader evaluates its rows' terms, which may read memory.
  template <bool kWithActivations, class Lhs, class Rhs>
  WEFT_INLINE static auto makeLoader(const Lhs &lhs, const Rhs &rhs, Corner corner, u32 firstStep,
                                     u32 thread) {
    auto make = [&]<class Tile, class Of>(Tile, const Of &operand, u32 firstRow) WEFT_LAMBDA {
      if constexpr (kWithActivations || Of::kConstant)
        return Tile::makeLoader(operand, corner.batch, firstRow, thread);
      else
        return nullptr;
    };
    auto loadLhs = make(LhsTile{}, lhs, corner.m);
    auto loadRhs = make(RhsTile{}, rhs, corner.n);
    return Loader<Lhs, Rhs, decltype(loadLhs), decltype(loadRhs)>{loadLhs, loadRhs, firstStep};
  }
};

} // namespace weft

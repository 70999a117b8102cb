// How an operand of a contraction gets into a slot.
//
// An operand is a function of (batch, row), where a row is a position along M or N, that returns a
// function of k. The outer one runs once for each tile, so the row's part of an address, of an
// im2col guard or of a gather costs nothing in the main loop.
#pragma once

#include "shared.cuh"

namespace weft {

enum class Path {
  AlongK,             ///< Gives a `Source` of 16 bytes along K.
  AlongMN,            ///< Gives a `Source` of 16 bytes along the rows.
  Computed,           ///< Gives a `Vec` of values along K. Neighbouring threads differ in k.
  ComputedAcrossRows, ///< The same, but they differ in row, as its reads are coalesced that way.
  BoxAlongK,          ///< Gives the `Box` or `Pixels` that TMA copies from there on: box.cuh.
  BoxAlongMN,         ///< The same, with lines along the rows.
};

/// What takes a tile out of shared memory, and so decides its layout.
enum class Reader { Threads, Matrices, Warpgroups };

template <class T>
struct Source {
  const T *address;
  bool guard = true;
};
template <class T, class... Guard>
Source(const T *, Guard...) -> Source<T>;

/// `Element` is what lands in shared memory. A constant operand reads nothing but weights.
template <class T, Path kHow, bool kIsConstant, class Function>
struct Operand {
  using Element = T;
  static constexpr Path kPath = kHow;
  static constexpr bool kConstant = kIsConstant;
  static constexpr bool kIsCopied = kHow == Path::AlongK || kHow == Path::AlongMN;
  static constexpr bool kIsBulk = kHow == Path::BoxAlongK || kHow == Path::BoxAlongMN;
  static constexpr bool kIsComputed = !kIsCopied && !kIsBulk;
  Function atRow;
};

template <class T, Path kPath, class Function>
WEFT_INLINE Operand<T, kPath, true, Function> constant(Function atRow) {
  return {atRow};
}
template <class T, Path kPath, class Function>
WEFT_INLINE Operand<T, kPath, false, Function> activation(Function atRow) {
  return {atRow};
}

/// Deals the chunks of a tile out to threads. A thread has each of its `kRowPasses` rows in each of
/// its `kChunkPasses` columns. Eight neighbouring threads take a run of chunks or, with `kDown`, a
/// column, and so never share a bank.
template <class Layout, u32 kThreads, bool kDown>
struct Deal {
  // Either way a thread gets few columns and several rows, which share the arithmetic on k.
  static constexpr u32 kFast = kDown
                                   ? lesser(Layout::kRows, greater(32u, kThreads / Layout::kChunks))
                                   : lesser(Layout::kChunks, kThreads);
  static constexpr u32 kSlow = lesser(kDown ? Layout::kChunks : Layout::kRows, kThreads / kFast);
  static constexpr u32 kRowStep = kDown ? kFast : kSlow, kChunkStep = kDown ? kSlow : kFast;
  static constexpr u32 kRowPasses = Layout::kRows / kRowStep;
  static constexpr u32 kChunkPasses = Layout::kChunks / kChunkStep;

  u32 thread;

  /// A small tile has fewer chunks than there are threads.
  WEFT_INLINE bool isIdle() const { return kFast * kSlow < kThreads && thread >= kFast * kSlow; }
  WEFT_INLINE u32 getRow(u32 pass) const {
    return (kDown ? thread % kFast : thread / kFast) + pass * kRowStep;
  }
  WEFT_INLINE u32 getChunk(u32 pass) const {
    return (kDown ? thread / kFast : thread % kFast) + pass * kChunkStep;
  }
  WEFT_INLINE u32 getOffset(u32 rowPass, u32 chunkPass) const {
    u32 down = rowPass * kRowStep;
    return Layout::getOffset(getRow(0) + down % 8, getChunk(chunkPass)) +
           down / 8 * 8 * Layout::kRowBytes;
  }
};

/// `kTileRows` by `kTileK` elements of an operand that has `kRows` by `kK`.
///
/// Rows past the edge repeat the last one: they need no predicate, and nobody stores their sums.
/// Past the end of K there are zeros. Either way, the operand is evaluated only inside its domain.
template <class Of, u32 kRows, u32 kK, u32 kTileRows, u32 kTileK, u32 kThreads, Reader kReader>
struct OperandTile {
  using Element = typename Of::Element;
  static constexpr u32 kPerChunk = kChunkBytes / sizeof(Element);
  /// Whether a row of the layout is a row of the operand, rather than one k.
  static constexpr bool kAlongK = Of::kPath != Path::AlongMN;
  static constexpr u32 kLines = kAlongK ? kTileRows : kTileK;
  static constexpr u32 kLineChunks = (kAlongK ? kTileK : kTileRows) / kPerChunk;
  // Threads read the other kind of tile only in runs, which need no swizzle.
  using Layout = Either<kReader == Reader::Warpgroups, PanelLayout<kLines, kLineChunks>,
                        TileLayout<kLines, kLineChunks, kAlongK || kReader == Reader::Matrices>>;
  using Dealer = Deal<Layout, kThreads, Of::kPath == Path::ComputedAcrossRows>;

  /// Gives a function that fills `tile` from k = `firstK` on.
  WEFT_INLINE static auto makeLoader(const Of &operand, u32 batch, u32 firstRow, u32 thread) {
    Dealer deal{thread};
    auto rows =
        generate<kAlongK ? Dealer::kRowPasses : Dealer::kChunkPasses>([&](u32 pass) WEFT_LAMBDA {
          u32 row = firstRow + (kAlongK ? deal.getRow(pass) : deal.getChunk(pass) * kPerChunk);
          if (kRows % kTileRows != 0 || deal.isIdle())
            row = lesser(row, kRows - (kAlongK ? 1 : kPerChunk));
          return operand.atRow(batch, row);
        });

    return [=](u32 firstK, Shared tile) WEFT_LAMBDA {
      if (deal.isIdle())
        return;
      if constexpr (Of::kIsComputed) {
        // A load from a local buffer cannot pass a store to a slot, so several are made first.
        constexpr u32 kChunks = Dealer::kRowPasses * Dealer::kChunkPasses;
        constexpr u32 kRowPasses = Dealer::kRowPasses, kTogether = lesser(kChunks, 4u);
#pragma unroll
        for (u32 first = 0; first < kChunks; first += kTogether) {
          auto chunks = generate<kTogether>([&](u32 i) WEFT_LAMBDA {
            return evaluate(rows[(first + i) % kRowPasses],
                            firstK + deal.getChunk((first + i) / kRowPasses) * kPerChunk);
          });
#pragma unroll
          for (u32 i = first; i < first + kTogether; ++i)
            storeShared(tile + deal.getOffset(i % kRowPasses, i / kRowPasses), chunks[i - first]);
        }
      } else if constexpr (kAlongK) {
#pragma unroll
        for (u32 j = 0; j < Dealer::kChunkPasses; ++j)
#pragma unroll
          for (u32 i = 0; i < Dealer::kRowPasses; ++i)
            copy(tile + deal.getOffset(i, j), rows[i], firstK + deal.getChunk(j) * kPerChunk);
      } else {
#pragma unroll
        for (u32 i = 0; i < Dealer::kRowPasses; ++i)
#pragma unroll
          for (u32 j = 0; j < Dealer::kChunkPasses; ++j)
            copy(tile + deal.getOffset(i, j), rows[j], firstK + deal.getRow(i));
      }
    };
  }

private:
  WEFT_INLINE static bool isInside(u32 k) { return kK % kTileK == 0 || k < kK; }

  template <class AtK>
  WEFT_INLINE static void copy(Shared chunk, const AtK &atK, u32 k) {
    Source<Element> source = atK(isInside(k) ? k : 0);
    copyAsync(chunk, source.address, source.guard & isInside(k));
  }

  template <class AtK>
  WEFT_INLINE static auto evaluate(const AtK &atK, u32 k) {
    using Piece = decltype(atK(k));
    constexpr u32 kWidth = sizeof(Piece) / sizeof(Element);
    Vec<Piece, kPerChunk / kWidth> pieces;
#pragma unroll
    for (u32 i = 0; i < kPerChunk / kWidth; ++i, k += kWidth) {
      // Evaluating first and choosing later leaves no branch between the loads.
      Piece piece = atK(isInside(k) ? k : 0);
      pieces[i] = isInside(k) ? piece : Piece{};
    }
    return pieces;
  }
};

} // namespace weft

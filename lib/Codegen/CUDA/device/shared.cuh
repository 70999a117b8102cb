// Shared memory: its instructions, and the layout of a tile in it.
#pragma once

#include "types.cuh"

namespace weft {

/// A byte address in shared memory.
using Shared = u32;

/// What one thread moves at most in one instruction. Eight chunks cover the 32 banks once.
constexpr u32 kChunkBytes = 16;

WEFT_INLINE Shared getSharedMemory() {
  extern __shared__ __align__(1024) u8 sharedMemory[];
  return __cvta_generic_to_shared(sharedMemory);
}

/// Reads a value of 4, 8 or 16 bytes.
template <class T>
WEFT_INLINE T loadShared(Shared from) {
  Vec<u32, sizeof(T) / 4> w;
  if constexpr (sizeof(T) == 16)
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(from));
  else if constexpr (sizeof(T) == 8)
    asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "r"(from));
  else
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(w[0]) : "r"(from));
  return bitCast<T>(w);
}

/// The address that the cluster's block `rank` has in place of `own`.
WEFT_INLINE Shared getPeer(Shared own, u32 rank) {
  Shared peer;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(peer) : "r"(own), "r"(rank));
  return peer;
}

/// As `loadShared`, from an address that `getPeer` gave.
template <class T>
WEFT_INLINE T loadPeer(Shared from) {
  Vec<u32, sizeof(T) / 4> w;
  if constexpr (sizeof(T) == 16)
    asm volatile("ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(from));
  else if constexpr (sizeof(T) == 8)
    asm volatile("ld.shared::cluster.v2.b32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "r"(from));
  else
    asm volatile("ld.shared::cluster.b32 %0, [%1];" : "=r"(w[0]) : "r"(from));
  return bitCast<T>(w);
}

template <class T>
WEFT_INLINE void storeShared(Shared to, const T &value) {
  auto w = bitCast<Vec<u32, sizeof(T) / 4>>(value);
  if constexpr (sizeof(T) == 16)
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(w[0]), "r"(w[1]),
                 "r"(w[2]), "r"(w[3]));
  else if constexpr (sizeof(T) == 8)
    asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(to), "r"(w[0]), "r"(w[1]));
  else
    asm volatile("st.shared.b32 [%0], %1;" ::"r"(to), "r"(w[0]));
}

/// Starts to copy a chunk from global memory. Unless `guard` holds, it reads nothing and writes
/// zeros.
WEFT_INLINE void copyAsync(Shared to, const void *from, bool guard) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to),
               "l"(__cvta_generic_to_global(from)), "r"(guard ? kChunkBytes : 0));
}

/// Makes a group of the copies that this thread has started since the last one.
WEFT_INLINE void commitCopies() { asm volatile("cp.async.commit_group;"); }

/// Waits for all of this thread's groups but the latest `kPending`.
template <u32 kPending>
WEFT_INLINE void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Reads four matrices of eight chunks. Lane `i` gives the address of row `i % 8` of matrix `i /
/// 8`.
template <bool kTranspose>
WEFT_INLINE Vec<u32, 4> loadMatrices(Shared row) {
  Vec<u32, 4> w;
  if constexpr (kTranspose)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(row));
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(row));
  return w;
}

/// A tile of `kRows` rows of `kChunks` chunks, both powers of two.
///
/// With `kSwizzle`, a row's chunks are permuted so that a column of eight rows covers every bank,
/// as a run of eight chunks does anyway.
///
///   four chunks a row:  rows 0 and 1 hold 0 1 2 3, rows 2 and 3 hold 1 0 3 2, and so on
///
/// The pattern repeats every eight rows, and `getOffset(row, a ^ b)` is
/// `getOffset(row, a) ^ b * kChunkBytes`, so one address serves a thread for a whole tile.
template <u32 kRowCount, u32 kChunkCount, bool kSwizzle>
struct TileLayout {
  static constexpr u32 kRows = kRowCount, kChunks = kChunkCount;
  static constexpr u32 kRowBytes = kChunks * kChunkBytes, kBytes = kRows * kRowBytes;
  static_assert((kBytes & (kBytes - 1)) == 0, "a tile's sides are powers of two");

  WEFT_INLINE static u32 getOffset(u32 row, u32 chunk) {
    constexpr u32 kPeriod = lesser(kChunks, 8u);
    u32 twist = kSwizzle ? row % 8 / (8 / kPeriod) : 0;
    return row * kRowBytes + (chunk ^ twist) * kChunkBytes;
  }
};

/// What TMA writes and wgmma reads: swizzled tiles side by side, each at most 128 bytes wide.
template <u32 kRowCount, u32 kChunkCount>
struct PanelLayout {
  using Panel = TileLayout<kRowCount, lesser(kChunkCount, 8u), true>;
  static constexpr u32 kRows = kRowCount, kChunks = kChunkCount, kPanels = kChunks / Panel::kChunks;
  static constexpr u32 kRowBytes = Panel::kRowBytes, kBytes = kPanels * Panel::kBytes;
  static_assert(kRowBytes >= 32 && kBytes >= 1024, "a swizzle starts on a multiple of its period");

  WEFT_INLINE static u32 getOffset(u32 row, u32 chunk) {
    return chunk / Panel::kChunks * Panel::kBytes + Panel::getOffset(row, chunk % Panel::kChunks);
  }
};

} // namespace weft

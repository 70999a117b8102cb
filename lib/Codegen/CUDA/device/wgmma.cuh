// wgmma: four warps multiply 64 rows by up to 256 columns, in the background.
//
// Warp `w` of the four has rows 16 w to 16 w + 15, laid out over its lanes as mma's sums are.
#pragma once

#include "shared.cuh"

namespace weft {

constexpr u32 kWarpgroupThreads = 128, kWarpgroupRows = 64, kWarpgroupK = 16;

/// A lane's sums: four for each eight columns.
template <u32 kColumns>
using WarpgroupSums = Vec<Vec<f32, 4>, kColumns / 8>;

/// Where 16 of K lie in a tile that has a `PanelLayout`, for the rows from a multiple of 64 on.
template <class Tile>
struct Matrix {
  static constexpr bool kTransposed = !Tile::kAlongK;

  WEFT_INLINE Matrix(Shared tile, u32 firstRow, u32 firstK) {
    using Layout = typename Tile::Layout;
    // The fields count 16 bytes: the start, the next panel, and the next eight lines.
    constexpr u64 kSwizzle = Layout::kRowBytes == 128 ? 1 : Layout::kRowBytes == 64 ? 2 : 3;
    constexpr u64 kShape = u64(Layout::Panel::kBytes / 16) << 16 |
                           u64(8 * Layout::kRowBytes / 16) << 32 | kSwizzle << 62;
    u32 offset = Tile::kAlongK ? Layout::getOffset(firstRow, firstK / Tile::kPerChunk)
                               : Layout::getOffset(firstK, firstRow / Tile::kPerChunk);
    // A shared address has its block's rank in the cluster above these 18 bits.
    descriptor = kShape | tile % (1 << 18) / 16 + offset / 16;
  }

  u64 descriptor;
};

/// A left operand in registers, laid out as mma's is.
struct HeldMatrix {
  Vec<u32, 4> words;
};

// The sums come first among the operands of each asm, and these are their names.
#define WEFT_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define WEFT_NAMES_32 WEFT_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define WEFT_NAMES_64                                                                              \
  WEFT_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define WEFT_NAMES_128                                                                             \
  WEFT_NAMES_64                                                                                    \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48"          \
  ", %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WEFT_NAMES_256                                                                             \
  WEFT_NAMES_128                                                                                   \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80"          \
  ", %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"          \
  ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112"       \
  ", %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126"           \
  ", %127"

#define WEFT_SUMS_8(j) "+f"(d[j][0]), "+f"(d[j][1]), "+f"(d[j][2]), "+f"(d[j][3])
#define WEFT_SUMS_16(j) WEFT_SUMS_8(j), WEFT_SUMS_8(j + 1)
#define WEFT_SUMS_32(j) WEFT_SUMS_16(j), WEFT_SUMS_16(j + 2)
#define WEFT_SUMS_64(j) WEFT_SUMS_32(j), WEFT_SUMS_32(j + 4)
#define WEFT_SUMS_128(j) WEFT_SUMS_64(j), WEFT_SUMS_64(j + 8)
#define WEFT_SUMS_256(j) WEFT_SUMS_128(j), WEFT_SUMS_128(j + 16)

template <class T>
constexpr char kWarpgroupTypes[] = ".f32.f16.f16";
template <>
constexpr char kWarpgroupTypes<bf16>[] = ".f32.bf16.bf16";

/// Starts `d += a b`. Nothing may touch `d`, or the words of a held `a`, until it has been awaited.
template <class T, u32 kBlocks, class A, class B>
WEFT_INLINE void startProduct(Vec<Vec<f32, 4>, kBlocks> &d, const A &a, const B &b) {
#define WEFT_WIDTH(n, types, right, turnsRight, a0, a1, a2, a3)                                    \
  if constexpr (kBlocks * 8 == n && kSame<A, HeldMatrix>)                                          \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16%" #types " {" WEFT_NAMES_##n          \
                 "}, {%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #right                           \
                 ", 1, 1, 1, %" #turnsRight ";"                                                    \
                 : WEFT_SUMS_##n(0)                                                                \
                 : "C"(kWarpgroupTypes<T>), "l"(b.descriptor), "n"(u32(B::kTransposed)),           \
                   "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]));            \
  else if constexpr (kBlocks * 8 == n)                                                             \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16%" #types " {" WEFT_NAMES_##n            \
               "}, %" #a0 ", %" #right ", 1, 1, 1, %" #a1 ", %" #turnsRight ";"                    \
               : WEFT_SUMS_##n(0)                                                                  \
               : "C"(kWarpgroupTypes<T>), "l"(b.descriptor), "n"(u32(B::kTransposed)),             \
                 "l"(a.descriptor), "n"(u32(A::kTransposed)))
  WEFT_WIDTH(16, 8, 9, 10, 11, 12, 13, 14);
  WEFT_WIDTH(32, 16, 17, 18, 19, 20, 21, 22);
  WEFT_WIDTH(64, 32, 33, 34, 35, 36, 37, 38);
  WEFT_WIDTH(128, 64, 65, 66, 67, 68, 69, 70);
  WEFT_WIDTH(256, 128, 129, 130, 131, 132, 133, 134);
#undef WEFT_WIDTH
}

/// Tells the compiler that each sum changes here, so that it moves no access to one across.
template <u32 kBlocks>
WEFT_INLINE void pin(Vec<Vec<f32, 4>, kBlocks> &d) {
#pragma unroll
  for (u32 j = 0; j < kBlocks; ++j)
    asm volatile("" : WEFT_SUMS_8(j)::"memory");
}

/// Comes between any access to the registers of a product and its start.
WEFT_INLINE void openProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Makes a group of the products that have started since the last one.
WEFT_INLINE void commitProducts() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all of this warp's groups but the latest `kPending`.
template <u32 kPending>
WEFT_INLINE void awaitProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Every lane gets it from lane 0, so that ptxas keeps what follows from it in uniform registers.
WEFT_INLINE u32 getWarpgroup(u32 thread) { return __shfl_sync(~0u, thread / kWarpgroupThreads, 0); }

} // namespace weft

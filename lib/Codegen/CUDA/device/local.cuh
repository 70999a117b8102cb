// A buffer in the shared memory of a team: `plan.local`.
//
// A `Local` stands where a pointer to global memory would, so a stage's code is the same for both.
#pragma once

#include "shared.cuh"

namespace weft {

/// Each of the team's `kBlocks` blocks holds the next `kShareBytes`, from its `kOffsetBytes` on.
template <class T, u32 kOffsetBytes, u32 kShareBytes, u32 kBlocks>
struct Local {
  /// In bytes, from the start of the first block's share.
  u32 position = 0;

  struct Element;
  WEFT_INLINE Local operator+(u32 elements) const { return {position + elements * u32(sizeof(T))}; }
  WEFT_INLINE Element operator[](u32 index) const { return {(*this + index).position}; }

  /// Word `index` from here. Gives zeros, and reads nothing, unless `guard` holds.
  template <class W>
  WEFT_INLINE W read(u32 index, bool guard) const {
#define WEFT_READ(typeAndTarget, ...)                                                              \
  if constexpr (kBlocks == 1)                                                                      \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.shared." typeAndTarget ", [%0]; }"   \
                 : "+r"(address), "+r"(holds), __VA_ARGS__);                                       \
  else                                                                                             \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.shared::cluster." typeAndTarget      \
                 ", [%0]; }"                                                                       \
                 : "+r"(address), "+r"(holds), __VA_ARGS__)
    // The position of a word that is not read may be in no block, so it is not even mapped.
    u32 at = position + index * sizeof(W);
    u32 address = locate(kBlocks == 1 || guard ? at : 0), holds = guard;
    Either<sizeof(W) == 1, u32, W> w{};
    if constexpr (sizeof(W) == 16) {
      WEFT_READ("v4.b32 {%2, %3, %4, %5}", "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w));
    } else if constexpr (sizeof(W) == 8) {
      WEFT_READ("v2.b32 {%2, %3}", "+r"(w.x), "+r"(w.y));
    } else if constexpr (sizeof(W) == 4) {
      WEFT_READ("b32 %2", "+r"(w));
    } else if constexpr (sizeof(W) == 2) {
      WEFT_READ("b16 %2", "+h"(w));
    } else {
      WEFT_READ("u8 %2", "+r"(w));
    }
#undef WEFT_READ
    return w;
  }

  template <class W>
  WEFT_INLINE void write(u32 index, W w) const {
#define WEFT_WRITE(type, source, ...)                                                              \
  if constexpr (kBlocks == 1)                                                                      \
    asm volatile("st.shared." type " [%0], " source ";" ::"r"(address), __VA_ARGS__);              \
  else                                                                                             \
    asm volatile("st.shared::cluster." type " [%0], " source ";" ::"r"(address), __VA_ARGS__)
    u32 address = locate(position + index * sizeof(W));
    if constexpr (sizeof(W) == 16) {
      WEFT_WRITE("v4.b32", "{%1, %2, %3, %4}", "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w));
    } else if constexpr (sizeof(W) == 8) {
      WEFT_WRITE("v2.b32", "{%1, %2}", "r"(w.x), "r"(w.y));
    } else if constexpr (sizeof(W) == 4) {
      WEFT_WRITE("b32", "%1", "r"(w));
    } else if constexpr (sizeof(W) == 2) {
      WEFT_WRITE("b16", "%1", "h"(w));
    } else {
      WEFT_WRITE("u8", "%1", "r"(u32(w)));
    }
#undef WEFT_WRITE
  }

  struct Element {
    u32 position;
    WEFT_INLINE operator T() const {
      return bitCast<T>(Local{position}.read<Word<sizeof(T)>>(0, true));
    }
    WEFT_INLINE void operator=(T value) const {
      Local{position}.write(0, bitCast<Word<sizeof(T)>>(value));
    }
  };

private:
  static_assert(kOffsetBytes % kChunkBytes == 0 && kShareBytes % kChunkBytes == 0,
                "no word is misaligned, or lies in two blocks");

  WEFT_INLINE static Shared locate(u32 at) {
    Shared start = getSharedMemory() + kOffsetBytes;
    if constexpr (kBlocks == 1)
      return start + at;
    else
      return getPeer(start + at % kShareBytes, at / kShareBytes);
  }
};

template <u32 kCount, class T, u32... kWhere>
WEFT_INLINE Vec<T, kCount> load(Local<T, kWhere...> from, bool guard = true) {
  using W = Word<kCount * sizeof(T)>;
  return bitCast<Vec<T, kCount>>(generate<kCount * sizeof(T) / sizeof(W)>(
      [&](u32 i) WEFT_LAMBDA { return from.template read<W>(i, guard); }));
}

template <u32 kCount, class T, u32... kWhere>
WEFT_INLINE void store(Local<T, kWhere...> to, const Vec<T, kCount> &value) {
  using W = Word<kCount * sizeof(T)>;
  constexpr u32 kWords = kCount * sizeof(T) / sizeof(W);
  auto words = bitCast<Vec<W, kWords>>(value);
#pragma unroll
  for (u32 i = 0; i < kWords; ++i)
    to.write(i, words[i]);
}

} // namespace weft

// Element types, and short vectors of them.
//
// NVRTC has no standard library, so these headers depend on nothing else. They are compiled with
// `-default-device`, and therefore carry no `__device__`.
#pragma once

// A call that survives makes ptxas serialise wgmma, and puts register arrays in local memory.
#define WEFT_LAMBDA __attribute__((always_inline))
#define WEFT_INLINE inline WEFT_LAMBDA

namespace weft {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool kCondition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool kCondition, class Then, class Else>
using Either = typename Choice<kCondition, Then, Else>::Type;

template <class T>
WEFT_INLINE constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
WEFT_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}
template <class T>
WEFT_INLINE constexpr T ceilDiv(T a, T b) {
  return (a + b - 1) / b;
}

template <class To, class From>
WEFT_INLINE To bitCast(const From &from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// The narrow floats only store. They widen to f32 for arithmetic, whose result is narrowed again.

struct f16 {
  u16 bits;
  f16() = default;
  WEFT_INLINE explicit f16(f32 x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  WEFT_INLINE operator f32() const {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

struct bf16 {
  u16 bits;
  bf16() = default;
  WEFT_INLINE explicit bf16(f32 x) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  WEFT_INLINE operator f32() const { return __uint_as_float(u32(bits) << 16); }
};

struct tf32 {
  u32 bits;
  tf32() = default;
  WEFT_INLINE explicit tf32(f32 x) { asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x)); }
  WEFT_INLINE operator f32() const { return __uint_as_float(bits & 0xffffe000); }
};

/// `?:` for the narrow floats. On two elements of arrays, the operator would choose between their
/// addresses, and on that NVRTC 13.0 can loop for ever.
template <class T>
WEFT_INLINE T choose(bool condition, T then, T otherwise) {
  then.bits = condition ? then.bits : otherwise.bits;
  return then;
}

/// A CUtensorMap. It stays where the driver put it, among the kernel's parameters.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

/// An array that lives in registers, provided that every index is a constant after unrolling.
template <class T, u32 kCount>
struct Vec {
  T lanes[kCount];
  WEFT_INLINE T &operator[](u32 i) { return lanes[i]; }
  WEFT_INLINE const T &operator[](u32 i) const { return lanes[i]; }
};

/// `{make(0), make(1), ...}`, for elements such as closures that have no default constructor.
template <u32 kCount, class Make, class... Made>
WEFT_INLINE auto generate(Make make, Made... made) {
  if constexpr (sizeof...(Made) == kCount)
    return Vec<decltype(make(0)), kCount>{{made...}};
  else
    return generate<kCount>(make, made..., make(sizeof...(Made)));
}

template <u32 kCount, class T>
WEFT_INLINE Vec<T, kCount> splat(T value) {
  Vec<T, kCount> result;
#pragma unroll
  for (u32 i = 0; i < kCount; ++i)
    result[i] = value;
  return result;
}

/// The widest type in which one instruction moves part of `kBytes` bytes.
template <u32 kBytes>
using Word =
    Either<kBytes >= 16, uint4,
           Either<kBytes == 8, uint2, Either<kBytes == 4, u32, Either<kBytes == 2, u16, u8>>>>;

/// Reads `kCount` elements that start at a multiple of their size, or of 16 bytes.
template <u32 kCount, class T>
WEFT_INLINE Vec<T, kCount> load(const T *from) {
  using W = Word<kCount * sizeof(T)>;
  constexpr u32 kWords = kCount * sizeof(T) / sizeof(W);
  Vec<W, kWords> words;
#pragma unroll
  for (u32 i = 0; i < kWords; ++i)
    words[i] = reinterpret_cast<const W *>(from)[i];
  return bitCast<Vec<T, kCount>>(words);
}

/// Gives zeros, and reads nothing, unless `guard` holds. Written in C++, it would become a branch,
/// and each load of a window would wait for the one before.
template <u32 kCount, class T>
WEFT_INLINE Vec<T, kCount> load(const T *from, bool guard) {
  using W = Word<kCount * sizeof(T)>;
  constexpr u32 kWords = kCount * sizeof(T) / sizeof(W);
  Vec<W, kWords> words{};
#define WEFT_LOAD(typeAndTarget, ...)                                                              \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.global." typeAndTarget ", [%0]; }"     \
               : "+l"(address), "+r"(holds), __VA_ARGS__)
#pragma unroll
  for (u32 i = 0; i < kWords; ++i) {
    u64 address = __cvta_generic_to_global(from) + i * sizeof(W);
    u32 holds = guard;
    W &w = words[i];
    if constexpr (sizeof(W) == 16)
      WEFT_LOAD("v4.b32 {%2, %3, %4, %5}", "+r"(w.x), "+r"(w.y), "+r"(w.z), "+r"(w.w));
    else if constexpr (sizeof(W) == 8)
      WEFT_LOAD("v2.b32 {%2, %3}", "+r"(w.x), "+r"(w.y));
    else if constexpr (sizeof(W) == 4)
      WEFT_LOAD("b32 %2", "+r"(w));
    else if constexpr (sizeof(W) == 2)
      WEFT_LOAD("b16 %2", "+h"(w));
    else {
      u32 wide = 0;
      WEFT_LOAD("u8 %2", "+r"(wide));
      w = wide;
    }
  }
#undef WEFT_LOAD
  return bitCast<Vec<T, kCount>>(words);
}

template <u32 kCount, class T>
WEFT_INLINE void store(T *to, const Vec<T, kCount> &value) {
  using W = Word<kCount * sizeof(T)>;
  constexpr u32 kWords = kCount * sizeof(T) / sizeof(W);
  auto words = bitCast<Vec<W, kWords>>(value);
#pragma unroll
  for (u32 i = 0; i < kWords; ++i)
    reinterpret_cast<W *>(to)[i] = words[i];
}

} // namespace weft

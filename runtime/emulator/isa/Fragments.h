// The 8 by 8 matrices that mma.sync and wgmma are both built from.
#ifndef WEFT_EMULATOR_ISA_FRAGMENTS_H
#define WEFT_EMULATOR_ISA_FRAGMENTS_H

#include "Error.h"
#include "machine/Lanes.h"

#include <cstring>
#include <immintrin.h>

namespace weft::emulator {

enum class Element : uint8_t { F16, BF16, TF32 };

inline void requireWholeWarp(Mask mask) {
  if (mask != kAllLanes)
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, firstLane(mask),
             "a matrix instruction needs all 32 lanes, and has only ", Hex{mask});
}

/// Transposes 8 rows of 8 halves.
[[gnu::always_inline]] inline void transposeHalves(__m128i (&rows)[8]) {
  // Each round of interleaving moves one bit of the row's number into the column's.
#pragma clang loop unroll(full)
  for (unsigned round = 0; round < 3; ++round) {
    __m128i mixed[8];
    for (unsigned index = 0; index < 4; ++index) {
      mixed[2 * index] = _mm_unpacklo_epi16(rows[index], rows[index + 4]);
      mixed[2 * index + 1] = _mm_unpackhi_epi16(rows[index], rows[index + 4]);
    }
    std::memcpy(rows, mixed, sizeof mixed);
  }
}

template <Element Type>
[[gnu::always_inline]] inline __m256 widenHalves(__m128i halves) {
  if (Type == Element::F16)
    return _mm256_cvtph_ps(halves);
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

/// Adds the product of 8 rows of K and K rows of 8.
template <unsigned K>
[[gnu::always_inline]] inline void accumulate(__m256 (&sums)[8], const float (*left)[K],
                                              const __m256 *right) {
#pragma clang loop unroll(disable)
  for (unsigned k = 0; k < K; ++k)
    for (unsigned row = 0; row < 8; ++row)
      sums[row] = _mm256_fmadd_ps(_mm256_broadcast_ss(&left[row][k]), right[k], sums[row]);
}

} // namespace weft::emulator

#endif

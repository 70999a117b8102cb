#ifndef WEFT_EMULATOR_MACHINE_TENSOR_MAP_H
#define WEFT_EMULATOR_MACHINE_TENSOR_MAP_H

#include <cuda.h>

#include <array>
#include <cstdint>

namespace weft::emulator {

inline constexpr unsigned kMaxTensorRank = 5;

/// What the emulator keeps in the opaque bytes of a CUtensorMap. Axis 0 is the innermost.
struct TensorMap {
  /// Values that other bytes are unlikely to hold.
  enum class Mode : uint32_t { Tiled = 0x7e5a'c401, Im2col = 0x7e5a'c402 };

  uint64_t extent(unsigned axis) const { return uint64_t{lastIndex[axis]} + 1; }
  unsigned rowBytes() const { return box[0] * elementBytes; }

  Mode mode;
  uint8_t rank, elementBytes;
  uint8_t swizzleBytes; ///< The span whose 16-byte chunks are permuted, or 16 for no swizzle.
  uint64_t address;
  std::array<uint64_t, kMaxTensorRank> strideBytes;
  std::array<uint32_t, kMaxTensorRank> lastIndex;
  /// How many elements a copy takes along each axis. For im2col: channels, then pixels.
  std::array<uint16_t, kMaxTensorRank> box;
  std::array<uint8_t, kMaxTensorRank> steps;
  /// For im2col: how far the first and the last base pixel lie from the image's, along W, H and D.
  std::array<int16_t, kMaxTensorRank - 2> lowerCorner, upperCorner;
};
static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

inline constexpr unsigned kTensorMapAlignment = 64;

} // namespace weft::emulator

#endif

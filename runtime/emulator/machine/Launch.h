#ifndef WEFT_EMULATOR_MACHINE_LAUNCH_H
#define WEFT_EMULATOR_MACHINE_LAUNCH_H

#include "machine/Kernel.h"
#include "weft/emulator.h"

namespace weft::emulator {

using Card = weft_emulator_card;
using Stats = weft_emulator_stats;

using Dimensions = std::array<uint32_t, 3>;

inline uint64_t volume(Dimensions size) { return uint64_t{size[0]} * size[1] * size[2]; }
inline Dimensions coordinates(uint32_t index, Dimensions size) {
  return {index % size[0], index / size[0] % size[1], index / size[0] / size[1]};
}
inline uint32_t indexOf(Dimensions position, Dimensions size) {
  return position[0] + size[0] * (position[1] + size[1] * position[2]);
}
inline Dimensions quotient(Dimensions a, Dimensions b) {
  return {a[0] / b[0], a[1] / b[1], a[2] / b[2]};
}
inline Dimensions modulo(Dimensions a, Dimensions b) {
  return {a[0] % b[0], a[1] % b[1], a[2] % b[2]};
}
/// "(1, 2, 3)"
std::string describe(Dimensions dimensions);

// Limits that all the cards share.
inline constexpr Dimensions kMaxBlock{1024, 1024, 64};
inline constexpr Dimensions kMaxGrid{0x7fffffff, 65535, 65535};
inline constexpr size_t kDefaultSharedBytes = 48 << 10;
inline constexpr size_t kMaxLocalBytes = 512 << 10;
inline constexpr size_t kMaxParameterBytes = 32764;
inline constexpr uint64_t kMaxClusterBlocks = 8;

struct LaunchAttributes {
  bool isCooperative = false;
  bool isProgrammatic = false; ///< It may overlap the kernel before it in its stream.
  std::optional<Dimensions> cluster;
};

struct Launch {
  bool hasClusters() const { return attributes.cluster || kernel->requiredCluster; }
  /// In blocks. Without clusters, each block is one.
  Dimensions cluster() const {
    return attributes.cluster.value_or(kernel->requiredCluster.value_or(Dimensions{1, 1, 1}));
  }

  std::shared_ptr<const Kernel> kernel;
  Dimensions grid, block;
  size_t dynamicSharedBytes = 0;
  LaunchAttributes attributes;
  std::vector<std::byte> parameters;
};

/// As threads and shared memory allow. PTX does not say how many registers a kernel needs.
unsigned blocksPerMultiprocessor(const Card &card, uint64_t threads, size_t sharedBytes);
/// How many of the launch's blocks the card holds at once.
uint64_t residentBlocks(const Launch &launch, const Card &card);

/// Throws if the card would refuse the launch.
void checkLimits(const Launch &launch, const Card &card, size_t maxDynamicSharedBytes);
/// The part of that which depends on the launch's attributes.
void checkResidency(const Launch &launch, const Card &card);

} // namespace weft::emulator

#endif

#ifndef WEFT_EMULATOR_MACHINE_MATRIX_QUEUE_H
#define WEFT_EMULATOR_MACHINE_MATRIX_QUEUE_H

#include "machine/Shadow.h"

namespace weft::emulator {

class Block;

/// One warp's share of its warpgroup's wgmmas, from their issue until a wait retires them.
///
/// A product is computed at once. Until it retires, nothing may touch its registers or overwrite
/// its operands, so nothing can tell. Groups are numbered from 1.
class MatrixQueue {
public:
  void start(const Kernel &kernel);

  void fence() { ++fences; }
  /// Takes the registers of a wgmma whose N is `columns`.
  void issue(Warp &warp, const FragmentUse &use, unsigned columns);
  /// Notes that the latest wgmma reads the 16 bytes at `offset` of shared memory.
  void noteRead(size_t offset) { lastGroups[offset / Shadow::kLineBytes] = committed + 1; }
  void commit() { ++committed; }
  void retire(Warp &warp, uint32_t pendingGroups);
  bool isBusy() const { return isInFlight(latestGroup); }

  /// Checks and notes what any other instruction does with fragments.
  void touch(const FragmentUse &use, unsigned lane);

  /// For each 16 bytes of a range of shared memory, the last group to read them, or 0.
  std::span<const uint32_t> groupsThatRead(size_t offset, size_t bytes) const {
    return {&lastGroups[offset / Shadow::kLineBytes], (bytes - 1) / Shadow::kLineBytes + 1};
  }
  Stamp stampOf(const Warp &warp, uint32_t group) const;

  /// Adds to a digest of what the four warps of a warpgroup must all do alike.
  void noteAligned(uint64_t value) { digest = (digest ^ value) * 0x9e37'79b9'7f4a'7c15 + 1; }

  uint64_t digest = 0;
  /// What setmaxnreg has left each thread with, now and after its first use. 0 before that.
  unsigned registers = 0, firstRegisters = 0;

private:
  struct Fragment {
    uint32_t group = 0;   ///< Of the last wgmma to take it.
    uint32_t columns = 0; ///< Of the wgmma that wrote it last, if one did.
    /// How many fences had passed at the time.
    uint32_t writtenAt = 0, readAt = 0;
  };

  bool isInFlight(uint32_t group) const { return group > retireTimes.size(); }
  void checkIsFree(const Fragment &fragment, unsigned lane, std::string_view verb) const;

  uint32_t fences = 0, committed = 0, latestGroup = 0;
  std::vector<uint32_t> retireTimes; ///< By group.
  std::vector<uint32_t> lastGroups;  ///< Empty until the first wgmma.
  std::vector<Fragment> fragments;
};

/// The handler of an instruction, other than wgmma, that has a FragmentUse.
void touchFragments(Warp &warp, const Instruction &instruction, Mask mask);

/// Checks, once a block has ended, that its warpgroups kept together and within its registers.
void checkWarpgroups(const Block &block);

} // namespace weft::emulator

#endif

#ifndef WEFT_EMULATOR_PTX_REGISTER_ALLOCATION_H
#define WEFT_EMULATOR_PTX_REGISTER_ALLOCATION_H

#include "machine/Kernel.h"

namespace weft::emulator {

/// A register before it has a row: an index into the kernel's VirtualRegisters.
struct Value {
  uint32_t id = 0; ///< 0 is no value.
  bool isWide = false;

  explicit operator bool() const { return id != 0; }
};

struct VirtualRegister {
  bool isWide = false;
  bool isPredicate = false;
  bool isTemporary = false; ///< Lives within the steps of one line of PTX.
  std::optional<uint64_t> constant;
  std::optional<SpecialRegister> special;
};

/// The registers of one instruction.
struct Uses {
  std::vector<Value> results, sources;
  Value guard, members;
  bool isMove = false;
  std::vector<Value> sums, factors; ///< A wgmma's accumulators, and its A if that is in registers.
};

/// Numbers the kernel's fragments, fills in its `fragmentUses` but for their rows, and puts the
/// checks in front of each instruction that touches one.
void watchFragments(Kernel &kernel, const std::vector<VirtualRegister> &registers,
                    const std::vector<Uses> &uses);

/// Gives each register a row, and fills in the kernel's `initialRows`, `specialRegisters` and its
/// instructions' operands. PTX names a new register for nearly every result, so a matmul has
/// thousands, at 128 bytes each. Sharing rows is what keeps a warp in the host's L1 cache.
void allocateRegisters(Kernel &kernel, const std::vector<VirtualRegister> &registers,
                       const std::vector<Uses> &uses);

} // namespace weft::emulator

#endif

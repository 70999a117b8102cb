// The way from a warp's addresses to the host's bytes. Every access passes through here, to be
// checked for bounds, alignment and races, and counted.
#ifndef WEFT_EMULATOR_MACHINE_ACCESS_H
#define WEFT_EMULATOR_MACHINE_ACCESS_H

#include "machine/Traffic.h"
#include "machine/Warp.h"

namespace weft::emulator {

enum class Use : uint8_t { Read, ReadMatrix, Write, WriteMatrix, Update };

using Pointers = PerLane<std::byte *>;

/// A register plus an offset.
Addresses addressesOf(Warp &warp, RowIndex base, bool isWide, int64_t offset);

/// The address that an instruction has in `rows[index]`.
inline Addresses addressesOf(Warp &warp, const Instruction &instruction, unsigned index) {
  return addressesOf(warp, instruction.rows[index], instruction.access.wideAddress,
                     instruction.immediate);
}

/// Where each lane of `mask` finds its bytes. The other lanes' pointers are unspecified.
Pointers locate(Warp &warp, const Addresses &addresses, Mask mask, MemoryAccess access, Use use);

/// The allocation that holds a range of global memory, which becomes the grid's `lastAllocation`.
Allocation &findAllocation(Grid &grid, unsigned lane, uint64_t address, unsigned bytes, Use use);

/// Applies the acquire and release of one lane's strong access, which `changed` memory or did not.
void synchronize(Warp &warp, const Instruction &instruction, unsigned lane, uint64_t address,
                 Use use, bool changed);

/// Starts a cp.async: `sourceBytes` from global memory, then zeros up to `bytes`. Until the lanes
/// wait for it, it owns its destination and read-locks its source.
void issueCopy(Warp &warp, const Addresses &destinations, const Addresses &sources,
               const uint32_t *sourceBytes, unsigned bytes, Mask mask);

/// Completes the lanes' committed copies but for the latest `pendingGroups`; without it, all
/// copies.
void completeCopies(Warp &warp, Mask mask, std::optional<uint32_t> pendingGroups);

/// Leaves all the lanes' copies to an mbarrier, and returns what a wait for them acquires.
VectorClock handOverCopies(Warp &warp, Mask mask);

} // namespace weft::emulator

#endif

#ifndef WEFT_EMULATOR_MACHINE_RACES_H
#define WEFT_EMULATOR_MACHINE_RACES_H

#include "machine/Shadow.h"

namespace weft::emulator {

/// Turns a race into the fault of a lane, which names both sides and what they lack. `noun` is what
/// the warp was doing. In global memory, the race is in the grid's `lastAllocation`.
[[noreturn]] void reportRace(const Warp &warp, const Race &race, Space space,
                             std::string_view noun);

} // namespace weft::emulator

#endif

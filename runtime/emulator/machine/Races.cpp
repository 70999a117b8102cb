#include "machine/Races.h"

#include "machine/Grid.h"

namespace weft::emulator {
namespace {

std::string describeEarlier(const Grid &grid, const Race &race) {
  uint32_t serial = serialOf(race.earlier);
  std::string_view conflicts =
      race.earlierIsWrite ? "conflicts with a write by " : "conflicts with a read by ";
  if (const SerialRange *work = findRange(grid.work.concurrent, serial))
    return concat(conflicts, work->name,
                  ", and no stream order, event or graph edge puts one before the other");
  if (const SerialRange *work = findRange(grid.work.primaries, serial))
    return concat(conflicts, work->name, ", which may still be running: no griddepcontrol.wait ",
                  "precedes it");

  unsigned thread = threadOf(race.earlier);
  bool sameBlock = serial == serialOf(race.later);
  std::string block = sameBlock ? "" : concat(" of block ", describe(grid.positionOf(serial)));
  std::string_view end = race.earlierIsWrite ? "destination" : "source";
  if (thread == kMbarrierAgent)
    return concat("touches an mbarrier", block, " that has not been invalidated");
  if (thread >= kFirstTmaAgent)
    return concat("touches the ", end, " of a TMA copy", block,
                  ", with no wait for its mbarrier between them");
  if (thread >= kFirstWgmmaAgent)
    return concat("overwrites an operand that a wgmma of warp ", thread - kFirstWgmmaAgent, block,
                  " may still be reading");

  bool isHandedOver = isOfAgent(race.earlier);
  std::string who =
      isHandedOver ? concat("a cp.async of warp ", thread - kFirstCopyAgent, block)
                   : concat("thread ", describe(coordinates(thread, grid.launch.block)), block);
  if (timeOf(race.earlier) == kInFlight)
    return concat("touches the ", end, " of a cp.async that ", who, " has not waited for");
  return concat(conflicts, who, ", with no ",
                race.lacksProxyFence ? "fence.proxy.async"
                : isHandedOver       ? "wait for its mbarrier"
                : sameBlock          ? "barrier"
                                     : "release and acquire",
                " between them");
}

} // namespace

void reportRace(const Warp &warp, const Race &race, Space space, std::string_view noun) {
  const Grid &grid = warp.grid();
  std::string access = space == Space::Shared
                           ? concat("shared-memory race: this ", noun, " at offset ", race.offset)
                           : concat("global-memory race: this ", noun, " at ",
                                    Hex{grid.lastAllocation->address + race.offset});
  failLane(CUDA_ERROR_LAUNCH_FAILED, threadOf(race.later) % kLanes, access, " ",
           describeEarlier(grid, race));
}

} // namespace weft::emulator

#ifndef WEFT_EMULATOR_MACHINE_GRID_H
#define WEFT_EMULATOR_MACHINE_GRID_H

#include "machine/AddressSpace.h"
#include "machine/Block.h"

namespace weft::emulator {

class Random;

/// One launch while it runs.
///
/// Clusters start in a random order, and a block runs until it ends or waits. In a cooperative
/// launch the next cluster then starts. In any other it does not until this one has ended, which is
/// all that hardware promises, so blocks that wait for each other deadlock.
class Grid {
public:
  /// Returns the longest chain of waits of one block on another. Throws the first fault.
  unsigned run();

  /// Fills `blockOrder`, in which a cluster's blocks are neighbours.
  void drawBlockOrder();

  /// A block has ended, changed memory that others can see, or polled a new address.
  void noteProgress() { idleTrips = idleRounds = 0; }
  /// The position of one of this launch's blocks.
  Dimensions positionOf(uint32_t serial) const {
    return coordinates(blockOrder[serial - work.firstSerial], launch.grid);
  }

  const Launch &launch;
  const Card &card;
  int device;
  AddressSpace &memory;
  const WorkOrder &work;
  Random &random;

  /// In a cooperative launch a warp stops before each signal, and sends it in a later round that
  /// allows it, which is every other. So all the waiters at a grid barrier see it complete before
  /// any block arrives at the next. Otherwise they would acquire that arrival too, and with it
  /// accesses that race with theirs.
  bool allowsSignals = false;

  /// Whether some block waited for the launch's primaries before it let its dependents start.
  bool outlastsPrimaries = false;

  Stats stats{};
  Publications published;
  uint64_t clockTicks = 0;
  /// Trips of any loop, and turns for every waiting block, since the last progress.
  uint64_t idleTrips = 0, idleRounds = 0;
  Allocation *lastAllocation = nullptr; ///< Where the next access most likely falls.
  std::vector<uint32_t> blockOrder;
};

} // namespace weft::emulator

#endif

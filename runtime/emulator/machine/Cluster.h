#ifndef WEFT_EMULATOR_MACHINE_CLUSTER_H
#define WEFT_EMULATOR_MACHINE_CLUSTER_H

#include "machine/Ordering.h"

namespace weft::emulator {

class Block;

/// What the blocks of one cluster share: a barrier, and the way to each other's shared memory.
///
/// The barrier counts warps, and completes a *phase* each time that all those that have not exited
/// have arrived. A *visit* is an access to a peer's shared memory. It must be ordered after that
/// block's start and before its exit, however they happened to fall.
class Cluster {
public:
  explicit Cluster(unsigned warps) : liveWarps(warps), absentWarps(warps) {}

  /// Each of these lets the warp go on: at once, or when the phase completes.
  void arrive(Warp &warp, unsigned lane, bool releases);
  void wait(Warp &warp, unsigned lane);
  void noteExit(Warp &warp);

  /// Opens a block that has just started to visits.
  void admit(Block &block);
  /// The block of that `rank`, which `lanes` must know to have started.
  Block &find(Warp &warp, Mask lanes, uint64_t rank);
  /// Likewise, when they are about to read or write its shared memory.
  Block &visit(Warp &warp, Mask lanes, uint64_t rank);
  /// Forgets the visits to an exiting warp's block that precede its exit. None may outlast the
  /// last.
  void closeVisits(Warp &warp, bool isLast);

private:
  struct Member {
    Block *block = nullptr; ///< Null until it starts, and once it has exited.
    bool hasExited = false;
    /// The latest visit of each of the cluster's threads, or 0.
    std::vector<Stamp> visits;
  };

  void countArrival(Warp &warp);
  void depart(Warp &warp) const;

  unsigned liveWarps, absentWarps;
  uint64_t phase = 0;
  /// What this phase's arrivals have released so far, and what the last phase's did.
  Publication arriving, completed;
  std::vector<Warp *> waiting;
  /// By rank. Empty unless the kernel has an access that may be a visit.
  std::vector<Member> members;
};

} // namespace weft::emulator

#endif

#ifndef WEFT_EMULATOR_MACHINE_BLOCK_H
#define WEFT_EMULATOR_MACHINE_BLOCK_H

#include "machine/Cluster.h"
#include "machine/Launch.h"
#include "machine/Mbarrier.h"
#include "machine/Shadow.h"
#include "machine/Warp.h"

namespace weft::emulator {

/// A thread block: its warps, shared memory and barriers. One object serves block after block.
class Block {
public:
  struct Arrival {
    const Instruction *instruction;
    Mask lanes;
    Mask votes = 0;
    uint32_t barrier = 0;
    uint32_t expectedThreads = 0; ///< 0 for all that have not exited.
  };

  explicit Block(Grid &grid);
  Block(const Block &) = delete;

  void start(Dimensions newPosition, uint32_t serial, std::shared_ptr<Cluster> newCluster);
  /// Runs warps in a random order until all have exited (true), or the rest wait for memory or
  /// for other blocks.
  bool run();

  void arrive(Warp &warp, const Arrival &arrival);
  void noteExit(Warp &warp);
  /// How it looks at shared memory, its own or a peer's.
  Viewpoint viewShared() const;
  /// A warp that waits for an mbarrier that lacks only bytes, or null. Of all the waits in a
  /// deadlock, that is the likeliest cause.
  Warp *findStarvedWarp();
  /// Ends the kernel with a fault at one of the block's waiting warps.
  [[noreturn]] void raiseDeadlock(std::string_view cause);

  Grid &grid;
  Dimensions position{};
  std::shared_ptr<Cluster> cluster;
  unsigned rank = 0; ///< In its cluster.
  BlockOrder order;
  std::vector<std::byte> shared;
  Shadow shadow;
  std::vector<Warp> warps;
  Mask multiplyingWarps = 0;              ///< Those that have issued a wgmma.
  std::map<uint32_t, Mbarrier> mbarriers; ///< By offset, valid or not.
  /// Whether a thread has run griddepcontrol.wait, and whether one that no such wait precedes has
  /// run griddepcontrol.launch_dependents.
  bool hasAwaitedPrimaries = false, hasTriggeredEarly = false;

private:
  struct Barrier {
    Arrival first{};
    Mask arrived = 0, waiting = 0; ///< Of warps.
    uint32_t threads = 0, votes = 0;
    VectorClock arrivals;
  };

  void releaseIfComplete(Barrier &barrier);
  void checkEnd() const;

  Mask liveWarps = 0;
  std::array<Barrier, 16> barriers;
};

} // namespace weft::emulator

#endif

#ifndef WEFT_EMULATOR_MACHINE_WARP_H
#define WEFT_EMULATOR_MACHINE_WARP_H

#include "Error.h"
#include "machine/Lanes.h"
#include "machine/MatrixQueue.h"

#include <set>

namespace weft::emulator {

struct Allocation;
class Block;
class Grid;
class Mbarrier;

/// One cp.async instruction, from its issue until its lanes have waited for it.
struct AsyncCopy {
  Mask lanes;
  unsigned bytes;
  PerLane<uint32_t> group, sharedOffset, sourceBytes;
  PerLane<Allocation *> source;
  PerLane<uint64_t> sourceOffset;
};

/// Runs 32 threads an instruction at a time.
///
/// Lanes that branch apart become separate paths. The path that is earliest in the code runs first,
/// and paths merge when they meet, which reconverges them after an `if` or a loop. Nothing depends
/// on that: a path that reaches a shuffle or a barrier too early waits there for the others.
class Warp {
public:
  enum class State : uint8_t {
    Ready,
    Spinning, ///< Waits for memory to change. It can run, but others should first.
    AtBarrier,
    AtClusterBarrier,
    Exited,
  };

  Warp(Block &block, unsigned index);

  /// Prepares the warp for its block's new position in the grid.
  void start();
  /// Runs until the warp is no longer Ready.
  void run();
  /// Steps over the barrier, which gives `result` if it is a reduction.
  void leaveBarrier(uint32_t result);

  template <typename Word = uint32_t>
  Word *lanes(RowIndex row) {
    return reinterpret_cast<Word *>(&rows[row]);
  }
  Block &block() const { return *owner; }
  Grid &grid() const;
  unsigned thread(unsigned lane) const { return index * kLanes + lane; }
  /// All the lanes, if `mask` lacks only those that have exited. The causality order is cheaper so.
  Mask widen(Mask mask) const { return mask == live ? kAllLanes : mask; }
  const FragmentUse &fragmentUse(const Instruction &instruction) const {
    return kernel->fragmentUses[instruction.fragmentUse];
  }
  std::byte *localMemory(unsigned lane) { return local.data() + lane * kernel->localBytes; }

  /// Notes a strong read that changed nothing. To repeat one is to spin.
  void notePoll(const Instruction &instruction, uint64_t address);
  /// Notes a test of an mbarrier, which is null if the test succeeded. To fail is to spin.
  void noteWait(const Mbarrier *incomplete) {
    awaited = incomplete;
    repeatedPoll |= incomplete != nullptr;
  }
  /// Ends the kernel with a fault at the warp's current instruction.
  [[noreturn]] void raise(const LaneFault &fault) const;
  /// Ends the kernel with a fault where the warp is waiting.
  [[noreturn]] void raiseDeadlock(std::string_view cause);

  const unsigned index;
  State state = State::Exited;
  Mask live = 0; ///< The lanes that have not exited.
  std::vector<AsyncCopy> copies;
  PerLane<uint32_t> committedGroups{};
  /// The copies that mbarriers have taken over. A cp.async wait covers them too.
  VectorClock handedCopies;
  /// The phase of its cluster's barrier at which it has arrived, until it has waited for it.
  std::optional<uint64_t> clusterPhase;
  /// Whether it has passed that barrier, and so knows that its peers have started.
  bool hasMetCluster = false;
  const Mbarrier *awaited = nullptr;
  MatrixQueue products;

private:
  struct Path {
    const Instruction *next;
    Mask lanes;
    enum Status : uint8_t { Runnable, Parked, Yielded } status = Runnable;
  };

  bool runEarliestPath();
  void follow(const Instruction *instruction, Mask active, const Instruction *rejoin);
  bool holdsSignal();
  bool yieldsAtLoop(Mask looping);
  Mask awaitedBy(const Instruction &instruction, Mask active);
  bool releaseParkedPaths();
  void arriveAtBarrier();

  Block *owner;
  const Kernel *kernel;
  std::vector<Row> rows;
  std::vector<std::byte> local;
  std::vector<Path> paths;
  const Instruction *current = nullptr;
  std::set<std::pair<const Instruction *, uint64_t>> polls;
  bool repeatedPoll = false;
  /// Of the signal that the warp has stopped before.
  enum class Signal : uint8_t { None, Held, Allowed } signal = Signal::None;
};

} // namespace weft::emulator

#endif

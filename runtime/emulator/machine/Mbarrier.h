#ifndef WEFT_EMULATOR_MACHINE_MBARRIER_H
#define WEFT_EMULATOR_MACHINE_MBARRIER_H

#include "machine/TensorCopy.h"

namespace weft::emulator {

/// A barrier in shared memory, whose phase completes once its arrivals and its bytes have all come.
///
/// A copy's bytes count as soon as it is issued, but it stays in flight until a wait *observes* its
/// phase. Nothing may count toward the next phase before that, or it could have fallen in either.
class Mbarrier {
public:
  Mbarrier(Block &block, uint32_t offset, unsigned agent)
      : block(&block), offset(offset), agent(agent) {}

  /// Makes one at a shared address of the warp's block.
  static void initialize(Warp &warp, unsigned lane, uint32_t address, uint32_t count);
  /// The one at a shared address of `block`, which `lane` is about to use.
  static Mbarrier &find(Warp &warp, unsigned lane, Block &block, uint32_t address);
  void invalidate(Warp &warp, unsigned lane);

  /// Passes what precedes `lanes` to those who wait for this phase. Their arrivals follow.
  void release(Warp &warp, Mask lanes, Scope scope);
  void release(const VectorClock &copies) { state.arriving.inBlock.join(copies); }
  void arrive(unsigned lane, uint32_t arrivals);
  void expectBytes(unsigned lane, uint32_t bytes);
  /// Whether the phase of that parity has completed. If so, `lanes` acquire it.
  bool test(Warp &warp, Mask lanes, bool parity, Scope scope);

  /// The stamp of a copy that `lane` aims at this phase, which `addCopy` then counts.
  Stamp admitCopy(const Warp &warp, unsigned lane) const;
  void addCopy(unsigned lane, TensorCopy copy);

  /// Notes a use, which must precede the invalidation.
  void noteUse(const Warp &warp, unsigned lane);
  uint64_t currentPhase() const { return state.phase; }
  bool hasCopies() const { return !state.copies.empty(); }
  bool lacksOnlyBytes() const { return state.arrivals == 0; }
  std::string describeWait() const;

private:
  /// What a wait of each scope acquires.
  struct Releases {
    VectorClock inBlock, inCluster;
  };
  struct State {
    Stamp initialized = 0; ///< 0 unless it is valid.
    uint32_t count = 0;
    uint32_t arrivals = 0; ///< Still to come in this phase, as are the bytes.
    int64_t bytes = 0;
    uint64_t phase = 0;
    /// The first wait for the last phase: in flight until there is one, and 0 in the first phase.
    Stamp observed = 0;
    Releases arriving, completed;
    std::vector<TensorCopy> copies;
    std::vector<Stamp> uses; ///< The latest of each of the cluster's warps.
  };

  template <typename... Parts>
  [[noreturn]] void fault(unsigned lane, const Parts &...parts) const;
  bool isObserved() const { return timeOf(state.observed) != kInFlight; }
  void observe();
  void completeIfDue(unsigned lane);

  Block *block;
  uint32_t offset;
  unsigned agent;
  State state;
};

} // namespace weft::emulator

#endif

// An mbarrier: a word of shared memory at which threads and TMA's copies meet, phase after phase.
#pragma once

#include "shared.cuh"

namespace weft {

/// A phase ends when it has had all its arrivals, and all the bytes that it was told to expect.
class Barrier {
public:
  static constexpr u32 kBytes = 8;

  WEFT_INLINE explicit Barrier(Shared address) : address(address) {}

  WEFT_INLINE void create(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }
  /// Its bytes are plain memory afterwards.
  WEFT_INLINE void destroy() const {
    asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  WEFT_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  /// Arrives at its namesake in the cluster's block `rank`.
  WEFT_INLINE void arriveAt(u32 rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(getPeer(address, rank))
                 : "memory");
  }
  WEFT_INLINE void expectBytes(u32 bytes) const {
    asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// Keeps the phase open until the `cp.async`s that this thread has started are complete.
  WEFT_INLINE void expectCopies() const {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  /// Waits for the end of a phase with this parity. In a new barrier, an odd one has just ended.
  WEFT_INLINE void await(u32 parity) const {
    // The loop is in PTX, so that the compiler sees no divergence among the products in flight.
    asm volatile("{ .reg .pred ended; again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                 "@!ended bra again; }" ::"r"(address),
                 "r"(parity)
                 : "memory");
  }

  Shared address;
};

// TMA and wgmma reach memory by a path of their own, the *async proxy*. They see what threads wrote
// only if one of these fences lies between.

WEFT_INLINE void fenceSharedForAsync() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
WEFT_INLINE void fenceGlobalForAsync() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

} // namespace weft

// The machine that the runtime is on. All that the back end knows of x86 is here.

#ifndef WEFT_RUNTIME_CPU_HOST_H
#define WEFT_RUNTIME_CPU_HOST_H

#include "weft/weft.h"

#include <string_view>
#include <xmmintrin.h>

namespace weft::runtime::cpu {

/// A cache line has 64 bytes, but the prefetcher fetches them in pairs.
constexpr size_t kSharingBytes = 128;
constexpr size_t kPageBytes = 4096;
constexpr size_t kHugePageBytes = 2 << 20;

weft_device_info describeHost();

/// Whether both the processor and the operating system support it. An unknown one is not.
bool supports(std::string_view instructionSet);

/// The CPUs in the calling thread's affinity mask, or fewer if the container's quota is less.
uint32_t countUsableCpus();

/// One turn of a loop that waits for another thread.
inline void relax() { _mm_pause(); }

/// While it lasts, this thread rounds to nearest, keeps denormals and traps on nothing.
class StandardFloatMode {
public:
  StandardFloatMode() { _mm_setcsr(_MM_MASK_MASK); }
  StandardFloatMode(const StandardFloatMode &) = delete;
  ~StandardFloatMode() { _mm_setcsr(saved); }

private:
  unsigned saved = _mm_getcsr();
};

} // namespace weft::runtime::cpu

#endif

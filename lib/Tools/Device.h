#pragma once

#include "weft/Planning/Target.h"
#include "llvm/Support/JSON.h"

namespace weft::tools {

struct Device {
  enum class Kind { Cuda, Emulator, Reference };

  /// The device called `name`, or, for "", the best one present. A missing one is refused.
  static Device choose(llvm::StringRef name);

  Kind kind;
  /// As the runtime takes it.
  std::string name;
  /// The target that suits it best.
  const Target *target;
};

/// The target for the GPU present, if there is one that Weft can use.
const Target *findGpuTarget();

void seedEmulator(uint64_t seed);
void resetEmulatorStats();
/// The totals since the last reset, and each kernel's share under "kernels". The weights are the
/// allocation at `weightAddress`.
llvm::json::Object getEmulatorStats(uint64_t weightAddress);

} // namespace weft::tools

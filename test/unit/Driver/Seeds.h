// Which seeds the random graphs come from. This file's `main` reads them from the command line:
//
//   driver-test --first 1000 --count 5000
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

namespace weft {

/// Calls `test` with each seed, of which there are `usualCount` unless the command line says. An
/// exception fails only its own seed, and a crash names its seed.
void forEachSeed(unsigned usualCount, llvm::function_ref<void(unsigned)> test);

} // namespace weft

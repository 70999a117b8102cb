#include "weft/Planning/Processor.h"

#include "llvm/ADT/STLExtras.h"

namespace weft {

llvm::ArrayRef<Processor> getProcessors() {
  constexpr int64_t kKiB = 1024;
  constexpr llvm::StringLiteral kX86 = "x86_64-unknown-linux-gnu";
  static constexpr Processor kProcessors[] = {
      {"cpu-avx512", kX86, "x86-64-v4", 16, 32, true, 32 * kKiB, 1024 * kKiB},
      {"cpu-avx2", kX86, "x86-64-v3", 8, 16, true, 32 * kKiB, 512 * kKiB},
      {"cpu-sse2", kX86, "x86-64", 4, 16, false, 32 * kKiB, 256 * kKiB},
  };
  return kProcessors;
}

const Processor *findProcessor(llvm::StringRef name) {
  const Processor *found = llvm::find_if(
      getProcessors(), [&](const Processor &processor) { return processor.name == name; });
  return found == getProcessors().end() ? nullptr : found;
}

} // namespace weft

// The CPUs that Weft compiles for, as data.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace weft {

struct Processor {
  /// What `--target` calls it.
  llvm::StringRef name;
  llvm::StringRef triple;
  /// LLVM's name for the instructions that its code may use. A bundle records it for the loader.
  llvm::StringRef instructionSet;

  /// The f32s in a vector register, and how many such registers there are.
  int64_t lanes, registers;
  /// The data caches that a core has to itself, in the smallest common part with these instructions.
  int64_t l1Bytes, l2Bytes;
};

/// Widest first, which is the order in which a bundle prefers them.
llvm::ArrayRef<Processor> getProcessors();

/// Null if no processor has that name.
const Processor *findProcessor(llvm::StringRef name);

} // namespace weft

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
  bool hasMultiplyAdd;
  /// The data caches that a core has to itself, in the smallest common part with these
  /// instructions.
  int64_t l1Bytes, l2Bytes;
  /// The least work that is worth a task. Handing one out takes some tens of cycles, and starting
  /// the other threads some hundreds.
  double taskCycles = 4000;
};

/// A matrix of weights is stored in *panels* of so many columns, one cache line of f32 for each
/// term. That is a whole number of vectors on every processor, so their variants share the weights.
constexpr int64_t kPanelColumns = 16;

/// The terms in one turn of a product's innermost loop, unless its runs are short enough to unroll.
constexpr int64_t kTermsPerTurn = 4;

/// So many vectors go through a stage's maps side by side, to hide each other's latency.
constexpr int64_t kStrands = 6;

/// Widest first, which is the order in which a bundle prefers them.
llvm::ArrayRef<Processor> getProcessors();

/// Null if no processor has that name.
const Processor *findProcessor(llvm::StringRef name);

} // namespace weft

// What a launch asks of a card, and how many of its blocks the card then holds at once.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Target.h"

namespace weft {

struct Resources {
  static Resources of(plan::KernelOp kernel);

  /// The most that its launch bounds let the compiler give a thread.
  int64_t getRegisterBound() const;
  /// Both hold however many registers the compiler uses. 0 if the target cannot launch it.
  int64_t countBlocksPerMultiprocessor(const Target &target) const;
  int64_t countResidentBlocks(const Target &target) const;
  /// The most shared memory that a block could have, with no fewer blocks running at once.
  int64_t getMostSharedBytes(const Target &target) const;

  int64_t blocks = 0, threads = 0, sharedBytes = 0, cluster = 1;
  bool isCooperative = false;
};

void registerPrintResourcesPass();

} // namespace weft

// Cuts a stage into tasks.
//
// The number of threads is not known until the model runs. So a stage has many tasks if each is
// still worth handing out, and neighbouring tasks share what they read, since a thread takes
// neighbours.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Processor.h"

namespace weft {

/// In each lane of a core: two multiply-adds.
constexpr double kOperationsPerCycle = 4;

inline int64_t alignUp(int64_t value, int64_t unit) {
  return llvm::divideCeilSigned(value, unit) * unit;
}

/// The size, a multiple of `unit`, of about so many even `parts` of `extent`.
int64_t cutEvenly(int64_t extent, int64_t parts, int64_t unit);
/// The size of the fewest even parts of `extent` that are at most `limit`, a multiple of `unit`.
int64_t cutToFit(int64_t extent, int64_t limit, int64_t unit);

/// About how many tasks `stage` is worth: a power of two, which the usual numbers of threads
/// divide.
int64_t countTasks(plan::StageOp stage, const Processor &processor);

/// The time, in tasks, for which the usual numbers of threads wait while they share so many.
double countIdleTasks(int64_t tasks);

/// The tile of about so many `tasks`. It cuts the outer axes first, each in multiples of its entry
/// of `units`, and leaves whole any that has no entry.
llvm::SmallVector<int64_t> cutIntoTasks(plan::StageOp stage, int64_t tasks,
                                        llvm::ArrayRef<int64_t> units);

} // namespace weft

// Picks a template and a schedule for one flattened stage, and estimates its time.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Target.h"

namespace weft {

struct Schedule {
  mlir::Attribute attribute;
  int64_t tiles = 0, threads = 0, sharedBytes = 0;
  /// In a kernel of its own: the blocks, if it has fewer than tiles, and how many are a cluster.
  std::optional<int64_t> blocks;
  int64_t cluster = 1;
  /// The sizes of the buffers that a split of K needs.
  int64_t partialElements = 0, counterElements = 0;
  /// An estimate, which serves only to compare plans.
  double seconds = 0;
  /// Multiply-adds, counting the padding of ragged tiles, or else points.
  double work = 0;
};

/// Fastest first.
using Ranking = llvm::SmallVector<Schedule, 0>;

/// What a merged kernel asks of its stages.
struct ScheduleLimits {
  /// The block's threads, or 0 to leave them to the stage.
  int64_t threads = 0;
  /// No tile may cross from one of these parts of the first axis into the next.
  int64_t slabs = 1;
  /// Whether the kernel's parameters have room for the stage's tensor maps.
  bool allowsTensorMaps = true;
};

/// The target that a pass's option names. If there is none, it says so at `program`.
const Target *findTargetFor(plan::ProgramOp program, llvm::StringRef name);

/// Empty only if the stage cannot run in `limits.threads` threads.
Ranking rankSchedules(plan::StageOp stage, const Target &target, ScheduleLimits limits = {});

/// The first of those.
std::optional<Schedule> scheduleStage(plan::StageOp stage, const Target &target,
                                      ScheduleLimits limits = {});

} // namespace weft

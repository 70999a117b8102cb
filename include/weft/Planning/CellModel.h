// What a recurrent stage holds on chip, and how long one of its steps takes.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Planning/Target.h"

namespace weft {

/// Where a block keeps each read of a weight that is the same at every step and for every row.
struct HeldWeights {
  HeldWeights(plan::StageOp stage, plan::CellAttr schedule);

  llvm::SmallVector<std::pair<te::ReadOp, int64_t>> offsetsBytes;
  int64_t bytes = 0;
};

/// How long work on several units of the hardware takes: the longest, and a share of the rest.
double overlap(std::initializer_list<double> times);

struct CellTiling {
  plan::CellAttr schedule;
  int64_t blocks = 0, sharedBytes = 0;
  /// An estimate for one step, which serves only to compare plans.
  double seconds = 0;
};

/// What a stage is given to run on.
struct CellResources {
  /// At most this many blocks, of so many threads.
  int64_t blocks, threads;
  /// How many blocks of its wavefront share each multiprocessor.
  int64_t neighbours;
  /// What a block may hold its weights in, or 0 to read them again at every step.
  int64_t sharedBytes;
};

class CellModel {
public:
  explicit CellModel(plan::StageOp stage);

  /// The scalar operations of one step.
  double getWork() const { return static_cast<double>(rows * units) * (termOps + mapOps); }
  double getWeightBytes() const { return static_cast<double>(units) * weightBytesPerUnit; }

  /// The fastest tiling. There is none if the weights are to be held, and do not fit.
  std::optional<CellTiling> chooseTiling(CellResources resources, const Target &target) const;

private:
  double estimateCycles(plan::CellAttr schedule, CellResources resources) const;

  mlir::MLIRContext *context;
  int64_t rows, units, vector, longest = 1;
  llvm::SmallVector<te::ReadOp> weights;
  /// For one unit of one row.
  double reductions = 0, termOps = 0, mapOps = 0, weightBytesPerUnit = 0;
};

} // namespace weft

// Shows, as remarks, what each kernel asks of a target, and what each stage that is in none would
// ask as a kernel of its own.

#include "Schedules.h"
#include "mlir/Pass/Pass.h"
#include "weft/Analysis/Spread.h"
#include "weft/Planning/Resources.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace weft {
namespace {

void describe(Location loc, StringRef unit, const Resources &resources, const Target &target) {
  emitRemark(loc) << llvm::formatv(
                         "{0} {1} of {2} threads; {3} shared bytes, with room for {4}; at "
                         "most {5} registers; {6} resident, {7} to a multiprocessor",
                         resources.blocks, unit, resources.threads, resources.sharedBytes,
                         resources.getMostSharedBytes(target), resources.getRegisterBound(),
                         resources.countResidentBlocks(target),
                         resources.countBlocksPerMultiprocessor(target))
                         .str();
}

struct PrintResourcesPass : PassWrapper<PrintResourcesPass, OperationPass<plan::ProgramOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintResourcesPass)

  PrintResourcesPass() = default;
  PrintResourcesPass(const PrintResourcesPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "print-resources"; }
  StringRef getDescription() const override {
    return "Remark on the threads, shared memory, registers and resident blocks of each kernel, or "
           "of each flattened stage outside one";
  }

  void runOnOperation() override {
    plan::ProgramOp program = getOperation();
    const Target *card = findTargetFor(program, target);
    if (!card)
      return signalPassFailure();
    for (auto kernel : program.getOps<plan::KernelOp>()) {
      describe(kernel.getLoc(), "blocks", Resources::of(kernel), *card);
      if (llvm::hasSingleElement(kernel.getStages()))
        continue;
      for (plan::StageOp stage : kernel.getStages()) {
        auto [tiles, blocks] = Spread(stage);
        emitRemark(stage.getLoc()) << tiles << " tiles on " << blocks << " blocks";
      }
    }
    for (auto stage : program.getOps<plan::StageOp>()) {
      // A recurrent stage has no schedule apart from its wavefront.
      if (stage.getRecurrent())
        continue;
      if (std::optional<Schedule> schedule = scheduleStage(stage, *card))
        describe(stage.getLoc(), "tiles",
                 {schedule->tiles, schedule->threads, schedule->sharedBytes}, *card);
    }
    markAllAnalysesPreserved();
  }

  Option<std::string> target{*this, "target", llvm::cl::desc("The target's name"),
                             llvm::cl::init("sm_80")};
};

} // namespace

void registerPrintResourcesPass() { PassRegistration<PrintResourcesPass>(); }

} // namespace weft

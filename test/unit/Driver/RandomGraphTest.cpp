// Random graphs must keep their values through every pass, on the emulator and on the CPU.

#include "RandomGraph.h"
#include "RandomRecurrence.h"
#include "Trial.h"
#include "weft/Analysis/Spread.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace weft;

namespace {

std::string makeModel(unsigned seed) {
  constexpr unsigned kRecurrentOneIn = 8;
  return seed % kRecurrentOneIn == 0 ? makeRandomRecurrence(seed) : makeRandomGraph(seed);
}

void drawOptionsForGpu(Trial &trial, unsigned seed) {
  std::mt19937 random(seed);
  trial.options.precision = static_cast<Precision>(random() % 4);
  trial.options.fusion = static_cast<Fusion>(random() % 6);
  trial.options.targets = {&getTargets()[random() % getTargets().size()]};
  // A tuning record may pick any option, not only the cost model's favourite.
  if (seed % 3 == 0)
    trial.options.advisor = [random](const Question &question) mutable {
      return random() % question.options.size();
    };
}

void drawOptionsForCpu(Trial &trial) {
  trial.drawProcessor();
  if (trial.random() % 4 == 0)
    trial.options.fusion = static_cast<Fusion>(trial.random() % 6);
}

TEST(RandomGraphs, KeepTheirValuesThroughEveryPass) {
  forEachTrial(300, makeModel, [](Trial &trial, unsigned seed) {
    drawOptionsForGpu(trial, seed);
    // The reports count tiles for themselves, and must agree with the planner.
    trial.expectRightAfterEachPass()->walk([](plan::StageOp stage) {
      plan::WarpgroupsAttr groups = stage.getWarpgroups();
      if (!stage.getPlacement() && !(groups && groups.getPersistent()))
        EXPECT_EQ(Spread(stage).tiles, cast<plan::KernelOp>(stage->getParentOp()).getBlocks());
    });
  });
}

TEST(RandomGraphs, KeepTheirValuesThroughEveryPassForTheCpu) {
  forEachTrial(60, makeModel, [](Trial &trial, unsigned) {
    drawOptionsForCpu(trial);
    trial.expectRightAfterEachPass();
  });
}

TEST(RandomGraphs, RunRightOnTheEmulator) {
  forEachTrial(16, makeModel, [](Trial &trial, unsigned seed) {
    drawOptionsForGpu(trial, seed);
    trial.expectRight(trial.run("emulator"), "on the emulator");
  });
}

TEST(RandomGraphs, RunRightOnTheCpu) {
  forEachTrial(60, makeModel, [](Trial &trial, unsigned) {
    drawOptionsForCpu(trial);
    trial.expectRight(trial.run("cpu", {1, 2, 5}), "on the CPU");
  });
}

} // namespace

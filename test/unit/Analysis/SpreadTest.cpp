#include "weft/Analysis/Spread.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace weft {
namespace {

/// The tiles and blocks of 1,200 points, 32 to a tile, in a kernel of 16 blocks.
std::pair<int64_t, int64_t> spread(StringRef placement, int cluster) {
  std::string text = llvm::formatv(R"(plan.program {{
    %x = plan.input 0 : memref<1200xf32>
    %y = plan.output 0 : memref<1200xf32>
    plan.kernel @k blocks 16 threads 32 shared 0 cluster {1} {{
      plan.stage as #plan.points<threads = 32, vector = 1> on #plan.placement<join = none, {0}> {{
        %t = te.compute [d0 = 1200] : tensor<1200xf32> {{
          %v = te.read %x[d0] : memref<1200xf32>
          te.yield %v : f32
        }
        plan.store %t to %y[d0] : tensor<1200xf32>, memref<1200xf32>
      }
    }
  })",
                                   placement, cluster);
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<plan::PlanDialect>();
  OwningOpRef<Operation *> program = parseSourceString(text, &context);
  std::pair<int64_t, int64_t> counts;
  if (program)
    program->walk(
        [&](plan::StageOp stage) { counts = {Spread(stage).tiles, Spread(stage).blocks}; });
  return counts;
}

TEST(Spread, StartsATileAtEachSlab) {
  EXPECT_EQ(spread("slabs = 1", 1), std::pair(38L, 16L));
  EXPECT_EQ(spread("slabs = 3", 1), std::pair(39L, 16L));
}

TEST(Spread, CountsOnlyTheTeamsThatGetASlab) {
  EXPECT_EQ(spread("slabs = 3, by_team = true", 1), std::pair(39L, 3L));
  EXPECT_EQ(spread("slabs = 3, by_team = true", 4), std::pair(39L, 12L));
  EXPECT_EQ(spread("slabs = 40, by_team = true", 8), std::pair(40L, 16L));
}

} // namespace
} // namespace weft

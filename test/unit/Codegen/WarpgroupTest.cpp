// Contractions by wgmma. The harness fails a kernel that ptxas says it has serialised.

#include "test/unit/Codegen/ProductTest.h"

namespace weft::test {
namespace {

using enum plan::OperandPath;

class WarpgroupTest : public ProductTest {
protected:
  WarpgroupTest() { target = &card; }

  ContractionProblem makeProblem(int64_t m, int64_t n, int64_t k, plan::OperandPath lhs = BoxAlongK,
                                 plan::OperandPath rhs = BoxAlongK) {
    ContractionProblem problem{
        .m = m, .n = n, .k = k, .operandType = getType(pick({"f16", "bf16"}))};
    problem.vector = std::gcd(n, pick({1, 4, 8, 8}));
    if (plan::isBulk(lhs))
      problem.lhsBoxes = {lhs};
    else
      problem.lhs = lhs;
    if (plan::isBulk(rhs))
      problem.rhsBoxes = {rhs};
    else
      problem.rhs = rhs;
    return problem;
  }

  using Filter = llvm::function_ref<bool(plan::ContractionAttr, plan::WarpgroupsAttr)>;

  ContractionTiling drawTiling(const ContractionProblem &problem, Filter isWanted) {
    auto tilings = llvm::filter_to_vector<0>(rankTilings(problem, card), [&](const auto &tiling) {
      plan::WarpgroupsAttr groups = tiling.schedule.getWarpgroups();
      return groups && isWanted(tiling.schedule, groups);
    });
    if (tilings.empty())
      throw std::runtime_error("there is no such tiling");
    return tilings[random() % tilings.size()];
  }

  void checkMatrices(const ContractionProblem &problem, Filter isWanted) {
    ContractionTiling tiling = drawTiling(problem, isWanted);
    auto hasKLast = [](plan::OperandPath path) { return path != AlongMN && path != BoxAlongMN; };
    check(problem, tiling,
          getMatrices(hasKLast(tiling.schedule.getLhs()), hasKLast(tiling.schedule.getRhs())));
  }

  static bool isAny(plan::ContractionAttr, plan::WarpgroupsAttr) { return true; }

  Target card = *findTarget("sm_90");
};

TEST_F(WarpgroupTest, TakesEveryPathWithAndWithoutProducers) {
  constexpr plan::OperandPath kPaths[] = {BoxAlongK, BoxAlongMN, AlongK, AlongMN, Computed};
  auto draw = [&] { return 8 * (1 + random() % pick({3, 9, 20})); };
  for (int64_t threads : {0, 128}) {
    size_t turn = random();
    for (auto [index, lhs] : llvm::enumerate(kPaths)) {
      int64_t m = draw(), n = draw(), k = draw() + pick({0, 64, 320});
      ContractionProblem problem = makeProblem(m, n, k, lhs, kPaths[(index + turn) % 5]);
      problem.batch = pick({1, 2});
      problem.threads = threads;
      checkMatrices(problem, isAny);
    }
  }
}

TEST_F(WarpgroupTest, ReadsEverySwizzleBothWays) {
  // The bytes of a line are those of tile_k for one operand, and of tile_n for the other.
  for (auto [tileN, tileK] : {std::pair(16, 128), std::pair(32, 64), std::pair(128, 32)})
    checkMatrices(makeProblem(70, 136, 264, BoxAlongK, BoxAlongMN), [&](auto tile, auto groups) {
      return !groups.getSwapped() && tile.getTileN() == tileN && tile.getTileK() == tileK;
    });
}

TEST_F(WarpgroupTest, SwapsOperandsForFewRows) {
  for (plan::OperandPath rhs : {BoxAlongK, BoxAlongMN})
    checkMatrices(makeProblem(19, 200, 136, BoxAlongK, rhs),
                  [](auto, auto groups) { return groups.getSwapped(); });
}

TEST_F(WarpgroupTest, SumsASplitInItsClusterOrThroughMemory) {
  for (auto [split, isSwapped] : {std::pair(2, false), std::pair(8, true), std::pair(3, false)})
    checkMatrices(makeProblem(49, 72, 648), [&](auto tile, auto groups) {
      return tile.getSplitK() == split && groups.getSwapped() == isSwapped &&
             groups.getSumsInCluster() == (split != 3);
    });
}

TEST_F(WarpgroupTest, FewBlocksWalkLargeTilesAndShareAnOperand) {
  card.multiprocessors = 2;
  for (plan::OperandPath rhs : {BoxAlongK, BoxAlongMN})
    checkMatrices(makeProblem(500, 264, 200, BoxAlongK, rhs), [](auto tile, auto groups) {
      return tile.getTileM() * tile.getTileN() == 32768 && groups.getPersistent() &&
             groups.getMulticast() == 2;
    });
  checkMatrices(makeProblem(500, 264, 72, AlongK), [](auto tile, auto groups) {
    return tile.getTileM() * tile.getTileN() == 32768 && groups.getPersistent();
  });
}

TEST_F(WarpgroupTest, ConvolvesByIm2col) {
  for (int trial = 0; trial < 3; ++trial) {
    int64_t step = pick({1, 2}), dilation = pick({1, 2}), pad = pick({0, 1, 2}), images = 1 + trial;
    auto countWindows = [&](int64_t pixels, int64_t taps) {
      return (pixels + 2 * pad - (taps - 1) * dilation - 1) / step + 1;
    };
    int64_t high = countWindows(9, 2), wide = countWindows(12, 3);
    ContractionProblem problem = makeProblem(images * high * wide, 24, int64_t{6} * 64, Im2col);
    problem.lhsBoxes->kRun = 64;
    std::string reads = fill(
        R"(%a = te.read %lhs[d1 floordiv $pixels, $h, $w, d3 mod 64]
               if [$h, 8 - ($h), $w, 11 - ($w)] else %zero : $Lhs
           %b = te.read %rhs[d2, d3] : $Rhs)",
        {{"pixels", str(high * wide)},
         {"h", llvm::formatv("((d1 floordiv {0}) mod {1}) * {2} + (d3 floordiv 192) * {3} - {4}",
                             wide, high, step, dilation, pad)},
         {"w", llvm::formatv("(d1 mod {0}) * {1} + ((d3 floordiv 64) mod 3) * {2} - {3}", wide,
                             step, dilation, pad)}});
    check(problem, drawTiling(problem, [](auto tile, auto) { return tile.getLhs() == Im2col; }),
          {str(images) + "x9x12x64", "$Nx$K", reads});
  }
}

TEST_F(WarpgroupTest, LargeProductsArePersistentAndDeepOnesSplit) {
  plan::ContractionAttr large = rankTilings(makeProblem(4096, 4096, 4096), card).front().schedule;
  ASSERT_TRUE(large.getWarpgroups());
  EXPECT_EQ(large.getTileM() * large.getTileN(), 128 * 256);
  EXPECT_TRUE(large.getWarpgroups().getPersistent());
  EXPECT_EQ(large.getWarpgroups().getMulticast(), 2);
  plan::ContractionAttr deep = rankTilings(makeProblem(49, 512, 4608), card).front().schedule;
  ASSERT_TRUE(deep.getWarpgroups());
  EXPECT_TRUE(deep.getWarpgroups().getSumsInCluster());
}

} // namespace
} // namespace weft::test

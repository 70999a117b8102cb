#include "test/unit/Codegen/ProductTest.h"

namespace weft::test {
namespace {

using enum plan::OperandPath;

class ContractionTest : public ProductTest {
protected:
  /// Every pair of paths, with random ragged sizes and any legal tiling.
  void checkEveryPath(llvm::StringRef typeName) {
    mlir::Type type = getType(typeName);
    int64_t perChunk = 16 / plan::getElementBytes(type);
    auto draw = [&](bool isCopiedAlong) {
      int64_t extent = 1 + random() % pick({8, 70, 150});
      return isCopiedAlong ? llvm::alignTo(extent, perChunk) : extent;
    };
    for (plan::OperandPath lhs : {AlongK, AlongMN, Computed}) {
      for (plan::OperandPath rhs : {AlongK, AlongMN, Computed}) {
        if (type.isTF32() && (lhs == AlongMN || rhs == AlongMN))
          continue;
        ContractionProblem problem{
            .batch = pick({1, 2}), .operandType = type, .lhs = lhs, .rhs = rhs};
        problem.vector = pick({1, 2, 4, 8});
        problem.m = draw(lhs == AlongMN);
        problem.n = llvm::alignTo(draw(rhs == AlongMN), problem.vector);
        problem.k = draw(lhs == AlongK || rhs == AlongK) + pick({0, 64, 192});
        auto tilings = rankTilings(problem, *target);
        auto hasKLast = [&](plan::OperandPath path) {
          return path == Computed ? pick({false, true}) : path == AlongK;
        };
        bool lhsHasKLast = hasKLast(lhs), rhsHasKLast = hasKLast(rhs);
        check(problem, tilings[random() % tilings.size()], getMatrices(lhsHasKLast, rhsHasKLast));
      }
    }
  }
};

TEST_F(ContractionTest, F16TakesEveryPath) { checkEveryPath("f16"); }
TEST_F(ContractionTest, TF32TakesEveryPath) { checkEveryPath("tf32"); }
TEST_F(ContractionTest, F32TakesEveryPath) { checkEveryPath("f32"); }

TEST_F(ContractionTest, LargestTilesDoNotSpill) {
  ContractionProblem problem{1, 136, 256, 200, getType("bf16"), AlongK, AlongMN, 8};
  check(problem, findTiling(problem, [](auto s) { return s.getTileM() * s.getTileN() == 32768; }),
        getMatrices(true, false));
  problem = {1, 136, 128, 72, getType("f32"), AlongK, AlongK, 4};
  check(problem, findTiling(problem, [](auto s) { return s.getTileM() * s.getTileN() == 16384; }),
        getMatrices(true, true));
}

TEST_F(ContractionTest, SplitsAnUnevenNumberOfSteps) {
  ContractionProblem problem{1, 1, 40, 328, getType("f16"), AlongK, AlongK, 8};
  check(problem,
        findTiling(problem, [](auto s) { return s.getSplitK() == 4 && s.getTileK() == 32; }),
        getMatrices(true, true));
}

TEST_F(ContractionTest, FewBlocksWalkManyTiles) {
  // Eleven rows of tiles make one full band and a short one.
  ContractionProblem problem{2, 170, 40, 160, getType("f16"), AlongK, AlongK, 4};
  ContractionTiling tiling = findTiling(problem, [](auto s) {
    return s.getTileM() == 16 && s.getTileN() == 16 && s.getSplitK() == 2 && s.getSlots() == 3;
  });
  tiling.blocks = 5;
  check(problem, tiling, getMatrices(true, true));
}

TEST_F(ContractionTest, ConvolvesWithPaddingAndStride) {
  // Two 13 by 13 images, a 3 by 3 window, stride 2: 7 by 7 outputs.
  auto getWindows = [](int64_t channels) {
    return Operands{"2x13x13x" + str(channels), "$Nx$K",
                    fill(R"(%a = te.read %lhs[d1 floordiv 49, $h, $w, d3 mod $C]
                                if [$h, 12 - ($h), $w, 12 - ($w)] else %zero : $Lhs
                            %b = te.read %rhs[d2, d3] : $Rhs)",
                         {{"h", "((d1 floordiv 7) mod 7) * 2 + (d3 floordiv $C) floordiv 3 - 1"},
                          {"w", "(d1 mod 7) * 2 + (d3 floordiv $C) mod 3 - 1"},
                          {"C", str(channels)}})};
  };
  ContractionProblem problem{1, 98, 24, 9 * 24, getType("f16"), AlongK, AlongK, 8};
  check(problem, rankTilings(problem, *target).front(), getWindows(24));
  problem = {1, 98, 24, 9 * 3, getType("f16"), Computed, Computed, 8};
  check(problem, rankTilings(problem, *target).front(), getWindows(3));
}

TEST_F(ContractionTest, GathersRowsAndMultipliesByAWeight) {
  ContractionProblem problem{1, 21, 16, 72, getType("f16"), AlongK, AlongMN, 8};
  check(problem, rankTilings(problem, *target).front(),
        {"8x$K", "1",
         R"(%id = te.read %ids[d1] : memref<$Mxi64>
            %row = te.bound %id below 8
            %a = te.read %lhs[s0, d3] at(%row) : $Lhs
            %b = te.read %weight[d3, d2] : memref<$Kx$Nxf16>)",
         R"(%ids = plan.input 3 : memref<$Mxi64>
            %contents = te.compute [d0 = $K, d1 = $N] : tensor<$Kx$Nxf16> {
              %i = te.index [(d0 * 5 + d1 * 3) mod 7 - 3]
              %f = arith.sitofp %i : i64 to f16
              te.yield %f : f16
            }
            %weight = plan.weight %contents : memref<$Kx$Nxf16>)"});
}

TEST_F(ContractionTest, DeepProductsSplitAndLargeOnesTakeLargeTiles) {
  for (const Target &card : getTargets()) {
    auto choose = [&](int64_t m, int64_t n, int64_t k) {
      ContractionProblem problem{1, m, n, k, getType("f16"), AlongK, AlongK, 8};
      return rankTilings(problem, card).front();
    };
    EXPECT_GT(choose(49, 512, 4608).schedule.getSplitK(), 1) << card.name.str();
    ContractionTiling large = choose(4096, 4096, 4096);
    EXPECT_GE(large.schedule.getTileM() * large.schedule.getTileN(), 128 * 128) << card.name.str();
    EXPECT_EQ(large.schedule.getSplitK(), 1);
    EXPECT_LE(large.sharedBytes, card.sharedBytesPerBlock);
  }
}

} // namespace
} // namespace weft::test

#include "test/unit/Codegen/Harness.h"
#include "weft/Planning/ContractionModel.h"

#include "mlir/AsmParser/AsmParser.h"

namespace weft::test {
namespace {

using enum plan::OperandPath;

constexpr const char *kProgram = R"(plan.program {
  $buffers
  %bias = plan.input 2 : memref<$Nxf32>
  %y = plan.output 0 : memref<$Bx$Mx$Nxf32>
  %z = plan.output 1 : memref<$Bx$Nx$Mxi1>
  $extra
  $split_buffers
  plan.kernel @k blocks $blocks threads $threads shared $shared {
    plan.stage as $schedule $split_operands {
      %sums = te.compute [d0 = $B, d1 = $M, d2 = $N] reduce add [d3 = $K] : tensor<$Bx$Mx$Nxf32> {
        %zero = arith.constant 0.0 : $stored
        $reads
        $product
        te.yield %p : f32
      }
      %out, %odd = te.compute [d0 = $B, d1 = $M, d2 = $N] : tensor<$Bx$Mx$Nxf32>, tensor<$Bx$Mx$Nxi1> {
        %s = te.read %sums[d0, d1, d2] : tensor<$Bx$Mx$Nxf32>
        %b = te.read %bias[d2] : memref<$Nxf32>
        %t = arith.addf %s, %b : f32
        %i = te.index [(d1 + d2) mod 2]
        %o = arith.trunci %i : i64 to i1
        te.yield %t, %o : f32, i1
      }
      plan.store %out to %y[d0, d1, d2] : tensor<$Bx$Mx$Nxf32>, memref<$Bx$Mx$Nxf32>
      plan.store %odd to %z[d0, d2, d1] : tensor<$Bx$Mx$Nxi1>, memref<$Bx$Nx$Mxi1>
    }
  }
})";

/// The types of inputs 0 and 1, and the ops that read %a and %b from %lhs and %rhs.
struct Operands {
  std::string lhsShape, rhsShape, reads, extra;
};

class ContractionTest : public KernelTest {
protected:
  mlir::Type getType(llvm::StringRef name) { return mlir::parseType(name, &context); }

  static std::string getProduct(mlir::Type type) {
    if (type.isF32())
      return "%p = arith.mulf %a, %b : f32";
    std::string text = type.isTF32() ? R"(%na = arith.truncf %a : f32 to tf32
                                          %nb = arith.truncf %b : f32 to tf32
                                          %wa = arith.extf %na : tf32 to f32
                                          %wb = arith.extf %nb : tf32 to f32)"
                                     : R"(%wa = arith.extf %a : $stored to f32
                                          %wb = arith.extf %b : $stored to f32)";
    return text + "\n%p = arith.mulf %wa, %wb : f32";
  }

  Outcome check(const ContractionProblem &problem, const ContractionTiling &tiling,
                const Operands &operands) {
    SCOPED_TRACE(llvm::formatv("{0}x{1}x{2}x{3} {4} {5} {6} {7}", problem.batch, problem.m,
                               problem.n, problem.k, problem.operandType, tiling.schedule,
                               operands.lhsShape, operands.rhsShape)
                     .str());
    bool splits = tiling.partialElements > 0;
    std::string program = fill(
        kProgram, {{"buffers", "%lhs = plan.input 0 : $Lhs\n%rhs = plan.input 1 : $Rhs"},
                   {"split_buffers", splits ? "%partials = plan.temporary : $partials\n"
                                              "%counters = plan.temporary zeroed : $counters"
                                            : ""},
                   {"split_operands",
                    splits ? "partials %partials : $partials counters %counters : $counters" : ""},
                   {"partials", "memref<" + str(tiling.partialElements) + "xf32>"},
                   {"counters", "memref<" + str(tiling.counterElements) + "xi32>"},
                   {"extra", operands.extra},
                   {"reads", operands.reads},
                   {"product", getProduct(problem.operandType)},
                   {"Lhs", "memref<" + operands.lhsShape + "x$stored>"},
                   {"Rhs", "memref<" + operands.rhsShape + "x$stored>"},
                   {"stored", problem.operandType.isTF32() ? "f32" : str(problem.operandType)},
                   {"blocks", str(tiling.blocks)},
                   {"threads", str(tiling.threads)},
                   {"shared", str(tiling.sharedBytes)},
                   {"schedule", str(tiling.schedule)},
                   {"B", str(problem.batch)},
                   {"M", str(problem.m)},
                   {"N", str(problem.n)},
                   {"K", str(problem.k)}});
    Outcome outcome = run(program);
    // Operands that were cut to tf32, rather than rounded, would be off by about 1e-3.
    expectClose(outcome, 2e-5);
    EXPECT_EQ(outcome.stats.tensor_core_flops == 0, problem.operandType.isF32());
    return outcome;
  }

  /// Plain matrices, each with K last or first.
  static Operands getMatrices(bool lhsHasKLast, bool rhsHasKLast) {
    return {lhsHasKLast ? "$Bx$Mx$K" : "$Bx$Kx$M", rhsHasKLast ? "$Bx$Nx$K" : "$Bx$Kx$N",
            fill("%a = te.read %lhs[d0, $left] : $Lhs\n%b = te.read %rhs[d0, $right] : $Rhs",
                 {{"left", lhsHasKLast ? "d1, d3" : "d3, d1"},
                  {"right", rhsHasKLast ? "d2, d3" : "d3, d2"}})};
  }

  ContractionTiling findTiling(const ContractionProblem &problem,
                               llvm::function_ref<bool(plan::ContractionAttr)> isWanted) {
    for (const ContractionTiling &tiling : rankTilings(problem, *target))
      if (isWanted(tiling.schedule))
        return tiling;
    throw std::runtime_error("there is no such tiling");
  }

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
  target = findTarget("sm_90");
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

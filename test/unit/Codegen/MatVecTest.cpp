#include "test/unit/Codegen/Harness.h"
#include "weft/Planning/MatVecModel.h"

#include "mlir/AsmParser/AsmParser.h"

namespace weft::test {
namespace {

using enum plan::OperandPath;

/// Multiplies `$x` by `$w`, adds a bias, and stores to `$y`.
constexpr const char *kStage = R"(
  plan.stage as $schedule $placement {
    %sums = te.compute [d0 = $B, d1 = $M, d2 = $N] reduce add [d3 = $K] : tensor<$Bx$Mx$Nxf32> {
      $lhs
      $rhs
      %p = arith.mulf %a, %b : f32
      te.yield %p : f32
    }
    %out = te.compute [d0 = $B, d1 = $M, d2 = $N] : tensor<$Bx$Mx$Nxf32> {
      %s = te.read %sums[d0, d1, d2] : tensor<$Bx$Mx$Nxf32>
      %b = te.read %bias[d2] : memref<$Nxf32>
      %t = arith.addf %s, %b : f32
      te.yield %t : f32
    }
    plan.store %out to $y[d0, d1, d2] : tensor<$Bx$Mx$Nxf32>, memref<$Bx$Mx$Nxf32>
  })";

class MatVecTest : public KernelTest {
protected:
  mlir::Type getType(llvm::StringRef name) { return mlir::parseType(name, &context); }

  /// Defines `name` as the f32 value of `read`, which is of `type`.
  static std::string widen(const std::string &name, const std::string &read, mlir::Type type) {
    return fill(type.isF32() ? "$name = te.read $read"
                             : "$name_ = te.read $read\n$name = arith.extf $name_ : $type to f32",
                {{"name", name}, {"read", read}, {"type", str(type)}});
  }

  static std::string fillSizes(const std::string &text, const MatVecProblem &problem) {
    return fill(text, {{"B", str(problem.batch)},
                       {"M", str(problem.m)},
                       {"N", str(problem.n)},
                       {"K", str(problem.k)}});
  }

  Outcome check(const MatVecProblem &problem, const MatVecTiling &tiling, bool hasKLast) {
    std::string lhs = "memref<$Bx$Mx$Kx" + str(problem.lhsType) + ">";
    std::string rhs =
        (hasKLast ? "memref<$Bx$Nx$Kx" : "memref<$Bx$Kx$Nx") + str(problem.rhsType) + ">";
    SCOPED_TRACE(fillSizes(lhs + " " + rhs + " " + str(tiling.schedule), problem));
    std::string program = fill(
        R"(plan.program {
          %x = plan.input 0 : $Lhs
          %w = plan.input 1 : $Rhs
          %bias = plan.input 2 : memref<$Nxf32>
          %y = plan.output 0 : memref<$Bx$Mx$Nxf32>
          plan.kernel @k blocks $blocks threads $threads shared $shared { $stage }
        })",
        {{"stage", kStage},
         {"lhs", widen("%a", "%x[d0, d1, d3] : $Lhs", problem.lhsType)},
         {"rhs", widen("%b", hasKLast ? "%w[d0, d2, d3] : $Rhs" : "%w[d0, d3, d2] : $Rhs",
                       problem.rhsType)},
         {"Lhs", lhs},
         {"Rhs", rhs},
         {"y", "%y"},
         {"placement", ""},
         {"schedule", str(tiling.schedule)},
         {"blocks", str(tiling.blocks)},
         {"threads", str(tiling.threads)},
         {"shared", str(tiling.sharedBytes)}});
    Outcome outcome = run(fillSizes(program, problem));
    expectClose(outcome, 2e-5);
    return outcome;
  }
};

TEST_F(MatVecTest, TakesEveryPathWithAnyTiling) {
  for (plan::OperandPath rhs : {AlongK, AlongMN, Computed}) {
    for (auto [lhsType, rhsType] : {std::pair("f32", "f32"), std::pair("f32", "f16"),
                                    std::pair("bf16", "bf16"), std::pair("f16", "f32")}) {
      MatVecProblem problem{.batch = pick({1, 3}),
                            .m = pick({1, 1, 2, 3, 5, 8}),
                            .lhsType = getType(lhsType),
                            .rhsType = getType(rhsType),
                            .lhs = pick({AlongK, Computed}),
                            .rhs = rhs};
      auto draw = [&](int most, bool isCopiedAlong) {
        return llvm::alignTo(1 + random() % pick({12, most}), isCopiedAlong ? 8 : 1);
      };
      problem.n = draw(150, rhs == AlongMN);
      problem.k = draw(600, problem.lhs == AlongK || rhs == AlongK);
      auto tilings = rankTilings(problem, *target);
      bool hasKLast = rhs == Computed ? pick({false, true}) : rhs == AlongK;
      check(problem, tilings[random() % tilings.size()], hasKLast);
    }
  }
}

TEST_F(MatVecTest, ReadsTheMatrixOnceForAllRows) {
  MatVecProblem problem{1, 4, 256, 512, getType("f32"), getType("f16"), AlongK, AlongK};
  MatVecTiling tiling = rankTilings(problem, *target).front();
  // Each block reads the rows, and the thread of each cell in its scratch space a bias.
  uint64_t matrix = 256 * 512 * 2, perBlock = 4 * 512 * 4;
  uint64_t bytes = check(problem, tiling, /*hasKLast=*/true).stats.global_read_bytes;
  EXPECT_GE(bytes, matrix + tiling.blocks * perBlock);
  EXPECT_LE(bytes, matrix + tiling.blocks * (perBlock + tiling.threads * 4));
}

TEST_F(MatVecTest, RequestsWeightsBeforeEveryKindOfJoin) {
  target = findTarget("sm_90");
  MatVecProblem problem{.batch = 3, .m = 2, .n = 44, .k = 44};
  std::string outputs, stages;
  int count = 0;
  for (const char *join : {"none, slabs = 3, by_team = true", "team, slabs = 3, by_team = true",
                           "slab, slabs = 3, first = 5", "grid"}) {
    outputs += fill("%x$next = plan.output $port : memref<$Bx$Mx$Nxf32>\n",
                    {{"next", str(count + 1)}, {"port", str(count)}});
    stages += fill(
        kStage,
        {{"schedule", "#plan.matvec<tile_n = 8, tile_k = 16, warps = 4, slots = 2, lhs = along_k, "
                      "rhs = along_k>"},
         {"placement", std::string("on #plan.placement<join = ") + join + ">"},
         {"lhs", "%a = te.read %x" + str(count) + "[d0, d1, d3] : memref<$Bx$Mx$Kxf32>"},
         {"rhs", "%b = te.read %w[d0, d2, d3] : memref<$Bx$Nx$Kxf32>"},
         {"y", "%x" + str(count + 1)}});
    ++count;
  }
  std::string program = fill(R"(plan.program {
      %x0 = plan.input 0 : memref<$Bx$Mx$Kxf32>
      %bias = plan.input 1 : memref<$Nxf32>
      %contents = te.compute [d0 = $B, d1 = $N, d2 = $K] : tensor<$Bx$Nx$Kxf32> {
        %i = te.index [(d0 + d1 * 5 + d2 * 3) mod 13 - 6]
        %f = arith.sitofp %i : i64 to f32
        %scale = arith.constant 0.03125 : f32
        %v = arith.mulf %f, %scale : f32
        te.yield %v : f32
      }
      %w = plan.weight %contents : memref<$Bx$Nx$Kxf32>
      %epochs = plan.temporary zeroed : memref<32xi32>
      $outputs
      plan.kernel @k blocks 16 threads 128 shared 2048 cluster 8 epochs %epochs : memref<32xi32> {
        $stages
      }
    })",
                             {{"outputs", outputs}, {"stages", stages}});
  expectClose(run(fillSizes(program, problem)), 1e-4);
}

} // namespace
} // namespace weft::test

// Runs one product, with a bias and two stores, under any tiling.
#pragma once

#include "mlir/AsmParser/AsmParser.h"
#include "test/unit/Codegen/Harness.h"
#include "weft/Planning/ContractionModel.h"

namespace weft::test {

inline constexpr const char *kProductProgram = R"(plan.program {
  $buffers
  %bias = plan.input 2 : memref<$Nxf32>
  %y = plan.output 0 : memref<$Bx$Mx$Nxf32>
  %z = plan.output 1 : memref<$Bx$Nx$Mxi1>
  $extra
  $split_buffers
  plan.kernel @k blocks $blocks threads $threads shared $shared cluster $cluster {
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

class ProductTest : public KernelTest {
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
    std::string program =
        fill(kProductProgram,
             {{"buffers", "%lhs = plan.input 0 : $Lhs\n%rhs = plan.input 1 : $Rhs"},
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
              {"cluster", str(tiling.cluster)},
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
};

} // namespace weft::test

// --hold-on-chip must keep every element apart, wherever the slab lies in a buffer's layout.

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/DebugStringHelper.h"
#include "test/unit/Codegen/Harness.h"
#include "weft/Planning/Passes.h"
#include "weft/Reference/Interpreter.h"
#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;

namespace weft::test {
namespace {

/// Reverses each slab on its way through `%t`.
constexpr const char *kChain = R"(plan.program {
  %in = plan.input 0 : memref<$pointsxf32>
  %out = plan.output 0 : memref<$pointsxf32>
  %t = plan.temporary : $buffer
  plan.kernel @k blocks $teams threads 128 shared 0 {
    plan.stage as #plan.points<threads = 128, vector = 2> on #plan.placement<join = none, $placed> {
      %y = te.compute [d0 = $points] : tensor<$pointsxf32> {
        %v = te.read %in[d0] : memref<$pointsxf32>
        te.yield %v : f32
      }
      plan.store %y to %t[$stored] : tensor<$pointsxf32>, $buffer
    }
    plan.stage as #plan.points<threads = 128, vector = 1> on #plan.placement<join = team, $placed> {
      %y = te.compute [d0 = $points] : tensor<$pointsxf32> {
        %v = te.read %t[$read] : $buffer
        te.yield %v : f32
      }
      plan.store %y to %out[d0] : tensor<$pointsxf32>, memref<$pointsxf32>
    }
  }
})";

class HoldOnChipTest : public KernelTest {};

TEST_F(HoldOnChipTest, KeepsValuesWhereverTheSlabLies) {
  constexpr int kCases = 60, kEmulated = 3;
  for (int trial = 0; trial < kCases; ++trial) {
    // An address has six digits. Two make the slab, and the buffer's axes end after any of them.
    std::array<int, 7> units = {1, 2};
    for (size_t digit = 2; digit < units.size(); ++digit)
      units[digit] = units[digit - 1] * pick({1, 2, 3});
    int at = pick({1, 2, 3, 4}), unit = units[at], slabs = units[at + 2] / unit;
    int points = units.back(), perSlab = points / slabs;
    std::vector<std::pair<int, int>> axes;
    for (int digit = 1, stride = 1; digit <= 6; ++digit)
      if (digit == 6 || random() % 2) {
        axes.emplace_back(units[digit] / stride, stride);
        stride = units[digit];
      }
    std::ranges::shuffle(axes, random);

    auto join = [&](StringRef separator, auto print) {
      return llvm::join(llvm::map_range(axes, print), separator);
    };
    auto getIndices = [&](const std::string &position) {
      std::string address =
          llvm::formatv("(({0}) floordiv {1} * {2} + d0 floordiv {3} * {1} + ({0}) mod {1})",
                        position, unit, unit * slabs, perSlab);
      return join(", ", [&](auto axis) {
        return address + " floordiv " + str(axis.second) + " mod " + str(axis.first);
      });
    };
    std::string forwards = "d0 mod " + str(perSlab);
    std::string text = fill(
        kChain, {{"points", str(points)},
                 {"teams", str(pick({1, 2, 5}))},
                 {"placed", "slabs = " + str(slabs) + ", by_team = true, first = " + str(trial)},
                 {"stored", getIndices(forwards)},
                 {"read", getIndices(str(perSlab - 1) + " - " + forwards)},
                 {"buffer", "memref<" + join("x", [](auto axis) { return str(axis.first); }) +
                                "xf32, strided<[" +
                                join(", ", [](auto axis) { return str(axis.second); }) + "]>>"}});
    SCOPED_TRACE(text);

    OwningOpRef<Operation *> parsed = parseSourceString(text, &context);
    ASSERT_TRUE(parsed);
    auto program = cast<plan::ProgramOp>(*parsed);
    auto passes = PassManager::on<plan::ProgramOp>(&context);
    passes.addPass(createHoldOnChip());
    ASSERT_TRUE(succeeded(passes.run(program)));
    ASSERT_FALSE(program.getOps<plan::LocalOp>().empty());

    std::vector<double> counting(points), reversed(points);
    std::iota(counting.begin(), counting.end(), 0);
    for (int point = 0; point < points; ++point)
      reversed[point] = point + perSlab - 1 - 2 * (point % perSlab);
    HostTensor input = makeTensor("tensor<" + str(points) + "xf32>", counting);
    EXPECT_EQ(llvm::cantFail(runProgram(program, input)).front().toDoubles(), reversed);
    if (trial < kEmulated)
      expectClose(run(debugString(**parsed), {input}), 0);
  }
}

} // namespace
} // namespace weft::test

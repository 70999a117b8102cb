// A box, walked as TMA walks it, must hold just what the read gives.

#include "weft/Analysis/Box.h"

#include "mlir/Parser/Parser.h"
#include "weft/Analysis/Access.h"
#include "weft/Analysis/Parts.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>
#include <random>

using namespace mlir;
using namespace weft;

namespace {

constexpr int64_t kZero = -1;

class BoxTest : public testing::Test {
protected:
  BoxTest() : random(GTEST_FLAG_GET(random_seed)) { context.loadDialect<plan::PlanDialect>(); }

  /// `read` has the indices and any guard, over the domain [batch, M, 1] and [K].
  std::optional<Box> find(int64_t batch, int64_t m, int64_t k, const std::string &shape,
                          const std::string &read) {
    text = llvm::formatv(R"(plan.program {{
      %x = plan.input 0 : memref<{3}xf16>
      plan.stage {{
        %y = te.compute [d0 = {0}, d1 = {1}, d2 = 1] reduce add [d3 = {2}] : tensor<{0}x{1}x1xf16> {{
          %zero = arith.constant 0.0 : f16
          %a = te.read %x{4} : memref<{3}xf16>
          te.yield %a : f16
        }
      }
    })",
                         batch, m, k, shape, read);
    program = parseSourceString(text, &context);
    if (!program)
      throw std::runtime_error(text);
    program->walk([&](te::ReadOp found) { op = found; });
    return Box::find(op, 1);
  }

  /// The offset of the element `down` rows and `along` of K into the box that starts at the point.
  int64_t walk(const Box &box, std::array<int64_t, 3> start, int64_t down, int64_t along) {
    auto [batch, row, k] = start;
    auto at = llvm::map_to_vector(
        box.coordinates, [&](AffineExpr expr) { return evaluateAt(expr, {batch, row, 0, k}); });
    bool isAlongK = box.limits.path != plan::OperandPath::BoxAlongMN;
    at[0] += isAlongK ? along : down;
    if (box.taps.empty())
      at[box.linesAxis] += isAlongK ? down : along;
    for (int64_t left = box.taps.empty() ? 0 : down; left > 0; --left) {
      size_t axis = 0;
      for (; axis < box.steps.size(); ++axis) {
        at[axis + 1] += box.steps[axis];
        if (at[axis + 1] < box.extents[axis + 1] + box.upperCorner[axis])
          break;
        at[axis + 1] = box.lowerCorner[axis];
      }
      at.back() += axis == box.steps.size() ? 1 : 0;
    }
    for (auto [axis, tap] : llvm::enumerate(box.taps))
      at[axis + 1] += evaluateAt(tap, {batch, row, 0, k});

    int64_t offset = box.offset;
    for (auto [index, extent, stride] : llvm::zip_equal(at, box.extents, box.strides)) {
      if (index < 0 || index >= extent)
        return kZero;
      offset += index * stride;
    }
    return offset;
  }

  /// Tries random elements of tiles of 16 by 8.
  void expectHoldsTheRead(const Box &box) {
    ASSERT_TRUE(box.limits.admits(16, 8)) << text;
    Access access(op);
    for (int trial = 0; trial < 40; ++trial) {
      int64_t batch = random() % access.domain[0], row = random() % access.domain[1];
      int64_t k = random() % access.domain[3];
      bool isRead = llvm::all_of(access.guard, [&](AffineExpr condition) {
        return evaluateAt(condition, {batch, row, 0, k}) >= 0;
      });
      ASSERT_EQ(walk(box, {batch, row / 16 * 16, k / 8 * 8}, row % 16, k % 8),
                isRead ? evaluateAt(access.offset, {batch, row, 0, k}) : kZero)
          << batch << ", " << row << ", " << k << " of " << text;
    }
  }

  int64_t draw(int64_t least, int64_t most) { return least + random() % (most - least + 1); }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::mt19937 random;
  std::string text;
  OwningOpRef<Operation *> program;
  te::ReadOp op;
};

TEST_F(BoxTest, FindsTheImageOfAnyConvolution) {
  for (int trial = 0; trial < 200 && !HasFailure(); ++trial) {
    int64_t groups = draw(1, 3), channels = 8 * draw(1, 2), images = draw(1, 3);
    int64_t rows = 1, k = channels;
    SmallVector<std::string> shape = {std::to_string(groups * channels)}, guard = {"0"};
    SmallVector<std::string> indices = {llvm::formatv("d0 * {0} + d3 mod {0}", channels)};
    for (int64_t axes = draw(1, 3); axes > 0; --axes) {
      int64_t step = draw(1, 3), dilation = draw(1, 2), taps = draw(1, 3), windows = draw(2, 5);
      int64_t before = draw(0, 2), after = draw(-1, 2);
      int64_t pixels =
          std::max<int64_t>((windows - 1) * step + (taps - 1) * dilation + 1 - before - after, 2);
      std::string index = llvm::formatv(
          "((d1 floordiv {0}) mod {1}) * {2} + ((d3 floordiv {3}) mod {4}) * {5} - {6}", rows,
          windows, step, k, taps, dilation, before);
      shape.push_back(std::to_string(pixels));
      indices.push_back(index);
      guard.append({index, llvm::formatv("{0} - ({1})", pixels - 1, index)});
      rows *= windows;
      k *= taps;
    }
    shape.push_back(std::to_string(images));
    indices.push_back("d1 floordiv " + std::to_string(rows));
    std::optional<Box> box =
        find(groups, images * rows, k, llvm::join(llvm::reverse(shape), "x"),
             llvm::formatv("[{0}] if [{1}] else %zero", llvm::join(llvm::reverse(indices), ", "),
                           llvm::join(guard, ", ")));
    ASSERT_TRUE(box) << text;
    expectHoldsTheRead(*box);
  }
}

TEST_F(BoxTest, FindsHeadsBothWays) {
  std::optional<Box> keys = find(3, 40, 16, "40x144", "[d1, 48 + d0 * 16 + d3]");
  ASSERT_TRUE(keys);
  EXPECT_EQ(keys->limits.path, plan::OperandPath::BoxAlongK);
  expectHoldsTheRead(*keys);
  // Each pair of heads shares its values.
  std::optional<Box> values = find(6, 16, 40, "40x48", "[d3, (d0 floordiv 2) * 16 + d1]");
  ASSERT_TRUE(values);
  EXPECT_EQ(values->limits.path, plan::OperandPath::BoxAlongMN);
  expectHoldsTheRead(*values);
}

TEST_F(BoxTest, LimitsTilesToRowsThatLieEvenly) {
  std::optional<Box> box = find(1, 96, 8, "32x3x8", "[d1 mod 32, d1 floordiv 32, d3]");
  ASSERT_TRUE(box);
  EXPECT_FALSE(box->limits.admits(64, 8));
  expectHoldsTheRead(*box);
}

TEST_F(BoxTest, RefusesWhatTMACannotCopy) {
  EXPECT_FALSE(find(1, 32, 12, "32x12", "[d1, d3]")) << "rows of 24 bytes";
  EXPECT_FALSE(find(1, 32, 16, "32x24", "[d1, d3 + 4]")) << "a start at 8 bytes";
  EXPECT_FALSE(find(1, 32, 16, "32x32", "[d1, d3 * 2]")) << "no contiguous axis";
  EXPECT_FALSE(find(1, 32, 16, "32x16", "[31 - d1, d3]")) << "a reversal";
  EXPECT_FALSE(find(1, 32, 16, "32x16", "[(d1 + 3) mod 32, d3]")) << "a roll";
  EXPECT_FALSE(find(1, 32, 16, "32x16", "[d1, d3] if [d1 - 2] else %zero"))
      << "a mask in the image";
  EXPECT_FALSE(find(1, 32, 16, "32x16", "[d1, d3] if [d1 - d3] else %zero")) << "a triangle";
  EXPECT_FALSE(find(1, 4, 8, "40x8", "[d1 * 9 - 1, d3] if [d1 - 1] else %zero")) << "a long step";
}

} // namespace

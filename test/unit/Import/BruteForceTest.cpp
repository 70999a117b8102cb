// Operators whose expansions are least like their definitions, against those definitions. The sizes
// reach past each one at which the method changes.

#include "Fixture.h"

#include "mlir/Pass/PassManager.h"
#include "weft/Lowering/WidenIntermediates.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>
#include <random>

namespace weft {
namespace {

using llvm::formatv;

class BruteForceTest : public ImportFixture, public testing::WithParamInterface<int> {
protected:
  int draw(int least, int most) { return least + static_cast<int>(random() % (most - least + 1)); }
  int drawLength() { return std::array{1, 5, 128, 129, 257, 700, 4100}[GetParam() % 7]; }

  Values drawValues(size_t count, int least, int most) {
    Values values(count);
    std::ranges::generate(values, [&] { return draw(least, most); });
    return values;
  }

  Values runGraph(const std::string &graph, const std::vector<Values> &inputs) {
    return run(*take(take(parse(graph)).import(context)).module, inputs);
  }

  static std::string formatIntegers(const Values &values) {
    return formatv("{0}", llvm::map_range(values, [](double value) { return int64_t(value); }));
  }

  std::mt19937 random{static_cast<unsigned>(GetParam())};
};

TEST_P(BruteForceTest, TopKIsAStableSort) {
  int length = drawLength(), k = draw(1, length), isLargest = draw(0, 1);
  Values x = drawValues(length, -40, 40), order(length);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t at) { return isLargest ? -x[at] : x[at]; });
  order.resize(k);
  EXPECT_EQ(
      runGraph(
          formatv(
              "(float[{0}] x) => (y) <int64[1] k = {{{1}}> {{ v, y = TopK<largest = {2}>(x, k) }",
              length, k, isLargest),
          {x}),
      order);
}

TEST_P(BruteForceTest, CumSumIsARunningSum) {
  int length = drawLength(), isExclusive = draw(0, 1), isReversed = draw(0, 1);
  Values x = drawValues(length, -9, 9), sums(length);
  double sum = 0;
  for (int step : llvm::seq(length)) {
    int at = isReversed ? length - 1 - step : step;
    sum += x[at];
    sums[at] = isExclusive ? sum - x[at] : sum;
  }
  EXPECT_EQ(runGraph(formatv("(int32[{0}] x) => (y) <int64 a = {{0}> {{ y = CumSum<exclusive = "
                             "{1}, reverse = {2}>(x, a) }",
                             length, isExclusive, isReversed),
                     {x}),
            sums);
}

TEST_P(BruteForceTest, ScatterAppliesEachUpdateInTurn) {
  int rows = drawLength(), count = rows + draw(0, 300), kind = draw(0, 2), spread = draw(1, rows);
  Values x = drawValues(rows, -9, 9), indices = drawValues(count, -spread, spread - 1);
  Values updates = drawValues(count, -20, 20), y = x;
  for (auto [index, update] : llvm::zip_equal(indices, updates)) {
    double &element = y[(static_cast<int>(index) + rows) % rows];
    element = std::array{update, element + update, std::max(element, update)}[kind];
  }
  std::string body = formatv("{{ y = ScatterElements<reduction = \"{0}\">(x, i, u) }",
                             std::array{"none", "add", "max"}[kind]);
  EXPECT_EQ(
      runGraph(formatv("(float[{0}] x, float[{1}] u, int64[{1}] i) => (y) {2}", rows, count, body),
               {x, updates, indices}),
      y);
  EXPECT_EQ(runGraph(formatv("(float[{0}] x, float[{1}] u) => (y) <int64[{1}] i = {{{2}}> {3}",
                             rows, count, formatIntegers(indices), body),
                     {x, updates}),
            y);
}

TEST_P(BruteForceTest, ConvTransposeSpreadsEachInput) {
  int length = draw(4, 7), taps = draw(1, 5), stride = draw(1, 3), dilation = draw(1, 3);
  int span = (taps - 1) * dilation + 1, low = draw(0, span), extra = draw(0, stride - 1),
      high = draw(0, 2);
  Values x = drawValues(length, -9, 9), weights = drawValues(taps, -9, 9);
  Values full((length - 1) * stride + span + extra);
  for (int at : llvm::seq(length))
    for (int tap : llvm::seq(taps))
      full[at * stride + tap * dilation] += x[at] * weights[tap];
  EXPECT_EQ(
      runGraph(formatv("(float[1, 1, {0}] x, float[1, 1, {1}] w) => (y) {{ y = "
                       "ConvTranspose<strides = [{2}], "
                       "dilations = [{3}], pads = [{4}, {5}], output_padding = [{6}]>(x, w) }",
                       length, taps, stride, dilation, low, high, extra),
               {x, weights}),
      Values(full.begin() + low, full.end() - high));
}

TEST_P(BruteForceTest, IntegerProductsAreExactPastWhatF32Holds) {
  int depth = drawLength();
  Values x = drawValues(depth, 100, 127), weights = drawValues(depth, draw(0, 1) ? -128 : 100, 127);
  Values y = {std::inner_product(x.begin(), x.end(), weights.begin(), 0.0, std::plus(),
                                 [](double a, double w) { return (a + 128) * w; })};
  std::string body = "int8 z = {-128}> { y = MatMulInteger(x, w, z) }";
  EXPECT_EQ(
      runGraph(formatv("(int8[1, {0}] x, int8[{0}, 1] w) => (y) <{1}", depth, body), {x, weights}),
      y);
  EXPECT_EQ(runGraph(formatv("(int8[1, {0}] x) => (y) <int8[{0}, 1] w = {{{1}}, {2}", depth,
                             formatIntegers(weights), body),
                     {x}),
            y);
}

TEST_P(BruteForceTest, WideningAnF16ModelKeepsItNearTheExactResult) {
  std::string body = "t0 = Identity(x)";
  constexpr int kSteps = 12;
  for (int step : llvm::seq(kSteps)) {
    constexpr std::array kOps = {"Tanh(t{0})",      "Mean(t{0}, t{1})", "Mul(t{0}, t{1})",
                                 "Transpose(t{0})", "Softmax(t{0})",    "MatMul(t{0}, x)",
                                 "Sigmoid(t{0})"};
    body += formatv(" t{0} = {1}", step + 1,
                    formatv(false, kOps[draw(0, kOps.size() - 1)], step, draw(0, step)));
  }
  auto getGraph = [&](const char *type) -> std::string {
    return formatv("({0}[3, 3] x) => (t{1}, t{2}) {{ {3} }", type, kSteps, kSteps / 2, body);
  };
  Values x = drawValues(9, 1, 8);
  std::ranges::transform(x, x.begin(), [](double value) { return value / 8; });
  ImportedModel model = take(take(parse(getGraph("float16"))).import(context));
  mlir::PassManager pm(&context);
  pm.addNestedPass<mlir::func::FuncOp>(
      createWidenIntermediates({formatv("t{0}", draw(1, kSteps))}));
  ASSERT_TRUE(mlir::succeeded(pm.run(*model.module)));
  for (auto [found, exact] :
       llvm::zip_equal(run(*model.module, {x}), runGraph(getGraph("double"), {x})))
    EXPECT_NEAR(found, exact, 3e-3 * exact) << body;
}

INSTANTIATE_TEST_SUITE_P(, BruteForceTest, testing::Range(0, 28));

} // namespace
} // namespace weft

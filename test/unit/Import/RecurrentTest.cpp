// RNN, GRU and LSTM with seeded sizes and options, against their equations written as plain loops.

#include "Fixture.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>
#include <random>

using llvm::formatv;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

namespace weft {
namespace {

struct Layer {
  explicit Layer(unsigned seed) : random(seed) {
    x = fill(steps * batch * width);
    w = fill(directions * gates * size * width);
    r = fill(directions * gates * size * size);
    bias = fill(directions * 2 * gates * size);
    peepholes = fill(directions * 3 * size);
    for (int state = 0; state < states; ++state)
      initial.push_back(fill(directions * batch * size));
    lengths.resize(batch);
    std::ranges::generate(lengths, [&] { return draw(1, steps); });
  }

  std::string getGraph() const {
    auto shape = [&](int outer, int last) {
      return formatv("[{0},{1},{2}]", isBatchFirst ? batch : outer, isBatchFirst ? outer : batch,
                     last)
          .str();
    };
    std::string state = shape(directions, size);
    auto ifLSTM = [&](const std::string &text) { return gates == 4 ? text : ""; };
    std::string inputs = formatv("double{0} x, double[{1},{2},{3}] w, double[{1},{2},{4}] r, "
                                 "double[{1},{5}] b, int32[{6}] n, double{7} h",
                                 shape(steps, width), directions, gates * size, width, size,
                                 2 * gates * size, batch, state);
    std::string options = formatv(
        "hidden_size = {0}, layout = {1}, clip = 1.5, direction = \"{2}\"", size, int{isBatchFirst},
        directions == 2 ? "bidirectional"
        : isReversed    ? "reverse"
                        : "forward");
    if (gates > 1)
      options += formatv(", {0} = {1}", gates == 4 ? "input_forget" : "linear_before_reset",
                         int{isVariant});
    return "(" + inputs +
           ifLSTM(formatv(", double{0} c, double[{1},{2}] p", state, directions, 3 * size)) +
           ") => (double[?,?,?,?] y, double[?,?,?] hn" + ifLSTM(", double[?,?,?] cn") +
           ") { y, hn" + ifLSTM(", cn") + " = " +
           (gates == 1   ? "RNN"
            : gates == 3 ? "GRU"
                         : "LSTM") +
           "<" + options + ">(x, w, r, b, n, h" + ifLSTM(", c, p") + ") }";
  }

  std::vector<Values> getInputs() const {
    std::vector<Values> inputs = {x, w, r, bias, lengths};
    llvm::append_range(inputs, initial);
    if (gates == 4)
      inputs.push_back(peepholes);
    return inputs;
  }

  Values getOutputs() const {
    Values all(static_cast<size_t>(steps * directions * batch * size));
    std::vector<Values> last = initial;
    for (int d = 0; d < directions; ++d) {
      for (int b = 0; b < batch; ++b) {
        int at = (isBatchFirst ? b * directions + d : d * batch + b) * size, length = lengths[b];
        for (int taken = 0; taken < length; ++taken) {
          int t = (directions == 2 ? d == 1 : isReversed) ? length - 1 - taken : taken;
          int from = (isBatchFirst ? b * steps + t : t * batch + b) * width;
          int to =
              isBatchFirst ? (b * steps + t) * directions + d : (t * directions + d) * batch + b;
          step(d, &x[from], &last.front()[at], &last.back()[at]);
          std::copy_n(&last.front()[at], size, &all[static_cast<size_t>(to) * size]);
        }
      }
    }
    for (const Values &state : last)
      llvm::append_range(all, state);
    return all;
  }

  void step(int d, const double *input, double *hidden, double *cell) const {
    auto product = [&](const Values &weights, int half, int gate, int unit, const double *by,
                       int terms) {
      int row = (d * gates + gate) * size + unit;
      return std::inner_product(by, by + terms, &weights[static_cast<size_t>(row) * terms],
                                bias[((d * 2 + half) * gates + gate) * size + unit]);
    };
    auto ofInput = [&](int gate, int unit) { return product(w, 0, gate, unit, input, width); };
    auto ofState = [&](int gate, int unit, const Values &h) {
      return product(r, 1, gate, unit, h.data(), size);
    };
    auto tanh = [](double sum) { return std::tanh(std::clamp(sum, -1.5, 1.5)); };
    auto sigmoid = [](double sum) { return 1 / (1 + std::exp(-std::clamp(sum, -1.5, 1.5))); };
    Values before(hidden, hidden + size), reset = before;
    auto sum = [&](int gate, int unit) {
      return ofInput(gate, unit) + ofState(gate, unit, before);
    };

    for (int j = 0; gates == 3 && j < size; ++j)
      reset[j] *= sigmoid(sum(1, j));
    for (int j = 0; j < size; ++j) {
      auto open = [&](int gate) {
        return sigmoid(sum(gate, j) + peepholes[(d * 3 + gate) * size + j] * cell[j]);
      };
      if (gates == 1) {
        hidden[j] = tanh(sum(0, j));
      } else if (gates == 3) {
        double recalled =
            isVariant ? sigmoid(sum(1, j)) * ofState(2, j, before) : ofState(2, j, reset);
        hidden[j] = std::lerp(tanh(ofInput(2, j) + recalled), before[j], sigmoid(sum(0, j)));
      } else {
        cell[j] = (isVariant ? 1 - open(0) : open(2)) * cell[j] + open(0) * tanh(sum(3, j));
        hidden[j] = open(1) * std::tanh(cell[j]);
      }
    }
  }

  int draw(int min, int max) { return min + static_cast<int>(random() % (max - min + 1)); }
  Values fill(int count) {
    Values values(count);
    std::ranges::generate(values, [&] { return draw(-1000, 1000) / 1000.0; });
    return values;
  }

  std::mt19937 random;
  int gates = std::array{1, 3, 4}[draw(0, 2)], states = gates == 4 ? 2 : 1;
  int steps = draw(1, 5), batch = draw(1, 3), width = draw(1, 4), size = draw(1, 4);
  int directions = draw(1, 2);
  bool isReversed = draw(0, 1) != 0, isBatchFirst = draw(0, 1) != 0, isVariant = draw(0, 1) != 0;
  Values x, w, r, bias, peepholes, lengths;
  std::vector<Values> initial;
};

class RecurrentTest : public ImportFixture {
protected:
  Values run(const std::string &graph, const std::vector<Values> &inputs) {
    return ImportFixture::run(*take(take(parse(graph)).import(context)).module, inputs);
  }
  std::string refuse(const std::string &attributes, const std::string &weights = "1,2,1") {
    return getError(take(parse("(float[3,1,1] x, float[" + weights + "] w, float[1,2,2] r) => " +
                               "(float[?,?,?,?] y) { y = RNN<" + attributes + ">(x, w, r) }"))
                        .import(context));
  }
};

TEST_F(RecurrentTest, FollowsItsEquations) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Layer layer(seed);
    SCOPED_TRACE(layer.getGraph());
    EXPECT_THAT(run(layer.getGraph(), layer.getInputs()),
                Pointwise(DoubleNear(1e-12), layer.getOutputs()));
  }
}

TEST_F(RecurrentTest, GivesEachActivationItsOwnParameters) {
  // Forward, h = 2 (x + h) + 1. Backward, h = leaky(x + h) with a slope of 0.5.
  EXPECT_EQ(run(R"((float[2,1,1] x) => (float[2,2,1,1] y) <float[2,1,1] w = {1, 1}> {
                     y = RNN<hidden_size = 1, direction = "bidirectional",
                             activations = ["Affine", "LeakyRelu"],
                             activation_alpha = [2.0, 0.5], activation_beta = [1.0]>(x, w, w) })",
                {{1, -4}}),
            Values({3, -0.5, -1, -2}));
}

TEST_F(RecurrentTest, FaultsOnALengthOutsideTheSequence) {
  std::string graph = R"((float[2,1,1] x, int32[1] n) => (float[1,1,1] h) <float[1,1,1] w = {1}> {
                           y, h = RNN<hidden_size = 1, activations = ["Relu"]>(x, w, w, , n) })";
  EXPECT_EQ(run(graph, {{1, 2}, {2}}), Values({3}));
  EXPECT_EQ(run(graph, {{1, 2}, {0}}), Values({0}));
  EXPECT_THROW(run(graph, {{1, 2}, {3}}), std::runtime_error);
  EXPECT_THROW(run(graph, {{1, 2}, {-1}}), std::runtime_error);
}

TEST_F(RecurrentTest, NamesWhatIsWrong) {
  EXPECT_THAT(refuse("hidden_size = 3"),
              HasSubstr("hidden_size is 3, but R has the shape [1, 2, 2]"));
  EXPECT_THAT(refuse("hidden_size = 2", "1,2,5"),
              HasSubstr("W has the shape [1, 2, 5], not [1, 2, 1]"));
  EXPECT_THAT(refuse("activations = [\"Gelu\"]"),
              HasSubstr("\"Gelu\" is not one that ONNX defines"));
  EXPECT_THAT(refuse("activations = [\"Affine\"]"), HasSubstr("needs a value in activation_alpha"));
}

} // namespace
} // namespace weft

#include "RandomRecurrence.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <random>

using llvm::formatv;

namespace weft {
namespace {

class Generator {
public:
  explicit Generator(unsigned seed) : random(seed) {}

  std::string generate() {
    inputs.push_back(formatv("float[{0},{1},{2}] x", steps, batch, width));
    if (isOneIn(3)) {
      std::vector<std::string> lengths(batch);
      std::ranges::generate(lengths, [&] { return std::to_string(draw(1, steps)); });
      constants.push_back(formatv("int32[{0}] lengths = {{{1}}", batch, llvm::join(lengths, ",")));
      hasLengths = true;
    }
    for (int64_t layers = draw(1, 4); layers > 0; --layers)
      addLayer();
    outputs.push_back(formatv("float[{0},{1},{2}] {3}", steps, batch, width, last));
    return formatv(
        "<ir_version: 8, opset_import: [\"\" : 17]>\nrandom ({0}) => ({1})\n<{2}>\n{{\n{3}}\n",
        llvm::join(inputs, ", "), llvm::join(outputs, ", "), llvm::join(constants, ", "), nodes);
  }

private:
  int64_t draw(int64_t min, int64_t max) { return min + random() % (max - min + 1); }
  bool isOneIn(int64_t count) { return draw(1, count) == 1; }
  int64_t drawWidth() { return std::array{1, 3, 4, 8, 10, 16, 36, 48}[draw(0, 7)]; }
  std::string makeName() { return formatv("t{0}", names++); }

  /// Small enough that a sum of `terms` products does not magnify an error from step to step.
  std::string addWeight(const std::string &shape, int64_t count, int64_t terms) {
    std::vector<std::string> values(count);
    std::ranges::generate(values, [&] {
      return formatv("{0:f4}", static_cast<double>(draw(-1000, 1000)) / 1000 / std::sqrt(terms))
          .str();
    });
    std::string name = makeName();
    constants.push_back(formatv("float[{0}] {1} = {{{2}}", shape, name, llvm::join(values, ",")));
    return name;
  }

  std::string addMatrix(int64_t directions, int64_t rows, int64_t columns) {
    return addWeight(formatv("{0},{1},{2}", directions, rows, columns), directions * rows * columns,
                     columns);
  }

  std::string addState(int64_t directions, int64_t size) {
    if (isOneIn(2))
      return "";
    if (isOneIn(2))
      return addMatrix(directions, batch, size);
    std::string name = makeName();
    inputs.push_back(formatv("float[{0},{1},{2}] {3}", directions, batch, size, name));
    return name;
  }

  void apply(const std::string &call) {
    last = makeName();
    nodes += formatv("  {0} = {1}\n", last, call);
  }

  void addLayer() {
    constexpr std::pair<const char *, int64_t> kKinds[] = {{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}};
    auto [op, gates] = kKinds[draw(0, 2)];
    int64_t size = isOneIn(2) ? std::min<int64_t>(width, 48) : drawWidth();
    int64_t directions = isOneIn(5) ? 2 : 1;
    std::string options = formatv("hidden_size = {0}", size);
    if (directions == 2 || isOneIn(5))
      options += formatv(", direction = \"{0}\"", directions == 2 ? "bidirectional" : "reverse");
    if (gates == 3)
      options += formatv(", linear_before_reset = {0}", draw(0, 1));

    // A braced list draws its numbers in order.
    std::vector<std::string> operands = {last,
                                         addMatrix(directions, gates * size, width),
                                         addMatrix(directions, gates * size, size),
                                         addWeight(formatv("{0},{1}", directions, 2 * gates * size),
                                                   directions * 2 * gates * size, 4),
                                         hasLengths ? "lengths" : "",
                                         addState(directions, size),
                                         gates == 4 ? addState(directions, size) : ""};
    while (operands.back().empty())
      operands.pop_back();
    std::string before = last, all = makeName(), final = makeName(), shape = makeName();
    nodes += formatv("  {0}, {1} = {2}<{3}>({4})\n", all, final, op, options,
                     llvm::join(operands, ", "));
    if (isOneIn(2))
      outputs.push_back(formatv("float[{0},{1},{2}] {3}", directions, batch, size, final));

    constants.push_back(formatv("int64[3] {0} = {{0, 0, -1}", shape));
    apply(formatv("Transpose<perm = [0, 2, 1, 3]>({0})", all));
    apply(formatv("Reshape({0}, {1})", last, shape));
    if (width == directions * size && isOneIn(3))
      apply(formatv("Add({0}, {1})", last, before));
    if (isOneIn(4))
      apply(formatv("{0}({1})", isOneIn(2) ? "Relu" : "Softmax", last));
    width = directions * size;
  }

  std::mt19937 random;
  int64_t steps = draw(1, 6), batch = std::array{1, 1, 2, 9}[draw(0, 3)], width = drawWidth(),
          names = 0;
  bool hasLengths = false;
  std::string last = "x", nodes;
  std::vector<std::string> inputs, outputs, constants;
};

} // namespace

std::string makeRandomRecurrence(unsigned seed) { return Generator(seed).generate(); }

} // namespace weft

#include "RandomGraph.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <numeric>
#include <random>
#include <set>

using llvm::formatv;

namespace weft {
namespace {

using Shape = std::vector<int64_t>;

int64_t count(const Shape &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

template <typename T>
std::string join(const std::vector<T> &items) {
  return formatv("{0}", llvm::make_range(items.begin(), items.end()));
}

struct Tensor {
  std::string name;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  std::string declare() const { return formatv("float[{0}] {1}", join(shape), name); }
};

class Generator {
public:
  explicit Generator(unsigned seed) : random(seed), weights(~seed) {}

  std::string generate() {
    Shape shape(draw(2, 4));
    std::ranges::generate(shape, [&] { return drawExtent(); });
    while (count(shape) > kMostElements / 2)
      shape[draw(0, std::ssize(shape) - 1)] = draw(1, 3);
    tensors.push_back(input(shape));

    for (int64_t steps = draw(3, 9); steps > 0; --steps) {
      Tensor source = draw(0, 3) ? tensors.back() : pick(tensors);
      Tensor result = draw(0, 6) ? step(source) : branch(source);
      tensors.push_back(result);
    }
    std::set<std::string> outputs = {
        apply("Identity", {tensors.back().name}, tensors.back().shape).declare()};
    for (const Tensor &tensor : llvm::concat<Tensor>(tensors, aside))
      if (tensor.name[0] == 't' && draw(0, used.contains(tensor.name) ? 6 : 0) == 0)
        outputs.insert(tensor.declare());
    return formatv(
        "<ir_version: 8, opset_import: [\"\" : 17]>\nrandom ({0}) => ({1})\n<{2}>\n{{\n{3}}\n",
        join(inputs), join(std::vector(outputs.begin(), outputs.end())), join(constants), nodes);
  }

private:
  static constexpr int64_t kMostElements = 6000, kLongestSum = 256;

  Tensor step(const Tensor &x) {
    using G = Generator;
    constexpr Tensor (G::*kSteps[])(const Tensor &) = {
        &G::unary,   &G::binary, &G::binary,   &G::transpose, &G::reshape, &G::slice,
        &G::roll,    &G::pad,    &G::concat,   &G::concat,    &G::split,   &G::gather,
        &G::reduce,  &G::center, &G::softmax,  &G::matmul,    &G::matmul,  &G::matvec,
        &G::project, &G::gram,   &G::convolve, &G::convolve,  &G::pool};
    return count(x.shape) > kMostElements ? slice(x) : (this->*pick(kSteps))(x);
  }

  /// Takes the same steps several times over with other weights, and joins the results.
  Tensor branch(const Tensor &x) {
    std::vector<Tensor> ends(draw(2, 3), x);
    int64_t odd = draw(0, 8);
    std::mt19937 start = random;
    for (Tensor &end : ends) {
      random = start;
      if (count(x.shape) <= kMostElements)
        end = draw(0, 1) ? matmul(x) : convolve(x);
      for (int64_t steps = draw(0, 2); steps > 0; --steps)
        end = step(end);
    }
    if (odd < std::ssize(ends))
      ends[odd] = unary(ends[odd]);
    if (draw(0, 2))
      return concatenate(ends, drawAxis(ends[0]));
    return apply("Mean", getNames(ends), ends[0].shape);
  }

  int64_t draw(int64_t min, int64_t max) { return min + random() % (max - min + 1); }

  template <typename Range>
  auto pick(const Range &range) -> std::decay_t<decltype(range[0])> {
    return range[draw(0, std::ssize(range) - 1)];
  }

  int64_t drawExtent() {
    return pick(Shape{1, 2, 3, 4, 5, 6, 7, 8, 8, 12, 16, 16, 17, 24, 32, 40});
  }
  int64_t drawAxis(const Tensor &x) { return draw(0, x.rank() - 1); }

  Tensor input(const Shape &shape) {
    Tensor tensor{formatv("x{0}", inputs.size()), shape};
    inputs.push_back(tensor.declare());
    return tensor;
  }

  /// A weight, or now and then an input in its place, scaled for a sum of `terms` products.
  std::string operand(const Shape &shape, int64_t terms = 1) {
    if (draw(0, 4) == 0)
      return apply("Mul", {input(shape).name, weight({1}, terms)}, shape).name;
    return weights() % 8 == 0 ? quantizedWeight(shape, terms) : weight(shape, terms);
  }

  std::string quantizedWeight(const Shape &shape, int64_t terms) {
    Shape levels(count(shape));
    std::ranges::generate(levels, [&] { return weights() % 256; });
    std::string scale = formatv("{0:f6}", 0.01 / std::sqrt(terms));
    return apply("DequantizeLinear",
                 {constant("uint8", shape, join(levels)), constant("float", {}, scale),
                  constant("uint8", {}, "128")},
                 shape)
        .name;
  }

  std::string weight(const Shape &shape, int64_t terms) {
    std::vector<std::string> values(count(shape));
    std::ranges::generate(values, [&] {
      return formatv("{0:f4}", (weights() % 301 / 100.0 - 1.5) / std::sqrt(terms));
    });
    return constant("float", shape, join(values));
  }

  std::string integers(const Shape &values) {
    return constant("int64", {std::ssize(values)}, join(values));
  }

  std::string constant(const char *type, const Shape &shape, const std::string &values) {
    std::string name = formatv("c{0}", constants.size());
    std::string axes = shape.empty() ? "" : "[" + join(shape) + "]";
    constants.push_back(formatv("{0}{1} {2} = {{{3}}", type, axes, name, values));
    return name;
  }

  Tensor apply(const std::string &op, const std::vector<std::string> &operands,
               const Shape &shape) {
    Tensor result{formatv("t{0}", nodeCount++), shape};
    used.insert(operands.begin(), operands.end());
    nodes += formatv("  {0} = {1}({2})\n", result.name, op, join(operands));
    return result;
  }

  Tensor reshapeTo(const Tensor &x, const Shape &shape) {
    return apply("Reshape", {x.name, integers(shape)}, shape);
  }

  Tensor unary(const Tensor &x) {
    return apply(pick(std::vector{"Relu", "Tanh", "Sigmoid", "Neg", "Erf"}), {x.name}, x.shape);
  }

  Tensor binary(const Tensor &x) {
    const char *op = pick(std::vector{"Add", "Add", "Sub", "Mul", "Max"});
    for (const Tensor &other : tensors)
      if (other.shape == x.shape && draw(0, 1))
        return apply(op, {other.name, x.name}, x.shape);
    Shape shape(x.shape.begin() + drawAxis(x), x.shape.end());
    for (int64_t &extent : shape)
      extent = draw(0, 1) ? extent : 1;
    return apply(op, {x.name, operand(shape)}, x.shape);
  }

  Tensor transpose(const Tensor &x) {
    Shape order(x.rank()), shape;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      order[axis] = axis;
      std::swap(order[axis], order[draw(0, axis)]);
    }
    for (int64_t axis : order)
      shape.push_back(x.shape[axis]);
    return apply(formatv("Transpose<perm = [{0}]>", join(order)), {x.name}, shape);
  }

  Tensor reshape(const Tensor &x) {
    Shape shape(draw(1, 4), 1);
    for (int64_t left = count(x.shape), factor = 2; left > 1;) {
      if (left % factor != 0) {
        ++factor;
        continue;
      }
      shape[draw(0, std::ssize(shape) - 1)] *= factor;
      left /= factor;
    }
    return reshapeTo(x, shape);
  }

  Tensor slice(const Tensor &x) {
    Shape shape = x.shape;
    int64_t axis = llvm::max_element(shape) - shape.begin(), extent = shape[axis];
    int64_t step = pick(Shape{1, 1, 2, -1}), skipped = pick(Shape{0, extent / 2, extent / 3});
    shape[axis] = llvm::divideCeil(extent - skipped, std::abs(step));
    return apply("Slice",
                 {x.name, integers({step > 0 ? skipped : extent - 1 - skipped}),
                  integers({step * (extent + 1)}), integers({axis}), integers({step})},
                 shape);
  }

  Tensor pad(const Tensor &x) {
    Shape shape = x.shape, pads(2 * x.rank());
    int64_t axis = drawAxis(x);
    shape[axis] += (pads[axis] = draw(0, 2)) + (pads[axis + x.rank()] = pick(Shape{0, 1, 8}));
    return apply("Pad", {x.name, integers(pads), constant("float", {}, draw(0, 2) ? "0.0" : "0.5")},
                 shape);
  }

  static std::vector<std::string> getNames(const std::vector<Tensor> &parts) {
    std::vector<std::string> names(parts.size());
    std::ranges::transform(parts, names.begin(), &Tensor::name);
    return names;
  }

  Tensor concatenate(const std::vector<Tensor> &parts, int64_t axis) {
    Shape shape = parts[0].shape;
    for (const Tensor &part : llvm::drop_begin(parts))
      shape[axis] += part.shape[axis];
    return apply(formatv("Concat<axis = {0}>", axis), getNames(parts), shape);
  }

  Tensor take(const Tensor &x, int64_t axis, int64_t begin, int64_t end) {
    Shape shape = x.shape;
    shape[axis] = end - begin;
    return apply("Slice", {x.name, integers({begin}), integers({end}), integers({axis})}, shape);
  }

  Tensor roll(const Tensor &x) {
    int64_t axis = drawAxis(x), extent = x.shape[axis];
    if (extent == 1)
      return unary(x);
    int64_t shift = draw(1, extent - 1);
    return concatenate({take(x, axis, shift, extent), take(x, axis, 0, shift)}, axis);
  }

  /// Joins `x` to a map or a product of it, to an earlier tensor that fits, or to an operand.
  Tensor concat(const Tensor &x) {
    int64_t axis = draw(0, 1) ? x.rank() - 1 : drawAxis(x);
    auto fits = [&](Tensor other) {
      if (other.rank() == x.rank())
        other.shape[axis] = x.shape[axis];
      return other.shape == x.shape;
    };
    std::vector<Tensor> parts = {x};
    for (int64_t more = draw(1, 2); more > 0; --more) {
      int64_t kind = draw(0, 5);
      Tensor part = kind < 2 ? pick(tensors) : x;
      if (kind == 2)
        part.name = operand(x.shape);
      else if (kind > 2 && axis == x.rank() - 1 && axis > 0 && x.shape[axis] <= kLongestSum)
        part = matmul(x);
      if (part.name == x.name || !fits(part))
        part = unary(x);
      parts.insert(parts.begin() + draw(0, std::ssize(parts)), part);
    }
    return concatenate(parts, axis);
  }

  /// Cuts a product in two, and maps each part. The first gates the second, or is set aside.
  Tensor split(const Tensor &source) {
    Tensor x = matmul(source);
    int64_t axis = draw(0, 2) ? x.rank() - 1 : drawAxis(x), extent = x.shape[axis];
    if (extent == 1)
      return x;
    Tensor first = unary(take(x, axis, 0, extent / 2)), second = take(x, axis, extent / 2, extent);
    if (first.shape == second.shape && draw(0, 2) == 0)
      return apply("Mul", {first.name, second.name}, first.shape);
    aside.push_back(draw(0, 1) ? first : reduce(first));
    return draw(0, 1) ? second : binary(second);
  }

  Tensor gather(const Tensor &x) {
    Shape shape = x.shape;
    int64_t axis = drawAxis(x);
    Shape indices(pick(Shape{1, 3, 8}));
    std::ranges::generate(indices, [&] { return draw(-x.shape[axis], x.shape[axis] - 1); });
    shape[axis] = std::ssize(indices);
    return apply(formatv("Gather<axis = {0}>", axis), {x.name, integers(indices)}, shape);
  }

  Tensor reduce(const Tensor &x) {
    Shape shape = x.shape, axes;
    for (int64_t axis = 0, surely = drawAxis(x); axis < x.rank(); ++axis) {
      if (axis == surely || draw(0, 3) == 0) {
        axes.push_back(axis);
        shape[axis] = 1;
      }
    }
    return apply(formatv("Reduce{0}<axes = [{1}]>", draw(0, 2) ? "Mean" : "Max", join(axes)),
                 {x.name}, shape);
  }

  Tensor center(const Tensor &x) { return apply("Sub", {x.name, reduce(x).name}, x.shape); }

  Tensor softmax(const Tensor &x) {
    return apply(formatv("Softmax<axis = {0}>", drawAxis(x)), {x.name}, x.shape);
  }

  Tensor matmul(const Tensor &x) {
    int64_t k = x.shape.back();
    if (x.rank() < 2 || k > kLongestSum)
      return reshape(x);
    Shape shape = x.shape;
    shape.back() = drawExtent();
    return apply("MatMul", {x.name, operand({k, shape.back()}, k)}, shape);
  }

  Tensor matvec(const Tensor &x) {
    return count(x.shape) > kLongestSum ? reduce(x) : matmul(reshapeTo(x, {1, count(x.shape)}));
  }

  /// Two projections of `x`, each of its own width, that later stages read.
  Tensor project(const Tensor &x) {
    aside.push_back(softmax(binary(matmul(x))));
    return center(binary(matmul(x)));
  }

  /// A batched product of two activations, as in attention.
  Tensor gram(const Tensor &x) {
    if (x.rank() < 2 || count(x.shape) / x.shape.back() * x.shape[x.rank() - 2] > 2 * kMostElements)
      return transpose(x);
    Shape order(x.rank()), shape = x.shape;
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[x.rank() - 2], order.back());
    shape.back() = shape[x.rank() - 2];
    Tensor other = apply(formatv("Transpose<perm = [{0}]>", join(order)), {unary(x).name}, {});
    Tensor product = apply("MatMul", {x.name, other.name}, shape);
    return apply("Mul", {product.name, weight({1}, x.shape.back() * x.shape.back())}, shape);
  }

  Tensor asImage(const Tensor &x) {
    Shape shape = x.shape;
    while (shape.size() < 4)
      shape.insert(shape.size() == 3 ? shape.begin() : shape.end(), 1);
    return shape == x.shape ? x : reshapeTo(x, shape);
  }

  /// Draws a padded window, applies it to `shape`, and returns its attributes.
  std::string drawWindow(Shape &shape, int64_t side) {
    int64_t stride = draw(1, 2);
    for (int64_t axis : {2, 3})
      shape[axis] = (shape[axis] - 1) / stride + 1;
    return formatv("kernel_shape = [{0}, {0}], strides = [{1}, {1}], pads = [{2}, {2}, {2}, {2}]",
                   side, stride, side / 2);
  }

  Tensor convolve(const Tensor &source) {
    Tensor x = asImage(source);
    if (x.shape[1] > 64)
      return x;
    Shape shape = x.shape;
    int64_t side = pick(Shape{1, 3}),
            groups = pick(Shape{1, 1, 1, std::gcd(shape[1], 2), shape[1]});
    int64_t channels = shape[1] / groups;
    shape[1] = groups * (groups > 2 ? draw(1, 2) : drawExtent());
    std::string window = drawWindow(shape, side);
    return apply(formatv("Conv<{0}, group = {1}>", window, groups),
                 {x.name, operand({shape[1], channels, side, side}, channels * side * side),
                  weight({shape[1]}, 1)},
                 shape);
  }

  Tensor pool(const Tensor &source) {
    Tensor x = asImage(source);
    Shape shape = x.shape;
    std::string window = drawWindow(shape, 3);
    return apply(formatv("{0}Pool<{1}>", draw(0, 1) ? "Max" : "Average", window), {x.name}, shape);
  }

  /// The weights' values are drawn apart from the structure, so that `branch` can repeat only that.
  std::mt19937 random, weights;
  /// Steps start from `tensors`. Those set `aside` are only outputs.
  std::vector<Tensor> tensors, aside;
  std::vector<std::string> inputs, constants;
  std::set<std::string> used;
  std::string nodes;
  int nodeCount = 0;
};

} // namespace

std::string makeRandomGraph(unsigned seed) { return Generator(seed).generate(); }

} // namespace weft

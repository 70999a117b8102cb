// Fourier transforms, as products with a constant basis, and what goes with them.

#include "Operators.h"

#include <numbers>

namespace weft::importer {

/// Transforms the signals `x`, of [..., samples, 1 or 2], with a period of `length`. Of a real
/// signal's spectrum, be it the input or the result, `isOneSided` keeps the half that says it all.
static Tensor transform(Builder &b, Tensor x, int64_t length, bool isInverse, bool isOneSided) {
  constexpr int64_t kLongest = 1 << 12;
  int64_t parts = x.shape().back(), half = length / 2 + 1;
  if (length < 1 || length > kLongest)
    refuse("its length is ", length, ", but must be from 1 to ", kLongest);
  if ((parts != 1 && parts != 2) || (isOneSided && !isInverse && parts != 1))
    refuse("the last axis of its input must have size 1 or, unless it is onesided, 2");
  bool givesReal = isOneSided && isInverse;
  int64_t count = std::min(x.shape().drop_back().back(), givesReal ? half : length);
  Shape result = {isOneSided && !isInverse ? half : length, givesReal ? 1 : 2};

  // The basis is [sample, part, frequency, part]. A quarter turn takes a cosine to a sine.
  Tensor sample = b.iota(count, 0, 4);
  Tensor quarters = sample * b.iota(result[0], 2, 4) % length * (isInverse ? 4 : -4);
  quarters = quarters + (b.iota(parts, 1, 4) - b.iota(result[1])) * length;
  Tensor angle = b.cast(quarters, OnnxType::Float64) * (std::numbers::pi / 2) / length;
  Tensor basis = apply(UnaryKind::Cos, angle) / (isInverse ? length : 1);
  if (givesReal)
    basis = where(equal(sample * 2 % length, 0), basis, basis * 2);

  ShapeRef others = x.shape().drop_back(2);
  Tensor rows = b.reshape(b.slice(b.widen(x), x.rank() - 2, 0, count),
                          {countElements(others), count * parts});
  basis = b.reshape(b.cast(basis, rows.type), {count * parts, countElements(result)});
  return b.reshape(b.matmul(rows, basis, rows.type), join({others, result}));
}

static Tensors importDFT(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  int64_t given = node.opset() < 20 ? node.integer("axis", 1) : node.constantInt(2).value_or(-2);
  int64_t axis = normalizeAxis(given, x.rank()), size = x.shape()[axis];
  if (axis == x.rank() - 1)
    refuse("its axis is the last, which holds the real and imaginary parts");
  bool isInverse = node.flag("inverse"), isOneSided = node.flag("onesided");
  int64_t length = node.constantInt(1).value_or(isInverse && isOneSided ? 2 * (size - 1) : size);
  Tensor y = transform(b, b.moveAxis(x, axis, x.rank() - 2), length, isInverse, isOneSided);
  return {b.cast(b.moveAxis(y, x.rank() - 2, axis), x.type)};
}

static Tensors importSTFT(Node &node) {
  Builder &b = node.b;
  // PyTorch leaves out a real signal's last axis, and ONNX Runtime allows that.
  Tensor signal =
      node.input(0).rank() == 2 ? restoreAxes(b, node.input(0), 2) : node.inputOfRank(0, 3);
  Tensor window = node.input(2);
  int64_t size = signal.shape()[1], step = *node.constantInt(1);
  int64_t length = node.constantInt(3).value_or(window ? window.count() : size);
  if (step < 1 || length < 1 || length > size)
    refuse("frames of ", length, " every ", step, " do not fit a signal of ", size, " samples");
  Tensor starts = b.iota((size - length) / step + 1, 0, 2) * std::min(step, size);
  Tensor frames = b.widen(b.gather(signal, starts + b.iota(length), 1));
  if (window)
    frames = frames * b.lay(b.widen(node.inputOfShape(2, length)), 2, 4);
  return {b.cast(transform(b, frames, length, /*isInverse=*/false, node.flag("onesided", true)),
                 signal.type)};
}

/// Triangles that are evenly spaced in mels. Each has its feet at its neighbours' peaks.
static Tensors importMelWeightMatrix(Node &node) {
  Builder &b = node.b;
  int64_t count = countElements(*node.constantInt(0)), length = countElements(*node.constantInt(1));
  auto get = [&](size_t index) { return b.cast(node.scalarInput(index), OnnxType::Float64); };
  auto getPitch = [&](size_t index) { return apply(UnaryKind::Log, get(index) / 700 + 1); };
  Tensor lowest = getPitch(3), steps = b.cast(b.iota(count + 2), OnnxType::Float64);
  Tensor hertz =
      (apply(UnaryKind::Exp, steps * (getPitch(4) - lowest) / (count + 2) + lowest) - 1) * 700;
  Tensor knots = apply(UnaryKind::Floor, hertz * (length + 1) / get(2));
  Tensor bin = b.cast(b.iota(length / 2 + 1, 0, 2), OnnxType::Float64);
  Tensor peak = b.slice(knots, 0, 1, count);
  Tensor foot = where(bin < peak, b.slice(knots, 0, 0, count), b.slice(knots, 0, 2, count));
  // A side of no width has only its peak.
  Tensor height = where(equal(foot, peak), 0, maximum((bin - foot) / (peak - foot), 0));
  return {
      b.cast(where(equal(bin, peak), 1, height), requireType(node.integer("output_datatype", 1)))};
}

llvm::ArrayRef<Operator> getSignalOperators() {
  static constexpr const char *kLimits = "The length is at most 4,096, and the work is its square.";
  static constexpr Operator kRows[] = {
      {"BlackmanWindow", 17, nullptr, kInputs<0>},
      {.op = "DFT",
       .since = 17,
       .import = importDFT,
       .constantInputs = kInputs<1, 2>,
       .limits = kLimits},
      {"HammingWindow", 17, nullptr, kInputs<0>},
      {"HannWindow", 17, nullptr, kInputs<0>},
      {"MelWeightMatrix", 17, importMelWeightMatrix, kInputs<0, 1>},
      {.op = "STFT",
       .since = 17,
       .import = importSTFT,
       .constantInputs = kInputs<1, 3>,
       .limits = kLimits},
  };
  return kRows;
}

} // namespace weft::importer

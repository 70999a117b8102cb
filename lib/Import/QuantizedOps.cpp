// Quantised operators, in ONNX's forms and ONNX Runtime's.
//
// An 8-bit number less its zero point is exact in f16, and sums of products of those are exact in
// f32 up to 2^24. So integer contractions run on the same tensor cores as the others, cut into as
// many parts as keeps them exact.

#include "Families.h"
#include "Operators.h"
#include "Windows.h"

namespace weft::importer {

using enum OnnxType;

//===- To and from floats -------------------------------------------------------------------===//

/// `x` less `zero`, which may be null, as `type`.
static Tensor center(Builder &b, Tensor x, Tensor zero, OnnxType type) {
  if (zero && b.isCheapConstant(zero) && llvm::none_of(b.evaluateInts(zero), std::identity()))
    zero = {};
  if (zero && !graph::broadcastsTo(zero.shape(), x.shape()))
    refuse("a zero point of shape ", formatList(zero.shape()), " does not suit ",
           formatList(x.shape()));
  return b.cast(zero ? b.cast(x, Int32) - b.cast(zero, Int32) : x, type);
}

/// Rounds `x`, which is in units of the scale, and saturates it.
static Tensor quantize(Builder &b, Tensor x, Tensor zero, OnnxType type) {
  if (isFloat(type) || type == Bool || getByteWidth(type) > 2)
    refuse("it cannot quantise to ", getName(type));
  int64_t levels = int64_t{1} << 8 * getByteWidth(type), least = isUnsigned(type) ? 0 : -levels / 2;
  x = b.widen(apply(UnaryKind::Round, x));
  return b.cast(clamp(zero ? x + b.cast(zero, x.type) : x, least, least + levels - 1), type);
}

/// Input `index`, a scale or a zero point, shaped to broadcast to `x`.
static Tensor readParameter(Node &node, size_t index, Tensor x) {
  Builder &b = node.b;
  Tensor parameter = node.input(index);
  int64_t given = node.integer("axis", 1), block = node.integer("block_size", 0);
  if (!parameter || parameter.count() == 1)
    return node.scalarInput(index);
  int64_t axis = normalizeAxis(given, x.rank()), size = x.shape()[axis];
  if (block < 1)
    return b.lay(node.inputOfShape(index, size), axis, x.rank());
  block = std::clamp<int64_t>(size, 1, block);
  Shape blocks(x.shape());
  blocks[axis] = llvm::divideCeilSigned(size, block);
  node.inputOfShape(index, blocks);
  Shape repeated = blocks;
  repeated.insert(repeated.begin() + axis + 1, block);
  blocks[axis] *= block;
  return b.slice(b.reshape(b.expand(restoreAxes(b, parameter, axis + 1), repeated), blocks), axis,
                 0, size);
}

static OnnxType readType(Node &node, llvm::StringRef name, OnnxType fallback) {
  int64_t code = node.integer(name, 0);
  return code == 0 ? fallback : requireType(code);
}

static Tensors importQuantizeLinear(Node &node) {
  Builder &b = node.b;
  node.ignore("saturate"); // It concerns only 8-bit floats.
  Tensor x = node.input(0), scale = readParameter(node, 1, x), zero = readParameter(node, 2, x);
  OnnxType precision =
      readType(node, "precision", node.opset() >= 23 && isFloat(scale.type) ? scale.type : Float32);
  if (!isFloat(precision))
    refuse("its precision cannot be ", getName(precision));
  return {quantize(b, b.cast(x, precision) / b.cast(scale, precision), zero,
                   readType(node, "output_dtype", zero ? zero.type : UInt8))};
}

static Tensors importDequantizeLinear(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), scale = readParameter(node, 1, x);
  if (isFloat(x.type) || x.type == Bool)
    refuse("it cannot dequantise ", getName(x.type));
  Tensor y = center(b, x, readParameter(node, 2, x), getWideType(scale.type)) * b.widen(scale);
  return {b.cast(y, readType(node, "output_dtype", scale.type))};
}

/// Gives `x` as uint8, its scale and its zero point. As in ONNX Runtime, all zeros have the
/// scale 1.
static Tensors quantizeByRange(Builder &b, Tensor x) {
  Shape axes = getAxesFrom(0, x.rank());
  Tensor least = minimum(b.reduce(ReduceKind::Min, x, axes), 0);
  Tensor range = maximum(b.reduce(ReduceKind::Max, x, axes), 0) - least;
  Tensor scale = where(equal(range, 0), 1, range / 255);
  Tensor zero = quantize(b, 0 - least / scale, {}, UInt8);
  return {quantize(b, x / scale, zero, UInt8), scale, zero};
}

static Tensors importDynamicQuantizeLinear(Node &node) {
  return quantizeByRange(node.b, node.input(0));
}

//===- Exact contractions -------------------------------------------------------------------===//

/// The greatest sum of the positive, or of the negative, weights of one column within a run of
/// `length`. The weights are [outer, depth, inner], and a column lies along the depth.
static int64_t weighRuns(const HostTensor &weights, bool isUnsigned, ShapeRef zeros, ShapeRef shape,
                         int64_t length) {
  auto [least, most] = std::ranges::minmax(zeros);
  const auto *next = weights.getElements<int8_t>().begin();
  Shape above, below;
  int64_t greatest = 0;
  for (int64_t row : llvm::seq(shape[0] * shape[1])) {
    if (row % shape[1] % length == 0)
      above = below = Shape(shape[2], 0);
    for (auto [positive, negative] : llvm::zip_equal(above, below)) {
      int64_t weight = isUnsigned ? static_cast<uint8_t>(*next++) : *next++;
      positive += std::max<int64_t>(weight - least, 0);
      negative += std::max<int64_t>(most - weight, 0);
      greatest = std::max({greatest, positive, negative});
    }
  }
  return greatest;
}

/// Sums what `contract` gives for runs of `count` steps, each of `taps` terms. `weights` is seen as
/// [outer, count * taps, inner].
static Tensor sumExactly(Builder &b, Tensor weights, Tensor zero, int64_t count, int64_t taps,
                         int64_t inner,
                         llvm::function_ref<Tensor(int64_t, int64_t, OnnxType)> contract) {
  // The other operand spans 255, and its span holds 0.
  constexpr int64_t kSpan = 255, kMostWeight = (1 << 24) / kSpan, kMostRuns = 64;
  bool isKnown =
      weights.count() > 0 && b.isCheapConstant(weights) && (!zero || b.isCheapConstant(zero));
  auto isExact = [&](int64_t length) {
    if (length * taps <= kMostWeight / kSpan)
      return true;
    return isKnown && weighRuns(b.evaluate(weights), isUnsigned(weights.type),
                                zero ? b.evaluateInts(zero) : Shape{0},
                                {weights.count() / (count * taps * inner), count * taps, inner},
                                length * taps) <= kMostWeight;
  };
  int64_t length = count;
  while (!isExact(length)) {
    length = static_cast<int64_t>(llvm::bit_floor<uint64_t>(length - 1));
    if (length * kMostRuns < count)
      return b.cast(b.cast(contract(0, count, Float64), Int64), Int32);
  }
  Tensor sum = b.cast(contract(0, length, Float16), Int32);
  for (int64_t start = length; start < count; start += length)
    sum = sum + b.cast(contract(start, std::min(length, count - start), Float16), Int32);
  return sum;
}

Tensor multiplyQuantized(Builder &b, Tensor lhs, Tensor lhsZero, Tensor rhs, Tensor rhsZero,
                         bool transposesRhs) {
  int64_t depthAxis = std::max<int64_t>(rhs.rank() - (transposesRhs ? 1 : 2), 0);
  if (lhs.rank() == 0 || rhs.rank() == 0 || lhs.shape().back() != rhs.shape()[depthAxis])
    refuse("cannot multiply ", formatList(lhs.shape()), " by ", formatList(rhs.shape()));
  if (lhsZero && lhsZero.rank() == 1 && lhs.rank() > 1)
    lhsZero = b.lay(lhsZero, 0, 2);
  Tensor columns = transposesRhs ? b.transpose(rhs, {1, 0}) : rhs;
  return sumExactly(
      b, rhs, rhsZero, lhs.shape().back(), 1, countElements(rhs.shape().drop_front(depthAxis + 1)),
      [&](int64_t start, int64_t count, OnnxType type) {
        Tensor x = b.slice(center(b, lhs, lhsZero, type), lhs.rank() - 1, start, count);
        Tensor y =
            b.slice(center(b, columns, rhsZero, type), transposesRhs ? 0 : depthAxis, start, count);
        return multiplyMatrices(b, x, y, getWideType(type));
      });
}

static Tensor convolveQuantized(Node &node, Tensor x, Tensor zero, Tensor weights,
                                Tensor weightZero) {
  Builder &b = node.b;
  Window window = readWindow(node, x, readKernel(node, weights));
  int64_t groups = node.integer("group", 1), depth = weights.shape()[1], batch = x.shape()[0];
  if (countElements({groups, depth}) != x.shape()[1])
    refuse("weights of shape ", formatList(weights.shape()), " and group ", groups,
           " do not suit the shape ", formatList(x.shape()));
  ShapeRef image = getSpatialSizes(x);
  return sumExactly(
      b, weights, weightZero, depth, countElements(window.sizes), 1,
      [&](int64_t start, int64_t count, OnnxType type) {
        Tensor part = center(b, x, zero, type);
        if (count != depth)
          part = b.reshape(
              b.slice(b.reshape(part, join({batch, groups, depth, image})), 2, start, count),
              join({batch, groups * count, image}));
        Tensor filters =
            center(b, weights, weightZero ? b.lay(weightZero, 0, weights.rank()) : Tensor(), type);
        return convolve(b, getWideType(type), part, b.slice(filters, 1, start, count), {}, groups,
                        window);
      });
}

static Tensors importMatMulInteger(Node &node) {
  return {multiplyQuantized(node.b, node.input(0), node.input(2), node.input(1), node.input(3))};
}

static Tensors importConvInteger(Node &node) {
  return {
      convolveQuantized(node, node.input(0), node.scalarInput(2), node.input(1), node.input(3))};
}

/// `sum` times `scale`, in f32.
static Tensor rescale(Builder &b, Tensor sum, Tensor scale) {
  if (scale.count() == 1)
    scale = b.reshape(scale, {});
  if (!graph::broadcastsTo(scale.shape(), sum.shape()))
    refuse("scales of shape ", formatList(scale.shape()), " do not suit a result of ",
           formatList(sum.shape()));
  return b.cast(sum, Float32) * b.widen(scale);
}

namespace {
/// The inputs of QLinearConv, QLinearMatMul, QLinearAdd and QLinearMul.
enum Input : uint8_t { X, XScale, XZero, W, WScale, WZero, YScale, YZero, Bias };
} // namespace

static Tensors importQLinearConv(Node &node) {
  Builder &b = node.b;
  Tensor sum = convolveQuantized(node, node.input(X), node.scalarInput(XZero), node.input(W),
                                 node.input(WZero));
  if (Tensor bias = node.inputOfShape(Bias, sum.shape()[1]))
    sum = sum + b.lay(bias, 1, sum.rank());
  Tensor scale = node.scalarInput(XScale) * b.lay(node.input(WScale), 1, sum.rank()) /
                 node.scalarInput(YScale);
  return {quantize(b, rescale(b, sum, scale), node.scalarInput(YZero), node.input(YZero).type)};
}

static Tensors importQLinearMatMul(Node &node) {
  Builder &b = node.b;
  Tensor sum =
      multiplyQuantized(b, node.input(X), node.input(XZero), node.input(W), node.input(WZero));
  Tensor ofRows = b.widen(node.input(XScale));
  if (ofRows.rank() == 1)
    ofRows = b.lay(ofRows, 0, 2);
  Tensor scale = ofRows * b.widen(node.input(WScale)) / b.widen(node.scalarInput(YScale));
  return {quantize(b, rescale(b, sum, scale), node.scalarInput(YZero), node.input(YZero).type)};
}

static Tensors importQGemm(Node &node) {
  enum : uint8_t { Addend = 6, ResultScale, ResultZero };
  Builder &b = node.b;
  Tensor sum = multiplyQuantized(b, readMatrix(node, X, "transA"), node.scalarInput(XZero),
                                 node.inputOfRank(W, 2), node.input(WZero), node.flag("transB"));
  sum = plusAny(sum, node.inputWithin(Addend, sum.shape()));
  Tensor scale = node.real("alpha", 1) * node.scalarInput(XScale) * node.input(WScale);
  Tensor unit = node.scalarInput(ResultScale), zero = node.scalarInput(ResultZero);
  if (!unit)
    return {rescale(b, sum, scale)};
  return {quantize(b, rescale(b, sum, scale / unit), zero, zero ? zero.type : node.input(X).type)};
}

static Tensors finishInFloat(Node &node, Tensor sum, Tensor scale, size_t biasIndex) {
  Builder &b = node.b;
  Tensor y = rescale(b, sum, b.widen(scale)), bias = node.inputWithin(biasIndex, y.shape());
  return {b.cast(bias ? y + b.widen(bias) : y, node.input(2).type)};
}

static Tensors importMatMulIntegerToFloat(Node &node) {
  Builder &b = node.b;
  Tensor sum =
      multiplyQuantized(b, node.input(0), node.scalarInput(4), node.input(1), node.input(5));
  return finishInFloat(node, sum, b.widen(node.input(2)) * b.widen(node.input(3)), 6);
}

static Tensors importDynamicQuantizeMatMul(Node &node) {
  Builder &b = node.b;
  Tensors x = quantizeByRange(b, b.widen(node.input(0)));
  Tensor sum = multiplyQuantized(b, x[0], x[2], node.input(1), node.input(3));
  return finishInFloat(node, sum, x[1] * b.widen(node.input(2)), 4);
}

//===- Float operators between quantised tensors --------------------------------------------===//

/// Input `index` as floats. Its scale and its zero point follow it.
static Tensor readQuantized(Node &node, size_t index) {
  return rescale(node.b, center(node.b, node.input(index), node.scalarInput(index + 2), Float32),
                 node.scalarInput(index + 1));
}

/// `y` with the scale of input `index`, the zero point after that, and the type of input `like`.
static Tensors giveQuantized(Node &node, Tensor y, size_t index, size_t like = 0) {
  return {quantize(node.b, y / node.b.widen(node.scalarInput(index)), node.scalarInput(index + 1),
                   node.input(like).type)};
}

template <BinaryKind Kind>
static Tensors importQLinearBinary(Node &node) {
  Tensor x = readQuantized(node, X);
  return giveQuantized(node, apply(Kind, x, readQuantized(node, W)), YScale);
}

template <graph::ActivationKind Kind>
static Tensors importQLinearActivation(Node &node) {
  float alpha = Kind == graph::ActivationKind::LeakyRelu ? node.real("alpha", 0.01F) : 1;
  return giveQuantized(node, node.b.activate(Kind, readQuantized(node, 0), alpha, 1), 3);
}

static Tensors importQLinearSoftmax(Node &node) {
  Tensor x = readQuantized(node, 0);
  int64_t axis = node.axis(x.rank(), -1);
  Shape axes = node.integer("opset", 13) < 13 ? getAxesFrom(axis, x.rank()) : Shape{axis};
  return giveQuantized(node, node.b.softmax(x, axes), 3);
}

static Tensors importQLinearWhere(Node &node) {
  Tensor x = readQuantized(node, 1);
  return giveQuantized(node, where(node.input(0), x, readQuantized(node, 4)), 7, 1);
}

static Tensors importQLinearConcat(Node &node) {
  Tensors parts;
  for (size_t index = 2; index < node.inputs().size(); index += 3)
    parts.push_back(readQuantized(node, index));
  return giveQuantized(node, node.b.concat(parts, node.axis(parts.front().rank(), 0)), 0, 1);
}

template <bool IsGlobal>
static Tensors importQLinearAveragePool(Node &node) {
  Builder &b = node.b;
  Tensor x = readQuantized(node, 0);
  int64_t rank = 2 + std::ssize(getSpatialSizes(x));
  int64_t channels = node.flag("channels_last") ? rank - 1 : 1;
  x = b.moveAxis(x, channels, 1);
  Shape axes = getAxesFrom(2, rank);
  x = IsGlobal ? restoreAxes(b, b.reduce(ReduceKind::Mean, x, axes), axes) : poolAverage(node, x);
  return giveQuantized(node, b.moveAxis(x, 1, channels), 3);
}

llvm::ArrayRef<Operator> getQuantizedOperators() {
  static constexpr Operator kRows[] = {
      {"ConvInteger", 10, importConvInteger},
      {"DequantizeLinear", 10, importDequantizeLinear},
      {"DynamicQuantizeLinear", 11, importDynamicQuantizeLinear},
      {"MatMulInteger", 10, importMatMulInteger},
      {"QLinearConv", 10, importQLinearConv},
      {"QLinearMatMul", 10, importQLinearMatMul},
      {"QuantizeLinear", 10, importQuantizeLinear},
      foreign("com.microsoft.DequantizeLinear", importDequantizeLinear, "ATa"),
      foreign("com.microsoft.DynamicQuantizeMatMul", importDynamicQuantizeMatMul, "TQTqt"),
      foreign("com.microsoft.MatMulIntegerToFloat", importMatMulIntegerToFloat, "QQTTqqt"),
      foreign("com.microsoft.QGemm", importQGemm, "QTQQTQitq"),
      foreign("com.microsoft.QLinearAdd", importQLinearBinary<BinaryKind::Add>, "QTqQTqTq"),
      foreign("com.microsoft.QLinearAveragePool", importQLinearAveragePool<false>, "QTqTq"),
      foreign("com.microsoft.QLinearConcat", importQLinearConcat, "TQ+QTQ"),
      foreign("com.microsoft.QLinearGlobalAveragePool", importQLinearAveragePool<true>, "QTQTQ"),
      foreign("com.microsoft.QLinearLeakyRelu",
              importQLinearActivation<graph::ActivationKind::LeakyRelu>, "QTqTq"),
      foreign("com.microsoft.QLinearMul", importQLinearBinary<BinaryKind::Mul>, "QTqQTqTq"),
      foreign("com.microsoft.QLinearSigmoid",
              importQLinearActivation<graph::ActivationKind::Sigmoid>, "QTqTq"),
      foreign("com.microsoft.QLinearSoftmax", importQLinearSoftmax, "QTqTQ"),
      foreign("com.microsoft.QLinearWhere", importQLinearWhere, "BQTQQTQTQ"),
      foreign("com.microsoft.QuantizeLinear", importQuantizeLinear, "TTa"),
  };
  return kRows;
}

} // namespace weft::importer

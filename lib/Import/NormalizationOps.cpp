// The normalisations, and ONNX Runtime's fusions of them with what comes before.

#include "Families.h"
#include "Operators.h"

namespace weft::importer {

static float getEpsilon(Node &node) { return node.real("epsilon", 1e-5F); }

static Tensor normalize(Builder &b, Tensor x, Tensor scale, Tensor shift, int64_t firstAxis,
                        float epsilon, bool centered) {
  return b.create<graph::NormalizeOp>(scale.type, x.shape(), x.value, scale.value, shift.value,
                                      getAxesFrom(firstAxis, x.rank()), llvm::APFloat(epsilon),
                                      centered);
}

static Tensor normalize(Node &node, Tensor x, Tensor scale, Tensor shift, int64_t firstAxis,
                        bool centered = true) {
  return normalize(node.b, x, scale, shift, firstAxis, getEpsilon(node), centered);
}

/// The mean over `axes`, which are kept with size 1.
static Tensor average(Builder &b, Tensor x, ShapeRef axes) {
  return restoreAxes(b, b.reduce(ReduceKind::Mean, x, axes), axes);
}

static int64_t countChannels(Tensor x) {
  if (x.rank() < 2)
    refuse("the shape ", formatList(x.shape()), " has no axis of channels");
  return x.shape()[1];
}

/// Input `index`, a vector, shaped to broadcast along the axes `sizes` that follow `x`'s first.
static Tensor getPerChannel(Node &node, size_t index, Tensor x, ShapeRef sizes) {
  Tensor parameter = node.input(index);
  if (parameter.shape() != ShapeRef(countElements(sizes)))
    refuse("a parameter has the shape ", formatList(parameter.shape()), ", but must have ",
           countElements(sizes), " elements in one axis");
  Shape shape(sizes);
  shape.resize(x.rank() - 1, 1);
  return node.b.reshape(parameter, shape);
}

static Tensors importBatchNormalization(Node &node) {
  Builder &b = node.b;
  node.ignore("momentum");
  if (node.flag("training_mode") || node.hasOutput(1))
    refuse("it is in training mode; call eval() on the model before exporting it");
  if (!node.flag("spatial", true))
    refuse("spatial = 0 is not supported; export the model for opset 9 or later");
  Tensor x = node.input(0);
  auto get = [&](size_t index) {
    return b.cast(getPerChannel(node, index, x, countChannels(x)), getWideType(x.type));
  };
  Tensor gain = get(1), bias = get(2), mean = get(3), variance = get(4);
  Tensor spread = b.unary(UnaryKind::Sqrt, b.binary(BinaryKind::Add, variance, getEpsilon(node)));
  Tensor scale = b.binary(BinaryKind::Div, gain, spread);
  Tensor shift = b.binary(BinaryKind::Sub, bias, b.binary(BinaryKind::Mul, mean, scale));
  return {b.create<graph::ScaleShiftOp>(x.type, x.shape(), x.value, scale.value, shift.value)};
}

static Tensors importInstanceNormalization(Node &node) {
  Tensor x = node.input(0);
  Tensor scale = getPerChannel(node, 1, x, countChannels(x));
  return {normalize(node, x, scale, getPerChannel(node, 2, x, countChannels(x)), 2)};
}

static Tensors importGroupNormalization(Node &node) {
  readStashType(node);
  Tensor x = node.input(0);
  int64_t channels = countChannels(x), groups = node.integer("num_groups", 0);
  if (groups < 1 || channels % groups != 0)
    refuse("num_groups ", groups, " does not divide ", channels, " channels");
  Shape sizes = {groups, channels / groups};
  Tensor grouped =
      node.b.reshape(x, {x.shape()[0], sizes[0], sizes[1], countElements(x.shape().drop_front(2))});
  // Before opset 21, a group has one scale and one shift.
  if (node.opset() < 21)
    sizes.pop_back();
  Tensor scale = getPerChannel(node, 1, grouped, sizes);
  Tensor result = normalize(node, grouped, scale, getPerChannel(node, 2, grouped, sizes), 2);
  return {node.b.reshape(result, x.shape())};
}

static Tensors importLayerNormalization(Node &node) {
  Builder &b = node.b;
  OnnxType stash = readStashType(node);
  Tensor x = node.input(0);
  int64_t axis = node.axis(x.rank(), -1);
  Tensor y = normalize(node, x, node.input(1), node.input(2), axis);
  if (node.outputCount() == 1)
    return {y};

  Shape axes = getAxesFrom(axis, x.rank());
  x = b.widen(x);
  Tensor mean = average(b, x, axes), deviation = x - mean;
  Tensor factor =
      apply(UnaryKind::Rsqrt, average(b, deviation * deviation, axes) + getEpsilon(node));
  return {y, b.cast(mean, stash), b.cast(factor, stash)};
}

static Tensors importRMSNormalization(Node &node) {
  readStashType(node);
  Tensor x = node.input(0);
  return {normalize(node, x, node.input(1), {}, node.axis(x.rank(), -1), /*centered=*/false)};
}

/// ONNX's function takes the variance as E[x x] - E[x] E[x], which cancels when the mean is large.
static Tensors importMeanVarianceNormalization(Node &node) {
  Builder &b = node.b;
  Tensor x = b.widen(node.input(0));
  Shape axes = normalizeAxes(node.attribute<Shape>("axes").value_or(Shape{0, 2, 3}), x.rank());
  llvm::sort(axes);
  Tensor deviation = x - average(b, x, axes);
  Tensor spread = apply(UnaryKind::Sqrt, average(b, deviation * deviation, axes));
  return {b.cast(deviation / (spread + 1e-9), node.input(0).type)};
}

static Tensors importLpNormalization(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2)
    refuse("p is ", p, ", but must be 1 or 2");
  Tensor norm = takeNorm(b, x, node.axis(x.rank(), -1), static_cast<double>(p));
  return {b.cast(where(equal(norm, 0), 0, b.widen(x) / norm), x.type)};
}

//===- ONNX Runtime's -----------------------------------------------------------------------===//

/// Normalises the rows of `sum` by inputs `scale` and `shift`.
static Tensor normalizeRows(Node &node, Tensor sum, size_t scale, std::optional<size_t> shift,
                            bool centered) {
  int64_t width = sum.shape().back();
  return normalize(node.b, sum, node.inputOfShape(scale, width),
                   shift ? node.inputOfShape(*shift, width) : Tensor(), sum.rank() - 1,
                   node.real("epsilon", 1e-12F), centered);
}

template <bool Centered>
static Tensors importSkipLayerNormalization(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  if (x.rank() == 0)
    refuse("it cannot normalise a scalar");
  Tensor sum = b.widen(x) + b.widen(node.inputWithin(1, x.shape()));
  if (Tensor bias = node.inputOfShape(Centered ? 4 : 3, x.shape().back()))
    sum = sum + b.widen(bias);
  Tensor y = normalizeRows(node, sum, 2, Centered ? std::optional(3) : std::nullopt, Centered);
  return {y, {}, {}, b.cast(sum, x.type)};
}

static Tensors importEmbedLayerNormalization(Node &node) {
  enum Input : uint8_t {
    Ids,
    Segments,
    OfWords,
    OfPositions,
    OfSegments,
    Scale,
    Shift,
    Mask,
    Positions
  };
  Builder &b = node.b;
  node.ignore("mask_index_type");
  Tensor ids = node.inputOfRank(Ids, 2), mask = node.inputOfShape(Mask, ids.shape());
  auto embed = [&](Input table, Tensor indices) {
    Tensor rows = node.inputOfRank(table, 2);
    if (rows.shape()[1] != node.input(OfWords).shape().back())
      refuse("its embeddings differ in width");
    return b.widen(b.gather(rows, indices, 0));
  };
  Tensor positions = node.inputWithin(Positions, ids.shape());
  Tensor sum = embed(OfWords, ids);
  sum = sum + embed(OfPositions, positions ? positions : b.iota(ids.shape()[1]));
  if (Tensor segments = node.inputOfShape(Segments, ids.shape());
      segments && node.input(OfSegments))
    sum = sum + embed(OfSegments, segments);
  else if (segments || node.input(OfSegments))
    refuse("it needs both segment ids and their embedding, or neither");

  Tensor lengths = mask ? b.reduce(ReduceKind::Sum, b.cast(equal(mask, 1), OnnxType::Int32), 1)
                        : b.expand(b.scalar(OnnxType::Int32, 0), ids.shape()[0]);
  Tensor y = normalizeRows(node, sum, Scale, Shift, /*centered=*/true);
  return {y, lengths, b.cast(sum, y.type)};
}

llvm::ArrayRef<Operator> getNormalizationOperators() {
  static constexpr Operator kRows[] = {
      {.op = "BatchNormalization",
       .since = 7,
       .import = importBatchNormalization,
       .limits = "Not in training mode."},
      {.op = "GroupNormalization",
       .since = 18,
       .import = importGroupNormalization,
       .signature = "TTT"},
      {"GroupNormalization", 21, importGroupNormalization},
      {"InstanceNormalization", 6, importInstanceNormalization},
      // ONNX Runtime's optimiser writes it in any opset.
      foreign("LayerNormalization", importLayerNormalization, "FFf"),
      {"LayerNormalization", 17, importLayerNormalization},
      {"LpNormalization", 1, importLpNormalization},
      {"MeanVarianceNormalization", 9, importMeanVarianceNormalization},
      {"RMSNormalization", 23, importRMSNormalization},
      foreign("SimplifiedLayerNormalization", importRMSNormalization, "FF"),
      foreign("com.microsoft.EmbedLayerNormalization", importEmbedLayerNormalization, "IiTTtTTii"),
      foreign("com.microsoft.SkipLayerNormalization", importSkipLayerNormalization<true>, "TTTtt",
              "It gives no mean or variance."),
      foreign("com.microsoft.SkipSimplifiedLayerNormalization", importSkipLayerNormalization<false>,
              "TTTt", "It gives no mean or variance."),
  };
  return kRows;
}

} // namespace weft::importer

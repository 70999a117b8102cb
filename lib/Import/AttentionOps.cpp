// The attention operators, spelled out. The online-reduction rewrite fuses them again.

#include "Families.h"
#include "Operators.h"

#include <cmath>

namespace weft::importer {
namespace {

/// Each is [batch, head, token, size], but the mask and the bias, which may be null.
struct Attention {
  Tensor query, key, value, mask, bias;
  /// How many of the keys come before the first query.
  int64_t past = 0;
};

} // namespace

/// [batch, token, width] as [batch, head, token, size].
static Tensor splitHeads(Node &node, Tensor x, llvm::StringRef attribute = "num_heads") {
  int64_t heads = node.integer(attribute, 0);
  if (x.rank() != 3 || heads < 1 || x.shape()[2] % heads != 0)
    refuse("the shape ", formatList(x.shape()), " does not split into ", heads, " heads");
  return node.b.moveAxis(
      node.b.reshape(x, join({x.shape().drop_back(), heads, x.shape()[2] / heads})), 2, 1);
}

static Tensor joinHeads(Builder &b, Tensor y) {
  ShapeRef shape = y.shape();
  return b.reshape(b.moveAxis(y, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
}

/// Both may be null.
static void prependPast(Builder &b, Attention &attention, Tensor keys, Tensor values) {
  if (!keys && !values)
    return;
  if (!keys || !values)
    refuse("it needs both past keys and past values, or neither");
  attention.past = keys.shape()[2];
  attention.key = b.concat({keys, attention.key}, 2);
  attention.value = b.concat({values, attention.value}, 2);
}

/// The products of the queries and the keys, times `scale` unless that is 0.
static Tensor score(Builder &b, const Attention &of, double scale) {
  ShapeRef shape = of.query.shape();
  if (of.key.shape().take_front(2) != shape.take_front(2) ||
      of.key.shape().drop_back() != of.value.shape().drop_back())
    refuse("queries of shape ", formatList(shape), ", keys of ", formatList(of.key.shape()),
           " and values of ", formatList(of.value.shape()), " do not agree");
  return b.matmul(of.query, b.moveAxis(of.key, 3, 2), getWideType(of.query.type)) *
         (scale != 0 ? scale : 1 / std::sqrt(shape[3]));
}

//===- ONNX's -------------------------------------------------------------------------------===//

/// Repeats each head of `x` for the heads of the queries that share it.
static Tensor shareHeads(Builder &b, Tensor x, int64_t heads) {
  ShapeRef shape = x.shape(), rest = shape.drop_front(2);
  if (shape[1] == 0 || heads % shape[1] != 0)
    refuse("its ", heads, " heads of queries cannot share ", shape[1], " of keys and values");
  return b.reshape(
      b.expand(restoreAxes(b, x, 2), join({shape.take_front(2), heads / shape[1], rest})),
      join({shape[0], heads, rest}));
}

/// What the masks add to `scores`, or null. `lengths` counts the keys in each sequence.
static Tensor joinMasks(Builder &b, const Attention &of, Tensor lengths, bool isCausal,
                        Tensor scores) {
  int64_t queries = scores.shape()[2], keys = scores.shape()[3];
  Tensor bias, zero = b.scalar(scores.type, 0);
  if (Tensor mask = of.mask) {
    bias = mask.type == OnnxType::Bool ? where(mask, zero, -INFINITY) : b.cast(mask, scores.type);
    if (!graph::broadcastsTo(bias.shape(), scores.shape()))
      refuse("a mask of shape ", formatList(bias.shape()), " does not suit scores of shape ",
             formatList(scores.shape()));
  }
  auto keepOnly = [&](Tensor isVisible) { bias = where(isVisible, bias ? bias : zero, -INFINITY); };
  if (lengths)
    keepOnly(b.iota(keys) < b.lay(lengths, 0, 4));
  if (isCausal)
    keepOnly(b.iota(keys) - b.iota(queries, 0, 2) <=
             (lengths ? b.lay(lengths, 0, 4) - queries : b.constant({}, of.past)));
  return bias;
}

// ONNX's function for it predates the specification's errata: a query that sees no key gives zeros,
// and a causal mask ends at the last key that is not padding.
static Tensors importAttention(Node &node) {
  enum Input : uint8_t { Query, Key, Value, Mask, PastKey, PastValue, Lengths };
  Builder &b = node.b;
  bool isSplit = node.input(Query).rank() == 4;
  auto read = [&](Input input, llvm::StringRef heads) {
    node.ignore(heads);
    return isSplit ? node.inputOfRank(input, 4) : splitHeads(node, node.input(input), heads);
  };
  Attention of{read(Query, "q_num_heads"), read(Key, "kv_num_heads"), read(Value, "kv_num_heads"),
               node.input(Mask)};
  prependPast(b, of, node.inputOfRank(PastKey, 4), node.inputOfRank(PastValue, 4));
  Tensor allKeys = of.key, allValues = of.value;
  Tensor lengths = node.inputOfShape(Lengths, of.query.shape()[0]);
  if (lengths && node.input(PastKey))
    refuse("it has both nonpad_kv_seqlen and a past");
  of.key = shareHeads(b, of.key, of.query.shape()[1]);
  of.value = shareHeads(b, of.value, of.query.shape()[1]);
  if (int64_t keys = of.key.shape()[2];
      node.opset() >= 24 && of.mask && of.mask.rank() > 0 && of.mask.shape().back() < keys)
    of.mask = b.pad(of.mask, of.mask.rank() - 1, 0, keys - of.mask.shape().back(),
                    of.mask.type == OnnxType::Bool ? 0 : -INFINITY);

  Tensor scores = score(b, of, node.real("scale", 0));
  if (node.integer("softmax_precision", 0) == llvm::to_underlying(OnnxType::Float64))
    scores = b.cast(scores, OnnxType::Float64);
  float cap = node.real("softcap", 0);
  Tensor capped = cap > 0 ? apply(UnaryKind::Tanh, scores / cap) * cap : scores;
  Tensor bias = joinMasks(b, of, lengths, node.flag("is_causal"), scores);
  Tensor masked = plusAny(capped, bias), weights = b.softmax(masked, 3);
  Tensor y = b.matmul(b.cast(weights, of.value.type), of.value, of.value.type);
  if (of.mask || lengths) {
    int64_t last = bias.rank() - 1;
    Tensor greatest = last < 0 ? bias : restoreAxes(b, b.reduce(ReduceKind::Max, bias, last), last);
    y = where(equal(greatest, -INFINITY), 0, y);
    weights = where(equal(greatest, -INFINITY), 0, weights);
  }

  Tensors steps = {scores, capped, masked, weights};
  int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(steps))
    refuse("qk_matmul_output_mode is ", shown, ", but must be from 0 to 3");
  y = b.cast(y, of.query.type);
  return {isSplit ? y : joinHeads(b, y), allKeys, allValues, b.cast(steps[shown], y.type)};
}

//===- ONNX Runtime's -----------------------------------------------------------------------===//

/// Which keys each query may see. It broadcasts to the scores, of shape `scores`.
static Tensor findVisible(Builder &b, Tensor mask, ShapeRef scores) {
  int64_t batch = scores[0], queries = scores[2], keys = scores[3];
  auto has = [&](ShapeRef shape) { return mask.shape() == shape; };
  if (has({batch, keys}) || has({batch, queries, keys}))
    return restoreAxes(b, mask > 0, mask.rank() == 2 ? Shape{1, 2} : Shape{1});
  if (!has(batch) && !has(2 * batch))
    refuse("a mask of shape ", formatList(mask.shape()), " is not supported for scores of shape ",
           formatList(scores));
  // Where each sequence ends, and then perhaps where each starts.
  Tensor key = b.cast(b.iota(keys), mask.type);
  Tensor isVisible = key < b.lay(b.slice(mask, 0, 0, batch), 0, 4);
  return has(batch) ? isVisible : isVisible & (key >= b.lay(b.slice(mask, 0, batch, batch), 0, 4));
}

static Tensor attend(Node &node, const Attention &of) {
  Builder &b = node.b;
  int64_t queries = of.query.shape()[2], keys = of.key.shape()[2];
  double hidden = node.real("mask_filter_value", -10000);
  Tensor scores = score(b, of, node.real("scale", 0));
  if (of.bias && !graph::broadcastsTo(of.bias.shape(), scores.shape()))
    refuse("an attention bias of shape ", formatList(of.bias.shape()), " does not broadcast to ",
           formatList(scores.shape()));
  if (of.bias)
    scores = scores + b.widen(of.bias);
  if (of.mask)
    scores =
        scores + where(findVisible(b, of.mask, scores.shape()), b.scalar(scores.type, 0), hidden);
  if (node.flag("unidirectional") && queries > 1) {
    if (of.past + queries != keys)
      refuse("it is unidirectional, but has ", queries, " queries for ", keys - of.past,
             " new keys, so which keys they see is ambiguous; give it a mask instead");
    scores = where(b.iota(keys) <= b.iota(queries, 0, 2) + of.past, scores, -INFINITY);
  }
  return joinHeads(b,
                   b.matmul(b.cast(b.softmax(scores, 3), of.value.type), of.value, of.value.type));
}

/// `project` gives the columns of the projection from `start` on, of `width` in all.
static Tensors attendToSelf(Node &node, Attention attention, Tensor past, int64_t width,
                            llvm::function_ref<Tensor(int64_t start, int64_t count)> project) {
  Builder &b = node.b;
  node.ignore("rotary_embedding_dim");
  if (node.flag("do_rotary") || node.flag("past_present_share_buffer"))
    refuse("do_rotary and past_present_share_buffer are not supported; use the model as it was "
           "before ONNX Runtime's optimiser");
  Shape widths = node.attribute<Shape>("qkv_hidden_sizes").value_or(Shape(3, width / 3));
  if (widths.size() != 3 || !llvm::all_of(widths, llvm::isUInt<32>) ||
      widths[0] + widths[1] + widths[2] != width)
    refuse("its weights' ", width, " columns do not split into ", formatList(widths));
  attention.query = splitHeads(node, project(0, widths[0]));
  attention.key = splitHeads(node, project(widths[0], widths[1]));
  attention.value = splitHeads(node, project(width - widths[2], widths[2]));
  if (past && past.shape()[0] != 2)
    refuse("a past of shape ", formatList(past.shape()), " does not hold keys and values");
  if (past)
    prependPast(b, attention, pick(b, past, 0, 0), pick(b, past, 0, 1));
  Tensor y = attend(node, attention);
  return {y, node.hasOutput(1) ? stack(b, {attention.key, attention.value}, 0) : Tensor()};
}

static Tensors importSelfAttention(Node &node) {
  Builder &b = node.b;
  Tensor x = node.inputOfRank(0, 3), weights = node.inputOfRank(1, 2);
  Tensor bias = node.inputOfShape(2, weights.shape()[1]);
  return attendToSelf(
      node, {.mask = node.input(3), .bias = node.input(5)}, node.inputOfRank(4, 5),
      weights.shape()[1], [&](int64_t start, int64_t count) {
        Tensor y = b.matmul(x, b.slice(weights, 1, start, count), getWideType(x.type));
        return b.cast(bias ? y + b.widen(b.slice(bias, 0, start, count)) : y, x.type);
      });
}

static Tensors importQAttention(Node &node) {
  enum Input : uint8_t { X, Weights, Bias, Scale, WeightScale, Mask, Zero, WeightZero, Past };
  Builder &b = node.b;
  Tensor weights = node.inputOfRank(Weights, 2);
  int64_t width = weights.shape()[1];
  Tensor bias = node.inputOfShape(Bias, width);
  Tensor y = multiplyQuantized(b, node.inputOfRank(X, 3), node.scalarInput(Zero), weights,
                               node.input(WeightZero));
  Tensor scale = b.widen(node.scalarInput(Scale)) * b.widen(node.inputWithin(WeightScale, width));
  y = b.cast(b.cast(y, scale.type) * scale + b.widen(bias), bias.type);
  return attendToSelf(node, {.mask = node.input(Mask)}, node.inputOfRank(Past, 5), width,
                      [&](int64_t start, int64_t count) { return b.slice(y, 2, start, count); });
}

static Tensors importMultiHeadAttention(Node &node) {
  enum Input : uint8_t { Query, Key, Value, Bias, Mask, AttentionBias, PastKey, PastValue };
  Builder &b = node.b;
  // Part `index` of [batch, token, head, parts, size], as [batch, token, width].
  auto unpack = [&](Input input, int64_t index, int64_t parts) {
    Tensor x = node.inputOfRank(input, 5);
    if (x.shape()[3] != parts)
      refuse("the shape ", formatList(x.shape()), " does not pack ", parts, " tensors");
    return b.reshape(pick(b, x, 3, index),
                     join({x.shape().take_front(2), x.shape()[2] * x.shape()[4]}));
  };
  Tensors parts = {node.input(Query), node.input(Key), node.input(Value)};
  if (!parts[Key])
    parts = {unpack(Query, 0, 3), unpack(Query, 1, 3), unpack(Query, 2, 3)};
  else if (!parts[Value])
    parts = {parts[Query], unpack(Key, 0, 2), unpack(Key, 1, 2)};

  int64_t start = 0;
  Tensor bias = node.inputOfRank(Bias, 1);
  for (Tensor &part : parts) {
    // Keys and values that are already split come from a cache, and have had their bias.
    if (part.rank() == 4 && &part != &parts[Query])
      continue;
    if (int64_t width = part.rank() == 3 ? part.shape()[2] : 0; bias && width > 0)
      part = part + b.slice(bias, 0, std::exchange(start, start + width), width);
    part = splitHeads(node, part);
  }
  Attention attention{parts[Query], parts[Key], parts[Value], node.input(Mask),
                      node.input(AttentionBias)};
  prependPast(b, attention, node.inputOfRank(PastKey, 4), node.inputOfRank(PastValue, 4));
  return {attend(node, attention), attention.key, attention.value};
}

llvm::ArrayRef<Operator> getAttentionOperators() {
  static constexpr const char *kLimits =
      "No `do_rotary`, shared past and present, or mask of rank 4.";
  static constexpr Operator kRows[] = {
      {"Attention", 23, importAttention},
      {"LinearAttention", 27},
      {"RotaryEmbedding", 23},
      foreign("com.microsoft.Attention", importSelfAttention, "TTtitt", kLimits),
      foreign("com.microsoft.MultiHeadAttention", importMultiHeadAttention, "Ttttittt",
              "No shared past and present, or beam search. If `unidirectional`, it has one query, "
              "or one for each new key."),
      foreign("com.microsoft.QAttention", importQAttention, "QQTTTiqqt", kLimits),
  };
  return kRows;
}

} // namespace weft::importer

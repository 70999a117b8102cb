// Arithmetic, comparisons, activations and casts.

#include "Operators.h"

#include <cmath>

namespace weft::importer {

using graph::ActivationKind;

template <UnaryKind Kind>
static Tensors importUnary(Node &node) {
  return {node.b.unary(Kind, node.input(0))};
}

static Tensors importAbs(Node &node) {
  Tensor x = node.input(0);
  return {isUnsigned(x.type) ? x : node.b.unary(UnaryKind::Abs, x)};
}

static Tensors importSign(Node &node) {
  Tensor x = node.input(0);
  return {isUnsigned(x.type) ? node.b.binary(BinaryKind::Min, x, 1)
                             : node.b.unary(UnaryKind::Sign, x)};
}

static Tensors importReciprocal(Node &node) {
  Tensor x = node.input(0);
  return {node.b.binary(BinaryKind::Div, node.b.scalar(x.type, 1), x)};
}

static Tensors importIsNaN(Node &node) {
  return {node.b.compare(Predicate::Ne, node.input(0), node.input(0))};
}

static Tensors importIsInf(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  bool negative = node.flag("detect_negative", true), positive = node.flag("detect_positive", true);
  if (!negative && !positive)
    return {b.expand(b.scalar(OnnxType::Bool, 0), x.shape())};
  if (negative && positive)
    x = b.unary(UnaryKind::Abs, x);
  return {b.compare(Predicate::Eq, x, positive ? INFINITY : -INFINITY)};
}

//===- Several operands ---------------------------------------------------------------------===//

static Tensor combine(Builder &b, BinaryKind kind, llvm::ArrayRef<Tensor> operands) {
  Tensor result = operands.front();
  for (Tensor operand : operands.drop_front())
    result = b.binary(kind, result, operand);
  return result;
}

template <BinaryKind Kind>
static Tensors importBinary(Node &node) {
  return {combine(node.b, Kind, node.inputs())};
}

/// An operand that is `Neutral` throughout only broadcasts the other. Exporters build a padding
/// mask so, and it stays a vector this way.
template <BinaryKind Kind, char Neutral>
static Tensors importLogical(Node &node) {
  Builder &b = node.b;
  for (size_t index : {0, 1}) {
    Tensor x = node.input(index), other = node.input(1 - index);
    if (!b.isCheapConstant(x) || b.isConstant(other))
      continue;
    HostTensor flags = b.evaluate(x);
    if (llvm::count(flags.getBytes(), Neutral) == x.count())
      return {b.expand(other, broadcast({x.shape(), other.shape()}))};
  }
  return importBinary<Kind>(node);
}

static Tensor sumWidely(Node &node) {
  Tensors terms;
  for (Tensor input : node.inputs())
    terms.push_back(node.b.widen(input));
  return combine(node.b, BinaryKind::Add, terms);
}

static Tensors importSum(Node &node) { return {node.b.cast(sumWidely(node), node.input(0).type)}; }

static Tensors importMean(Node &node) {
  Tensor mean =
      node.b.binary(BinaryKind::Div, sumWidely(node), static_cast<double>(node.inputs().size()));
  return {node.b.cast(mean, node.input(0).type)};
}

static Tensors importMod(Node &node) {
  Tensor x = node.input(0);
  bool truncates = node.flag("fmod");
  if (!truncates && isFloat(x.type))
    refuse("fmod must be 1 for floats");
  BinaryKind kind = truncates || isUnsigned(x.type) ? BinaryKind::Rem : BinaryKind::Mod;
  return {node.b.binary(kind, x, node.input(1))};
}

static Tensors importBitShift(Node &node) {
  bool isLeft = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return {node.b.binary(isLeft ? BinaryKind::Shl : BinaryKind::Shr, node.input(0), node.input(1))};
}

static Tensors importPow(Node &node) {
  Builder &b = node.b;
  Tensor base = node.input(0), exponent = node.input(1);
  OnnxType common = base.type;
  if (base.type != exponent.type && isFloat(base.type))
    common = getWideType(base.type);
  else if (base.type != exponent.type)
    common = isFloat(exponent.type) ? OnnxType::Float64 : OnnxType::Int64;
  return {
      b.cast(b.binary(BinaryKind::Pow, b.cast(base, common), b.cast(exponent, common)), base.type)};
}

template <Predicate Kind>
static Tensors importCompare(Node &node) {
  return {node.b.compare(Kind, node.input(0), node.input(1))};
}

static Tensors importWhere(Node &node) {
  return {node.b.select(node.input(0), node.input(1), node.input(2))};
}

static Tensors importClip(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  auto limit = [&](llvm::StringRef name, size_t index) {
    std::optional<float> value = node.attribute<float>(name);
    return value ? b.scalar(x.type, *value) : node.scalarInput(index);
  };
  if (Tensor least = limit("min", 1))
    x = b.binary(BinaryKind::Max, x, least);
  if (Tensor most = limit("max", 2))
    x = b.binary(BinaryKind::Min, x, most);
  return {x};
}

static Tensors castTo(Node &node, OnnxType type) {
  // These concern only 8-bit floats.
  node.ignore("saturate");
  node.ignore("round_mode");
  return {node.b.cast(node.input(0), type)};
}

static Tensors importCast(Node &node) { return castTo(node, requireType(node.integer("to", 0))); }
static Tensors importCastLike(Node &node) { return castTo(node, node.input(1).type); }

static Tensors importBitCast(Node &node) {
  Tensor x = node.input(0);
  OnnxType type = requireType(node.integer("to", 0));
  if (getByteWidth(type) != getByteWidth(x.type))
    refuse(getName(x.type), " and ", getName(type), " differ in width");
  return {node.b.bitcast(x, type)};
}

//===- Activations --------------------------------------------------------------------------===//

static Tensors activate(Node &node, ActivationKind kind, float alpha = 1, float beta = 1) {
  return {node.b.activate(kind, node.input(0), alpha, beta)};
}

template <ActivationKind Kind>
static Tensors importActivation(Node &node) {
  return activate(node, Kind);
}

template <ActivationKind Kind>
static Tensors importActivationWithAlpha(Node &node) {
  return activate(node, Kind, node.real("alpha", 1));
}

static Tensors importRelu(Node &node) {
  if (isFloat(node.input(0).type))
    return activate(node, ActivationKind::Relu);
  return {node.b.binary(BinaryKind::Max, node.input(0), 0)};
}

static Tensors importLeakyRelu(Node &node) {
  return activate(node, ActivationKind::LeakyRelu, node.real("alpha", 0.01F));
}

static Tensors importSelu(Node &node) {
  return activate(node, ActivationKind::Elu, node.real("alpha", 1.67326319F),
                  node.real("gamma", 1.05070102F));
}

static Tensors importHardSigmoid(Node &node) {
  return activate(node, ActivationKind::HardSigmoid, node.real("alpha", 0.2F),
                  node.real("beta", 0.5F));
}

static Tensors importHardSwish(Node &node) {
  return activate(node, ActivationKind::HardSwish, 1.0F / 6, 0.5F);
}

static Tensors importGelu(Node &node) {
  bool isExact = node.choice("approximate", {"none", "tanh"}) == 0;
  return activate(node, isExact ? ActivationKind::Gelu : ActivationKind::TanhGelu);
}

template <ActivationKind Kind>
static Tensors importBiasedGelu(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), bias = node.inputWithin(1, x.shape());
  return {b.cast(b.activate(Kind, bias ? b.widen(x) + b.widen(bias) : x, 1, 1), x.type)};
}

static Tensors importQuickGelu(Node &node) {
  return activate(node, ActivationKind::Swish, node.real("alpha", 1.702F));
}

static Tensors importPRelu(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), slope = node.input(1);
  if (!graph::broadcastsTo(slope.shape(), x.shape()))
    refuse("a slope of shape ", formatList(slope.shape()), " does not broadcast to ",
           formatList(x.shape()));
  Tensor isNegative = b.compare(Predicate::Lt, x, 0);
  return {b.select(isNegative, b.binary(BinaryKind::Mul, x, slope), x)};
}

llvm::ArrayRef<Operator> getElementwiseOperators() {
  static constexpr Operator kRows[] = {
      {"Abs", 6, importAbs},
      {"Acos", 7, importUnary<UnaryKind::Acos>},
      {"Acosh", 9, importUnary<UnaryKind::Acosh>},
      {"Add", 7, importBinary<BinaryKind::Add>},
      {"And", 7, importLogical<BinaryKind::And, 1>},
      {"Asin", 7, importUnary<UnaryKind::Asin>},
      {"Asinh", 9, importUnary<UnaryKind::Asinh>},
      {"Atan", 7, importUnary<UnaryKind::Atan>},
      {"Atanh", 9, importUnary<UnaryKind::Atanh>},
      {"BitCast", 26, importBitCast},
      {"BitShift", 11, importBitShift},
      {"BitwiseAnd", 18, importBinary<BinaryKind::And>},
      {"BitwiseNot", 18, importUnary<UnaryKind::Not>},
      {"BitwiseOr", 18, importBinary<BinaryKind::Or>},
      {"BitwiseXor", 18, importBinary<BinaryKind::Xor>},
      {"Cast", 6, importCast},
      {.op = "CastLike", .since = 15, .import = importCastLike, .shapeInputs = kInputs<1>},
      {"Ceil", 6, importUnary<UnaryKind::Ceil>},
      {"Celu", 12, importActivationWithAlpha<ActivationKind::Celu>},
      {"Clip", 6, importClip},
      {"Cos", 7, importUnary<UnaryKind::Cos>},
      {"Cosh", 9, importUnary<UnaryKind::Cosh>},
      {"Div", 7, importBinary<BinaryKind::Div>},
      {"Elu", 6, importActivationWithAlpha<ActivationKind::Elu>},
      {"Equal", 7, importCompare<Predicate::Eq>},
      {"Erf", 9, importUnary<UnaryKind::Erf>},
      {"Exp", 6, importUnary<UnaryKind::Exp>},
      {"Floor", 6, importUnary<UnaryKind::Floor>},
      {"Gelu", 20, importGelu},
      {"Greater", 7, importCompare<Predicate::Gt>},
      {"GreaterOrEqual", 12, importCompare<Predicate::Ge>},
      {"HardSigmoid", 6, importHardSigmoid},
      {"HardSwish", 14, importHardSwish},
      {"IsInf", 10, importIsInf},
      {"IsNaN", 9, importIsNaN},
      {"LeakyRelu", 6, importLeakyRelu},
      {"Less", 7, importCompare<Predicate::Lt>},
      {"LessOrEqual", 12, importCompare<Predicate::Le>},
      {"Log", 6, importUnary<UnaryKind::Log>},
      {"Max", 6, importBinary<BinaryKind::Max>},
      {"Mean", 6, importMean},
      {"Min", 6, importBinary<BinaryKind::Min>},
      {"Mish", 18, importActivation<ActivationKind::Mish>},
      {"Mod", 10, importMod},
      {"Mul", 7, importBinary<BinaryKind::Mul>},
      {"Neg", 6, importUnary<UnaryKind::Neg>},
      {"Not", 1, importUnary<UnaryKind::Not>},
      {"Or", 7, importLogical<BinaryKind::Or, 0>},
      {"PRelu", 7, importPRelu},
      {"Pow", 7, importPow},
      {"Reciprocal", 6, importReciprocal},
      {"Relu", 6, importRelu},
      {"Round", 11, importUnary<UnaryKind::Round>},
      {"Selu", 6, importSelu},
      {"Shrink", 9},
      {"Sigmoid", 6, importActivation<ActivationKind::Sigmoid>},
      {"Sign", 9, importSign},
      {"Sin", 7, importUnary<UnaryKind::Sin>},
      {"Sinh", 9, importUnary<UnaryKind::Sinh>},
      {"Softplus", 1, importActivation<ActivationKind::Softplus>},
      {"Softsign", 1, importActivation<ActivationKind::Softsign>},
      {"Sqrt", 6, importUnary<UnaryKind::Sqrt>},
      {"Sub", 7, importBinary<BinaryKind::Sub>},
      {"Sum", 6, importSum},
      {"Swish", 24, importActivationWithAlpha<ActivationKind::Swish>},
      {"Tan", 7, importUnary<UnaryKind::Tan>},
      {"Tanh", 6, importUnary<UnaryKind::Tanh>},
      {"ThresholdedRelu", 10},
      {"Where", 9, importWhere},
      {"Xor", 7, importBinary<BinaryKind::Xor>},
      foreign("com.microsoft.BiasGelu", importBiasedGelu<ActivationKind::Gelu>, "TT"),
      foreign("com.microsoft.FastGelu", importBiasedGelu<ActivationKind::TanhGelu>, "Tt"),
      foreign("com.microsoft.Gelu", importActivation<ActivationKind::Gelu>, "T"),
      foreign("com.microsoft.QuickGelu", importQuickGelu, "T"),
  };
  return kRows;
}

} // namespace weft::importer

#include "lib/Reference/ScalarOps.h"

#include "lib/Reference/Elements.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace weft::reference {
namespace {

/// The kernel that applies `function` at each point, to words read as `T`.
template <typename T, typename Function>
Kernel pointwise(Function function) {
  return [function](const Columns &columns) {
    // Local copies cannot alias the result, which lets the loop be vectorised.
    Function apply = function;
    Word *result = columns.result;
    const Word *a = columns.operands.front(), *b = columns.operands.back();
    for (int64_t i = 0, size = columns.size; i < size; ++i) {
      if constexpr (std::is_invocable_v<Function, T>)
        result[i] = std::bit_cast<Word>(apply(std::bit_cast<T>(a[i])));
      else
        result[i] = std::bit_cast<Word>(apply(std::bit_cast<T>(a[i]), std::bit_cast<T>(b[i])));
    }
  };
}

//===- Floating point -------------------------------------------------------------------------===//

/// Propagates NaN, and takes -0 to be less than +0.
double maximum(double a, double b) {
  if (std::isunordered(a, b))
    return NAN;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

/// The kernel that computes the op called `name` in f64, or null.
Kernel getFloatKernel(StringRef name) {
  auto unary = pointwise<double, double (*)(double)>;
  auto binary = pointwise<double, double (*)(double, double)>;
  static const llvm::StringMap<Kernel> kKernels = {
      {"arith.addf", pointwise<double>(std::plus<double>())},
      {"arith.subf", pointwise<double>(std::minus<double>())},
      {"arith.mulf", pointwise<double>(std::multiplies<double>())},
      {"arith.divf", pointwise<double>(std::divides<double>())},
      {"arith.negf", pointwise<double>(std::negate<double>())},
      {"arith.remf", binary(std::fmod)},
      {"arith.maximumf", binary(maximum)},
      {"arith.minimumf", binary([](double a, double b) { return -maximum(-a, -b); })},
      {"math.absf", unary(std::fabs)},
      {"math.acos", unary(std::acos)},
      {"math.acosh", unary(std::acosh)},
      {"math.asin", unary(std::asin)},
      {"math.asinh", unary(std::asinh)},
      {"math.atan", unary(std::atan)},
      {"math.atanh", unary(std::atanh)},
      {"math.ceil", unary(std::ceil)},
      {"math.cos", unary(std::cos)},
      {"math.cosh", unary(std::cosh)},
      {"math.erf", unary(std::erf)},
      {"math.exp", unary(std::exp)},
      {"math.expm1", unary(std::expm1)},
      {"math.floor", unary(std::floor)},
      {"math.log", unary(std::log)},
      {"math.log1p", unary(std::log1p)},
      {"math.powf", binary(std::pow)},
      {"math.roundeven", unary(std::nearbyint)},
      {"math.rsqrt", unary([](double x) { return 1 / std::sqrt(x); })},
      {"math.sin", unary(std::sin)},
      {"math.sinh", unary(std::sinh)},
      {"math.sqrt", unary(std::sqrt)},
      {"math.tan", unary(std::tan)},
      {"math.tanh", unary(std::tanh)},
  };
  return kKernels.lookup(name);
}

//===- Integers -------------------------------------------------------------------------------===//

/// An integer operand, read both ways.
struct Integer {
  int64_t s;
  uint64_t u;
};

/// The kernel that computes the op called `name` on integers of `format`, or null.
Kernel getIntegerKernel(StringRef name, IntegerFormat format) {
  using I = Integer;
  static const llvm::StringMap<uint64_t (*)(I, I)> kFunctions = {
      {"arith.addi", [](I a, I b) { return a.u + b.u; }},
      {"arith.subi", [](I a, I b) { return a.u - b.u; }},
      {"arith.muli", [](I a, I b) { return a.u * b.u; }},
      {"arith.divsi", [](I a, I b) { return b.s == 0    ? 0
                                            : b.s == -1 ? -a.u
                                                        : a.s / b.s; }},
      {"arith.divui", [](I a, I b) { return b.u == 0 ? 0 : a.u / b.u; }},
      {"arith.remsi", [](I a, I b) -> uint64_t { return b.s == 0 || b.s == -1 ? 0 : a.s % b.s; }},
      {"arith.remui", [](I a, I b) { return b.u == 0 ? 0 : a.u % b.u; }},
      {"arith.maxsi", [](I a, I b) { return a.s > b.s ? a.u : b.u; }},
      {"arith.minsi", [](I a, I b) { return a.s < b.s ? a.u : b.u; }},
      {"arith.maxui", [](I a, I b) { return std::max(a.u, b.u); }},
      {"arith.minui", [](I a, I b) { return std::min(a.u, b.u); }},
      {"arith.andi", [](I a, I b) { return a.u & b.u; }},
      {"arith.ori", [](I a, I b) { return a.u | b.u; }},
      {"arith.xori", [](I a, I b) { return a.u ^ b.u; }},
      {"arith.shli", [](I a, I b) { return b.u < 64 ? a.u << b.u : 0; }},
      {"arith.shrui", [](I a, I b) { return b.u < 64 ? a.u >> b.u : 0; }},
      {"arith.shrsi", [](I a, I b) -> uint64_t { return a.s >> std::min<uint64_t>(b.u, 63); }},
      {"math.absi", [](I a, I) { return a.s < 0 ? -a.u : a.u; }},
  };
  auto function = kFunctions.lookup(name);
  if (!function)
    return nullptr;
  return pointwise<Word>([=](Word a, Word b) {
    return format.wrap(function({a, format.toUnsigned(a)}, {b, format.toUnsigned(b)}));
  });
}

//===- Comparisons ----------------------------------------------------------------------------===//

/// A predicate, as the outcomes of a comparison for which it holds.
enum Outcome : unsigned { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

template <typename T>
Kernel getComparison(unsigned outcomes) {
  return pointwise<T>([=](T a, T b) -> Word {
    Outcome outcome = a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered;
    return outcomes & outcome ? -1 : 0;
  });
}

/// The outcomes that a predicate such as `oge` or `ne` names by its last two letters.
unsigned getOrderedOutcomes(StringRef predicate) {
  static const llvm::StringMap<unsigned> kOutcomes = {{"eq", Equal},   {"ne", Less | Greater},
                                                      {"lt", Less},    {"le", Less | Equal},
                                                      {"gt", Greater}, {"ge", Greater | Equal}};
  return kOutcomes.lookup(predicate.take_back(2));
}

Kernel getComparison(arith::CmpFOp op) {
  StringRef predicate = stringifyEnum(op.getPredicate());
  unsigned outcomes = getOrderedOutcomes(predicate);
  if (predicate == "ord" || predicate == "true")
    outcomes = Less | Equal | Greater;
  if (predicate.starts_with("u") || predicate == "true")
    outcomes |= Unordered;
  return getComparison<double>(outcomes);
}

Kernel getComparison(arith::CmpIOp op) {
  // Extending the sign keeps the unsigned order too.
  StringRef predicate = stringifyEnum(op.getPredicate());
  unsigned outcomes = getOrderedOutcomes(predicate);
  return predicate.starts_with("u") ? getComparison<uint64_t>(outcomes)
                                    : getComparison<int64_t>(outcomes);
}

void select(const Columns &columns) {
  for (int64_t i = 0; i < columns.size; ++i)
    columns.result[i] = columns.operands[columns.operands[0][i] ? 1 : 2][i];
}

//===- Casts ----------------------------------------------------------------------------------===//

/// `value` as a double from which rounding to a narrower type is right. Bits that a double cannot
/// hold are gathered into the last that it can, since rounding twice could manufacture a tie.
double roundToOdd(uint64_t value) {
  constexpr uint64_t kDropped = (1 << 11) - 1;
  if (value >> 53 != 0 && (value & kDropped) != 0)
    value = (value & ~kDropped) | (kDropped + 1);
  return static_cast<double>(value);
}

Register emitIntegerToFloat(Tape &tape, Register value, Type from, Type to, bool isSigned) {
  auto convert = [=, format = IntegerFormat(from), wide = to.isF64()](Word word) {
    bool negative = isSigned && word < 0;
    uint64_t magnitude = negative ? -static_cast<uint64_t>(word) : format.toUnsigned(word);
    double result = wide ? static_cast<double>(magnitude) : roundToOdd(magnitude);
    return negative ? -result : result;
  };
  return emitRounding(tape, tape.emit(pointwise<Word>(convert), value), to);
}

std::optional<Register> emitCast(Tape &tape, Operation *op, Register value) {
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  if (isa<arith::ExtFOp, arith::ExtSIOp>(op))
    return value;
  if (auto truncate = dyn_cast<arith::TruncFOp>(op); truncate && !truncate.getRoundingmode())
    return emitRounding(tape, value, to);
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return emitIntegerToFloat(tape, value, from, to, isa<arith::SIToFPOp>(op));
  if (isa<arith::ExtUIOp, arith::TruncIOp>(op)) {
    IntegerFormat source(from), result(to);
    return tape.emit(pointwise<Word>([=](Word a) { return result.wrap(source.toUnsigned(a)); }),
                     value);
  }
  if (isa<arith::BitcastOp>(op)) {
    auto toBits = withCodec(from, [](auto codec) -> Word (*)(Word) {
      return [](Word word) {
        auto stored = decltype(codec)::encode(word);
        Word bits = 0;
        std::memcpy(&bits, &stored, sizeof stored);
        return bits;
      };
    });
    auto load = withCodec(to, [](auto codec) { return &loadElement<decltype(codec)>; });
    return tape.emit(pointwise<Word>([=](Word a) {
                       Word bits = toBits(a);
                       return load(reinterpret_cast<const char *>(&bits), 0);
                     }),
                     value);
  }
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op)) {
    IntegerFormat result(to);
    bool isSigned = isa<arith::FPToSIOp>(op);
    return tape.emit(pointwise<double>([=](double a) { return result.saturate(a, isSigned); }),
                     value);
  }
  return std::nullopt;
}

std::optional<Register> emitKnownOp(Tape &tape, Operation *op, ArrayRef<Register> operands) {
  StringRef name = op->getName().getStringRef();
  Type type = op->getResult(0).getType();
  if (!isa<IntegerType, Float16Type, BFloat16Type, FloatTF32Type, Float32Type, Float64Type>(type) ||
      type.getIntOrFloatBitWidth() > 64)
    return std::nullopt;

  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return tape.emitConstant(getWord(constant.getValue()));
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return tape.emit(getComparison(compare), operands);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return tape.emit(getComparison(compare), operands);
  if (isa<arith::SelectOp>(op))
    return tape.emit(select, operands);
  if (Kernel kernel = getFloatKernel(name))
    return emitRounding(tape, tape.emit(kernel, operands), type);
  if (Kernel kernel = getIntegerKernel(name, IntegerFormat(type)))
    return tape.emit(kernel, operands);
  return emitCast(tape, op, operands.front());
}

} // namespace

Word getWord(Attribute scalar) {
  if (auto integer = dyn_cast<IntegerAttr>(scalar))
    return integer.getValue().getSExtValue();
  return toWord(cast<FloatAttr>(scalar).getValueAsDouble());
}

llvm::Expected<Register> emitScalarOp(Tape &tape, Operation *op, ArrayRef<Register> operands) {
  if (op->getNumResults() == 1)
    if (std::optional<Register> result = emitKnownOp(tape, op, operands))
      return *result;
  return llvm::createStringError(llvm::formatv("the interpreter cannot evaluate {0} giving {1}",
                                               op->getName(), op->getResult(0).getType()));
}

Register emitWideSum(Tape &tape, Register lhs, Register rhs) {
  return tape.emit(pointwise<double>(std::plus<double>()), {lhs, rhs});
}

Register emitRounding(Tape &tape, Register value, Type type) {
  if (type.isF64())
    return value;
  if (type.isF32())
    return tape.emit(pointwise<double>([](double x) -> double { return static_cast<float>(x); }),
                     value);
  FloatFormat format(type);
  return tape.emit(pointwise<double>([=](double x) { return format.round(x); }), value);
}

} // namespace weft::reference

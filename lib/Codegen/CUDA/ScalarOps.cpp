#include "lib/Codegen/CUDA/ScalarOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace weft::cuda {
namespace {

const llvm::StringMap<StringRef> kOperators = {{"addf", "+"}, {"subf", "-"}, {"mulf", "*"},
                                               {"divf", "/"}, {"andi", "&"}, {"ori", "|"},
                                               {"xori", "^"}};

/// The f64 functions. Those for f32 end in a further `f`.
const llvm::StringMap<StringRef> kFloatFunctions = {
    {"absf", "fabs"},   {"acos", "acos"},   {"acosh", "acosh"},      {"asin", "asin"},
    {"asinh", "asinh"}, {"atan", "atan"},   {"atanh", "atanh"},      {"ceil", "ceil"},
    {"cos", "cos"},     {"cosh", "cosh"},   {"erf", "erf"},          {"exp", "exp"},
    {"expm1", "expm1"}, {"floor", "floor"}, {"log", "log"},          {"log1p", "log1p"},
    {"powf", "pow"},    {"remf", "fmod"},   {"roundeven", "rint"},   {"rsqrt", "rsqrt"},
    {"sin", "sin"},     {"sinh", "sinh"},   {"maximumf", "maximum"}, {"minimumf", "minimum"},
    {"sqrt", "sqrt"},   {"tan", "tan"},     {"tanh", "tanh"}};

/// scalar.cuh has a function of the same name for each.
const llvm::StringSet<> kIntegerFunctions = {"absi",  "addi",  "divsi", "divui", "maxsi",
                                             "maxui", "minsi", "minui", "muli",  "remsi",
                                             "remui", "shli",  "shrsi", "shrui", "subi"};

/// By the last two letters of a predicate.
const llvm::StringMap<StringRef> kRelations = {{"eq", "=="}, {"ne", "!="}, {"lt", "<"},
                                               {"le", "<="}, {"gt", ">"},  {"ge", ">="}};

Expr printComparison(arith::CmpFPredicate predicate, const Expr &a, const Expr &b) {
  using enum arith::CmpFPredicate;
  switch (predicate) {
  case AlwaysFalse:
    return {"false"};
  case ONE:
    return binary(binary(a, "<", b), "||", binary(a, ">", b));
  case ORD:
    return binary(binary(a, "==", a), "&&", binary(b, "==", b));
  case OEQ:
  case OLT:
  case OLE:
  case OGT:
  case OGE:
    return binary(a, kRelations.at(stringifyEnum(predicate).take_back(2)), b);
  default:
    // Each of the others fails just where an ordered one holds.
    static const llvm::DenseMap<arith::CmpFPredicate, arith::CmpFPredicate> kOpposites = {
        {AlwaysTrue, AlwaysFalse},
        {UNO, ORD},
        {UEQ, ONE},
        {UNE, OEQ},
        {ULT, OGE},
        {ULE, OGT},
        {UGT, OLE},
        {UGE, OLT}};
    return unary("!", printComparison(kOpposites.at(predicate), a, b));
  }
}

Expr printComparison(arith::CmpIOp op, const Expr &a, const Expr &b) {
  StringRef predicate = stringifyEnum(op.getPredicate());
  StringRef relation = kRelations.at(predicate.take_back(2));
  if (predicate.starts_with("u"))
    return binary(call("asUnsigned", a), relation, call("asUnsigned", b));
  if (predicate.starts_with("s") && op.getLhs().getType().isInteger(1))
    return binary(call("asSigned", a), relation, call("asSigned", b));
  return binary(a, relation, b);
}

std::optional<Expr> printCast(Operation *op, const Expr &x) {
  std::string to = getTypeName(op->getResult(0).getType()).str();
  auto convert = [&](StringRef function, const Expr &from) {
    return call(function + "<" + to + ">", from);
  };
  if (auto truncate = dyn_cast<arith::TruncFOp>(op); truncate && !truncate.getRoundingmode())
    return truncate.getIn().getType().isF64() ? convert("toFloat", x) : call(to, x);
  if (isa<arith::ExtFOp>(op))
    return call(to, x);
  if (isa<arith::ExtSIOp>(op))
    return call(to, call("asSigned", x));
  if (isa<arith::ExtUIOp>(op))
    return call(to, call("asUnsigned", x));
  if (isa<arith::TruncIOp>(op))
    return convert("wrap", x);
  if (isa<arith::BitcastOp>(op))
    return convert("bitCast", call(getTypeName(op->getOperand(0).getType()), x));
  if (isa<arith::SIToFPOp>(op))
    return convert("toFloat", call("asSigned", x));
  if (isa<arith::UIToFPOp>(op))
    return convert("toFloat", call("asUnsigned", x));
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return convert(op->getName().stripDialect(), x);
  return std::nullopt;
}

} // namespace

std::optional<Expr> printScalarOp(Operation *op, ArrayRef<Expr> operands) {
  if (op->getNumResults() != 1 || getTypeName(op->getResult(0).getType()).empty())
    return std::nullopt;
  Type type = op->getResult(0).getType();
  StringRef name = op->getName().stripDialect();
  // Arithmetic on narrow floats happens in f32, which is wide enough to round twice harmlessly.
  auto narrow = [&](const Expr &result) {
    bool isNarrow = isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
    return isNarrow ? call(getTypeName(type), result) : result;
  };

  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return literal(constant.getValue());
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return printComparison(compare.getPredicate(), operands[0], operands[1]);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return printComparison(compare, operands[0], operands[1]);
  if (isa<arith::SelectOp>(op))
    return choose(op->getResult(0).getType(), operands[0], operands[1], operands[2]);
  if (isa<arith::NegFOp>(op))
    return narrow(unary("-", operands[0]));
  if (kOperators.contains(name))
    return narrow(binary(operands[0], kOperators.at(name), operands[1]));
  if (kFloatFunctions.contains(name))
    return narrow(call(kFloatFunctions.at(name) + (type.isF64() ? "" : "f"), operands));
  if (kIntegerFunctions.contains(name))
    return call(name, operands);
  return operands.size() == 1 ? printCast(op, operands[0]) : std::nullopt;
}

} // namespace weft::cuda

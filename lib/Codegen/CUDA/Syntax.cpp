#include "lib/Codegen/CUDA/Syntax.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <format>

using namespace mlir;

namespace weft::cuda {

//===- Expressions --------------------------------------------------------------------------===//

static Expr number(std::string text) {
  Precedence precedence = text.starts_with('-') ? Precedence::Unary : Precedence::Atom;
  return {std::move(text), Place::Outer, precedence};
}

Expr literal(int64_t value) {
  // The most negative value is the negation of a literal too large for any signed type.
  if (value == std::numeric_limits<int64_t>::min())
    return call("i64", {{"0x8000000000000000"}});
  return number(std::to_string(value));
}

/// The shortest decimal that reads back as `value`, or its bits if there is none.
template <typename Float, typename Bits>
static Expr getFloatLiteral(Float value, StringRef type, StringRef suffix) {
  if (value != 0 && !std::isnormal(value)) {
    Expr bits{std::format("{:#x}u{}", std::bit_cast<Bits>(value), sizeof(Bits) == 8 ? "ll" : "")};
    return call("bitCast<" + type + ">", {bits});
  }
  std::string text = std::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos)
    text += ".0";
  return number(text + suffix.str());
}

Expr literal(TypedAttr value) {
  Type type = value.getType();
  if (auto integer = dyn_cast<IntegerAttr>(value)) {
    if (type.isInteger(1))
      return {integer.getValue().isZero() ? "false" : "true"};
    return call(getTypeName(type), {literal(integer.getValue().getSExtValue())});
  }
  double real = cast<FloatAttr>(value).getValueAsDouble();
  if (type.isF64())
    return getFloatLiteral<double, uint64_t>(real, "f64", "");
  Expr single = getFloatLiteral<float, uint32_t>(static_cast<float>(real), "f32", "f");
  return type.isF32() ? single : call(getTypeName(type), {single});
}

static std::string parenthesize(const Expr &expr, bool needed) {
  return needed ? "(" + expr.text + ")" : expr.text;
}

Expr unary(StringRef op, const Expr &operand) {
  return {op.str() + parenthesize(operand, operand.precedence != Precedence::Atom), operand.place,
          Precedence::Unary};
}

Expr binary(const Expr &lhs, StringRef op, const Expr &rhs) {
  auto precedence = llvm::StringSwitch<Precedence>(op)
                        .Cases("*", "/", "%", Precedence::Product)
                        .Cases("+", "-", Precedence::Sum)
                        .Cases("&", "|", "^", Precedence::Bitwise)
                        .Cases("&&", "||", Precedence::Logical)
                        .Default(Precedence::Comparison);
  // Operators that share a level here but not in C++, such as `&&` and `||`, never chain.
  bool chains =
      precedence >= Precedence::Sum || (op == "&&" && !StringRef(lhs.text).contains("||"));
  bool wrapsLeft = lhs.precedence < precedence || (lhs.precedence == precedence && !chains);
  return {parenthesize(lhs, wrapsLeft) + " " + op.str() + " " +
              parenthesize(rhs, rhs.precedence <= precedence),
          std::max(lhs.place, rhs.place), precedence};
}

Expr conditional(const Expr &condition, const Expr &then, const Expr &otherwise) {
  return {parenthesize(condition, condition.precedence == Precedence::Conditional) + " ? " +
              then.text + " : " + otherwise.text,
          std::max({condition.place, then.place, otherwise.place}), Precedence::Conditional};
}

Expr choose(mlir::Type type, const Expr &condition, const Expr &then, const Expr &otherwise) {
  if (type.isF16() || type.isBF16() || type.isTF32())
    return call("choose<" + getTypeName(type) + ">", {condition, then, otherwise});
  return conditional(condition, then, otherwise);
}

static Expr list(const Twine &open, ArrayRef<Expr> items, StringRef close) {
  Expr result{open.str()};
  llvm::ListSeparator comma;
  for (const Expr &item : items) {
    result.text += StringRef(comma).str() + item.text;
    result.place = std::max(result.place, item.place);
  }
  result.text += close;
  return result;
}

Expr call(const Twine &callee, ArrayRef<Expr> arguments) {
  return list(callee + "(", arguments, ")");
}

Expr braces(const Twine &type, ArrayRef<Expr> elements) { return list(type + "{", elements, "}"); }

Expr subscript(const Expr &array, const Expr &index) {
  return {parenthesize(array, array.precedence != Precedence::Atom) + "[" + index.text + "]",
          std::max(array.place, index.place)};
}

StringRef getTypeName(Type type) {
  if (type.isSignlessInteger()) {
    static const llvm::DenseMap<unsigned, StringRef> kNames = {
        {1, "bool"}, {8, "i8"}, {16, "i16"}, {32, "i32"}, {64, "i64"}};
    return kNames.lookup(type.getIntOrFloatBitWidth());
  }
  return llvm::TypeSwitch<Type, StringRef>(type)
      .Case([](Float16Type) { return "f16"; })
      .Case([](BFloat16Type) { return "bf16"; })
      .Case([](FloatTF32Type) { return "tf32"; })
      .Case([](Float32Type) { return "f32"; })
      .Case([](Float64Type) { return "f64"; })
      .Default(StringRef());
}

std::string getVecName(const Twine &element, int64_t count) {
  return ("Vec<" + element + ", " + Twine(count) + ">").str();
}

std::string quote(StringRef text) {
  // JSON escapes line breaks, and the closing quote keeps a backslash from ending the line.
  return llvm::formatv(
      "{0}", llvm::json::Value(llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text)));
}

//===- Statements ---------------------------------------------------------------------------===//

void Code::line(const Twine &text) { lines.push_back(text.str()); }
void Code::statement(const Expr &expr) { line(expr.text + ";"); }
void Code::returns(const Expr &value) { line("return " + value.text + ";"); }
void Code::append(const Code &other) { llvm::append_range(lines, other.lines); }

void Code::assign(const Expr &target, const Expr &value) {
  line(target.text + " = " + value.text + ";");
}

void Code::declare(const Twine &type, const Expr &name) { line(type + " " + name.text + ";"); }

void Code::define(const Twine &type, const Expr &name, const Expr &value) {
  line(type + " " + name.text + " = " + value.text + ";");
}

std::string Code::wrap(std::string open, ArrayRef<std::string> items) {
  constexpr size_t kColumns = 94;
  for (auto [index, item] : llvm::enumerate(items)) {
    if (index > 0 && open.size() + item.size() > kColumns)
      line(std::exchange(open, "    ") + ",");
    else if (index > 0)
      open += ", ";
    open += item;
  }
  return open;
}

void Code::constant(StringRef name, StringRef type,
                    ArrayRef<std::pair<StringRef, int64_t>> fields) {
  SmallVector<std::string> items;
  for (auto [field, value] : fields)
    items.push_back("." + field.str() + " = " + literal(value).text);
  line(wrap(("constexpr " + type + " " + name + "{").str(), items) + "};");
}

void Code::function(StringRef name, ArrayRef<std::string> parameters, const Code &body) {
  block(wrap(name.str() + "(", parameters) + ")", body);
}

void Code::invoke(StringRef name, ArrayRef<std::string> arguments) {
  line(wrap(name.str() + "(", arguments) + ");");
}

void Code::block(const Twine &head, const Code &body, const Twine &tail) {
  line(head + " {");
  for (const std::string &text : body.lines)
    line(text.empty() ? text : "  " + text);
  line("}" + tail);
}

void Code::lambda(const Twine &before, const Twine &parameters, const Code &body,
                  const Twine &after, StringRef captures) {
  block(before + "[" + captures + "](" + parameters + ") WEFT_LAMBDA", body, after);
}

void Code::loop(StringRef type, const Expr &variable, int64_t extent, int64_t unroll,
                const Code &body) {
  line(unroll == extent ? "#pragma unroll" : "#pragma unroll " + std::to_string(unroll));
  block(llvm::formatv("for ({0} {1} = 0; {1} < {2}; ++{1})", type, variable.text, extent), body);
}

std::string Code::str() const { return llvm::join(lines, "\n") + "\n"; }

} // namespace weft::cuda

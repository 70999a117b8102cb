#include "Error.h"
#include "ptx/Syntax.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <utility>

namespace weft::emulator::ptx {

std::optional<Type> parseType(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", kB32},
      {"b64", kB64},
      {"f32", kF32},
      {"f64", kF64},
      {"pred", kPredicate},
      {"b8", {Type::Bits, 8}},
      {"b16", {Type::Bits, 16}},
      {"u8", {Type::Unsigned, 8}},
      {"u16", {Type::Unsigned, 16}},
      {"u32", {Type::Unsigned, 32}},
      {"u64", {Type::Unsigned, 64}},
      {"s8", {Type::Signed, 8}},
      {"s16", {Type::Signed, 16}},
      {"s32", {Type::Signed, 32}},
      {"s64", {Type::Signed, 64}},
      {"f16", {Type::Float, 16}},
      {"f16x2", {Type::Float, 32, true}},
      {"bf16", {Type::BFloat, 16}},
      {"bf16x2", {Type::BFloat, 32, true}},
      {"tf32", {Type::TensorFloat, 32}},
  };
  for (auto [spelling, type] : kTypes)
    if (spelling == name)
      return type;
  return std::nullopt;
}

uint64_t Operand::bitsAs(Type type) const {
  if (kind == Double && type == kF32)
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(value)));
  if (kind == Single && type == kF64)
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(value))});
  return type == kPredicate ? value != 0 : value;
}

namespace {

/// Splits text into words, strings and punctuation. `ld.global.L2::128B.f32` is one word, but a
/// directive ends at the next dot, since `.reg.b32` means `.reg .b32`.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { next(); }

  std::string_view peek() const { return token; }
  unsigned line() const { return tokenLine; }

  std::string_view next() {
    skipBlanks();
    tokenLine = restLine;
    std::string_view upcoming = rest.substr(0, tokenLength());
    skip(upcoming.size());
    return std::exchange(token, upcoming);
  }

  static bool isWordCharacter(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%';
  }

private:
  void skip(size_t length) {
    std::string_view skipped = rest.substr(0, length);
    restLine += std::ranges::count(skipped, '\n');
    rest.remove_prefix(skipped.size());
  }

  size_t through(std::string_view end, size_t from) const {
    size_t position = rest.find(end, from);
    return position == std::string_view::npos ? rest.size() : position + end.size();
  }

  void skipBlanks() {
    for (;;) {
      skip(rest.find_first_not_of(" \t\r\n"));
      if (rest.starts_with("//"))
        skip(through("\n", 2));
      else if (rest.starts_with("/*"))
        skip(through("*/", 2));
      else
        return;
    }
  }

  size_t tokenLength() const {
    if (rest.starts_with('"'))
      return through("\"", 1);
    bool isDirective = rest.starts_with('.');
    size_t length = isDirective;
    while (length < rest.size()) {
      if (isWordCharacter(rest[length]) || (rest[length] == '.' && !isDirective))
        ++length;
      else if (rest.substr(length).starts_with("::"))
        length += 2;
      else
        break;
    }
    return std::max<size_t>(length, 1);
  }

  std::string_view rest, token;
  unsigned restLine = 1, tokenLine = 1;
};

class Parser : Lexer {
public:
  using Lexer::Lexer;

  Module parseModule() {
    Module module;
    expect(".version");
    next();
    while (!peek().empty()) {
      if (accept(".target"))
        parseTarget(module);
      else if (accept(".address_size"))
        expect("64");
      else if (accept(".visible") || accept(".extern") || accept(".weak") || skipAnnotation())
        continue;
      else if (peek() == ".entry" || peek() == ".func")
        parseFunction(module);
      else
        parseDeclaration(module.variables);
    }
    if (!module.target)
      expected("a .target");
    return module;
  }

private:
  [[noreturn]] void expected(std::string_view what) {
    fail(CUDA_ERROR_INVALID_PTX, "PTX line ", line(), ": expected ", what, ", found ",
         peek().empty() ? "the end of the text" : concat("'", peek(), "'"));
  }

  bool accept(std::string_view word) {
    if (peek() != word)
      return false;
    next();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word))
      expected(concat("'", word, "'"));
  }

  bool atNumber() const { return !peek().empty() && peek()[0] >= '0' && peek()[0] <= '9'; }

  std::string_view parseName() {
    if (peek().empty() || !isWordCharacter(peek()[0]) || atNumber())
      expected("a name");
    return next();
  }

  template <typename T, typename... Base>
  T convert(std::string_view digits, Base... base) {
    T value{};
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base...);
    if (error != std::errc() || end != digits.end())
      expected("a number");
    next();
    return value;
  }

  uint64_t parseInteger() {
    bool negative = accept("-");
    std::string_view digits = peek();
    if (digits.ends_with('U'))
      digits.remove_suffix(1);
    uint64_t value = 0;
    if (digits.starts_with("0x") || digits.starts_with("0X"))
      value = convert<uint64_t>(digits.substr(2), 16);
    else if (digits.starts_with("0b"))
      value = convert<uint64_t>(digits.substr(2), 2);
    else
      value = convert<uint64_t>(digits, digits.starts_with('0') ? 8 : 10);
    return negative ? -value : value;
  }

  Operand parseLiteral() {
    bool negative = accept("-");
    std::string_view word = peek();
    Operand literal;
    if (word.starts_with("0f") || word.starts_with("0F")) {
      literal.kind = Operand::Single;
      literal.value = convert<uint32_t>(word.substr(2), 16) ^ (uint64_t{negative} << 31);
    } else if (word.starts_with("0d") || word.starts_with("0D")) {
      literal.kind = Operand::Double;
      literal.value = convert<uint64_t>(word.substr(2), 16) ^ (uint64_t{negative} << 63);
    } else if (word.find('.') != std::string_view::npos) {
      literal.kind = Operand::Double;
      literal.value = std::bit_cast<uint64_t>(convert<double>(word)) ^ (uint64_t{negative} << 63);
    } else {
      literal.kind = Operand::Integer;
      literal.value = negative ? -parseInteger() : parseInteger();
    }
    return literal;
  }

  std::vector<Operand> parseOperandsUntil(std::string_view end) {
    std::vector<Operand> operands;
    while (!accept(end)) {
      if (!operands.empty() && !accept(","))
        expected(concat("',' or '", end, "'"));
      operands.push_back(parseOperand());
    }
    return operands;
  }

  Operand parseOperand() {
    if (accept("{"))
      return {.kind = Operand::List, .elements = parseOperandsUntil("}")};
    if (accept("("))
      return {.kind = Operand::List, .elements = parseOperandsUntil(")")};
    if (accept("[")) {
      Operand address = parseOperand();
      address.kind = Operand::Address;
      // A tensor map's coordinates, or a texture's, follow the address.
      if (accept(","))
        address.elements = parseOperandsUntil("]");
      else
        expect("]");
      return address;
    }
    if (atNumber() || peek() == "-")
      return parseLiteral();

    Operand operand{.negated = accept("!"), .name = parseName()};
    if (operand.name == "generic" && accept("(")) {
      operand.name = parseName();
      expect(")");
    }
    if (accept("+") || peek() == "-")
      operand.value = parseInteger();
    if (accept("|"))
      return {.kind = Operand::Pair, .elements = {operand, parseOperand()}};
    return operand;
  }

  void parseTarget(Module &module) {
    std::string_view name = peek();
    if (!name.starts_with("sm_"))
      expected("a target such as sm_80");
    module.targetIsExact = name.ends_with('a');
    module.target = convert<unsigned>(name.substr(3, name.find_first_of("af") - 3), 10);
    while (accept(","))
      next();
  }

  /// Skips debug information and hints to the assembler.
  bool skipAnnotation() {
    if (peek() == ".loc" || peek() == ".file") {
      for (unsigned first = line(); line() == first && !peek().empty();)
        next();
      return true;
    }
    if (peek() != ".pragma" && peek() != ".section")
      return false;
    std::string_view end = next() == ".pragma" ? ";" : "}";
    while (!peek().empty() && peek() != end)
      next();
    expect(end);
    return true;
  }

  /// Everything before the name: `.shared .align 16 .b8`.
  Variable parseVariableKind() {
    Variable variable;
    variable.isConstant = accept(".const");
    if (variable.isConstant || accept(".global"))
      variable.space = Space::Global;
    else if (accept(".shared"))
      variable.space = Space::Shared;
    else if (accept(".local"))
      variable.space = Space::Local;
    else if (accept(".param"))
      variable.space = Space::Parameter;
    else if (!accept(".reg"))
      expected("a declaration");

    if (accept(".align"))
      variable.alignment = parseInteger();
    std::optional<Type> type = peek().starts_with('.') ? parseType(peek().substr(1)) : std::nullopt;
    if (!type)
      expected("a scalar type");
    next();
    variable.type = *type;
    variable.alignment = std::max<uint64_t>({variable.alignment, type->bytes(), 1});
    // These describe what a parameter points to, not the parameter.
    if (accept(".ptr")) {
      while (peek().starts_with('.'))
        if (next() == ".align")
          parseInteger();
    }
    return variable;
  }

  static void flatten(const Operand &operand, std::vector<Operand> &scalars) {
    if (operand.kind != Operand::List)
      scalars.push_back(operand);
    for (const Operand &element : operand.elements)
      flatten(element, scalars);
  }

  Variable parseDeclarator(Variable variable) {
    variable.name = parseName();
    if (accept("<")) {
      variable.range = parseInteger();
      expect(">");
    }
    while (accept("[")) {
      variable.elements *= peek() == "]" ? 0 : parseInteger();
      expect("]");
    }
    if (accept("=")) {
      flatten(parseOperand(), variable.initializer);
      variable.elements = std::max<uint64_t>(variable.elements, variable.initializer.size());
    }
    return variable;
  }

  void parseDeclaration(std::vector<Variable> &variables) {
    Variable kind = parseVariableKind();
    do
      variables.push_back(parseDeclarator(kind));
    while (accept(","));
    expect(";");
  }

  std::vector<Variable> parseParameters() {
    std::vector<Variable> parameters;
    if (!accept("("))
      return parameters;
    while (!accept(")")) {
      if (!parameters.empty())
        expect(",");
      parameters.push_back(parseDeclarator(parseVariableKind()));
    }
    return parameters;
  }

  std::array<uint32_t, 3> parseExtents() {
    std::array<uint32_t, 3> extents{1, 1, 1};
    size_t axis = 0;
    do
      extents[axis++] = parseInteger();
    while (axis < 3 && accept(","));
    return extents;
  }

  void parseFunction(Module &module) {
    Function function;
    function.isKernel = next() == ".entry";
    function.results = parseParameters();
    function.name = parseName();
    function.parameters = parseParameters();
    while (peek() != "{") {
      if (accept(";"))
        return;
      if (accept(".maxntid")) {
        auto [x, y, z] = parseExtents();
        function.maxThreads = uint64_t{x} * y * z;
      } else if (accept(".reqntid")) {
        function.requiredThreads = parseExtents();
      } else if (module.target >= 90 && accept(".reqnctapercluster")) {
        function.requiredCluster = parseExtents();
      } else if (module.target >= 90 && accept(".explicitcluster")) {
        function.needsCluster = true;
      } else if (accept(".minnctapersm")) {
        function.minBlocks = std::max<uint64_t>(parseInteger(), 1);
      } else if (accept(".maxnreg")) {
        function.maxRegisters = parseInteger();
      } else if (!accept(".noreturn") && !skipAnnotation()) {
        expected(concat("the body of ", function.name));
      }
    }
    function.body = parseScope();
    module.functions.push_back(std::move(function));
  }

  Statement parseScope() {
    Statement scope{.kind = Statement::Scope, .line = line()};
    expect("{");
    while (!accept("}")) {
      if (accept(";") || skipAnnotation())
        continue;
      if (peek() == "{")
        scope.body.push_back(parseScope());
      else if (peek().starts_with('.'))
        parseDeclaration(scope.variables);
      else
        scope.body.push_back(parseStatement());
    }
    return scope;
  }

  Statement parseStatement() {
    Statement statement{.line = line()};
    if (accept("@"))
      statement.guard = Operand{.negated = accept("!"), .name = parseName()};
    statement.name = parseName();
    if (accept(":"))
      statement.kind = accept(".branchtargets") ? Statement::BranchTargets : Statement::Label;
    if (statement.kind != Statement::Label)
      statement.operands = parseOperandsUntil(";");
    return statement;
  }
};

} // namespace

Module parse(std::string_view text) { return Parser(text).parseModule(); }

} // namespace weft::emulator::ptx

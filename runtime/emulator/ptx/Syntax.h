// PTX as it is written. Names point into the parsed text.
#ifndef WEFT_EMULATOR_PTX_SYNTAX_H
#define WEFT_EMULATOR_PTX_SYNTAX_H

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace weft::emulator {

enum class Space : uint8_t { Generic, Global, Shared, Local, Parameter, Register };

namespace ptx {

struct Type {
  enum Kind : uint8_t { Predicate, Bits, Unsigned, Signed, Float, BFloat, TensorFloat };
  Kind kind = Bits;
  unsigned bits = 32;  ///< Of the whole value: 32 for f16x2.
  bool packed = false; ///< Two 16-bit values.

  bool operator==(const Type &) const = default;
  unsigned bytes() const { return bits / 8; }
  bool isWide() const { return bits == 64; }
  bool isSigned() const { return kind == Signed; }
  bool isFloat() const { return kind >= Float; }
  bool isHalf() const { return isFloat() && (bits == 16 || packed); }
};

inline constexpr Type kPredicate{Type::Predicate, 1};
inline constexpr Type kB32{Type::Bits, 32}, kB64{Type::Bits, 64};
inline constexpr Type kF32{Type::Float, 32}, kF64{Type::Float, 64};

/// `name` has no leading dot.
std::optional<Type> parseType(std::string_view name);

struct Operand {
  enum Kind : uint8_t {
    Name,    ///< `%r1`, `!%p1`, `table+4`
    Integer, ///< `-1`
    Single,  ///< `0f3F800000`
    Double,  ///< `0d3FF0000000000000`, `1.0`
    Address, ///< `[%rd1+4]`, `[16]`
    List,    ///< `{%r1, %r2}`, `(param0, param1)`
    Pair,    ///< `%r1|%p1`
  };
  Kind kind = Name;
  bool negated = false;
  std::string_view name;
  uint64_t value = 0; ///< A literal's bits, or the offset from a name.
  std::vector<Operand> elements;

  /// A literal's bits as a value of `type`.
  uint64_t bitsAs(Type type) const;
};

struct Variable {
  Space space = Space::Register; ///< Constant memory is Global.
  bool isConstant = false;
  Type type;
  std::string_view name;
  uint64_t alignment = 0;
  uint64_t elements = 1; ///< 0 for `name[]`.
  uint64_t range = 0;    ///< 8 for `%r<8>`, which declares %r0 to %r7.
  std::vector<Operand> initializer;

  uint64_t bytes() const { return elements * type.bytes(); }
};

struct Statement {
  enum Kind : uint8_t { Instruction, Label, BranchTargets, Scope };
  Kind kind = Instruction;
  unsigned line = 0;
  std::string_view name; ///< A label, or an opcode with its modifiers.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::vector<Variable> variables; ///< Of a scope.
  std::vector<Statement> body;     ///< Of a scope.
};

struct Function {
  std::string_view name;
  bool isKernel = false;
  std::vector<Variable> results, parameters;
  uint64_t maxThreads = 0;                                ///< From .maxntid, or 0.
  std::optional<std::array<uint32_t, 3>> requiredThreads; ///< From .reqntid.
  std::optional<std::array<uint32_t, 3>> requiredCluster; ///< From .reqnctapercluster.
  bool needsCluster = false;                              ///< From .explicitcluster.
  uint64_t maxRegisters = 0;                              ///< From .maxnreg, or 0.
  uint64_t minBlocks = 1;                                 ///< From .minnctapersm.
  Statement body;
};

struct Module {
  unsigned target = 0;        ///< 90 for sm_90 and sm_90a.
  bool targetIsExact = false; ///< sm_90a runs on nothing newer.
  std::vector<Variable> variables;
  std::vector<Function> functions; ///< Those with a body.
};

/// Throws CUDA_ERROR_INVALID_PTX.
Module parse(std::string_view text);

} // namespace ptx
} // namespace weft::emulator

#endif

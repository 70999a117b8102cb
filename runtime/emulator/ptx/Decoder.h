// Turns a kernel's statements into instructions. The decoder knows names, scopes and calls; the
// files of isa/ know opcodes, and build each from one or more steps:
//
//   add.ftz.f32 %f3, %f1, %f2;   t1 = flush %f1; t2 = flush %f2; t3 = add t1, t2; %f3 = flush t3
//
// so that a modifier is written once, and costs nothing where it is absent.
#ifndef WEFT_EMULATOR_PTX_DECODER_H
#define WEFT_EMULATOR_PTX_DECODER_H

#include "Error.h"
#include "ptx/RegisterAllocation.h"

#include <deque>
#include <map>
#include <span>
#include <unordered_map>

namespace weft::emulator {

/// The device addresses of a module's global and constant variables.
using GlobalAddresses = std::map<std::string, uint64_t, std::less<>>;

/// Throws CUDA_ERROR_INVALID_PTX for an instruction or a modifier that the emulator does not know.
Kernel decodeKernel(const ptx::Module &module, const ptx::Function &function,
                    const GlobalAddresses &globals, std::shared_ptr<const std::string> source);

class Decoder {
public:
  struct Address {
    Value base;
    int64_t offset;
    Space space;
  };

  Decoder(const ptx::Module &module, const GlobalAddresses &globals, Kernel &kernel);
  void decodeEntry(const ptx::Function &function);

  // The current statement. Every modifier must be accepted by the time its opcode is decoded.

  std::string_view opcode() const { return currentOpcode; }
  bool accept(std::string_view modifier);
  /// The position in `choices` of the one that is present.
  std::optional<unsigned> acceptOneOf(std::initializer_list<std::string_view> choices);
  unsigned expectOneOf(std::initializer_list<std::string_view> choices);
  /// Accepts the first type that is left.
  ptx::Type expectType();
  /// The last type among the modifiers, without accepting it.
  ptx::Type peekType() const;
  size_t operandCount() const { return statement->operands.size(); }
  const ptx::Operand &operand(size_t index) const;
  /// The elements of a vector operand; a lone register is a vector of one.
  std::span<const ptx::Operand> elements(size_t index, size_t count) const;
  /// An operand that must be an integer literal.
  uint64_t literal(size_t index) const;
  bool isPredicate(size_t index);
  void requireTarget(unsigned target) const;
  /// A feature of sm_90a, which no later card has.
  void requireHopper() const;

  template <typename... Parts>
  [[noreturn]] void reject(const Parts &...parts) const {
    fail(CUDA_ERROR_INVALID_PTX, describeLine(kernel, statement->line), ": ", parts...);
  }

  // Values. Compute all of a statement's results before writing the first.

  Value read(const ptx::Operand &operand, ptx::Type type);
  Value read(size_t index, ptx::Type type) { return read(operand(index), type); }
  Address readAddress(size_t index, Space space);
  /// An address as one value: 32 bits in shared memory, and otherwise 64 and generic. Coordinates
  /// may follow it.
  Value readPointer(size_t index, Space space);
  /// A register that an instruction both reads and writes.
  Value readInPlace(const ptx::Operand &operand);
  Value constant(uint64_t bits, bool isWide = false);
  Value temporary(bool isWide = false);
  void write(const ptx::Operand &operand, Value value, ptx::Type type);
  void write(size_t index, Value value, ptx::Type type) { write(operand(index), value, type); }
  /// The carry flag of add.cc and its kin.
  const ptx::Operand &carry() const { return carryFlag; }

  // Instructions. Each takes the statement's guard.

  Instruction &emit(Handler handler, std::vector<Value> results, std::vector<Value> sources);
  Value compute(Handler handler, bool isWide, std::initializer_list<Value> sources);
  Instruction &last() { return kernel.code.back(); }
  /// Makes the last instruction wait for the lanes that `members` names.
  void converge(Value members, Control control = Control::Converge);
  /// Gives the last instruction, a wgmma, its registers.
  void attachFragments(std::vector<Value> sums, std::vector<Value> factors);

  void emitBranch(const ptx::Operand &label);
  void emitBranchTable(Value index, const ptx::Operand &table);
  void emitReturn();
  /// Inlines the callee.
  void emitCall();

private:
  struct Symbol {
    enum Kind : uint8_t { Register, Memory, Label, BranchTargets };
    Kind kind;
    Value value;
    Space space = Space::Generic;
    uint64_t address = 0; ///< Or a label's number.
    const ptx::Statement *targets = nullptr;
  };

  struct Names {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::vector<const ptx::Variable *> registerRanges;
  };

  /// A function that is being inlined.
  struct Frame {
    const ptx::Function *function;
    size_t returnLabel;
    std::deque<Names> scopes;
  };

  void decodeFunction(const ptx::Function &function, Names arguments);
  void decodeScope(const ptx::Statement &scope);
  void decodeInstruction(const ptx::Statement &instruction);
  Symbol declare(const ptx::Variable &variable);
  const Symbol *find(std::string_view name);
  const Symbol &lookUp(std::string_view name, Symbol::Kind kind);
  Address resolveAddress(size_t index, Space space);
  Value readName(const ptx::Operand &operand, bool isWide);
  Value readSpecialRegister(std::string_view name);
  Value newRegister(VirtualRegister reg);
  size_t newLabel();
  void emitJump(size_t label);

  const ptx::Module &module;
  const GlobalAddresses &globals;
  Kernel &kernel;

  std::vector<VirtualRegister> registers{1};
  std::vector<Uses> uses;
  std::map<std::pair<uint64_t, bool>, Value> constants;
  std::vector<size_t> labelPositions;
  std::deque<Frame> frames;
  Names moduleNames;
  std::map<const ptx::Variable *, uint64_t> sharedAddresses;
  uint64_t dynamicSharedAlignment = 1;
  Value dynamicShared[2]; ///< By width. Its address is known once the static variables are.
  ptx::Operand carryFlag{.name = "carry flag"};

  const ptx::Statement *statement = nullptr;
  std::string_view currentOpcode;
  std::vector<std::string_view> modifiers;
  Value guard;
  bool guardIsNegated = false;
  bool atFirstStep = false;
};

} // namespace weft::emulator

#endif

// The instruction set: a table of opcodes for each family.
#ifndef WEFT_EMULATOR_ISA_OPCODES_H
#define WEFT_EMULATOR_ISA_OPCODES_H

#include "ptx/Decoder.h"

namespace weft::emulator {

using DecodeFunction = void (*)(Decoder &);

struct Opcode {
  std::string_view name;
  DecodeFunction decode;
};

std::span<const Opcode> integerOpcodes();
std::span<const Opcode> bitOpcodes();
std::span<const Opcode> floatOpcodes();
std::span<const Opcode> comparisonOpcodes();
std::span<const Opcode> conversionOpcodes();
std::span<const Opcode> memoryOpcodes();
std::span<const Opcode> collectiveOpcodes();
std::span<const Opcode> matrixOpcodes();
std::span<const Opcode> controlOpcodes();
std::span<const Opcode> mbarrierOpcodes();
std::span<const Opcode> warpgroupOpcodes();

/// Null if there is none. `add` is two opcodes, told apart by `isFloat`.
DecodeFunction findOpcode(std::string_view name, bool isFloat);

/// An instruction that ends the kernel with `code`.
void emitTrap(Decoder &d, CUresult code);

// Forms of `cp` and `fence`, once the modifiers that tell them apart have been accepted.
void decodeBulkCopy(Decoder &d);
void decodeCopyArrival(Decoder &d);
void decodeProxyFence(Decoder &d);

/// The space that the statement names, or Generic.
Space acceptSpace(Decoder &d);

/// Emits an instruction whose last source is the address in operand `addressIndex`.
Instruction &emitAccess(Decoder &d, Handler handler, MemoryAccess access, size_t addressIndex,
                        std::vector<Value> results, std::vector<Value> sources);

} // namespace weft::emulator

#endif

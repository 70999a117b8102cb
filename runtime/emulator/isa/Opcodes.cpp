#include "isa/Opcodes.h"

namespace weft::emulator {

DecodeFunction findOpcode(std::string_view name, bool isFloat) {
  for (std::span<const Opcode> family :
       {isFloat ? floatOpcodes() : integerOpcodes(), conversionOpcodes(), memoryOpcodes(),
        bitOpcodes(), comparisonOpcodes(), controlOpcodes(), matrixOpcodes(), collectiveOpcodes(),
        mbarrierOpcodes(), warpgroupOpcodes()})
    for (const Opcode &opcode : family)
      if (opcode.name == name)
        return opcode.decode;
  return nullptr;
}

} // namespace weft::emulator

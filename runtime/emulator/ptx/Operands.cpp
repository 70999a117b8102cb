// The decoder's view of one statement: its modifiers, and its operands as values.

#include "isa/Lanewise.h"
#include "machine/Grid.h"
#include "ptx/Decoder.h"

#include <algorithm>

namespace weft::emulator {
namespace {

/// Truncates or extends `value` to the given width.
Value resize(Decoder &d, Value value, bool isWide, bool isSigned) {
  if (value.isWide == isWide)
    return value;
  if (!isWide)
    return apply(d, [](uint64_t a) { return static_cast<uint32_t>(a); }, value);
  if (isSigned)
    return apply(d, [](int32_t a) { return int64_t{a}; }, value);
  return apply(d, [](uint32_t a) { return uint64_t{a}; }, value);
}

/// The emulator does not measure time, but a loop that waits for a clock must end.
void readClock(Warp &warp, const Instruction &instruction, Mask mask) {
  uint64_t ticks = ++warp.grid().clockTicks;
  forEachLane(mask,
              [&](unsigned lane) { warp.lanes<uint64_t>(instruction.rows[0])[lane] = ticks; });
}

} // namespace

bool Decoder::accept(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::optional<unsigned> Decoder::acceptOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices)
    if (accept(choice))
      return &choice - choices.begin();
  return std::nullopt;
}

unsigned Decoder::expectOneOf(std::initializer_list<std::string_view> choices) {
  if (std::optional<unsigned> choice = acceptOneOf(choices))
    return *choice;
  std::string list;
  for (std::string_view choice : choices)
    list += concat(list.empty() ? "." : " or .", choice);
  reject("unknown instruction: '", currentOpcode, "' without ", list);
}

ptx::Type Decoder::expectType() {
  for (std::string_view modifier : modifiers) {
    if (std::optional<ptx::Type> type = ptx::parseType(modifier)) {
      accept(modifier);
      return *type;
    }
  }
  reject("unknown instruction: '", currentOpcode, "' lacks a type that the emulator knows");
}

ptx::Type Decoder::peekType() const {
  ptx::Type type;
  for (std::string_view modifier : modifiers)
    type = ptx::parseType(modifier).value_or(type);
  return type;
}

const ptx::Operand &Decoder::operand(size_t index) const {
  if (index >= operandCount())
    reject("too few operands");
  return statement->operands[index];
}

std::span<const ptx::Operand> Decoder::elements(size_t index, size_t count) const {
  const ptx::Operand &vector = operand(index);
  std::span<const ptx::Operand> all(&vector, 1);
  if (vector.kind == ptx::Operand::List)
    all = vector.elements;
  if (all.size() != count)
    reject("operand ", index + 1, " has ", all.size(), " elements, not ", count);
  return all;
}

uint64_t Decoder::literal(size_t index) const {
  if (operand(index).kind != ptx::Operand::Integer)
    reject("operand ", index + 1, " must be an integer literal");
  return operand(index).value;
}

bool Decoder::isPredicate(size_t index) {
  const Symbol *symbol = find(operand(index).name);
  return symbol && registers[symbol->value.id].isPredicate;
}

void Decoder::requireTarget(unsigned target) const {
  if (module.target < target)
    reject("this needs sm_", target, ", and the module's target is sm_", module.target);
}

void Decoder::requireHopper() const {
  if (module.target != 90 || !module.targetIsExact)
    reject("this needs sm_90a, and the module's target is sm_", module.target,
           module.targetIsExact ? "a" : "");
}

Value Decoder::newRegister(VirtualRegister reg) {
  registers.push_back(reg);
  return {static_cast<uint32_t>(registers.size() - 1), reg.isWide};
}

Value Decoder::temporary(bool isWide) {
  return newRegister({.isWide = isWide, .isTemporary = true});
}

Value Decoder::constant(uint64_t bits, bool isWide) {
  Value &value = constants[{isWide ? bits : static_cast<uint32_t>(bits), isWide}];
  if (!value)
    value = newRegister({.isWide = isWide, .constant = bits});
  return value;
}

Value Decoder::readSpecialRegister(std::string_view name) {
  using enum SpecialRegister::Kind;
  static constexpr std::pair<std::string_view, SpecialRegister::Kind> kNames[] = {
      {"%tid", Thread},
      {"%ntid", BlockSize},
      {"%ctaid", SpecialRegister::Block},
      {"%nctaid", GridSize},
      {"%clusterid", SpecialRegister::Cluster},
      {"%nclusterid", Clusters},
      {"%cluster_ctaid", BlockInCluster},
      {"%cluster_nctaid", ClusterSize},
      {"%cluster_ctarank", RankInCluster},
      {"%cluster_nctarank", ClusterBlocks},
      {"%laneid", Lane},
      {"%warpid", SpecialRegister::Warp},
      {"%lanemask_eq", LanesEqual},
      {"%lanemask_lt", LanesBelow},
      {"%lanemask_le", LanesUpTo},
      {"%lanemask_gt", LanesAbove},
      {"%lanemask_ge", LanesFrom},
      {"%smid", Multiprocessor},
      {"%nsmid", Multiprocessors},
      {"%dynamic_smem_size", DynamicSharedBytes},
  };
  if (name == "WARP_SZ")
    return constant(kLanes);
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer")
    return compute(readClock, true, {});

  bool hasAxis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  for (auto [spelling, kind] : kNames) {
    if (spelling != name.substr(0, name.size() - 2 * hasAxis) || hasAxis != (kind <= GridSize))
      continue;
    if (spelling.find("cluster") != std::string_view::npos)
      requireTarget(90);
    SpecialRegister special{kind, static_cast<uint8_t>(hasAxis ? name.back() - 'x' : 0)};
    auto known = std::ranges::find_if(registers, [&](const VirtualRegister &reg) {
      return reg.special && reg.special->kind == special.kind && reg.special->axis == special.axis;
    });
    if (known != registers.end())
      return {static_cast<uint32_t>(known - registers.begin())};
    return newRegister({.special = special});
  }
  reject("'", name, "' is neither declared nor a special register that the emulator knows");
}

Value Decoder::readName(const ptx::Operand &operand, bool isWide) {
  const Symbol *symbol = find(operand.name);
  if (!symbol)
    return readSpecialRegister(operand.name);
  Value base = symbol->value;
  if (symbol->kind != Symbol::Register) {
    uint64_t address = lookUp(operand.name, Symbol::Memory).address;
    if (!base)
      return constant(address + operand.value, isWide);
    base = dynamicShared[isWide];
  }
  if (operand.value == 0)
    return base;
  return apply(
      *this, [](uint64_t a, uint64_t b) { return a + b; }, resize(*this, base, true, false),
      constant(operand.value, true));
}

Value Decoder::read(const ptx::Operand &operand, ptx::Type type) {
  switch (operand.kind) {
  case ptx::Operand::Integer:
  case ptx::Operand::Single:
  case ptx::Operand::Double:
    return constant(operand.bitsAs(type), type.isWide());
  case ptx::Operand::Name: {
    Value value = resize(*this, readName(operand, type.isWide()), type.isWide(), false);
    return operand.negated ? apply(*this, [](bool a) { return !a; }, value) : value;
  }
  default:
    reject("expected a register or a literal");
  }
}

Value Decoder::readInPlace(const ptx::Operand &operand) {
  Value value = lookUp(operand.name, Symbol::Register).value;
  if (value.isWide)
    reject("'", operand.name, "' has 64 bits, not 32");
  return value;
}

Decoder::Address Decoder::readAddress(size_t index, Space space) {
  if (!operand(index).elements.empty())
    reject("operand ", index + 1, " must be an address");
  return resolveAddress(index, space);
}

Value Decoder::readPointer(size_t index, Space space) {
  Address address = resolveAddress(index, space);
  bool isWide = space != Space::Shared;
  uint64_t offset = address.offset + (isWide ? windowOf(address.space) : 0);
  Value base = resize(*this, address.base, isWide, false);
  if (offset == 0)
    return base;
  return withBits(*this, isWide ? ptx::kB64 : ptx::kB32, [&]<typename T>() {
    return apply(*this, [](T a, T b) -> T { return a + b; }, base, constant(offset, isWide));
  });
}

Decoder::Address Decoder::resolveAddress(size_t index, Space space) {
  const ptx::Operand &address = operand(index);
  if (address.kind != ptx::Operand::Address)
    reject("operand ", index + 1, " must be an address");
  auto offset = static_cast<int64_t>(address.value);
  if (address.name.empty())
    return {constant(0, true), offset, space};
  if (const Symbol *symbol = find(address.name); symbol && symbol->kind == Symbol::Memory) {
    Value base = symbol->value ? symbol->value : constant(0, true);
    return {base, offset + static_cast<int64_t>(symbol->address), symbol->space};
  }
  return {lookUp(address.name, Symbol::Register).value, offset, space};
}

void Decoder::write(const ptx::Operand &operand, Value value, ptx::Type type) {
  if (operand.name == "_")
    return;
  if (operand.kind != ptx::Operand::Name)
    reject("expected a register to write");
  Value destination = lookUp(operand.name, Symbol::Register).value;
  value = resize(*this, value, destination.isWide, type.isSigned());

  // Nearly always, the step that made the value can write the register itself.
  if (registers[value.id].isTemporary) {
    std::vector<Value> &results = uses.back().results;
    if (auto result = std::ranges::find(results, value.id, &Value::id); result != results.end()) {
      *result = destination;
      return;
    }
  }
  Handler copy = value.isWide ? lanewise([](uint64_t a) { return a; })
                              : lanewise([](uint32_t a) { return a; });
  emit(copy, {destination}, {value});
  uses.back().isMove = !registers[value.id].isTemporary;
}

} // namespace weft::emulator

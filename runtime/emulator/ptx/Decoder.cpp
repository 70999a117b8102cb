// The decoder's walk over functions, scopes and statements.

#include "ptx/Decoder.h"

#include "isa/Lanewise.h"
#include "isa/Opcodes.h"
#include "machine/Launch.h"

#include <algorithm>

#include <ranges>

namespace weft::emulator {
namespace {

uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// Places `variable` at the end of a space that holds `bytes` so far.
uint64_t place(const ptx::Variable &variable, size_t &bytes) {
  uint64_t offset = alignUp(bytes, variable.alignment);
  bytes = offset + variable.bytes();
  return offset;
}

/// What the assembler gives each thread of a kernel that uses setmaxnreg: all that its directives
/// allow. 0 if it has none.
unsigned findRegistersAtLaunch(const ptx::Function &function) {
  constexpr uint64_t kOfMultiprocessor = 65536, kOfThread = 256;
  uint64_t threads =
      function.requiredThreads ? volume(*function.requiredThreads) : function.maxThreads;
  if (function.maxRegisters || !threads)
    return alignUp(function.maxRegisters, 8);
  return std::min(kOfMultiprocessor / function.minBlocks / alignUp(threads, kLanes) / 8 * 8,
                  kOfThread);
}

} // namespace

Kernel decodeKernel(const ptx::Module &module, const ptx::Function &function,
                    const GlobalAddresses &globals, std::shared_ptr<const std::string> source) {
  Kernel kernel{.name = std::string(function.name), .source = std::move(source)};
  kernel.requiredThreads = function.requiredThreads;
  kernel.requiredCluster = function.requiredCluster;
  kernel.needsCluster = function.needsCluster;
  kernel.registersAtLaunch = findRegistersAtLaunch(function);
  if (function.maxThreads)
    kernel.maxThreads = std::min(kernel.maxThreads, function.maxThreads);
  Decoder(module, globals, kernel).decodeEntry(function);
  return kernel;
}

Decoder::Decoder(const ptx::Module &module, const GlobalAddresses &globals, Kernel &kernel)
    : module(module), globals(globals), kernel(kernel) {
  moduleNames.symbols[carryFlag.name] = {Symbol::Register, newRegister({})};
  for (bool isWide : {false, true})
    dynamicShared[isWide] = newRegister({.isWide = isWide});
}

void Decoder::decodeEntry(const ptx::Function &function) {
  Names parameters;
  for (const ptx::Variable &parameter : function.parameters) {
    uint64_t offset = place(parameter, kernel.parameterBytes);
    kernel.parameters.push_back({offset, parameter.bytes()});
    parameters.symbols[parameter.name] = {Symbol::Memory, {}, Space::Parameter, offset};
  }
  statement = &function.body;
  decodeFunction(function, std::move(parameters));
  guard = {};
  emit(nullptr, {}, {}).control = Control::Exit;

  for (Instruction &instruction : kernel.code) {
    if (instruction.control == Control::Branch)
      instruction.immediate = labelPositions[instruction.immediate];
    kernel.reachesPeers |= instruction.access.reachesPeers;
  }
  kernel.staticSharedBytes = alignUp(kernel.staticSharedBytes, dynamicSharedAlignment);
  kernel.localBytes = alignUp(kernel.localBytes, 16);
  for (Value address : dynamicShared)
    registers[address.id].constant = kSharedBase + kernel.staticSharedBytes;
  watchFragments(kernel, registers, uses);
  allocateRegisters(kernel, registers, uses);
}

void Decoder::decodeFunction(const ptx::Function &function, Names arguments) {
  frames.push_back({&function, newLabel(), {std::move(arguments)}});
  decodeScope(function.body);
  labelPositions[frames.back().returnLabel] = kernel.code.size();
  frames.pop_back();
}

void Decoder::decodeScope(const ptx::Statement &scope) {
  Names &names = frames.back().scopes.emplace_back();
  for (const ptx::Variable &variable : scope.variables) {
    if (variable.range)
      names.registerRanges.push_back(&variable);
    else
      names.symbols[variable.name] = declare(variable);
  }
  for (const ptx::Statement &child : scope.body) {
    if (child.kind == ptx::Statement::Label)
      names.symbols[child.name] = {.kind = Symbol::Label, .address = newLabel()};
    else if (child.kind == ptx::Statement::BranchTargets)
      names.symbols[child.name] = {.kind = Symbol::BranchTargets, .targets = &child};
  }

  for (const ptx::Statement &child : scope.body) {
    if (child.kind == ptx::Statement::Instruction)
      decodeInstruction(child);
    else if (child.kind == ptx::Statement::Scope)
      decodeScope(child);
    else if (child.kind == ptx::Statement::Label)
      labelPositions[names.symbols[child.name].address] = kernel.code.size();
  }
  frames.back().scopes.pop_back();
}

void Decoder::decodeInstruction(const ptx::Statement &instruction) {
  statement = &instruction;
  modifiers.clear();
  std::string_view words = instruction.name;
  for (size_t dot = 0; (dot = words.rfind('.')) != std::string_view::npos;) {
    modifiers.insert(modifiers.begin(), words.substr(dot + 1));
    words = words.substr(0, dot);
  }
  currentOpcode = words;
  guard = instruction.guard ? lookUp(instruction.guard->name, Symbol::Register).value : Value{};
  guardIsNegated = instruction.guard && instruction.guard->negated;
  atFirstStep = true;

  DecodeFunction decode = findOpcode(currentOpcode, peekType().isFloat());
  if (!decode)
    reject("unknown instruction '", currentOpcode, "'");
  decode(*this);
  if (!modifiers.empty())
    reject("unknown instruction: '", currentOpcode, "' with .", modifiers.front());
}

Decoder::Symbol Decoder::declare(const ptx::Variable &variable) {
  switch (variable.space) {
  case Space::Register:
    return {Symbol::Register,
            newRegister({variable.type.isWide(), variable.type == ptx::kPredicate})};
  case Space::Shared:
    if (variable.elements == 0) {
      dynamicSharedAlignment = std::max(dynamicSharedAlignment, variable.alignment);
      return {Symbol::Memory, dynamicShared[0], Space::Shared};
    }
    // A function's shared variable is one, however often the function is inlined.
    if (!sharedAddresses.contains(&variable))
      sharedAddresses[&variable] = kSharedBase + place(variable, kernel.staticSharedBytes);
    return {Symbol::Memory, {}, Space::Shared, sharedAddresses[&variable]};
  case Space::Global:
    if (auto global = globals.find(variable.name); global != globals.end())
      return {Symbol::Memory, {}, Space::Global, global->second};
    reject("global variable '", variable.name, "' is not declared at the top of the module");
  default: // A call's parameters are passed in local memory.
    return {Symbol::Memory, {}, Space::Local, place(variable, kernel.localBytes)};
  }
}

const Decoder::Symbol *Decoder::find(std::string_view name) {
  std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  uint64_t number = ~uint64_t{0};
  std::from_chars(name.begin() + prefix.size(), name.end(), number);

  std::deque<Names> &scopes = frames.back().scopes;
  for (Names &names : std::views::reverse(scopes)) {
    if (auto found = names.symbols.find(name); found != names.symbols.end())
      return &found->second;
    for (const ptx::Variable *range : names.registerRanges)
      if (range->name == prefix && number < range->range)
        return &(names.symbols[name] = declare(*range));
  }

  if (auto found = moduleNames.symbols.find(name); found != moduleNames.symbols.end())
    return &found->second;
  // Declared on first use, so that a kernel pays only for the shared variables that it names.
  for (const ptx::Variable &variable : module.variables)
    if (variable.name == name)
      return &(moduleNames.symbols[name] = declare(variable));
  return nullptr;
}

const Decoder::Symbol &Decoder::lookUp(std::string_view name, Symbol::Kind kind) {
  static constexpr std::string_view kKinds[] = {"register", "variable", "label", "branch table"};
  const Symbol *symbol = find(name);
  if (!symbol || symbol->kind != kind)
    reject("'", name, "' is not a ", kKinds[kind]);
  return *symbol;
}

Instruction &Decoder::emit(Handler handler, std::vector<Value> results,
                           std::vector<Value> sources) {
  uses.push_back({std::move(results), std::move(sources), guard});
  return kernel.code.emplace_back(Instruction{.execute = handler,
                                              .guardIsNegated = guardIsNegated,
                                              .isFirstStep = std::exchange(atFirstStep, false),
                                              .line = statement->line});
}

Value Decoder::compute(Handler handler, bool isWide, std::initializer_list<Value> sources) {
  Value result = temporary(isWide);
  emit(handler, {result}, sources);
  return result;
}

void Decoder::converge(Value members, Control control) {
  last().control = control;
  uses.back().members = members;
}

void Decoder::attachFragments(std::vector<Value> sums, std::vector<Value> factors) {
  uses.back().sums = std::move(sums);
  uses.back().factors = std::move(factors);
}

size_t Decoder::newLabel() {
  labelPositions.push_back(0);
  return labelPositions.size() - 1;
}

void Decoder::emitJump(size_t label) {
  Instruction &branch = emit(nullptr, {}, {});
  branch.control = Control::Branch;
  branch.immediate = label;
}

void Decoder::emitBranch(const ptx::Operand &label) {
  emitJump(lookUp(label.name, Symbol::Label).address);
}

void Decoder::emitBranchTable(Value index, const ptx::Operand &table) {
  if (guard)
    reject("unknown instruction: a guarded brx");
  uint64_t position = 0;
  for (const ptx::Operand &label : lookUp(table.name, Symbol::BranchTargets).targets->operands) {
    guard =
        apply(*this, [](uint32_t a, uint32_t b) { return a == b; }, index, constant(position++));
    emitBranch(label);
    guard = {};
  }
  emitTrap(*this, CUDA_ERROR_INVALID_PC);
}

void Decoder::emitReturn() {
  if (frames.size() == 1)
    emit(nullptr, {}, {}).control = Control::Exit;
  else
    emitJump(frames.back().returnLabel);
}

// call (results), name, (arguments), where either list may be missing.
void Decoder::emitCall() {
  size_t nameIndex = operand(0).kind == ptx::Operand::List;
  std::string_view name = operand(nameIndex).name;
  if (name == "__assertfail")
    return emitTrap(*this, CUDA_ERROR_ASSERT);
  auto callee = std::ranges::find(module.functions, name, &ptx::Function::name);
  if (callee == module.functions.end())
    reject("the emulator calls only functions that the module defines, and '", name,
           "' is not one");
  if (std::ranges::find(frames, &*callee, &Frame::function) != frames.end())
    reject("the emulator does not run recursive functions such as '", name, "'");

  Names arguments;
  auto bind = [&](const std::vector<ptx::Variable> &formals, size_t index) {
    for (size_t i = 0; i < formals.size(); ++i)
      arguments.symbols[formals[i].name] =
          lookUp(elements(index, formals.size())[i].name, Symbol::Memory);
  };
  bind(callee->results, 0);
  bind(callee->parameters, nameIndex + 1);

  size_t skip = newLabel();
  if (guard) {
    guardIsNegated = !guardIsNegated;
    emitJump(skip);
  }
  std::vector<std::string_view> unaccepted = modifiers;
  const ptx::Statement *call = statement;
  decodeFunction(*callee, std::move(arguments));
  labelPositions[skip] = kernel.code.size();
  modifiers = unaccepted;
  statement = call;
  currentOpcode = "call";
}

} // namespace weft::emulator

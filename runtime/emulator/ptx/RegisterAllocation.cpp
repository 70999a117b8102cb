// Linear scan. Liveness is that of one thread, which holds under divergence as well, since an
// instruction writes only its own lanes of a row.

#include "ptx/RegisterAllocation.h"

#include "Error.h"

#include <algorithm>
#include <limits>

namespace weft::emulator {
namespace {

/// Instructions `first` to `last`, inclusive.
struct Range {
  size_t first = std::numeric_limits<size_t>::max(), last = 0;

  bool isEmpty() const { return first > last; }
  bool overlaps(Range other) const { return first <= other.last && other.first <= last; }
  void include(Range other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
};

/// The ranges that backward branches span, with those that overlap merged.
std::vector<Range> findLoops(const std::vector<Instruction> &code) {
  std::vector<Range> loops;
  for (size_t pc = 0; pc < code.size(); ++pc) {
    auto target = static_cast<size_t>(code[pc].immediate);
    if (code[pc].control != Control::Branch || target > pc)
      continue;
    Range loop{target, pc};
    for (; !loops.empty() && loops.back().overlaps(loop); loops.pop_back())
      loop.include(loops.back());
    loops.push_back(loop);
  }
  return loops;
}

/// For each instruction, the latest branch target at or before it.
std::vector<size_t> findEntries(const std::vector<Instruction> &code) {
  std::vector<size_t> entries(code.size());
  for (const Instruction &instruction : code)
    if (instruction.control == Control::Branch)
      entries[instruction.immediate] = instruction.immediate;
  for (size_t pc = 1; pc < code.size(); ++pc)
    entries[pc] = std::max(entries[pc], entries[pc - 1]);
  return entries;
}

std::vector<Range> findLiveRanges(const std::vector<Instruction> &code,
                                  const std::vector<VirtualRegister> &registers,
                                  const std::vector<Uses> &uses) {
  std::vector<Range> ranges(registers.size());
  std::vector<bool> startsDefined(registers.size());
  for (size_t pc = 0; pc < code.size(); ++pc) {
    for (const std::vector<Value> *values : {&uses[pc].sources, &uses[pc].sums, &uses[pc].factors})
      for (Value value : *values)
        ranges[value.id].include({pc, pc});
    for (Value value : {uses[pc].guard, uses[pc].members})
      ranges[value.id].include({pc, pc});
    for (Value value : uses[pc].results) {
      if (ranges[value.id].isEmpty())
        startsDefined[value.id] = !uses[pc].guard || registers[value.id].isTemporary;
      ranges[value.id].include({pc, pc});
    }
  }

  // A value may be carried around a loop, unless the only way to its uses is through its
  // definition.
  std::vector<Range> loops = findLoops(code);
  std::vector<size_t> entries = findEntries(code);
  for (size_t id = 0; id < ranges.size(); ++id) {
    Range &range = ranges[id];
    if (range.isEmpty() || (startsDefined[id] && entries[range.last] <= range.first))
      continue;
    for (Range loop : loops)
      if (loop.overlaps(range))
        range.include(loop);
  }
  return ranges;
}

RowIndex appendRows(Kernel &kernel, bool isWide, uint64_t bits) {
  size_t first = kernel.initialRows.size();
  if (first + 1 > std::numeric_limits<RowIndex>::max())
    fail(CUDA_ERROR_INVALID_PTX, "kernel '", kernel.name, "' has too many live registers");
  Row row;
  for (unsigned word = 0; word < kLanes; ++word)
    row.lanes[word] = isWide && word % 2 ? bits >> 32 : bits;
  kernel.initialRows.resize(first + 1 + isWide, row);
  return first;
}

} // namespace

void allocateRegisters(Kernel &kernel, const std::vector<VirtualRegister> &registers,
                       const std::vector<Uses> &uses) {
  constexpr uint64_t kPoison = ~uint64_t{0};
  std::vector<Range> ranges = findLiveRanges(kernel.code, registers, uses);
  std::vector<RowIndex> rowOf(registers.size());
  std::vector<std::vector<uint32_t>> starting(uses.size()), ending(uses.size());
  appendRows(kernel, false, kPoison);
  for (uint32_t id = 1; id < registers.size(); ++id) {
    const VirtualRegister &reg = registers[id];
    if (ranges[id].isEmpty())
      continue;
    if (reg.constant || reg.special) {
      rowOf[id] = appendRows(kernel, reg.isWide, reg.constant.value_or(0));
      if (reg.special)
        kernel.specialRegisters.emplace_back(*reg.special).row = rowOf[id];
    } else {
      starting[ranges[id].first].push_back(id);
      ending[ranges[id].last].push_back(id);
    }
  }

  // The two widths lay their lanes out differently, so they never share a row.
  std::vector<RowIndex> freeRows[2];
  for (size_t pc = 0; pc < uses.size(); ++pc) {
    for (uint32_t id : starting[pc]) {
      std::vector<RowIndex> &rows = freeRows[registers[id].isWide];
      if (rows.empty())
        rows.push_back(appendRows(kernel, registers[id].isWide, kPoison));
      rowOf[id] = rows.back();
      rows.pop_back();
    }
    for (uint32_t id : ending[pc])
      freeRows[registers[id].isWide].push_back(rowOf[id]);

    Instruction &instruction = kernel.code[pc];
    instruction.guard = rowOf[uses[pc].guard.id];
    instruction.members = rowOf[uses[pc].members.id];
    size_t position = 0;
    for (Value value : uses[pc].results)
      instruction.rows.at(position++) = rowOf[value.id];
    for (Value value : uses[pc].sources)
      instruction.rows.at(position++) = rowOf[value.id];
    for (const std::vector<Value> *values : {&uses[pc].sums, &uses[pc].factors})
      for (Value value : *values)
        kernel.fragmentUses[instruction.fragmentUse].rows.push_back(rowOf[value.id]);
  }
}

} // namespace weft::emulator

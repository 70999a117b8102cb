// Finds the registers whose use around a wgmma must be checked, so that no other instruction pays.

#include "machine/MatrixQueue.h"
#include "ptx/RegisterAllocation.h"

#include <utility>

namespace weft::emulator {
namespace {

/// For each register, its number as a fragment, or 0.
std::vector<uint32_t> numberFragments(const std::vector<VirtualRegister> &registers,
                                      const std::vector<Uses> &uses, uint32_t &count) {
  std::vector<std::vector<uint32_t>> moves(registers.size());
  std::vector<uint32_t> found, numbers(registers.size());
  for (const Uses &use : uses) {
    if (use.isMove) {
      moves[use.results[0].id].push_back(use.sources[0].id);
      moves[use.sources[0].id].push_back(use.results[0].id);
    }
    for (const std::vector<Value> *values : {&use.sums, &use.factors})
      for (Value value : *values)
        found.push_back(value.id);
  }
  count = 1;
  while (!found.empty()) {
    uint32_t id = found.back();
    found.pop_back();
    if (numbers[id] || registers[id].constant || registers[id].special)
      continue;
    numbers[id] = count++;
    found.insert(found.end(), moves[id].begin(), moves[id].end());
  }
  return numbers;
}

} // namespace

void watchFragments(Kernel &kernel, const std::vector<VirtualRegister> &registers,
                    const std::vector<Uses> &uses) {
  std::vector<uint32_t> numbers = numberFragments(registers, uses, kernel.fragments);
  for (size_t pc = 0; pc < uses.size(); ++pc) {
    Instruction &instruction = kernel.code[pc];
    bool isProduct = !uses[pc].sums.empty();
    auto numbersOf = [&](const std::vector<Value> &values) {
      std::vector<uint32_t> list;
      for (Value value : values)
        if (isProduct || numbers[value.id])
          list.push_back(numbers[value.id]);
      return list;
    };
    FragmentUse use{.isMove = uses[pc].isMove,
                    .reads = numbersOf(isProduct ? uses[pc].factors : uses[pc].sources),
                    .writes = numbersOf(isProduct ? uses[pc].sums : uses[pc].results)};
    if (!instruction.execute || (use.reads.empty() && use.writes.empty()))
      continue;
    if (!isProduct)
      use.execute = std::exchange(instruction.execute, touchFragments);
    instruction.fragmentUse = kernel.fragmentUses.size();
    kernel.fragmentUses.push_back(std::move(use));
  }
}

} // namespace weft::emulator

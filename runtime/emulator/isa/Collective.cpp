// Instructions that exchange values between the lanes of a warp. None of them orders memory.

#include "isa/Lanewise.h"
#include "isa/Opcodes.h"

namespace weft::emulator {
namespace {

using ptx::kB32;
using ptx::kPredicate;

/// Writes `%r|%p`, or `%r` alone.
void writeWithPredicate(Decoder &d, Value value, Value predicate) {
  const ptx::Operand &destination = d.operand(0);
  bool isPair = destination.kind == ptx::Operand::Pair;
  d.write(isPair ? destination.elements[0] : destination, value, kB32);
  if (isPair)
    d.write(destination.elements[1], predicate, kPredicate);
}

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

/// Rows: the result, whether the source was in range, the value, the lane, the clamp and segment.
template <Shuffle Mode>
void shuffle(Warp &warp, const Instruction &instruction, Mask mask) {
  const uint32_t *values = warp.lanes(instruction.rows[2]);
  const uint32_t *selectors = warp.lanes(instruction.rows[3]);
  const uint32_t *bounds = warp.lanes(instruction.rows[4]);
  PerLane<uint32_t> results, inRange;
  for (int lane = 0; lane < int{kLanes}; ++lane) {
    int selector = selectors[lane] & 31, segment = bounds[lane] >> 8 & 31;
    int first = lane & segment, limit = first | (bounds[lane] & 31 & ~segment);
    int source = Mode == Shuffle::Up          ? lane - selector
                 : Mode == Shuffle::Down      ? lane + selector
                 : Mode == Shuffle::Butterfly ? lane ^ selector
                                              : first | (selector & ~segment);
    inRange[lane] = Mode == Shuffle::Up ? source >= limit : source <= limit;
    source = inRange[lane] ? source : lane;
    // What a lane that takes no part supplies is undefined, so it is poison.
    results[lane] = values[source] | (uint32_t{hasLane(mask, source)} - 1);
  }
  blend(warp.lanes(instruction.rows[0]), results.data(), mask);
  blend(warp.lanes(instruction.rows[1]), inRange.data(), mask);
}

void decodeShuffle(Decoder &d) {
  static constexpr Handler kHandlers[] = {shuffle<Shuffle::Up>, shuffle<Shuffle::Down>,
                                          shuffle<Shuffle::Butterfly>, shuffle<Shuffle::Index>};
  d.expectOneOf({"sync"});
  d.expectOneOf({"b32"});
  Value result = d.temporary(), inRange = d.temporary(), members = d.read(4, kB32);
  d.emit(kHandlers[d.expectOneOf({"up", "down", "bfly", "idx"})], {result, inRange},
         {d.read(1, kB32), d.read(2, kB32), d.read(3, kB32)});
  d.converge(members);
  writeWithPredicate(d, result, inRange);
}

/// Gives each lane `Function(values, its members, itself, the instruction's variant)`.
template <typename Word, auto Function>
void overMembers(Warp &warp, const Instruction &instruction, Mask mask) {
  PerLane<uint32_t> results{};
  forEachLane(mask, [&](unsigned lane) {
    Mask members = warp.lanes(instruction.members)[lane] & mask;
    results[lane] =
        Function(warp.lanes<Word>(instruction.rows[1]), members, lane, instruction.variant);
  });
  blend(warp.lanes(instruction.rows[0]), results.data(), mask);
}

/// The value is operand 1, and the members are operand 2.
Value computeOverMembers(Decoder &d, Handler handler, ptx::Type type, unsigned variant) {
  d.expectOneOf({"sync"});
  Value members = d.read(2, kB32);
  Value result = d.compute(handler, false, {d.read(1, type)});
  d.last().variant = variant;
  d.converge(members);
  return result;
}

uint32_t vote(const uint32_t *predicates, Mask members, unsigned, unsigned mode) {
  Mask ballot = lanesWhere(predicates) & members;
  uint32_t results[] = {ballot == members, ballot != 0, ballot == members || !ballot, ballot};
  return results[mode];
}

void decodeVote(Decoder &d) {
  unsigned mode = d.expectOneOf({"all", "any", "uni", "ballot"});
  d.write(0, computeOverMembers(d, overMembers<uint32_t, vote>, kPredicate, mode), d.expectType());
}

template <typename Word>
uint32_t match(const Word *values, Mask members, unsigned lane, unsigned needsAll) {
  Mask equal = 0;
  forEachLane(members,
              [&](unsigned other) { equal |= Mask{values[other] == values[lane]} << other; });
  return needsAll && equal != members ? 0 : equal;
}

void decodeMatch(Decoder &d) {
  ptx::Type type = d.expectType();
  Handler handler = type.isWide() ? overMembers<uint64_t, match<uint64_t>>
                                  : overMembers<uint32_t, match<uint32_t>>;
  Value lanes = computeOverMembers(d, handler, type, d.expectOneOf({"any", "all"}));
  writeWithPredicate(d, lanes, apply(d, [](uint32_t a) { return a != 0; }, lanes));
}

template <typename T>
uint32_t reduce(const uint32_t *values, Mask members, unsigned, unsigned operation) {
  uint32_t a = values[firstLane(members)];
  forEachLane(members & (members - 1), [&](unsigned lane) {
    uint32_t b = values[lane];
    bool isLess = static_cast<T>(a) < static_cast<T>(b);
    uint32_t results[] = {a + b, isLess ? a : b, isLess ? b : a, a & b, a | b, a ^ b};
    a = results[operation];
  });
  return a;
}

void decodeReduce(Decoder &d) {
  unsigned operation = d.expectOneOf({"add", "min", "max", "and", "or", "xor"});
  Handler handler = d.expectOneOf({"s32", "u32", "b32"}) == 0
                        ? overMembers<uint32_t, reduce<int32_t>>
                        : overMembers<uint32_t, reduce<uint32_t>>;
  d.write(0, computeOverMembers(d, handler, kB32, operation), kB32);
}

void decodeActiveMask(Decoder &d) {
  auto activeMask = [](Warp &warp, const Instruction &instruction, Mask mask) {
    forEachLane(mask, [&](unsigned lane) { warp.lanes(instruction.rows[0])[lane] = mask; });
  };
  d.write(0, d.compute(activeMask, false, {}), d.expectType());
}

/// The hardware promises only the same leader for the same members.
void decodeElect(Decoder &d) {
  d.requireTarget(90);
  d.expectOneOf({"sync"});
  auto elect = [](Warp &warp, const Instruction &instruction, Mask mask) {
    forEachLane(mask, [&](unsigned lane) {
      unsigned leader = firstLane(warp.lanes(instruction.members)[lane] & mask);
      warp.lanes(instruction.rows[0])[lane] = leader;
      warp.lanes(instruction.rows[1])[lane] = lane == leader;
    });
  };
  Value members = d.read(1, kB32), leader = d.temporary(), isLeader = d.temporary();
  d.emit(elect, {leader, isLeader}, {});
  d.converge(members);
  writeWithPredicate(d, leader, isLeader);
}

constexpr Opcode kOpcodes[] = {
    {"shfl", decodeShuffle},          {"vote", decodeVote},
    {"match", decodeMatch},           {"redux", decodeReduce},
    {"activemask", decodeActiveMask}, {"elect", decodeElect},
};

} // namespace

std::span<const Opcode> collectiveOpcodes() { return kOpcodes; }

} // namespace weft::emulator

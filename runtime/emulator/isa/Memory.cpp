// Loads, stores, atomics, fences and asynchronous copies.

#include "isa/Lanewise.h"
#include "isa/Opcodes.h"
#include "machine/Access.h"
#include "machine/Grid.h"

#include <cstring>

namespace weft::emulator {
namespace {

using ptx::kB32;

/// Cache hints change no result.
void acceptHints(Decoder &d) {
  while (d.acceptOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::evict_normal",
                        "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
                        "L1::no_allocate", "L2::evict_normal", "L2::evict_first", "L2::evict_last",
                        "L2::64B", "L2::128B", "L2::256B"})) {
  }
}

std::optional<Scope> acceptScope(Decoder &d) {
  if (d.accept("cta"))
    return Scope::Block;
  if (d.acceptOneOf({"gpu", "sys"}))
    return Scope::Device;
  return std::nullopt;
}

MemoryAccess acceptAccess(Decoder &d, bool isAtomic) {
  enum Order { Relaxed, Volatile, Acquire, Release, AcquireRelease };
  MemoryAccess access{.space = acceptSpace(d)};
  auto order = d.acceptOneOf({"relaxed", "volatile", "acquire", "release", "acq_rel"});
  if (order || isAtomic)
    access.scope = acceptScope(d).value_or(Scope::Device);
  else
    d.accept("weak");
  if (access.space == Space::Generic && access.scope == Scope::Weak &&
      d.accept("shared::cluster")) {
    d.requireTarget(90);
    access.space = Space::Shared;
    access.reachesPeers = true;
  }
  access.acquires = order == Acquire || order == AcquireRelease;
  access.releases = order == Release || order == AcquireRelease;
  acceptHints(d);
  d.accept("L2::cache_hint");
  return access;
}

unsigned acceptVector(Decoder &d, ptx::Type type, MemoryAccess &access) {
  unsigned count = d.accept("v2") ? 2 : d.accept("v4") ? 4 : 1;
  access.bytes = count * type.bytes();
  if (access.bytes == 0 || access.bytes > 16)
    d.reject("unknown instruction: an access of ", access.bytes, " bytes");
  return count;
}

template <typename T, unsigned Count>
void load(Warp &warp, const Instruction &instruction, Mask mask) {
  Addresses addresses = addressesOf(warp, instruction, Count);
  Pointers pointers = locate(warp, addresses, mask, instruction.access, Use::Read);
  WordOf<T> *results[Count];
  for (unsigned index = 0; index < Count; ++index)
    results[index] = warp.lanes<WordOf<T>>(instruction.rows[index]);
  forEachLane(mask, [&](unsigned lane) {
    T values[Count];
    std::memcpy(values, pointers[lane], sizeof values);
    for (unsigned index = 0; index < Count; ++index)
      results[index][lane] = toWord(values[index]);
  });
  if (instruction.access.scope == Scope::Weak)
    return;
  forEachLane(mask, [&](unsigned lane) {
    synchronize(warp, instruction, lane, addresses[lane], Use::Read, false);
  });
  warp.notePoll(instruction, addresses[firstLane(mask)]);
}

template <typename T, unsigned Count>
void store(Warp &warp, const Instruction &instruction, Mask mask) {
  Addresses addresses = addressesOf(warp, instruction, Count);
  Pointers pointers = locate(warp, addresses, mask, instruction.access, Use::Write);
  forEachLane(mask, [&](unsigned lane) {
    T values[Count];
    for (unsigned index = 0; index < Count; ++index)
      values[index] = fromWord<T>(warp.lanes<WordOf<T>>(instruction.rows[index])[lane]);
    if (instruction.access.scope != Scope::Weak)
      synchronize(warp, instruction, lane, addresses[lane], Use::Write,
                  std::memcmp(pointers[lane], values, sizeof values) != 0);
    std::memcpy(pointers[lane], values, sizeof values);
  });
}

/// Returns `visit.operator()<T, Count>()`. Only a narrow T needs its sign.
template <typename Visit>
Handler withVector(ptx::Type type, unsigned count, Visit visit) {
  auto withCount = [&]<typename T>(T) {
    return count == 1   ? visit.template operator()<T, 1>()
           : count == 2 ? visit.template operator()<T, 2>()
                        : visit.template operator()<T, 4>();
  };
  if (type.bits == 8)
    return type.isSigned() ? withCount(int8_t{}) : withCount(uint8_t{});
  if (type.bits == 16)
    return type.isSigned() ? withCount(int16_t{}) : withCount(uint16_t{});
  return type.isWide() ? withCount(uint64_t{}) : withCount(uint32_t{});
}

void decodeLoad(Decoder &d) {
  MemoryAccess access = acceptAccess(d, false);
  access.nonCoherent = d.accept("nc") || d.opcode() == "ldu";
  ptx::Type type = d.expectType();
  std::vector<Value> results(acceptVector(d, type, access));
  for (Value &result : results)
    result = d.temporary(type.isWide());
  Handler handler = withVector(
      type, results.size(), []<typename T, unsigned Count>() -> Handler { return load<T, Count>; });
  emitAccess(d, handler, access, 1, results, {});
  for (size_t index = 0; index < results.size(); ++index)
    d.write(d.elements(0, results.size())[index], results[index], type);
}

Instruction &markSignal(Instruction &write) {
  if (write.access.scope == Scope::Device && write.access.space != Space::Shared)
    write.control = Control::Signal;
  return write;
}

void decodeStore(Decoder &d) {
  MemoryAccess access = acceptAccess(d, false);
  ptx::Type type = d.expectType();
  std::vector<Value> sources;
  for (const ptx::Operand &element : d.elements(1, acceptVector(d, type, access)))
    sources.push_back(d.read(element, type));
  Handler handler =
      withVector({ptx::Type::Bits, type.bits}, sources.size(),
                 []<typename T, unsigned Count>() -> Handler { return store<T, Count>; });
  markSignal(emitAccess(d, handler, access, 0, {}, sources));
}

/// Rows: the old value, two operands, the address. The lanes take their turns in order.
template <typename T, auto Combine>
void update(Warp &warp, const Instruction &instruction, Mask mask) {
  Addresses addresses = addressesOf(warp, instruction, 3);
  Pointers pointers = locate(warp, addresses, mask, instruction.access, Use::Update);
  auto row = [&](unsigned index) { return warp.lanes<WordOf<T>>(instruction.rows[index]); };
  bool anyChanged = false;
  forEachLane(mask, [&](unsigned lane) {
    T old;
    std::memcpy(&old, pointers[lane], sizeof old);
    T next = Combine(old, fromWord<T>(row(1)[lane]), fromWord<T>(row(2)[lane]));
    std::memcpy(pointers[lane], &next, sizeof next);
    row(0)[lane] = toWord(old);
    bool changed = toWord(next) != toWord(old);
    synchronize(warp, instruction, lane, addresses[lane], Use::Update, changed);
    anyChanged |= changed;
  });
  if (!anyChanged)
    warp.notePoll(instruction, addresses[firstLane(mask)]);
}

enum class Atomic : uint8_t { Add, And, Or, Xor, Exchange, Swap, Increment, Decrement, Min, Max };

/// For all but Swap, `c` says which operation it is.
template <typename T>
T combineIntegers(T old, T b, T c) {
  switch (static_cast<Atomic>(c)) {
  case Atomic::Add:
    return static_cast<std::make_unsigned_t<T>>(old) + b;
  case Atomic::And:
    return old & b;
  case Atomic::Or:
    return old | b;
  case Atomic::Xor:
    return old ^ b;
  case Atomic::Increment:
    return old >= b ? 0 : old + 1;
  case Atomic::Decrement:
    return old == 0 || old > b ? b : old - 1;
  case Atomic::Min:
    return std::min(old, b);
  case Atomic::Max:
    return std::max(old, b);
  default:
    return b;
  }
}

template <typename T>
T compareAndSwap(T old, T expected, T next) {
  return old == expected ? next : old;
}

template <typename T>
T addFloats(T old, T b, T) {
  return old + b;
}

/// T holds one or two halves.
template <typename Half, typename T>
T addHalves(T old, T b, T) {
  auto sums = std::bit_cast<std::array<Half, sizeof(T) / 2>>(old);
  for (size_t index = 0; index < sums.size(); ++index)
    sums[index] += std::bit_cast<decltype(sums)>(b)[index];
  return std::bit_cast<T>(sums);
}

Handler findAtomic(Decoder &d, Atomic operation, ptx::Type type) {
  if (operation == Atomic::Swap)
    return withBits(d, type, []<typename T>() -> Handler { return update<T, compareAndSwap<T>>; });
  if (!type.isFloat() || operation != Atomic::Add)
    return withInteger(d, type,
                       []<typename T>() -> Handler { return update<T, combineIntegers<T>>; });
  if (!type.isHalf())
    return type.isWide() ? update<double, addFloats<double>> : update<float, addFloats<float>>;
  d.accept("noftz");
  return withBits(d, type, [&]<typename T>() -> Handler {
    return type.kind == ptx::Type::BFloat ? update<T, addHalves<__bf16, T>>
                                          : update<T, addHalves<_Float16, T>>;
  });
}

/// atom, and red, which has no result.
void decodeAtomic(Decoder &d) {
  MemoryAccess access = acceptAccess(d, true);
  auto operation = static_cast<Atomic>(
      d.expectOneOf({"add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"}));
  ptx::Type type = d.expectType();
  access.bytes = type.bytes();
  size_t address = d.opcode() == "atom";
  Value b = d.read(address + 1, type), old = d.temporary(type.isWide());
  Value c = operation == Atomic::Swap ? d.read(address + 2, type)
                                      : d.constant(static_cast<unsigned>(operation), type.isWide());
  markSignal(emitAccess(d, findAtomic(d, operation, type), access, address, {old}, {b, c})).flops =
      type.isFloat() + type.packed;
  if (address)
    d.write(0, old, type);
}

void decodeInitFence(Decoder &d) {
  d.requireTarget(90);
  d.expectOneOf({"release"});
  d.expectOneOf({"cluster"});
  auto fence = [](Warp &warp, const Instruction &, Mask mask) {
    forEachLane(mask,
                [&](unsigned lane) { warp.block().order.fenceMbarrierInit(warp.thread(lane)); });
  };
  d.emit(fence, {}, {});
}

void decodeFence(Decoder &d) {
  if (d.accept("proxy"))
    return decodeProxyFence(d);
  if (d.accept("mbarrier_init"))
    return decodeInitFence(d);
  d.acceptOneOf({"sc", "acq_rel"});
  std::optional<Scope> scope = d.accept("gl") ? Scope::Device : acceptScope(d);
  if (!scope && d.accept("cluster")) {
    d.requireTarget(90);
    scope = Scope::Cluster;
  }
  if (!scope)
    d.reject("unknown instruction: a fence whose scope is not .cta, .cluster, .gpu or .sys");
  auto fence = [](Warp &warp, const Instruction &instruction, Mask mask) {
    forEachLane(mask, [&](unsigned lane) {
      warp.block().order.fence(warp.thread(lane), instruction.access.scope);
    });
  };
  d.emit(fence, {}, {}).access.scope = *scope;
}

/// Rows: the destination, the source, the source's size.
void copyAsync(Warp &warp, const Instruction &instruction, Mask mask) {
  issueCopy(warp, addressesOf(warp, instruction, 0),
            addressesOf(warp, instruction.rows[1], true, instruction.sourceOffset),
            warp.lanes(instruction.rows[2]), instruction.access.bytes, mask);
}

void commitGroup(Warp &warp, const Instruction &, Mask mask) {
  for (unsigned lane = 0; lane < kLanes; ++lane)
    warp.committedGroups[lane] += hasLane(mask, lane);
}

void waitForGroups(Warp &warp, const Instruction &instruction, Mask mask) {
  completeCopies(warp, mask, instruction.immediate);
}

void decodeCopy(Decoder &d) {
  d.expectOneOf({"async"});
  d.requireTarget(80);
  if (d.accept("bulk"))
    return decodeBulkCopy(d);
  if (d.accept("mbarrier"))
    return decodeCopyArrival(d);
  if (auto control = d.acceptOneOf({"commit_group", "wait_all", "wait_group"})) {
    bool commits = *control < 2, waits = *control > 0;
    if (commits)
      d.emit(commitGroup, {}, {});
    if (waits)
      d.emit(waitForGroups, {}, {}).immediate = commits ? 0 : d.literal(0);
    return;
  }

  bool bypassesL1 = d.expectOneOf({"ca", "cg"});
  d.expectOneOf({"shared", "shared::cta"});
  d.expectOneOf({"global"});
  acceptHints(d);
  bool hasSourceSize = d.operandCount() - d.accept("L2::cache_hint") > 3;
  uint64_t bytes = d.literal(2);
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8)))
    d.reject("cp.async.cg copies 16 bytes, and cp.async.ca 4, 8 or 16");

  Value sourceBytes = hasSourceSize ? d.read(3, kB32) : d.constant(bytes);
  if (hasSourceSize && d.isPredicate(3))
    sourceBytes = apply(
        d, [](bool ignores, uint32_t size) { return ignores ? 0 : size; }, sourceBytes,
        d.constant(bytes));
  Decoder::Address to = d.readAddress(0, Space::Shared), from = d.readAddress(1, Space::Global);
  if (!from.base.isWide)
    d.reject("a global address has 64 bits");
  Instruction &copy = d.emit(copyAsync, {}, {to.base, from.base, sourceBytes});
  copy.access = {.bytes = static_cast<uint8_t>(bytes), .wideAddress = to.base.isWide};
  copy.immediate = to.offset;
  copy.sourceOffset = static_cast<int32_t>(from.offset);
}

/// A rank outside the cluster gives an address that no access accepts.
void decodeMapAddress(Decoder &d) {
  d.requireTarget(90);
  d.expectOneOf({"shared::cluster"});
  ptx::Type type = d.expectOneOf({"u32", "u64"}) ? ptx::kB64 : kB32;
  auto map = [](uint32_t address, uint32_t rank) {
    return address % (1U << kRankShift) | (std::min<uint32_t>(rank, 254) + 1) << kRankShift;
  };
  Value mapped = apply(d, map, d.read(1, kB32), d.read(2, kB32));
  d.last().access.reachesPeers = true;
  d.write(0, mapped, type);
}

void decodePrefetch(Decoder &d) {
  acceptSpace(d);
  acceptHints(d);
  d.acceptOneOf({"L1", "L2", "tensormap"});
}

constexpr Opcode kOpcodes[] = {
    {"ld", decodeLoad},         {"ldu", decodeLoad},   {"st", decodeStore},
    {"atom", decodeAtomic},     {"red", decodeAtomic}, {"fence", decodeFence},
    {"membar", decodeFence},    {"cp", decodeCopy},    {"prefetch", decodePrefetch},
    {"mapa", decodeMapAddress},
};

} // namespace

Space acceptSpace(Decoder &d) {
  if (d.acceptOneOf({"global", "const"}))
    return Space::Global;
  if (d.acceptOneOf({"shared", "shared::cta"}))
    return Space::Shared;
  if (d.acceptOneOf({"param", "param::entry", "param::func"}))
    return Space::Parameter;
  return d.accept("local") ? Space::Local : Space::Generic;
}

Instruction &emitAccess(Decoder &d, Handler handler, MemoryAccess access, size_t addressIndex,
                        std::vector<Value> results, std::vector<Value> sources) {
  Decoder::Address address = d.readAddress(addressIndex, access.space);
  sources.push_back(address.base);
  Instruction &instruction = d.emit(handler, std::move(results), std::move(sources));
  instruction.access = access;
  instruction.access.space = address.space;
  instruction.access.wideAddress = address.base.isWide;
  instruction.immediate = address.offset;
  return instruction;
}

std::span<const Opcode> memoryOpcodes() { return kOpcodes; }

} // namespace weft::emulator

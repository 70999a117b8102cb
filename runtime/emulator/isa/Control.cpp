// Branches, calls and barriers. The warp's scheduler runs most of these itself.

#include "isa/Opcodes.h"
#include "machine/Block.h"

namespace weft::emulator {
namespace {

using ptx::kB32;

void decodeBranch(Decoder &d) {
  d.accept("uni");
  d.emitBranch(d.operand(0));
}

void decodeIndexedBranch(Decoder &d) {
  d.expectOneOf({"idx"});
  d.accept("uni");
  d.emitBranchTable(d.read(0, kB32), d.operand(1));
}

void decodeCall(Decoder &d) {
  d.accept("uni");
  d.emitCall();
}

void decodeReturn(Decoder &d) {
  d.accept("uni");
  d.emitReturn();
}

void syncWarp(Warp &warp, const Instruction &instruction, Mask mask) {
  BlockOrder &order = warp.block().order;
  while (mask) {
    Mask members = warp.lanes(instruction.members)[firstLane(mask)];
    if (warp.live & ~members)
      order.syncLanes(warp.index, members);
    else
      order.syncWarp(warp.index);
    mask &= ~members;
  }
}

void decodeClusterBarrier(Decoder &d) {
  d.requireTarget(90);
  bool waits = d.expectOneOf({"arrive", "wait"});
  BarrierKind kind = waits ? BarrierKind::ClusterWait : BarrierKind::ClusterArrive;
  if (!d.accept(waits ? "acquire" : "release") && !waits && d.accept("relaxed"))
    kind = BarrierKind::ClusterArriveRelaxed;
  // Lanes meet only at barriers of one number, so each kind has one past the block's 16.
  Value number = d.constant(16 + static_cast<unsigned>(kind)), none = d.constant(0);
  Instruction &instruction = d.emit(nullptr, {Value{}}, {number, none, none});
  instruction.control = Control::Barrier;
  instruction.variant = static_cast<uint8_t>(kind);
  instruction.immediate = d.accept("aligned");
}

void decodeBarrier(Decoder &d) {
  if (d.opcode() == "barrier" && d.accept("cluster"))
    return decodeClusterBarrier(d);
  if (d.accept("warp")) {
    d.expectOneOf({"sync"});
    Value members = d.read(0, kB32);
    d.emit(syncWarp, {}, {});
    return d.converge(members, Control::WarpSync);
  }

  d.accept("cta");
  bool isAligned = d.accept("aligned") || d.opcode() == "bar";
  unsigned kind = d.expectOneOf({"sync", "arrive", "red"});
  bool reduces = static_cast<BarrierKind>(kind) == BarrierKind::Count;
  if (reduces)
    kind += d.expectOneOf({"popc", "and", "or"});

  // bar.red result, barrier, threads, vote; or bar.sync barrier, threads. `threads` is optional.
  bool hasCount = d.operandCount() == (reduces ? 4 : 2);
  Value barrier = d.read(reduces, kB32);
  Value threads = hasCount ? d.read(reduces + 1, kB32) : d.constant(0);
  Value vote = reduces ? d.read(d.operandCount() - 1, ptx::kPredicate) : d.constant(0);
  Value result = reduces ? d.temporary() : Value{};
  Instruction &instruction = d.emit(nullptr, {result}, {barrier, threads, vote});
  instruction.control = Control::Barrier;
  instruction.variant = kind;
  instruction.immediate = isAligned;
  if (reduces)
    d.write(0, result, d.expectType());
}

void awaitPrimaries(Warp &warp, const Instruction &, Mask mask) {
  warp.block().order.awaitPrimaries(warp.index, warp.widen(mask));
  warp.block().hasAwaitedPrimaries = true;
}

/// One thread speaks for its block.
void launchDependents(Warp &warp, const Instruction &, Mask mask) {
  Block &block = warp.block();
  forEachLane(mask, [&](unsigned lane) {
    block.hasTriggeredEarly |= !block.order.followsPrimaries(warp.thread(lane));
  });
}

void decodeGridDependency(Decoder &d) {
  d.requireTarget(90);
  d.emit(d.expectOneOf({"wait", "launch_dependents"}) ? launchDependents : awaitPrimaries, {}, {});
}

constexpr Opcode kOpcodes[] = {
    {"bra", decodeBranch},
    {"brx", decodeIndexedBranch},
    {"call", decodeCall},
    {"ret", decodeReturn},
    {"exit", [](Decoder &d) { d.emit(nullptr, {}, {}).control = Control::Exit; }},
    {"trap", [](Decoder &d) { emitTrap(d, CUDA_ERROR_LAUNCH_FAILED); }},
    {"nanosleep", [](Decoder &d) { d.expectType(); }},
    {"bar", decodeBarrier},
    {"barrier", decodeBarrier},
    {"griddepcontrol", decodeGridDependency},
};

} // namespace

void emitTrap(Decoder &d, CUresult code) {
  auto trap = [](Warp &, const Instruction &instruction, Mask mask) {
    auto status = static_cast<CUresult>(instruction.immediate);
    failLane(status, firstLane(mask),
             status == CUDA_ERROR_ASSERT       ? "an assertion failed"
             : status == CUDA_ERROR_INVALID_PC ? "the index is outside the branch table"
                                               : "the kernel trapped");
  };
  d.emit(trap, {}, {}).immediate = code;
}

std::span<const Opcode> controlOpcodes() { return kOpcodes; }

} // namespace weft::emulator

// mbarrier, and the copies and fences that go with it.

#include "isa/Lanewise.h"
#include "isa/Opcodes.h"
#include "machine/Access.h"
#include "machine/AsyncProxy.h"
#include "machine/Grid.h"

namespace weft::emulator {
namespace {

using ptx::kB32;

/// The mbarrier in operand `index`, as a shared address. One that is generic and not of shared
/// memory becomes null.
Value readMbarrier(Decoder &d, size_t index, bool mayBeRemote = false) {
  d.expectOneOf({"b64"});
  if (mayBeRemote || d.acceptOneOf({"shared", "shared::cta"}))
    return d.readPointer(index, Space::Shared);
  auto toShared = [](uint64_t address) {
    return address >> 32 == windowOf(Space::Shared) >> 32 ? static_cast<uint32_t>(address) : 0;
  };
  return apply(d, toShared, d.readPointer(index, Space::Generic));
}

/// Accepts the order that is the default, and its scope.
Scope acceptOrder(Decoder &d, std::string_view order) {
  d.accept(order);
  return d.acceptOneOf({"cta", "cluster"}) == 1 ? Scope::Cluster : Scope::Block;
}

/// Calls `visit(mbarrier, lanes)` for each that the addresses in `rows[index]` name. The variant
/// says whether they are in .shared::cluster.
template <typename Visit>
void forEachMbarrier(Warp &warp, const Instruction &instruction, unsigned index, Mask mask,
                     Visit visit) {
  const uint32_t *addresses = warp.lanes(instruction.rows[index]);
  while (mask) {
    unsigned first = firstLane(mask);
    uint32_t address = addresses[first];
    Mask lanes = 0;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      lanes |= Mask{addresses[lane] == address} << lane;
    lanes &= mask;
    Block *block = &warp.block();
    if (instruction.variant && address >> kRankShift) {
      block = &block->cluster->visit(warp, lanes, (address >> kRankShift) - 1);
      address %= 1U << kRankShift;
    }
    Mbarrier &mbarrier = Mbarrier::find(warp, first, *block, address);
    mbarrier.noteUse(warp, first);
    visit(mbarrier, lanes);
    mask &= ~lanes;
  }
}

/// Rows: the address, the count.
void initialize(Warp &warp, const Instruction &instruction, Mask mask) {
  forEachLane(mask, [&](unsigned lane) {
    Mbarrier::initialize(warp, lane, warp.lanes(instruction.rows[0])[lane],
                         warp.lanes(instruction.rows[1])[lane]);
  });
}

void invalidate(Warp &warp, const Instruction &instruction, Mask mask) {
  forEachLane(mask, [&](unsigned lane) {
    Mbarrier::find(warp, lane, warp.block(), warp.lanes(instruction.rows[0])[lane])
        .invalidate(warp, lane);
  });
}

/// Rows: the address, the bytes.
void expectBytes(Warp &warp, const Instruction &instruction, Mask mask) {
  forEachMbarrier(warp, instruction, 0, mask, [&](Mbarrier &mbarrier, Mask lanes) {
    forEachLane(lanes, [&](unsigned lane) {
      mbarrier.expectBytes(lane, warp.lanes(instruction.rows[1])[lane]);
    });
  });
}

/// Rows: the phase, the address, the arrivals, the bytes.
void arrive(Warp &warp, const Instruction &instruction, Mask mask) {
  forEachMbarrier(warp, instruction, 1, mask, [&](Mbarrier &mbarrier, Mask lanes) {
    mbarrier.release(warp, lanes, instruction.access.scope);
    forEachLane(lanes, [&](unsigned lane) {
      warp.lanes<uint64_t>(instruction.rows[0])[lane] = mbarrier.currentPhase();
      mbarrier.expectBytes(lane, warp.lanes(instruction.rows[3])[lane]);
      mbarrier.arrive(lane, warp.lanes(instruction.rows[2])[lane]);
    });
  });
}

/// Unless the `immediate` says .noinc, each arrival also raises the count that it lowers.
void arriveAfterCopies(Warp &warp, const Instruction &instruction, Mask mask) {
  VectorClock copies = handOverCopies(warp, mask);
  forEachMbarrier(warp, instruction, 0, mask, [&](Mbarrier &mbarrier, Mask lanes) {
    mbarrier.release(copies);
    if (instruction.immediate)
      forEachLane(lanes, [&](unsigned lane) { mbarrier.arrive(lane, 1); });
  });
}

/// Rows: the result, the address, the phase or its parity.
void test(Warp &warp, const Instruction &instruction, Mask mask) {
  Mask odd = lanesWhere(warp.lanes(instruction.rows[2]));
  const Mbarrier *incomplete = nullptr;
  for (bool parity : {false, true})
    forEachMbarrier(
        warp, instruction, 1, mask & (parity ? odd : ~odd), [&](Mbarrier &mbarrier, Mask lanes) {
          bool isComplete = mbarrier.test(warp, lanes, parity, instruction.access.scope);
          forEachLane(lanes,
                      [&](unsigned lane) { warp.lanes(instruction.rows[0])[lane] = isComplete; });
          if (!isComplete)
            incomplete = &mbarrier;
        });
  warp.noteWait(incomplete);
}

void decodeArrive(Decoder &d, bool mayBeRemote) {
  Scope scope = acceptOrder(d, "release");
  bool expects = d.accept("expect_tx");
  if (expects || scope == Scope::Cluster || d.operandCount() > 2)
    d.requireTarget(90);
  if (mayBeRemote && d.operand(0).name != "_")
    d.reject("an arrival in .shared::cluster has no result");
  Value address = readMbarrier(d, 1, mayBeRemote), phase = d.temporary(true);
  Value arrivals = !expects && d.operandCount() > 2 ? d.read(2, kB32) : d.constant(1);
  Value bytes = expects ? d.read(2, kB32) : d.constant(0);
  Instruction &instruction = d.emit(arrive, {phase}, {address, arrivals, bytes});
  instruction.access.scope = scope;
  instruction.variant = mayBeRemote;
  d.write(0, phase, ptx::kB64);
}

// The two waits differ only in whether the hardware may suspend the thread.
void decodeTest(Decoder &d) {
  if (d.expectOneOf({"test_wait", "try_wait"}))
    d.requireTarget(90);
  d.accept("parity");
  Scope scope = acceptOrder(d, "acquire");
  Value result = d.compute(test, false, {readMbarrier(d, 1), d.read(2, kB32)});
  d.last().access.scope = scope;
  d.write(0, result, ptx::kPredicate);
}

void decodeMbarrier(Decoder &d) {
  d.requireTarget(80);
  if (d.accept("init")) {
    d.emit(initialize, {}, {readMbarrier(d, 0), d.read(1, kB32)});
  } else if (d.accept("inval")) {
    d.emit(invalidate, {}, {readMbarrier(d, 0)});
  } else if (d.accept("arrive")) {
    decodeArrive(d, d.accept("shared::cluster"));
  } else if (d.accept("expect_tx")) {
    d.requireTarget(90);
    acceptOrder(d, "relaxed");
    bool mayBeRemote = d.accept("shared::cluster");
    d.emit(expectBytes, {}, {readMbarrier(d, 0, mayBeRemote), d.read(1, kB32)}).variant =
        mayBeRemote;
  } else {
    decodeTest(d);
  }
}

/// Rows: the destination, the map, the mbarrier, the coordinates, any im2col offsets, and a
/// multicast's mask. The variant is the rank.
template <TensorMap::Mode Mode>
void copyTensor(Warp &warp, const Instruction &instruction, Mask mask) {
  forEachLane(mask, [&](unsigned lane) {
    const RowIndex *row = instruction.rows.data();
    auto next = [&] { return warp.lanes(*row++)[lane]; };
    TensorRequest request{Mode, instruction.variant};
    request.destination = next();
    request.map = warp.lanes<uint64_t>(*row++)[lane];
    request.mbarrier = next();
    for (unsigned axis = 0; axis < request.rank; ++axis)
      request.start[axis] = static_cast<int32_t>(next());
    if (Mode == TensorMap::Mode::Im2col)
      for (unsigned axis = 0; axis < request.rank - 2; ++axis)
        request.filterOffsets[axis] = next();
    if (instruction.access.reachesPeers)
      request.multicastRanks = next();
    issueTensorCopy(warp, lane, request);
  });
}

constexpr Opcode kOpcodes[] = {{"mbarrier", decodeMbarrier}};

} // namespace

void decodeBulkCopy(Decoder &d) {
  d.requireTarget(90);
  d.expectOneOf({"global"});
  d.accept("L2::cache_hint");
  if (d.accept("prefetch")) {
    while (d.acceptOneOf({"L2", "tensor", "1d", "2d", "3d", "4d", "5d", "tile", "im2col"})) {
    }
    return;
  }
  d.expectOneOf({"tensor"});
  d.expectOneOf({"mbarrier::complete_tx::bytes"});
  unsigned rank = 1 + d.expectOneOf({"1d", "2d", "3d", "4d", "5d"});
  bool multicasts =
      d.expectOneOf({"shared::cta", "shared::cluster"}) && d.accept("multicast::cluster");
  bool isIm2col = d.acceptOneOf({"tile", "im2col"}) == 1;
  const std::vector<ptx::Operand> &after = d.operand(1).elements;
  if (after.size() != 1 || after[0].elements.size() != rank || (isIm2col && rank < 3))
    d.reject("the map needs a vector of ", rank, " coordinates, and im2col at least 3");

  std::vector<Value> sources{d.readPointer(0, Space::Shared), d.readPointer(1, Space::Generic),
                             d.readPointer(2, Space::Shared)};
  for (const ptx::Operand &coordinate : after[0].elements)
    sources.push_back(d.read(coordinate, kB32));
  if (isIm2col)
    for (const ptx::Operand &offset : d.elements(3, rank - 2))
      sources.push_back(d.read(offset, kB32));
  if (multicasts)
    sources.push_back(d.read(3 + isIm2col, kB32));
  Instruction &copy =
      d.emit(isIm2col ? copyTensor<TensorMap::Mode::Im2col> : copyTensor<TensorMap::Mode::Tiled>,
             {}, sources);
  copy.variant = rank;
  copy.access.reachesPeers = multicasts;
}

void decodeCopyArrival(Decoder &d) {
  d.expectOneOf({"arrive"});
  d.emit(arriveAfterCopies, {}, {readMbarrier(d, 0)}).immediate = d.accept("noinc");
}

void decodeProxyFence(Decoder &d) {
  d.requireTarget(90);
  d.expectOneOf({"async"});
  Space space = d.accept("global")                                  ? Space::Global
                : d.acceptOneOf({"shared::cta", "shared::cluster"}) ? Space::Shared
                                                                    : Space::Generic;
  auto fence = [](Warp &warp, const Instruction &instruction, Mask mask) {
    fenceProxy(warp, mask, instruction.access.space);
  };
  d.emit(fence, {}, {}).access.space = space;
}

std::span<const Opcode> mbarrierOpcodes() { return kOpcodes; }

} // namespace weft::emulator

// A kernel as the emulator runs it: calls inlined, names resolved, a handler for each instruction.
#ifndef WEFT_EMULATOR_MACHINE_KERNEL_H
#define WEFT_EMULATOR_MACHINE_KERNEL_H

#include "ptx/Syntax.h"

#include <memory>
#include <string>

namespace weft::emulator {

inline constexpr unsigned kLanes = 32;

/// A set of lanes, or of a block's warps.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

/// One register of all the lanes. Narrower values and predicates take 32 bits too; a 64-bit
/// register takes two rows.
struct alignas(64) Row {
  uint32_t lanes[kLanes];
};
using RowIndex = uint16_t;

/// Shared addresses start here, as on hardware, so that a null pointer is out of bounds.
inline constexpr uint32_t kSharedBase = 1024;
/// From this bit up, a .shared::cluster address holds its block's rank plus one, or 0 for the block
/// that uses it.
inline constexpr unsigned kRankShift = 24;

/// Where a state space appears among generic addresses. Each window is 4 GiB.
constexpr uint64_t windowOf(Space space) {
  bool isWindowed = space != Space::Generic && space != Space::Global;
  return isWindowed ? uint64_t{static_cast<uint8_t>(space)} << 40 : 0;
}

constexpr Space spaceOf(uint64_t genericAddress) {
  for (Space space : {Space::Shared, Space::Local, Space::Parameter})
    if (genericAddress >> 32 == windowOf(space) >> 32)
      return space;
  return Space::Global;
}

/// Which threads an access is atomic with. A weak access is atomic with none.
enum class Scope : uint8_t { Weak, Block, Cluster, Device };

/// What an instruction asks of its warp's scheduler.
enum class Control : uint8_t {
  None,
  Branch,
  Exit,
  Signal,   ///< A write that other blocks may be polling for. See `Grid::allowsSignals`.
  Converge, ///< Runs once the lanes in `members`, or else all, have reached it.
  WarpSync, ///< Likewise, but they may have reached different instructions.
  Barrier,  ///< Its rows: the result, the barrier, the number of threads or 0, and the vote.
};

enum class BarrierKind : uint8_t {
  Sync,
  Arrive,
  Count,
  All,
  Any,
  ClusterArrive,
  ClusterArriveRelaxed,
  ClusterWait
};

struct MemoryAccess {
  Space space = Space::Generic;
  Scope scope = Scope::Weak;
  uint8_t bytes = 0; ///< For each lane.
  bool wideAddress = false;
  bool acquires = false;
  bool releases = false;
  bool nonCoherent = false;
  bool reachesPeers = false; ///< Whether its space is .shared::cluster.
};

class Warp;
struct Instruction;
using Handler = void (*)(Warp &, const Instruction &, Mask);

struct Instruction {
  Handler execute = nullptr;
  Control control = Control::None;
  bool guardIsNegated = false;
  uint8_t flops = 0;        ///< Scalar, for each lane.
  bool isFirstStep = false; ///< One line of PTX may take several instructions.
  RowIndex guard = 0;       ///< Row 0 is no register: the instruction always runs.
  RowIndex members = 0;
  std::array<RowIndex, 14> rows{}; ///< The results, then the sources.
  MemoryAccess access;
  uint8_t variant = 0;   ///< For the handler to interpret.
  int64_t immediate = 0; ///< An address's offset, a branch's target, or the handler's own.
  Handler inner = nullptr;
  int32_t sourceOffset = 0; ///< Of a copy, whose destination has the `immediate`.
  unsigned line = 0;
  uint32_t fragmentUse = 0; ///< Its place in the kernel's `fragmentUses`, if it has one.
};

/// What an instruction does with *fragments*: the registers that some wgmma takes, and those that a
/// mov joins to them. They are numbered from 1, and 0 is any other operand.
struct FragmentUse {
  Handler execute = nullptr; ///< The instruction's own, which its checks stand in for.
  bool isMove = false;
  std::vector<uint32_t> reads, writes;
  std::vector<RowIndex> rows; ///< Of a wgmma: those of `writes`, then those of `reads`.
};

/// A barrier's `variant` is its kind, and its `immediate` says whether it is .aligned.
inline BarrierKind barrierKind(const Instruction &barrier) { return BarrierKind{barrier.variant}; }
inline bool isAligned(const Instruction &barrier) { return barrier.immediate; }

/// A register that the launch fills in.
struct SpecialRegister {
  enum Kind : uint8_t {
    Thread,
    BlockSize,
    Block,
    Cluster,
    Clusters,
    BlockInCluster,
    ClusterSize,
    GridSize,
    RankInCluster,
    ClusterBlocks,
    Lane,
    Warp,
    LanesEqual,
    LanesBelow,
    LanesUpTo,
    LanesAbove,
    LanesFrom,
    Multiprocessor,
    Multiprocessors,
    DynamicSharedBytes,
  };
  Kind kind;
  uint8_t axis = 0;
  RowIndex row = 0;
};

struct Kernel {
  struct Parameter {
    size_t offset, bytes;
  };

  std::string name;
  std::shared_ptr<const std::string> source; ///< The module's text, for messages.
  std::vector<Instruction> code;
  std::vector<Row> initialRows; ///< A warp's registers: constants, and poison.
  std::vector<SpecialRegister> specialRegisters;
  std::vector<Parameter> parameters;
  size_t parameterBytes = 0;
  size_t staticSharedBytes = 0; ///< Dynamic shared memory follows directly.
  size_t localBytes = 0;
  std::vector<FragmentUse> fragmentUses;
  uint32_t fragments = 0;
  unsigned registersAtLaunch = 0; ///< For each thread, if its directives say.
  uint64_t maxThreads = 1024;
  std::optional<std::array<uint32_t, 3>> requiredThreads, requiredCluster;
  bool needsCluster = false;
  bool reachesPeers = false; ///< Whether any of its accesses may.
};

/// "kernel 'k', PTX line 12 (ld.global.f32 %f1, [%rd1];)"
std::string describeLine(const Kernel &kernel, unsigned line);

} // namespace weft::emulator

#endif

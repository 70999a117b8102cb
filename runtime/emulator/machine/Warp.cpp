#include "machine/Warp.h"

#include "machine/Access.h"
#include "machine/Grid.h"

#include <algorithm>
#include <utility>

namespace weft::emulator {
namespace {

/// A block that has gone round its loops this often without progress is taken never to end.
constexpr uint64_t kEndlessTrips = 1 << 26;

uint32_t valueOf(SpecialRegister reg, const Warp &warp, unsigned lane) {
  const Grid &grid = warp.grid();
  Dimensions cluster = grid.launch.cluster();
  switch (reg.kind) {
  case SpecialRegister::Thread:
    return coordinates(warp.thread(lane), grid.launch.block)[reg.axis];
  case SpecialRegister::BlockSize:
    return grid.launch.block[reg.axis];
  case SpecialRegister::Block:
    return warp.block().position[reg.axis];
  case SpecialRegister::GridSize:
    return grid.launch.grid[reg.axis];
  case SpecialRegister::Cluster:
    return quotient(warp.block().position, cluster)[reg.axis];
  case SpecialRegister::Clusters:
    return quotient(grid.launch.grid, cluster)[reg.axis];
  case SpecialRegister::BlockInCluster:
    return modulo(warp.block().position, cluster)[reg.axis];
  case SpecialRegister::ClusterSize:
    return cluster[reg.axis];
  case SpecialRegister::RankInCluster:
    return indexOf(modulo(warp.block().position, cluster), cluster);
  case SpecialRegister::ClusterBlocks:
    return volume(cluster);
  case SpecialRegister::Lane:
    return lane;
  case SpecialRegister::Warp:
    return warp.index;
  case SpecialRegister::LanesEqual:
    return laneBit(lane);
  case SpecialRegister::LanesBelow:
    return laneBit(lane) - 1;
  case SpecialRegister::LanesUpTo:
    return laneBit(lane) * 2 - 1;
  case SpecialRegister::LanesAbove:
    return ~(laneBit(lane) * 2 - 1);
  case SpecialRegister::LanesFrom:
    return ~(laneBit(lane) - 1);
  case SpecialRegister::Multiprocessor:
    return (warp.block().order.serial - grid.work.firstSerial) % grid.card.multiprocessors;
  case SpecialRegister::Multiprocessors:
    return grid.card.multiprocessors;
  case SpecialRegister::DynamicSharedBytes:
    return grid.launch.dynamicSharedBytes;
  }
  __builtin_unreachable();
}

bool dependsOnBlock(SpecialRegister::Kind kind) {
  return kind == SpecialRegister::Block || kind == SpecialRegister::Multiprocessor ||
         kind == SpecialRegister::Cluster || kind == SpecialRegister::BlockInCluster ||
         kind == SpecialRegister::RankInCluster;
}

} // namespace

Warp::Warp(Block &block, unsigned index)
    : index(index), owner(&block), kernel(block.grid.launch.kernel.get()),
      rows(kernel->initialRows), local(kLanes * kernel->localBytes) {
  for (SpecialRegister reg : kernel->specialRegisters)
    for (unsigned lane = 0; lane < kLanes; ++lane)
      lanes(reg.row)[lane] = valueOf(reg, *this, lane);
}

Grid &Warp::grid() const { return owner->grid; }

void Warp::start() {
  for (SpecialRegister reg : kernel->specialRegisters)
    if (dependsOnBlock(reg.kind))
      std::fill_n(lanes(reg.row), kLanes, valueOf(reg, *this, 0));
  std::ranges::fill(local, kPoison);
  uint64_t threads = volume(grid().launch.block) - thread(0);
  live = threads >= kLanes ? kAllLanes : laneBit(threads) - 1;
  paths.assign(1, {kernel->code.data(), live});
  state = State::Ready;
  polls.clear();
  repeatedPoll = hasMetCluster = false;
  awaited = nullptr;
  handedCopies = {};
  products.start(*kernel);
}

void Warp::run() {
  if (signal == Signal::None) {
    for (Path &path : paths)
      if (path.status == Path::Yielded)
        path.status = Path::Runnable;
  } else if (grid().allowsSignals) {
    signal = Signal::Allowed;
  }
  try {
    while (signal != Signal::Held && (runEarliestPath() || releaseParkedPaths())) {
    }
    if (paths.empty()) {
      completeCopies(*this, kAllLanes, std::nullopt);
      state = State::Exited;
      owner->noteExit(*this);
    } else if (signal == Signal::Held || std::ranges::count(paths, Path::Yielded, &Path::status)) {
      state = State::Spinning;
    } else {
      arriveAtBarrier();
    }
  } catch (const LaneFault &fault) {
    raise(fault);
  }
}

bool Warp::runEarliestPath() {
  const Instruction *end = kernel->code.data() + kernel->code.size();
  const Instruction *earliest = end, *rejoin = end;
  for (const Path &path : paths)
    if (path.status == Path::Runnable)
      earliest = std::min(earliest, path.next);
  if (earliest == end)
    return false;

  Mask active = 0;
  for (const Path &path : paths) {
    if (path.next == earliest)
      active |= path.lanes;
    else if (path.next > earliest)
      rejoin = std::min(rejoin, path.next);
  }
  std::erase_if(paths, [&](const Path &path) { return path.next == earliest; });
  follow(earliest, active, rejoin);
  return true;
}

/// The interpreter's loop. It runs the `active` lanes until they split, wait, exit or reach
/// `rejoin`, and leaves them in `paths`.
void Warp::follow(const Instruction *instruction, Mask active, const Instruction *rejoin) {
  uint64_t executed = 0, flops = 0;
  auto leave = [&](const Instruction *next, Mask lanes, Path::Status status = Path::Runnable) {
    if (lanes)
      paths.push_back({next, lanes, status});
  };

  for (;;) {
    if (instruction == rejoin) {
      leave(instruction, active);
      break;
    }
    Mask mask = active;
    if (instruction->guard)
      mask &= lanesWhere(lanes(instruction->guard)) ^ -Mask{instruction->guardIsNegated};
    executed += instruction->isFirstStep;
    current = instruction;
    Control control = instruction->control;
    if (control == Control::None || !mask || (control == Control::Signal && !holdsSignal()))
        [[likely]] {
      flops += instruction->flops * std::popcount(mask);
      if (mask)
        instruction->execute(*this, *instruction, mask);
      ++instruction;
      continue;
    }

    if (control == Control::Signal) {
      executed -= instruction->isFirstStep;
      leave(instruction, active);
      break;
    }
    if (control == Control::Branch) {
      const Instruction *target = &kernel->code[instruction->immediate];
      bool yields = target <= instruction && yieldsAtLoop(mask);
      if (mask == active && paths.empty() && !yields) {
        instruction = target;
        continue;
      }
      leave(target, mask, yields ? Path::Yielded : Path::Runnable);
    } else if (control == Control::Exit) {
      live &= ~mask;
    } else if (control != Control::Barrier && !(awaitedBy(*instruction, mask) & ~mask)) {
      instruction->execute(*this, *instruction, mask);
      ++instruction;
      continue;
    } else {
      leave(instruction, mask, Path::Parked);
    }
    leave(instruction + 1, active & ~mask);
    break;
  }
  grid().stats.warp_instructions += executed;
  grid().stats.scalar_flops += flops;
}

bool Warp::holdsSignal() {
  bool holds = grid().launch.attributes.isCooperative && signal != Signal::Allowed;
  signal = holds ? Signal::Held : Signal::None;
  return holds;
}

/// Only a loop that polls can be waiting for someone else: any other read would be a race.
bool Warp::yieldsAtLoop(Mask looping) {
  if (++grid().idleTrips > kEndlessTrips)
    failLane(CUDA_ERROR_LAUNCH_TIMEOUT, firstLane(looping), "endless loop: ", kEndlessTrips,
             " trips have passed without a write to global memory");
  return std::exchange(repeatedPoll, false);
}

void Warp::notePoll(const Instruction &instruction, uint64_t address) {
  if (polls.emplace(&instruction, address).second)
    grid().noteProgress();
  else
    repeatedPoll = true;
}

/// The lanes that must be present before the `active` ones can run `instruction`.
Mask Warp::awaitedBy(const Instruction &instruction, Mask active) {
  if (!instruction.members)
    return live;
  const uint32_t *members = lanes(instruction.members);
  Mask named = 0, outsiders = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    named |= members[lane] & -Mask{hasLane(active, lane)};
    outsiders |= ~members[lane] & active & laneBit(lane);
  }
  if (outsiders)
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, firstLane(outsiders),
             "the thread is not in its own member mask ", Hex{members[firstLane(outsiders)]});
  return named & live;
}

/// Finds the paths whose wait has ended without another joining them: the lanes that they awaited
/// have exited, or have reached a bar.warp.sync elsewhere.
bool Warp::releaseParkedPaths() {
  Mask atWarpSync = 0;
  for (const Path &path : paths)
    if (path.status == Path::Parked && path.next->control == Control::WarpSync)
      atWarpSync |= path.lanes;

  bool released = false;
  for (Path &path : paths) {
    if (path.status != Path::Parked || path.next->control == Control::Barrier)
      continue;
    current = path.next;
    Mask present = current->control == Control::WarpSync ? atWarpSync : path.lanes;
    if (awaitedBy(*current, path.lanes) & ~present)
      continue;
    current->execute(*this, *current, path.lanes);
    path = {current + 1, path.lanes};
    released = true;
  }
  return released;
}

void Warp::arriveAtBarrier() {
  const Path &first = paths.front();
  current = first.next;
  unsigned lane = firstLane(first.lanes);
  Block::Arrival arrival{.instruction = current, .lanes = live};
  for (const Path &path : paths) {
    const Instruction &other = *path.next;
    bool agrees = current->control == Control::Barrier && other.control == Control::Barrier &&
                  (&other == current || !(isAligned(*current) || isAligned(other))) &&
                  lanes(other.rows[1])[firstLane(path.lanes)] == lanes(current->rows[1])[lane];
    if (!agrees && &path != &first)
      failLane(CUDA_ERROR_LAUNCH_FAILED, lane, "divergent barrier: lanes ", Hex{first.lanes},
               " wait here for the rest of their warp, while lanes ", Hex{path.lanes},
               " wait at PTX line ", other.line);
    if (agrees)
      arrival.votes |= lanesWhere(lanes(other.rows[3])) & path.lanes;
  }
  arrival.barrier = lanes(current->rows[1])[lane];
  arrival.expectedThreads = lanes(current->rows[2])[lane];
  state = State::AtBarrier;
  owner->arrive(*this, arrival);
}

void Warp::leaveBarrier(uint32_t result) {
  for (Path &path : paths) {
    if (RowIndex row = path.next->rows[0])
      forEachLane(path.lanes, [&](unsigned lane) { lanes(row)[lane] = result; });
    path = {path.next + 1, path.lanes};
  }
  state = State::Ready;
}

void Warp::raise(const LaneFault &fault) const {
  fail(fault.code, describeLine(*kernel, current->line), ", block ", describe(owner->position),
       ", thread ", describe(coordinates(thread(fault.lane), grid().launch.block)), ": ",
       fault.cause);
}

void Warp::raiseDeadlock(std::string_view cause) {
  auto spinning = std::ranges::find(paths, Path::Yielded, &Path::status);
  const Path &path = spinning != paths.end() ? *spinning : paths.front();
  current = path.next;
  raise({CUDA_ERROR_LAUNCH_TIMEOUT, firstLane(path.lanes),
         concat("deadlock: ", awaited ? awaited->describeWait() + "; " : "", cause)});
}

} // namespace weft::emulator

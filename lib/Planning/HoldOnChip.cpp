// Keeps what the stages of a team pass to each other in the team's shared memory.
//
// A temporary that only one chain of `team` joins uses, slab by slab, becomes local if that is
// estimated to be faster and it fits. With four slabs of 16 channels:
//
//   plan.temporary : memref<49x64xf32>       [d0, d1]
//   plan.local at 0 : memref<4x49x16xf32>    [d1 floordiv 16, d0, d1 mod 16]
//
// Locals lie above the shared memory that the kernel had, and take only what leaves as many of its
// blocks running. That is a cache whose accesses are all known, so where not everything fits, what
// stays in global memory is what would wait longest for its next use.

#include "LocalModel.h"
#include "Schedules.h"
#include "SlabsFirst.h"
#include "TeamChains.h"
#include "weft/Planning/Locals.h"
#include "weft/Planning/Passes.h"
#include "weft/Planning/Resources.h"
#include "llvm/ADT/MapVector.h"

#include <set>

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_HOLDONCHIP
#include "weft/Planning/Passes.h.inc"

namespace {

struct Candidate {
  plan::TemporaryOp buffer;
  Reindexing local;
  plan::StageOp writer;
  /// The positions in the kernel of the first and last stages that use it, and the most stages that
  /// it waits from one use to the next.
  int64_t first = 0, last = 0, longestWait = 0;
  double secondsSaved = 0;
};

/// Buffers that take turns in the same bytes.
struct Home {
  bool isFreeFor(const Candidate &candidate) const {
    return llvm::all_of(tenants, [&](const Candidate &tenant) {
      return tenant.last < candidate.first || candidate.last < tenant.first;
    });
  }

  SmallVector<Candidate, 0> tenants;
  int64_t bytes = 0, offsetBytes = 0;
};

/// Counts the functions that a kernel's stages print as. An offset is part of a function's code, so
/// equal stages with different offsets are compiled once each, as eight experts side by side are.
class Functions {
public:
  explicit Functions(plan::KernelOp kernel) {
    for (plan::StageOp stage : kernel.getStages()) {
      // Stages that agree in this much probably print alike.
      llvm::hash_code hash =
          llvm::hash_combine(stage.getScheduleAttr(), llvm::hash_combine_range(stage.getDomain()));
      stage.walk(
          [&](Operation *op) { ofOps[op] = hash = llvm::hash_combine(hash, op->getName()); });
      ofStages[stage] = hash;
    }
    most = count(ofStages) + kMostCopies;
  }

  /// Fails, and changes nothing, if that would add too many.
  bool tryToAdd(const Home &home) {
    Hashes changed = ofStages;
    for (const Candidate &tenant : home.tenants)
      for (Operation *user : tenant.buffer->getUsers())
        changed[user->getParentOfType<plan::StageOp>()] +=
            llvm::hash_combine(ofOps.at(user), home.offsetBytes);
    if (count(changed) > most)
      return false;
    ofStages = std::move(changed);
    return true;
  }

private:
  using Hashes = DenseMap<Operation *, size_t>;
  /// Compile time grows faster than code.
  static constexpr size_t kMostCopies = 8;

  static size_t count(const Hashes &hashes) {
    auto values = llvm::make_second_range(hashes);
    return std::set<size_t>(values.begin(), values.end()).size();
  }

  Hashes ofOps, ofStages;
  size_t most = 0;
};

class KernelPlanner {
public:
  KernelPlanner(plan::KernelOp kernel, const Target &target) : kernel(kernel), target(target) {
    for (plan::StageOp stage : kernel.getStages())
      positions.try_emplace(stage, positions.size());
  }

  void run() {
    SmallVector<Home, 0> homes = pack(gatherHomes());
    if (!paysForBarriers(homes))
      return;
    for (Home &home : homes) {
      for (Candidate &tenant : home.tenants)
        hold(tenant, home.offsetBytes);
      kernel.setSharedBytes(
          std::max<int64_t>(kernel.getSharedBytes(), home.offsetBytes + home.bytes));
    }
  }

private:
  std::optional<Candidate> consider(plan::TemporaryOp buffer, plan::StageOp writer,
                                    const TeamChain &chain) const {
    SmallVector<int64_t> uses;
    for (Operation *user : buffer->getUsers()) {
      auto stage = user->getParentOfType<plan::StageOp>();
      if (!is_contained(chain, stage))
        return std::nullopt;
      uses.push_back(positions.at(stage));
    }
    std::optional<Reindexing> local = putSlabsFirst(buffer, writer.getSlabs());
    // Gaps in a buffer are there to align its vectors, and a local one has none.
    if (!local || buffer.getZeroed() ||
        plan::getBufferBytes(buffer.getType()) != plan::getBufferBytes(local->type))
      return std::nullopt;

    llvm::sort(uses);
    Candidate candidate{buffer, *local, writer, uses.front(), uses.back()};
    for (auto [use, next] : llvm::zip(uses, llvm::drop_begin(uses)))
      candidate.longestWait = std::max(candidate.longestWait, next - use);
    for (Operation *user : buffer->getUsers()) {
      std::optional<double> saved = estimateSecondsSaved(user, target);
      if (!saved)
        return std::nullopt;
      candidate.secondsSaved += *saved;
    }
    return candidate.secondsSaved > 0 ? std::optional(candidate) : std::nullopt;
  }

  /// Buffers that are alike in every way share a home where they can. So the layers of a model get
  /// equal offsets, and their stages print as one function.
  SmallVector<Home, 0> gatherHomes() const {
    llvm::MapVector<std::tuple<Type, Attribute, int64_t, int64_t>, SmallVector<Home, 0>> kinds;
    for (const TeamChain &chain : getTeamChains(kernel)) {
      DenseSet<Value> seen;
      for (plan::StageOp writer : chain) {
        for (plan::StoreOp store : writer.getStores()) {
          auto buffer = store.getBuffer().getDefiningOp<plan::TemporaryOp>();
          if (!buffer || !seen.insert(buffer).second)
            continue;
          std::optional<Candidate> found = consider(buffer, writer, chain);
          if (!found)
            continue;
          SmallVector<Home, 0> &homes = kinds[{found->local.type, writer.getScheduleAttr(),
                                               found->longestWait, found->last - found->first}];
          Home *home = llvm::find_if(homes, [&](const Home &h) { return h.isFreeFor(*found); });
          if (home == homes.end())
            home = &homes.emplace_back(Home{.bytes = getShareBytes(found->local.type, writer)});
          home->tenants.push_back(*found);
        }
      }
    }
    SmallVector<Home, 0> all;
    for (const auto &[kind, homes] : kinds)
      all.append(homes);
    return all;
  }

  /// Gives the homes that fit. Those whose buffers wait least go first, each in the lowest gap.
  SmallVector<Home, 0> pack(SmallVector<Home, 0> waiting) const {
    // A row of the banks, so that an access has the conflicts that its indices suggest.
    constexpr int64_t kAlignment = 128;
    auto getRank = [](const Home &home) {
      return std::pair(home.tenants.front().longestWait, -home.tenants.front().secondsSaved);
    };
    llvm::stable_sort(waiting,
                      [&](const Home &a, const Home &b) { return getRank(a) < getRank(b); });

    Resources resources = Resources::of(kernel);
    int64_t limit = resources.getMostSharedBytes(target);
    auto byOffset = [](const Home &a, const Home &b) { return a.offsetBytes < b.offsetBytes; };
    Functions functions(kernel);
    SmallVector<Home, 0> placed;
    for (Home &home : waiting) {
      home.offsetBytes = llvm::alignTo(resources.sharedBytes, kAlignment);
      for (const Home &other : placed) {
        if (home.offsetBytes + home.bytes <= other.offsetBytes)
          break;
        if (!llvm::all_of(home.tenants, [&](const Candidate &c) { return other.isFreeFor(c); }))
          home.offsetBytes = std::max<int64_t>(
              home.offsetBytes, llvm::alignTo(other.offsetBytes + other.bytes, kAlignment));
      }
      if (home.offsetBytes + home.bytes <= limit && functions.tryToAdd(home))
        placed.insert(llvm::upper_bound(placed, home, byOffset), home);
    }
    return placed;
  }

  /// A cluster that has locals meets before it exits, and before any stage that stores one without
  /// a join. This is settled for the whole kernel, so that its first and last layers stay like the
  /// rest.
  bool paysForBarriers(ArrayRef<Home> homes) const {
    double saved = 0;
    DenseSet<Operation *> unjoined;
    for (const Home &home : homes) {
      for (Candidate tenant : home.tenants) {
        saved += tenant.secondsSaved;
        if (!llvm::is_contained({plan::Join::Team, plan::Join::Grid}, tenant.writer.getJoin()))
          unjoined.insert(tenant.writer);
      }
    }
    return Resources::of(kernel).cluster == 1 ||
           saved > (1 + unjoined.size()) * target.clusterBarrierSeconds;
  }

  static void hold(Candidate &candidate, int64_t offsetBytes) {
    for (Operation *user : candidate.buffer->getUsers())
      if (std::optional<CopiedOperand> operand = findCopiedOperand(user))
        user->getParentOfType<plan::StageOp>().setScheduleAttr(operand->computed);
    makeLocal(candidate.buffer, candidate.local, offsetBytes);
  }

  plan::KernelOp kernel;
  const Target &target;
  DenseMap<Operation *, int64_t> positions;
};

struct HoldOnChipPass : impl::HoldOnChipBase<HoldOnChipPass> {
  using Base::Base;

  void runOnOperation() override {
    plan::ProgramOp program = getOperation();
    const Target *card = findTargetFor(program, target);
    if (!card)
      return signalPassFailure();
    for (auto kernel : llvm::to_vector(program.getOps<plan::KernelOp>()))
      KernelPlanner(kernel, *card).run();
    if (failed(verifyLocals(program)))
      signalPassFailure();
  }
};

} // namespace
} // namespace weft

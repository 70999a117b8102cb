// A chain saves the trips of its intermediates to the shared cache and back. It pays by reading its
// weights once for each slab unless they stay in L2, and by register tiles that a slab leaves
// ragged. Every slabbing of every stage is followed as far as it goes, and a dynamic program picks
// the chains that save the most between them.

#include "CacheChains.h"

#include "LoopModel.h"
#include "Tasks.h"
#include "lib/Planning/StageQueries.h"

using namespace mlir;

namespace weft {
namespace {

/// Longer chains seldom keep their weights in L2, and compile apart from their like.
constexpr size_t kMostLinks = 8;
/// The threads are not known yet, so a chain leaves at least so many tasks, if its stages had them.
constexpr int64_t kFewestSlabs = 12;

int64_t getBytes(Value buffer) { return plan::getBufferBytes(cast<MemRefType>(buffer.getType())); }

class ChainFinder {
public:
  ChainFinder(ArrayRef<plan::StageOp> stages, const Processor &processor, Fusion fusion)
      : stages(stages), processor(processor), fusion(fusion), roomBytes(processor.l2Bytes / 2) {}

  std::vector<CacheChain> find() {
    // The first chain of the best way to run the stages from each on, and all that way saves.
    std::vector<CacheChain> first(stages.size());
    std::vector<double> saved(stages.size() + 1);
    for (size_t start : llvm::reverse(llvm::seq(stages.size()))) {
      first[start] = {{stages[start], {}}};
      saved[start] = saved[start + 1];
      for (Slabbing slabbing : getCandidates(stages[start])) {
        for (CacheChain chain = {{stages[start], slabbing}}; extend(chain, start);) {
          double total = countCyclesSaved(chain) + saved[start + chain.size()];
          if (total > saved[start]) {
            saved[start] = total;
            first[start] = chain;
          }
        }
      }
    }
    std::vector<CacheChain> chains;
    for (size_t start = 0; start < stages.size(); start += first[start].size())
      chains.push_back(first[start]);
    return chains;
  }

private:
  /// A tensor this small is still in L2 when the next stage wants it.
  bool spills(Value buffer) const { return getBytes(buffer) > roomBytes; }

  SmallVector<Slabbing> getCandidates(plan::StageOp stage) const {
    if (fusion < Fusion::Reuse)
      return {};
    int64_t stored = 0;
    for (Value buffer : getStoredBuffers({{stage, {}}}))
      stored += spills(buffer) ? getBytes(buffer) : 0;
    // Slabs far smaller than the cache gain nothing more.
    constexpr int64_t kMostSpare = 16, kMostSlabsOfSmall = 4;
    return llvm::filter_to_vector(getSlabbings(stage), [&](Slabbing slabbing) {
      int64_t bytes = stored / slabbing.count;
      bool isWorthwhile = bytes * kMostSpare >= roomBytes ||
                          (fusion == Fusion::Reuse && slabbing.count <= kMostSlabsOfSmall);
      return bytes <= roomBytes && isWorthwhile && suits(stage, slabbing);
    });
  }

  bool suits(plan::StageOp stage, Slabbing slabbing) const {
    constexpr unsigned kColumns = 2;
    int64_t fewest =
        fusion == Fusion::Reuse ? 2 : std::min(kFewestSlabs, countTasks(stage, processor));
    return (slabbing.axis != kColumns || slabbing.unit % kPanelColumns == 0) &&
           slabbing.count >= fewest;
  }

  /// Adds the next stage, if it reads from `chain` and can follow all that it reads.
  bool extend(CacheChain &chain, size_t start) const {
    if (chain.size() == kMostLinks || start + chain.size() == stages.size())
      return false;
    plan::StageOp next = stages[start + chain.size()];
    std::optional<Slabbing> found;
    for (auto [producer, slabbing] : chain) {
      SetVector<Value> stored = getStoredBuffers({{producer, slabbing}});
      if (llvm::none_of(next.getLoads(),
                        [&](te::ReadOp r) { return stored.contains(r.getSource()); }))
        continue;
      if (found && !follows(next, *found, producer, slabbing))
        return false;
      if (!found)
        found = findFollowing(next, producer, slabbing);
      if (!found || !suits(next, *found))
        return false;
    }
    if (found)
      chain.push_back({next, *found});
    return found.has_value();
  }

  static SetVector<Value> getStoredBuffers(const CacheChain &chain) {
    SetVector<Value> buffers;
    for (SlabbedStage link : chain)
      for (plan::StoreOp store : link.stage.getStores())
        buffers.insert(store.getBuffer());
    return buffers;
  }

  double countCyclesSaved(const CacheChain &chain) const {
    constexpr double kBytesPerCycle = 8;
    int64_t slabs = chain.front().slabbing.count;
    SetVector<Value> stored = getStoredBuffers(chain);
    double cycles = 0, savedBytes = 0, sharedBytes = 0;
    for (auto [stage, slabbing] : chain) {
      SmallVector<int64_t> whole = plan::getParallelExtents(stage), slab = whole;
      slab[slabbing.axis] /= slabs;
      cycles += countCycles(stage, whole, processor) - slabs * countCycles(stage, slab, processor);

      DenseSet<Value> seen;
      double ownBytes = 0;
      for (const Access &access : getAccesses(stage)) {
        if (!seen.insert(access.buffer).second)
          continue;
        if (stored.contains(access.buffer)) {
          ownBytes += static_cast<double>(getBytes(access.buffer)) / slabs;
          savedBytes += spills(access.buffer) ? getBytes(access.buffer) : 0;
        } else if (!access.offset.isFunctionOfDim(slabbing.axis) && access.symbolExtents.empty()) {
          sharedBytes += countBytesTouched(access);
        }
      }
      if (ownBytes > roomBytes)
        return -std::numeric_limits<double>::infinity();
    }
    // What a later stage reads still has to leave.
    for (Value buffer : stored)
      if (spills(buffer) && !isOwnedBy(chain, buffer))
        savedBytes -= getBytes(buffer);
    if (sharedBytes > roomBytes)
      savedBytes -= sharedBytes * (slabs - 1);
    // Of chains that save alike, the one with the fewest slabs has the least overhead.
    constexpr double kSlabCycles = 500;
    // More than any chain can lose.
    constexpr double kForcedJoinCycles = 1e12;
    if (fusion == Fusion::Reuse)
      cycles += (chain.size() - 1) * kForcedJoinCycles;
    return cycles + savedBytes / kBytesPerCycle - slabs * kSlabCycles;
  }

  static bool isOwnedBy(const CacheChain &chain, Value buffer) {
    return buffer.getDefiningOp<plan::TemporaryOp>() &&
           llvm::all_of(buffer.getUsers(), [&](Operation *user) {
             return std::ranges::count(chain, user->getParentOfType<plan::StageOp>(),
                                       &SlabbedStage::stage) > 0;
           });
  }

  ArrayRef<plan::StageOp> stages;
  const Processor &processor;
  Fusion fusion;
  /// What a slab may take of L2, and what the weights may.
  int64_t roomBytes;
};

} // namespace

std::vector<CacheChain> formCacheChains(ArrayRef<plan::StageOp> stages, const Processor &processor,
                                        Fusion fusion) {
  return ChainFinder(stages, processor, fusion).find();
}

} // namespace weft

// Shared memory answers sooner than L2, and a block's own is wider too. Against that:
//
// - a peer's is narrower than L2, and no cache serves a second read of it;
// - an operand loses its asynchronous copies, so its threads wait for every slot that they fill.
//
// So a block holds nearly all that fits, and a cluster holds what is small and is read few times.

#include "LocalModel.h"

#include "StageQueries.h"
#include "TeamChains.h"
#include "weft/Analysis/Spread.h"
#include "weft/Planning/Locals.h"
#include "llvm/ADT/SmallPtrSet.h"

using namespace mlir;

namespace weft {
namespace {

// Estimates, in cycles, of a load from the block's own shared memory and from a peer's.
constexpr double kOwnLoadCycles = 30, kPeerLoadCycles = 200;
/// What a cluster's network carries, as a share of what L2 does.
constexpr double kPeerBandwidth = 0.6;
/// The share of a copy's time that does not hide behind arithmetic.
constexpr double kExposedCopying = 0.5;
/// The loads that a thread has in flight.
constexpr double kLoadsInFlight = 16;
/// The most chunks of a slot that a thread computes in a tiling's registers.
constexpr int64_t kMostComputedChunks = 4;

/// The busiest block of a stage's teams.
class Model {
public:
  Model(plan::StageOp stage, const Target &target) {
    auto kernel = cast<plan::KernelOp>(stage->getParentOp());
    int64_t cluster = kernel.getCluster(), slabs = stage.getSlabs(), teams = countTeams(stage);
    auto [tiles, blocks] = Spread(stage);
    int64_t busy = std::min(blocks, target.multiprocessors);
    threads = kernel.getThreads();
    share = std::ceil(std::ceil(1.0 * slabs / teams) * tiles / slabs / cluster) / tiles;
    // Rates are a multiprocessor's, which its blocks divide between them.
    double neighbours = std::min(std::ceil(1.0 * blocks / busy), 2.0);
    l2Rate = target.getL2BytesPerCycle(busy) / neighbours;
    sharedRate = Target::kSharedBytesPerCycle / neighbours;
    localRate = cluster == 1 ? sharedRate : kPeerBandwidth * l2Rate;
    localCycles = cluster == 1 ? kOwnLoadCycles : kPeerLoadCycles;
  }

  /// The join waits for the last store to land, which is half of a round trip.
  double save(plan::StoreOp store) const {
    double bytes =
        share * store.getValue().getType().getNumElements() * getBytes(store.getBuffer());
    return (Target::kLoadCycles - localCycles) / 2 + bytes / l2Rate - bytes / localRate;
  }

  /// From global memory, only an element's first read goes to L2, and L1 serves the others.
  double save(te::ReadOp read) const {
    double points = share * ShapedType::getNumElements(read.getParentOp().getDomain());
    double first = std::min(points, share * read.getSourceType().getNumElements());
    double again = std::max(points / countSharers(read) - first, 0.0);
    auto countWaits = [&](double reads) { return std::ceil(reads / threads / kLoadsInFlight); };
    double firstWaits = countWaits(first), laterWaits = countWaits(first + again) - firstWaits;
    return (firstWaits * (Target::kLoadCycles - localCycles) +
            laterWaits * (kOwnLoadCycles - localCycles)) /
               countSources(read) +
           getBytes(read.getSource()) *
               (first / l2Rate + again / sharedRate - (first + again) / localRate);
  }

  /// Of all the slots that are copied, only the first is waited for. A computed operand lies along
  /// K, and a template that was scheduled for another layout may not have that one.
  std::optional<double> save(te::ReadOp read, const CopiedOperand &operand) const {
    double slotBytes = operand.tileElements * getBytes(read.getSource());
    if (!operand.isAlongK || slotBytes > threads * kVectorBytes * kMostComputedChunks)
      return std::nullopt;
    double fills = std::ceil(share * operand.fills);
    return Target::kLoadCycles / countSources(read) +
           fills * (kExposedCopying * slotBytes / l2Rate - localCycles - slotBytes / localRate);
  }

private:
  /// How many points one load serves, at the least.
  static double countSharers(te::ReadOp read) {
    constexpr double kNarrowestTile = 16;
    Attribute schedule = read->getParentOfType<plan::StageOp>().getScheduleAttr();
    if (!read.getParentOp().isReduction())
      return 1;
    if (auto matVec = dyn_cast<plan::MatVecAttr>(schedule))
      return matVec.getTileN();
    return isa<plan::ContractionAttr, plan::AttentionAttr>(schedule) ? kNarrowestTile : 1;
  }

  static double getBytes(Value buffer) {
    return plan::getElementBytes(cast<MemRefType>(buffer.getType()).getElementType());
  }

  /// An op waits for all its buffers together, so each has a part in that wait.
  static double countSources(te::ReadOp read) {
    SmallPtrSet<Value, 4> sources;
    for (te::ReadOp other : read.getParentOp().getReads())
      if (isa<MemRefType>(other.getSourceType()))
        sources.insert(other.getSource());
    return sources.size();
  }

  /// `share` is its part of the stage's work, and the rates are in bytes a cycle.
  double threads, share, l2Rate, sharedRate, localRate, localCycles;
};

} // namespace

std::optional<double> estimateSecondsSaved(Operation *user, const Target &target) {
  Model model(user->getParentOfType<plan::StageOp>(), target);
  std::optional<double> cycles;
  if (auto store = dyn_cast<plan::StoreOp>(user))
    cycles = model.save(store);
  else if (std::optional<CopiedOperand> operand = findCopiedOperand(user))
    cycles = model.save(cast<te::ReadOp>(user), *operand);
  else
    cycles = model.save(cast<te::ReadOp>(user));
  return cycles ? std::optional(*cycles / target.cyclesPerSecond) : std::nullopt;
}

} // namespace weft

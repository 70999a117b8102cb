#include "machine/Grid.h"

#include "machine/Random.h"

#include <algorithm>
#include <cfenv>
#include <utility>

namespace weft::emulator {
namespace {

/// Waiting blocks that have had this many turns in all without progress will never make any. A card
/// holds some 4000 blocks at most, so each has had a dozen.
constexpr uint64_t kDeadlockTurns = 1 << 16;

/// The caller's thread may flush subnormals, or round another way.
class DefaultFloatingPoint {
public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

} // namespace

void Grid::drawBlockOrder() {
  blockOrder.resize(volume(launch.grid));
  for (uint32_t index = 0; index < blockOrder.size(); ++index) {
    blockOrder[index] = index;
    std::swap(blockOrder[index], blockOrder[random.below(index + 1)]);
  }
  if (!launch.hasClusters())
    return;
  Dimensions cluster = launch.cluster(), clusters = quotient(launch.grid, cluster);
  auto clusterOf = [&](uint32_t block) {
    return indexOf(quotient(coordinates(block, launch.grid), cluster), clusters);
  };
  std::vector<uint32_t> turns(volume(clusters));
  for (uint32_t turn = 0; turn < blockOrder.size(); ++turn)
    turns[clusterOf(blockOrder[turn])] = turn;
  std::ranges::stable_sort(blockOrder, {}, [&](uint32_t block) { return turns[clusterOf(block)]; });
}

unsigned Grid::run() {
  DefaultFloatingPoint environment;
  drawBlockOrder();
  uint64_t count = blockOrder.size(), clusterBlocks = volume(launch.cluster());
  uint64_t clusterWarps = clusterBlocks * ((volume(launch.block) + kLanes - 1) / kLanes);

  std::vector<std::unique_ptr<Block>> waiting;
  std::unique_ptr<Block> spare;
  unsigned waits = 0;
  auto runBlock = [&](std::unique_ptr<Block> block) {
    if (!block->run())
      return waiting.push_back(std::move(block));
    waits = std::max(waits, block->order.waits);
    outlastsPrimaries |= block->hasAwaitedPrimaries && !block->hasTriggeredEarly;
    spare = std::move(block);
    noteProgress();
  };

  for (uint32_t started = 0; started < count || !waiting.empty();) {
    if (started < count && (waiting.empty() || launch.attributes.isCooperative)) {
      auto cluster = std::make_shared<Cluster>(clusterWarps);
      for (uint64_t rank = 0; rank < clusterBlocks; ++rank) {
        std::unique_ptr<Block> block = spare ? std::move(spare) : std::make_unique<Block>(*this);
        uint32_t serial = work.firstSerial + started++;
        block->start(positionOf(serial), serial, cluster);
        runBlock(std::move(block));
      }
      continue;
    }
    if (idleRounds++ * waiting.size() > kDeadlockTurns) {
      auto starved = std::ranges::find_if(waiting, &Block::findStarvedWarp);
      (starved != waiting.end() ? *starved : waiting.front())
          ->raiseDeadlock(concat(
              waiting.size(), " blocks wait without changing memory",
              started < count ? concat(", and the other ", count - started,
                                       " need not start, since the launch is not cooperative")
                              : ""));
    }
    allowsSignals = !allowsSignals;
    for (auto round = std::exchange(waiting, {}); !round.empty(); round.pop_back()) {
      std::swap(round.back(), round[random.below(round.size())]);
      runBlock(std::move(round.back()));
    }
  }
  return waits;
}

} // namespace weft::emulator

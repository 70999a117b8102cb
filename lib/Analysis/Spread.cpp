#include "weft/Analysis/Spread.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace weft {

static int64_t ceilDiv(int64_t a, int64_t b) { return llvm::divideCeilSigned(a, b); }

static int64_t countTilesPerSlab(plan::StageOp stage) {
  SmallVector<int64_t> domain = stage.getDomain();
  int64_t first = domain[0] / stage.getSlabs();
  return TypeSwitch<Attribute, int64_t>(stage.getScheduleAttr())
      .Case([&](plan::ContractionAttr tile) {
        return first * ceilDiv(domain[1], tile.getTileM()) * ceilDiv(domain[2], tile.getTileN()) *
               tile.getSplitK();
      })
      .Case([&](plan::MatVecAttr tile) { return first * ceilDiv(domain[2], tile.getTileN()); })
      .Case([&](plan::WindowAttr tile) {
        return ceilDiv(first * ceilDiv(domain[1], tile.getRun()) * domain[2] / tile.getVector(),
                       tile.getThreads());
      })
      .Case([&](plan::AttentionAttr tile) { return first * ceilDiv(domain[1], tile.getTileM()); })
      .Case([&](plan::RowsAttr tile) { return ceilDiv(first, tile.getRowsPerBlock()); })
      .Case([&](plan::PointsAttr tile) {
        return ceilDiv(first, tile.getThreads() * tile.getVector());
      })
      .Case([&](plan::CellAttr) { return plan::countCellTiles(stage); })
      .Case([&](plan::LoopsAttr loops) {
        if (stage.getRecurrent())
          return plan::countCellTiles(stage);
        SmallVector<int64_t> extents = plan::getParallelExtents(stage);
        extents[0] = first;
        int64_t tiles = 1;
        for (auto [extent, tile] : llvm::zip_equal(extents, loops.getTile().asArrayRef()))
          tiles *= ceilDiv(extent, tile);
        return tiles;
      });
}

Spread::Spread(plan::StageOp stage) {
  auto kernel = cast<plan::KernelOp>(stage->getParentOp());
  int64_t slabs = stage.getSlabs(), perSlab = countTilesPerSlab(stage);
  tiles = slabs * perSlab;
  if (!stage.getPlacement() || !stage.getPlacement()->getByTeam()) {
    blocks = std::min<int64_t>(tiles, kernel.getBlocks());
    return;
  }
  int64_t cluster = kernel.getCluster(), teams = kernel.getBlocks() / cluster;
  for (int64_t team : llvm::seq(std::min(teams, slabs)))
    blocks += std::min(cluster, ceilDiv(slabs - team, teams) * perSlab);
}

int64_t countLaunches(plan::KernelOp kernel) {
  return kernel.getRelaunched() ? plan::Wavefront(*kernel.getStages().begin()).ticks : 1;
}

} // namespace weft

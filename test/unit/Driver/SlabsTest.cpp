// What the slab analysis claims of random graphs' stages must hold for every element.

#include "weft/Analysis/Slabs.h"
#include "RandomGraph.h"
#include "mlir/Pass/PassManager.h"
#include "weft/Analysis/Parts.h"
#include "weft/Driver/Compiler.h"
#include "weft/Driver/Pipeline.h"

#include <gtest/gtest.h>
#include <map>

using namespace mlir;
using namespace weft;

namespace {

using Point = std::vector<int64_t>;

std::vector<Point> getPoints(ArrayRef<int64_t> extents) {
  std::vector<Point> points(ShapedType::getNumElements(extents), Point(extents.size()));
  for (auto [number, point] : llvm::enumerate(points)) {
    auto rest = static_cast<int64_t>(number);
    for (auto [position, extent] : llvm::zip_equal(point, extents))
      position = std::exchange(rest, rest / extent) % extent;
  }
  return points;
}

Point evaluate(Indices indices, const Point &point) {
  Point values(indices.size());
  llvm::transform(indices, values.begin(),
                  [&](AffineExpr index) { return evaluateAt(index, point); });
  return values;
}

int64_t getSlab(Slabbing slabbing, const Point &point) {
  return point[slabbing.axis] / slabbing.unit % slabbing.count;
}

/// Each point of `consumer` that takes an element from `producer`, and the point that made it.
std::vector<std::pair<Point, Point>> findDependences(plan::StageOp consumer,
                                                     plan::StageOp producer) {
  std::vector<std::pair<Point, Point>> dependences;
  for (plan::StoreOp store : producer.getStores()) {
    for (te::ReadOp read : consumer.getLoads()) {
      if (read.getSource() != store.getBuffer())
        continue;
      std::map<Point, Point> makers;
      for (const Point &point : getPoints(store.getValue().getType().getShape()))
        makers[evaluate(store.getIndices(), point)] = point;
      size_t before = dependences.size();
      for (const Point &point : getPoints(read.getParentOp().getDomain()))
        if (auto maker = makers.find(evaluate(read.getIndices(), point));
            maker != makers.end() && llvm::all_of(evaluate(read.getGuard(), point),
                                                  [](int64_t value) { return value >= 0; }))
          dependences.emplace_back(point, maker->second);
      EXPECT_TRUE(mayRead(read, store) || dependences.size() == before);
    }
  }
  return dependences;
}

struct Claims {
  int64_t all = 0, aboutParts = 0, refusals = 0;
};

void checkClaims(plan::StageOp consumer, plan::StageOp producer, Claims &claims) {
  std::vector<std::pair<Point, Point>> dependences = findDependences(consumer, producer);
  if (dependences.empty())
    return;
  auto isRight = [&](Slabbing ofConsumer, Slabbing ofProducer) {
    return llvm::all_of(dependences, [&](const auto &pair) {
      return getSlab(ofConsumer, pair.first) == getSlab(ofProducer, pair.second);
    });
  };
  SmallVector<Slabbing> slabbings = getSlabbings(producer);
  for (Slabbing ofProducer : llvm::drop_begin(slabbings)) {
    if (std::optional<Slabbing> found = findFollowing(consumer, producer, ofProducer)) {
      EXPECT_TRUE(isRight(*found, ofProducer));
      ++claims.all;
      claims.aboutParts += !llvm::all_of(producer.getStores(), fillsBuffer);
    }
    // Of a placed stage, the answer is exact.
    consumer.setPlacementAttr(
        plan::PlacementAttr::get(consumer.getContext(), plan::Join::None, 1, false, 0, 1, 0));
    for (Slabbing ofConsumer : getSlabbings(consumer)) {
      if (ofConsumer.count != ofProducer.count || ofConsumer.count > 3)
        continue;
      bool expected = isRight(ofConsumer, ofProducer);
      EXPECT_EQ(follows(consumer, ofConsumer, producer, ofProducer), expected);
      claims.refusals += !expected;
    }
    consumer.removePlacementAttr();
  }
}

TEST(Slabs, AgreeWithBruteForce) {
  constexpr int64_t kMostPoints = 3000;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Claims claims;
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    OnnxModel model = cantFail(OnnxModel::parse(makeRandomGraph(seed)));
    ImportedModel imported = cantFail(model.import(context));
    CompileOptions options;
    options.fusion = seed % 4 ? Fusion::Vertical : Fusion::Horizontal;
    PassManager pm(&context);
    addOptimizationPasses(pm, options, BackEnd::CUDA);
    addStagingPasses(pm, options, BackEnd::CUDA);
    ASSERT_TRUE(succeeded(pm.run(*imported.module)));

    SmallVector<plan::StageOp> stages;
    imported.module->walk([&](plan::StageOp stage) {
      if (ShapedType::getNumElements(stage.getDomain()) > kMostPoints ||
          llvm::any_of(stage.getLoads(),
                       [](te::ReadOp read) { return !read.getSymbols().empty(); }))
        return;
      for (plan::StageOp producer : stages)
        checkClaims(stage, producer, claims);
      stages.push_back(stage);
    });
  }
  // An analysis that never said yes would pass the rest.
  EXPECT_GT(claims.all, 300);
  EXPECT_GT(claims.aboutParts, 10);
  EXPECT_GT(claims.refusals, 100);
}

} // namespace

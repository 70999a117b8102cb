#include "lib/Serving/Batching/Batcher.h"

#include "Paper.h"
#include "lib/Serving/Batching/PolicyFile.h"
#include "lib/Serving/Batching/Simulation.h"

#include <gmock/gmock.h>

namespace weft::serving {
namespace {

using testing::ElementsAre;

struct Ticket {
  int rows;
  double queuedMs;
};

class BatcherTest : public testing::Test {
protected:
  Batcher<Ticket *> fill(const Policy &policy, std::initializer_list<int> rows) {
    Batcher<Ticket *> batcher(policy);
    for (int count : rows)
      batcher.push(&tickets.emplace_back(count, 10));
    return batcher;
  }

  std::deque<Ticket> tickets;
};

TEST_F(BatcherTest, GreedyStartsAllWhoFit) {
  EXPECT_EQ(fill(Policy::greedy(8), {}).propose(10), 0);
  EXPECT_EQ(fill(Policy::greedy(8), {1, 2}).propose(10), 3);
  EXPECT_EQ(fill(Policy::greedy(8), {5, 5}).propose(10), 8);
}

TEST_F(BatcherTest, TimeoutWaitsForAFullBatchUntilItsDelay) {
  Batcher<Ticket *> batcher = fill(Policy::timeout(8, 5), {3, 4});
  EXPECT_EQ(batcher.propose(14.9), 0);
  EXPECT_EQ(batcher.getDueMs(), 15);
  EXPECT_EQ(batcher.propose(15), 7);
  EXPECT_EQ(fill(Policy::timeout(8, 5), {4, 4}).propose(10), 8);
}

TEST_F(BatcherTest, TimeoutStartsTheLargestPreferredSize) {
  Policy policy = Policy::timeout(8, 5, std::array{4, 2, 99});
  EXPECT_EQ(fill(policy, {1}).propose(10), 0);
  EXPECT_EQ(fill(policy, {1, 1, 1}).propose(10), 2);
  EXPECT_EQ(fill(policy, {1, 1, 3}).propose(10), 4);
}

TEST_F(BatcherTest, TakesWholeRequestsInOrder) {
  Batcher<Ticket *> batcher = fill(Policy::greedy(8), {5, 4, 1});
  std::vector<Ticket *> batch;
  batcher.take(8, batch);
  EXPECT_THAT(batch, ElementsAre(&tickets[0]));
  batcher.take(2, batch);
  EXPECT_THAT(batch, ElementsAre(&tickets[0], &tickets[1]));
  batcher.putBack(batch[1]);
  EXPECT_EQ(batcher.propose(10), 5);
}

TEST_F(BatcherTest, SmdpFollowsTheRateThatEachDeviceSees) {
  Profile profile = getPaperProfile();
  Batcher<Ticket *> batcher(Policy::smdp(profile, 1, kNever));
  double nowMs = 0, gapMs = 1 / (0.7 * profile.getCapacityPerMs());
  for (int arrival = 0; arrival < 20'000; ++arrival)
    batcher.noteArrival(1, nowMs += gapMs);
  for (int waiting = 1; waiting <= 8; ++waiting) {
    batcher.push(&tickets.emplace_back(1, nowMs));
    EXPECT_EQ(batcher.propose(nowMs), waiting < 8 ? 0 : 8);
    EXPECT_EQ(batcher.propose(nowMs, /*devices=*/7) > 0, waiting >= 2);
    EXPECT_GT(batcher.propose(nowMs + 60'000), 0);
  }
}

TEST(Policy, StartsItsLargestBatchBeyondItsTable) {
  EXPECT_EQ(Policy::smdp(getPaperProfile(), 1, kNever).choose(100'000, 0), 32);
}

TEST(Simulation, GivesTheKnownCostOfServingAllWhoWait) {
  Simulation simulation(getPaperProfile(), 0.3, 1'000'000, /*seed=*/0);
  EXPECT_NEAR(simulation.run(Policy::greedy(32)).getCost(5), 143.8613, 0.5);
}

/// The policy is the server's own, which measures the rate. The tier of slow tests runs this.
TEST(Simulation, DISABLED_CostsWhatWasPredictedAndNoRivalCostsLess) {
  Profile profile = getPaperProfile();
  for (int tenths = 1; tenths <= 9; ++tenths) {
    double load = tenths / 10.0;
    Simulation simulation(profile, load, 5'000'000, /*seed=*/tenths);
    std::vector<Trial> rivals = simulation.runRivals();
    for (double weight : {0, 1, 5}) {
      double predicted = solveBatching(profile, load, weight).cost;
      double cost = simulation.run(Policy::smdp(profile, weight, kNever)).getCost(weight);
      auto best = std::ranges::min(rivals, {}, [&](const Trial &t) { return t.getCost(weight); });
      std::printf("load %.1f, weight %g: %+.3f%% on the prediction; the best rival, %s, %+.3f%%\n",
                  load, weight, 100 * (cost / predicted - 1), std::string(best.policy).c_str(),
                  100 * (best.getCost(weight) / cost - 1));
      EXPECT_NEAR(cost, predicted, 0.01 * predicted);
      EXPECT_GE(best.getCost(weight), 0.995 * cost);
    }
  }
}

/// Never write this file again: it stands for those that users have stored.
TEST(PolicyFile, ReadsFormat1) {
  PolicyFile file = PolicyFile::read(WEFT_TEST_DIR "/unit/Serving/policy-format-1.json");
  EXPECT_EQ(file.powerWeight, 1);
  ASSERT_EQ(file.entries.size(), 1u);
  EXPECT_THAT(file.entries[0].profile.latencyMs,
              testing::Pointwise(testing::DoubleEq(), getPaperProfile().latencyMs));
  EXPECT_THAT(file.entries[0].profile.energyMj,
              testing::Pointwise(testing::DoubleEq(), getPaperProfile().energyMj));
}

} // namespace
} // namespace weft::serving

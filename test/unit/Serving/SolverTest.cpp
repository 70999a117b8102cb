#include "Paper.h"
#include "lib/Serving/Support/Failure.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

namespace weft::serving {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

#define EXPECT_CLOSE(found, expected, share) EXPECT_NEAR(found, expected, (share) * (expected))

int findFirstStart(const Solution &solution) {
  return std::ranges::find_if(solution.starts, std::identity()) - solution.starts.begin();
}

TEST(Solver, ReproducesThePapersCostAtEachTruncation) {
  struct Row {
    Truncation truncation;
    double cost;
  };
  for (auto [truncation, cost] :
       {Row{{89, 10000}, 66.1348}, {{78, 1000}, 66.1347}, {{70, 100}, 66.1341}}) {
    Solution solution = solveBatching(getPaperProfile(), 0.9, 1, truncation);
    EXPECT_CLOSE(solution.cost, cost, 1e-6);
    // The paper takes the shortest queue whose overflow pays under 0.001.
    EXPECT_LT(solution.overflowCost, 0.001);
    --truncation.longestQueue;
    EXPECT_GE(solveBatching(getPaperProfile(), 0.9, 1, truncation).overflowCost, 0.001);
    EXPECT_CLOSE(solveBatching(getPaperProfile(), 0.9, 1).cost, cost, 1e-4);
  }
}

TEST(Solver, ReproducesAnIndependentSolver) {
  struct Row {
    double load, powerWeight;
    int firstStart;
    double cost, latencyMs, powerW;
  };
  for (Row row : {Row{0.1, 1, 2, 12.1679, 3.4029, 8.7650},
                  {0.3, 5, 10, 106.1919, 9.1746, 19.4035},
                  {0.5, 0, 1, 3.3157, 3.3157, 39.2148},
                  {0.7, 1, 8, 51.7081, 6.0853, 45.6228}}) {
    Solution solution = solveBatching(getPaperProfile(), row.load, row.powerWeight);
    EXPECT_EQ(findFirstStart(solution), row.firstStart);
    EXPECT_CLOSE(solution.cost, row.cost, 1e-4);
    EXPECT_CLOSE(solution.latencyMs, row.latencyMs, 1e-4);
    EXPECT_CLOSE(solution.powerW, row.powerW, 1e-4);
  }
}

TEST(Solver, GivesTheTextbookLatencyWithoutBatching) {
  for (double load : {0.01, 0.5, 0.98})
    EXPECT_CLOSE(solveBatching({{2}, {0}}, load, 0).latencyMs, 2 + load / (1 - load), 1e-4);
}

TEST(Solver, ServesEvenWhenOnlyPowerMatters) {
  Solution solution = solveBatching(getPaperProfile(), 0.5, 1e6);
  EXPECT_EQ(findFirstStart(solution), 32);
  EXPECT_CLOSE(solution.powerW, 0.5 * 656.4 / 10.8152, 1e-4);
}

TEST(Solver, NeverWaitsWithAFullBatch) {
  Profile profile{Profile::tabulate(0.001, 1, 8), Profile::tabulate(0, 100, 8)};
  std::vector<int> starts = solveBatching(profile, 0.001, 1e6).starts;
  EXPECT_THAT(std::span(starts).subspan(8), testing::Each(8));
}

TEST(Solver, LeavesARequestBehindRatherThanClimbAStep) {
  Profile staircase{{1, 1, 1, 1, 3, 3, 3, 3}, std::vector<double>(8)};
  EXPECT_EQ(solveBatching(staircase, 0.3, 0).starts[5], 4);
}

TEST(Solver, TakesItsLargestBatch) {
  Profile profile{Profile::tabulate(0.01, 1, kLargestSolvedBatch),
                  Profile::tabulate(1, 50, kLargestSolvedBatch)};
  Solution solution = solveBatching(profile, 0.95, 1);
  EXPECT_GT(solution.powerW, 0.95 * profile.energyMj.back() / profile.latencyMs.back() * 0.9999);
  EXPECT_CLOSE(solution.cost, solution.getCost(1), 1e-4);
}

/// The paper's own method, relative value iteration, which brackets the least cost.
std::pair<double, double> bracketCost(const Profile &profile, double load, double weight,
                                      Truncation truncation) {
  int overflow = truncation.longestQueue + 1;
  double rate = load * profile.getCapacityPerMs();
  double step = 0.9 * std::min(1 / rate, std::ranges::min(profile.latencyMs));
  std::vector<double> values(overflow + 1), next = values;
  while (true) {
    double low = INFINITY, high = -INFINITY;
    for (int state = 0; state <= overflow; ++state) {
      int length = std::min(state, overflow - 1);
      double best = INFINITY;
      if (state < overflow)
        best = length / rate + step * rate * (values[state + 1] - values[state]);
      for (int batch = 1; batch <= std::min(length, profile.getMaxBatch()); ++batch) {
        double ms = profile.latencyMs[batch - 1], chance = std::exp(-rate * ms);
        double expected = values[overflow];
        for (int come = 0; length - batch + come < overflow; chance *= rate * ms / ++come)
          expected += chance * (values[length - batch + come] - values[overflow]);
        double cost = weight * profile.energyMj[batch - 1] / ms + length / rate + ms / 2;
        best = std::min(best, cost + (state == overflow ? truncation.penalty : 0) +
                                  step / ms * (expected - values[state]));
      }
      next[state] = values[state] + best;
      low = std::min(low, best);
      high = std::max(high, best);
    }
    if (high - low < 1e-6 * high)
      return {low, high};
    std::ranges::transform(next, values.begin(), [&](double value) { return value - next[0]; });
  }
}

TEST(Solver, AgreesWithValueIterationOnRandomStaircases) {
  for (int seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    auto draw = [&](double low, double high) {
      return std::uniform_real_distribution(low, high)(random);
    };
    Profile profile;
    for (double ms = draw(0.5, 2), mj = draw(0, 30); profile.getMaxBatch() < 1 + seed % 9;) {
      size_t size = profile.latencyMs.size() + 1 + random() % 4;
      profile.latencyMs.resize(size, ms += draw(0, 2));
      profile.energyMj.resize(size, mj += draw(0, 30));
    }
    double load = draw(0.05, 0.8), weight = seed % 3 * draw(0, 2);
    Truncation truncation{40, 1000};
    auto [low, high] = bracketCost(profile, load, weight, truncation);
    double cost = solveBatching(profile, load, weight, truncation).cost;
    EXPECT_GE(cost, low * (1 - 1e-8)) << "seed " << seed;
    EXPECT_LE(cost, high * (1 + 1e-8)) << "seed " << seed;
  }
}

TEST(Solver, RefusesWhatItCannotSolve) {
  auto refusal = [](const char *text) { return ThrowsMessage<Failure>(HasSubstr(text)); };
  EXPECT_THAT([] { solveBatching(getPaperProfile(), 1, 0); }, refusal("no policy keeps up"));
  EXPECT_THAT([] { solveBatching(getPaperProfile(), NAN, 0); }, refusal("the load must be"));
  EXPECT_THAT([] { solveBatching(getPaperProfile(), 0.5, -1); }, refusal("the power weight"));
  EXPECT_THAT([] { solveBatching({{0}, {0}}, 0.5, 0); }, refusal("a batch of 1 takes 0 ms"));
  EXPECT_THAT([] { solveBatching({{1}, {}}, 0.5, 0); }, refusal("1 latencies and 0 energies"));
  EXPECT_THAT([] { solveBatching({{1}, {0}}, 0.99999, 0); }, refusal("too long to solve"));
}

} // namespace
} // namespace weft::serving

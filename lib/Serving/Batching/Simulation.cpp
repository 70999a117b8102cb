#include "lib/Serving/Batching/Simulation.h"

#include "lib/Serving/Batching/Batcher.h"

#include <random>

namespace weft::serving {

Simulation::Simulation(Profile given, double load, size_t count, uint64_t seed)
    : profile(std::move(given)), load(load), arrivals(count) {
  std::mt19937_64 random(seed);
  std::exponential_distribution<double> gap(load * profile.getCapacityPerMs());
  for (double nowMs = 0; Arrival &arrival : arrivals)
    arrival.queuedMs = nowMs += gap(random);
}

Performance Simulation::run(const Policy &policy) const {
  Batcher<const Arrival *> batcher(policy);
  std::vector<const Arrival *> batch;
  double nowMs = 0, latencyMs = 0, energyMj = 0;
  // Each turn is a decision: the device is free, and a batch has ended or a request has come.
  for (auto next = arrivals.begin(); next != arrivals.end() || !batcher.empty();) {
    for (; next != arrivals.end() && next->queuedMs <= nowMs; ++next) {
      batcher.noteArrival(next->rows, next->queuedMs);
      batcher.push(&*next);
    }
    int rows = next == arrivals.end() ? batcher.proposeAtOnce() : batcher.propose(nowMs);
    if (rows == 0) {
      nowMs = std::min(next->queuedMs, batcher.getDueMs());
      continue;
    }
    batch.clear();
    batcher.take(rows, batch);
    nowMs += profile.latencyMs[batch.size() - 1];
    energyMj += profile.energyMj[batch.size() - 1];
    for (const Arrival *served : batch)
      latencyMs += nowMs - served->queuedMs;
  }
  return {latencyMs / arrivals.size(), energyMj / nowMs};
}

std::vector<Trial> Simulation::runRivals() const {
  int maxBatch = profile.getMaxBatch();
  double rate = load * profile.getCapacityPerMs();
  std::vector<Trial> trials = {{run(Policy::greedy(maxBatch)), "greedy"}};
  for (double share : {1. / 64, 1. / 16, 1. / 8, 1. / 4, 3. / 8, 1. / 2, 3. / 4, 1.}) {
    double delayMs = share * maxBatch / rate;
    trials.push_back({run(Policy::timeout(maxBatch, delayMs)), "timeout", delayMs});
  }
  for (int size = maxBatch; size > 0; size = size * 3 / 4)
    if (rate * profile.latencyMs[size - 1] < size * std::max(load + 1e-9, 0.95))
      trials.push_back({run(Policy::fixed(size, kNever)), "fixed", static_cast<double>(size)});
  return trials;
}

std::vector<Trial> Simulation::runFrontier() const {
  // The weight at which the two terms of the cost are equal for the quickest policy.
  Solution quickest = solveBatching(profile, load, 0);
  double even = quickest.powerW > 0 ? quickest.latencyMs / quickest.powerW : 0;
  std::vector<Trial> trials;
  for (double times : {0, 1, 2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 512, 4096}) {
    Solution solution = solveBatching(profile, load, std::min(times * even, 1e9));
    trials.push_back(
        {run(Policy::following(solution, profile.getMaxBatch())), "smdp", times * even});
  }
  return trials;
}

} // namespace weft::serving

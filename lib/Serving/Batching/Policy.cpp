#include "lib/Serving/Batching/Policy.h"

namespace weft::serving {

Policy Policy::greedy(int maxBatch) {
  Policy policy;
  policy.maxBatch = maxBatch;
  return policy;
}

Policy Policy::timeout(int maxBatch, double maxDelayMs, std::span<const int> preferred) {
  std::vector<int> starts(maxBatch);
  for (int size : preferred)
    for (int length = size; length < maxBatch; ++length)
      starts[length] = std::max(starts[length], size);
  Policy policy = greedy(maxBatch);
  policy.maxDelayMs = maxDelayMs;
  policy.tables = {{kNever, starts}};
  return policy;
}

Policy Policy::smdp(const Profile &profile, double powerWeight, double maxDelayMs) {
  std::vector<double> loads = {0.001, 0.003, 0.01, 0.025};
  for (int twentieths = 1; twentieths < 20; ++twentieths)
    loads.push_back(twentieths / 20.0);

  profile.check();
  Policy policy = greedy(profile.getMaxBatch());
  policy.maxDelayMs = maxDelayMs;
  policy.capacityPerMs = profile.getCapacityPerMs();
  // The rate's noise is then well under the grid's step.
  policy.memoryMs = std::max(100.0, 100 * profile.latencyMs.back());
  for (size_t index = 0; index < loads.size(); ++index) {
    double upTo = index + 1 < loads.size() ? (loads[index] + loads[index + 1]) / 2 : kNever;
    policy.tables.push_back(
        {upTo * policy.capacityPerMs, solveBatching(profile, loads[index], powerWeight).starts});
  }
  return policy;
}

Policy Policy::following(const Solution &solution, int maxBatch) {
  Policy policy = greedy(maxBatch);
  policy.tables = {{kNever, solution.starts}};
  return policy;
}

int Policy::choose(int waitingRows, double ratePerMs) const {
  auto table = std::ranges::lower_bound(tables, ratePerMs, {}, &Table::upToRatePerMs);
  if (table != tables.end() && waitingRows < std::ssize(table->starts))
    return table->starts[waitingRows];
  return std::min(waitingRows, maxBatch);
}

} // namespace weft::serving

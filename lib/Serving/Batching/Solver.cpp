// The paper iterates on values, which takes thousands of sweeps. Policy iteration reaches the exact
// optimum in about ten, and a queue shrinks by at most one batch, so its linear system is banded.

#include "lib/Serving/Batching/Solver.h"

#include "lib/Serving/Support/Failure.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

namespace weft::serving {
namespace {

/// The chances of `first`, `first + 1`, ... arrivals, without the negligible tails.
struct Arrivals {
  static Arrivals poisson(double mean) {
    constexpr double kNegligible = 1e-18;
    // Outwards from the mode, since exp(-mean) underflows.
    int first = static_cast<int>(mean);
    std::deque<double> weights = {1};
    for (int count = first + 1; weights.back() > kNegligible; ++count)
      weights.push_back(weights.back() * mean / count);
    for (; first > 0 && weights.front() > kNegligible; --first)
      weights.push_front(weights.front() * first / mean);
    double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    Arrivals law{first, {weights.begin(), weights.end()}};
    for (double &chance : law.chances)
      chance /= total;
    return law;
  }

  int first;
  std::vector<double> chances;
};

/// From one decision to the next. `holding` is the integral of the queue's length over the rate:
/// by Little's law, its mean over time is the mean latency.
struct Step {
  int left;
  const Arrivals &arrivals;
  double durationMs, holding, energyMj, penalty;
};

class Process {
public:
  Process(const Profile &profile, double rate, double powerWeight, Truncation truncation)
      : profile(profile), rate(rate), powerWeight(powerWeight), penalty(truncation.penalty),
        overflow(truncation.longestQueue + 1), starts(overflow + 1), values(overflow + 1) {
    // Waiting ends with exactly one arrival.
    arrivals.push_back({1, {1}});
    for (double latencyMs : profile.latencyMs)
      arrivals.push_back(Arrivals::poisson(rate * latencyMs));
    for (int state = 0; state <= overflow; ++state)
      starts[state] = getLargestStart(state);
  }

  Solution solve() {
    Solution solution = evaluate();
    // Rounding could make two equal policies alternate.
    for (int rounds = 0; rounds < 100 && improve(solution.cost); ++rounds)
      solution = evaluate();
    // The overflow's own action may be slower than the arrivals, and is never deployed.
    solution.starts.assign(starts.begin(), starts.end() - 1);
    return solution;
  }

private:
  int getLength(int state) const { return std::min(state, overflow - 1); }
  int getLargestStart(int state) const { return std::min(getLength(state), profile.getMaxBatch()); }

  Step getStep(int state, int batch) const {
    int length = getLength(state);
    if (batch == 0)
      return {length, arrivals[0], 1 / rate, length / (rate * rate), 0, 0};
    double ms = profile.latencyMs[batch - 1];
    return {length - batch,
            arrivals[batch],
            ms,
            length * ms / rate + ms * ms / 2,
            profile.energyMj[batch - 1],
            state == overflow ? penalty * ms : 0};
  }

  double getCost(const Step &step) const {
    return step.holding + powerWeight * step.energyMj + step.penalty;
  }

  void forEachNext(const Step &step, auto visit) const {
    for (int next = step.left + step.arrivals.first; double chance : step.arrivals.chances)
      visit(std::min(next++, overflow), chance);
  }

  /// Solves `value(s) - E[value(next)] + mean * duration(s) = cost(s)` with `value(0) = 0`, for
  /// four costs at once. The unknowns are the values from state 1 up, and then the mean.
  Solution evaluate() {
    enum { kCost, kHolding, kEnergy, kOverflow, kSides };
    int size = overflow + 1, mean = size - 1;
    std::vector<std::vector<double>> rows(size, std::vector<double>(size + kSides));
    for (int state = 0; state < size; ++state) {
      Step step = getStep(state, starts[state]);
      std::vector<double> &row = rows[state];
      if (state > 0)
        row[state - 1] = 1;
      forEachNext(step, [&](int next, double chance) {
        if (next > 0)
          row[next - 1] -= chance;
      });
      row[mean] = step.durationMs;
      row[size + kCost] = getCost(step);
      row[size + kHolding] = step.holding;
      row[size + kEnergy] = step.energyMj;
      row[size + kOverflow] = state == overflow ? getCost(step) : 0;
    }
    triangulate(rows, /*band=*/profile.getMaxBatch() + 2);

    auto getMean = [&](int side) { return rows[mean][size + side] / rows[mean][mean]; };
    Solution solution{
        {getMean(kHolding), getMean(kEnergy)}, {}, getMean(kCost), getMean(kOverflow)};
    for (int state = overflow; state > 0; --state) {
      const std::vector<double> &row = rows[state - 1];
      double later = std::inner_product(values.begin() + state + 1, values.end(),
                                        row.begin() + state, row[mean] * solution.cost);
      values[state] = (row[size + kCost] - later) / row[state - 1];
    }
    return solution;
  }

  /// Gaussian elimination with pivoting, where nothing lies more than `band` below the diagonal.
  static void triangulate(std::vector<std::vector<double>> &rows, int band) {
    for (auto pivot = rows.begin(); pivot != rows.end(); ++pivot) {
      size_t column = pivot - rows.begin();
      auto end = pivot + std::min<ptrdiff_t>(band + 1, rows.end() - pivot);
      auto getMagnitude = [&](const std::vector<double> &row) { return std::abs(row[column]); };
      std::iter_swap(pivot, std::ranges::max_element(pivot, end, {}, getMagnitude));
      for (auto row = pivot + 1; row != end; ++row)
        if (double factor = (*row)[column] / (*pivot)[column]; factor != 0)
          for (size_t index = column; index < row->size(); ++index)
            (*row)[index] -= factor * (*pivot)[index];
    }
  }

  /// Takes each state's best action under `values`, and says whether any changed.
  bool improve(double meanCost) {
    bool changed = false;
    for (int state = 1; state <= overflow; ++state) {
      auto assess = [&](int batch) {
        Step step = getStep(state, batch);
        double total = getCost(step) - meanCost * step.durationMs;
        forEachNext(step, [&](int next, double chance) { total += chance * values[next]; });
        return total;
      };
      double best = assess(starts[state]);
      double noise = 1e-10 * (std::abs(best) + meanCost * profile.latencyMs.back());
      // With a full batch there, waiting could gain only by losing requests in the overflow.
      bool mayWait = state < std::min(profile.getMaxBatch(), overflow);
      for (int batch = getLargestStart(state); batch >= (mayWait ? 0 : 1); --batch)
        if (double total = assess(batch); total < best - noise) {
          best = total;
          starts[state] = batch;
          changed = true;
        }
    }
    return changed;
  }

  const Profile &profile;
  double rate, powerWeight, penalty;
  int overflow;
  /// By the batch started.
  std::vector<Arrivals> arrivals;
  /// By state: the policy, and how much more it costs to begin there than with an empty queue.
  std::vector<int> starts;
  std::vector<double> values;
};

/// NaN is not.
bool isWithin(double value, double low, double high) { return low <= value && value <= high; }

} // namespace

std::vector<double> Profile::tabulate(double perRow, double perBatch, int maxBatch) {
  std::vector<double> table(maxBatch);
  for (int size = 1; size <= maxBatch; ++size)
    table[size - 1] = perRow * size + perBatch;
  return table;
}

void Profile::check() const {
  if (latencyMs.empty() || getMaxBatch() > kLargestSolvedBatch)
    fail("the solver takes a largest batch of 1 to {}, not {}", kLargestSolvedBatch, getMaxBatch());
  if (energyMj.size() != latencyMs.size())
    fail("the profile has {} latencies and {} energies", latencyMs.size(), energyMj.size());
  for (size_t index = 0; index < latencyMs.size(); ++index) {
    if (!isWithin(latencyMs[index], 1e-6, 1e9))
      fail("a batch of {} takes {:g} ms; it must be from 1e-6 to 1e9", index + 1, latencyMs[index]);
    if (!isWithin(energyMj[index], 0, 1e12))
      fail("a batch of {} uses {:g} mJ; it must be from 0 to 1e12", index + 1, energyMj[index]);
    if (latencyMs[index] > 1e3 * latencyMs.back())
      fail("a batch of {} takes over 1000 times as long as the largest", index + 1);
  }
}

Solution solveBatching(const Profile &profile, double load, double powerWeight,
                       std::optional<Truncation> truncation) {
  profile.check();
  if (!isWithin(load, 1e-6, 1) || load == 1)
    fail("the load must be from 1e-6 to below 1, where no policy keeps up; found {:g}", load);
  if (!isWithin(powerWeight, 0, 1e9))
    fail("the power weight must be from 0 to 1e9; found {:g}", powerWeight);
  double rate = load * profile.getCapacityPerMs();
  if (truncation)
    return Process(profile, rate, powerWeight, *truncation).solve();

  constexpr int kLongestQueue = 5000;
  for (int length = 2 * profile.getMaxBatch() + 32; length <= kLongestQueue; length *= 2) {
    // Ten times the cost of a full queue and of the most wasteful batches.
    double mostPowerW = rate * std::ranges::max(profile.energyMj);
    double penalty = 10 * (length / rate + powerWeight * mostPowerW);
    Solution solution = Process(profile, rate, powerWeight, {length, penalty}).solve();
    if (solution.overflowCost < 1e-5 * solution.cost)
      return solution;
  }
  fail("at load {:g} the queue grows too long to solve for; take a lower load", load);
}

} // namespace weft::serving

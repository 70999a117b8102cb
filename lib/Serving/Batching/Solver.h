// The batching policy of least cost, for one server and Poisson arrivals. It solves the semi-Markov
// decision process of Xu, Sun, Zhou and Niu (arXiv 2301.12865); docs/batching.md has the model.
#pragma once

#include <optional>
#include <vector>

namespace weft::serving {

/// What a batch of each size takes. Entry 0 is for a batch of 1.
struct Profile {
  /// `perRow * size + perBatch`, for each size up to `maxBatch`.
  static std::vector<double> tabulate(double perRow, double perBatch, int maxBatch);

  int getMaxBatch() const { return static_cast<int>(latencyMs.size()); }
  /// The rate of load 1, in rows.
  double getCapacityPerMs() const { return getMaxBatch() / latencyMs.back(); }
  /// Refuses a profile that the solver cannot take.
  void check() const;

  std::vector<double> latencyMs, energyMj;
};

/// The solver's time grows with the cube of this.
constexpr int kLargestSolvedBatch = 512;

/// Means over a long run.
struct Performance {
  /// `powerWeight` is the milliseconds that a watt is worth.
  double getCost(double powerWeight) const { return latencyMs + powerWeight * powerW; }

  double latencyMs = 0, powerW = 0;
};

/// The queue is cut off at `longestQueue`. One more state stands for all longer ones, and pays
/// `penalty` for each millisecond, or else losing requests there would be the cheapest policy.
struct Truncation {
  int longestQueue;
  double penalty;
};

struct Solution : Performance {
  /// The batch to start for each length of the queue, where 0 is to wait. Beyond, start the
  /// largest.
  std::vector<int> starts;
  /// Includes `overflowCost`, which is the part that the extra state pays.
  double cost = 0, overflowCost = 0;
};

/// `load` is the arrival rate over the capacity, and below 1. Without a `truncation`, it lengthens
/// the queue until the overflow is under 1e-5 of the cost.
Solution solveBatching(const Profile &profile, double load, double powerWeight,
                       std::optional<Truncation> truncation = {});

} // namespace weft::serving

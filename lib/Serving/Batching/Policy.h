#pragma once

#include "lib/Serving/Batching/Solver.h"
#include "lib/Serving/Support/Clock.h"

#include <span>

namespace weft::serving {

/// When to start a batch, and how large. Every kind is the same data: tables by the queue's length.
class Policy {
public:
  /// Starts at once, with all who wait.
  static Policy greedy(int maxBatch);
  /// Waits until it can start a full batch, or one of a `preferred` size.
  static Policy timeout(int maxBatch, double maxDelayMs, std::span<const int> preferred = {});
  static Policy fixed(int size, double maxDelayMs) { return timeout(size, maxDelayMs); }
  /// Solves a grid of loads, and follows the one nearest to the measured rate.
  static Policy smdp(const Profile &profile, double powerWeight, double maxDelayMs);
  /// Follows one solution, whatever the rate.
  static Policy following(const Solution &solution, int maxBatch);

  /// The rows to start, or 0 to wait. `ratePerMs` is one device's share.
  int choose(int waitingRows, double ratePerMs) const;

  int maxBatch = 1;
  /// Once a request has waited so long, the policy no longer waits for more.
  double maxDelayMs = kNever;
  /// One device's, or 0 if the policy has no profile.
  double capacityPerMs = 0;
  /// How far back the measured rate looks.
  double memoryMs = 1000;

private:
  struct Table {
    double upToRatePerMs;
    std::vector<int> starts;
  };
  std::vector<Table> tables;
};

} // namespace weft::serving

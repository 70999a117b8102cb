// A discrete-event simulation of one device behind the server's own batcher.
#pragma once

#include "lib/Serving/Batching/Policy.h"

#include <cstdint>
#include <string_view>

namespace weft::serving {

struct Trial : Performance {
  /// "smdp", "greedy", "timeout" or "fixed".
  std::string_view policy;
  /// Its power weight, 0, its delay in milliseconds, or its size.
  double setting = 0;
};

/// Every policy meets the same Poisson arrivals, so that chance favours none.
class Simulation {
public:
  Simulation(Profile profile, double load, size_t count, uint64_t seed);

  Performance run(const Policy &policy) const;

  /// `greedy`, a range of timeouts, and each of a range of fixed sizes that keeps up.
  std::vector<Trial> runRivals() const;
  /// The solutions for a range of power weights, from all latency to all power.
  std::vector<Trial> runFrontier() const;

private:
  struct Arrival {
    static constexpr int rows = 1;
    double queuedMs;
  };

  Profile profile;
  double load;
  std::vector<Arrival> arrivals;
};

} // namespace weft::serving

#pragma once

#include "lib/Serving/Load/Generator.h"

#include <optional>

namespace weft::serving {

/// The server's own counts at one time. Either may be missing.
struct Reading {
  std::optional<inference::StatisticsReply> statistics;
  std::optional<double> energyJ;
};

struct Measurement {
  /// "poisson", "bursts", "trace" or "closed-loop".
  std::string arrivals;
  /// Requests a second, or in a closed loop, requests at once.
  double level;
  Observations seen;
  Reading before, after;
};

struct Report {
  std::string toJson() const;
  std::string toText() const;
  /// Latency against throughput.
  std::string toSvg() const;

  std::string model, protocol;
  std::vector<Measurement> runs;
};

} // namespace weft::serving

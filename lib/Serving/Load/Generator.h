#pragma once

#include "lib/Serving/Load/Client.h"

#include <chrono>
#include <map>

namespace weft::serving {

/// What the client saw. An open loop times each request from when it was due, not from when it
/// left, so a server or a generator that falls behind cannot hide the wait.
struct Observations {
  std::chrono::system_clock::time_point start = std::chrono::system_clock::now();
  size_t sent = 0;
  /// From the start until the last request ended, and at least the run's length.
  double elapsedMs = 0;
  /// Latencies, sorted.
  std::vector<double> succeededMs, refusedMs;
  /// When each request that failed was due, from the start.
  std::vector<double> failedAtMs;
  /// The first few kinds of message, and how often each came.
  std::map<std::string, size_t> messages;
};

/// Each gives up on the requests that are open `patienceMs` after the run's end.
Observations runOpenLoop(boost::asio::io_context &context, Client &client,
                         std::span<const double> scheduleMs, double durationMs, double patienceMs);
Observations runClosedLoop(boost::asio::io_context &context, Client &client, int concurrency,
                           double durationMs, double patienceMs);

} // namespace weft::serving

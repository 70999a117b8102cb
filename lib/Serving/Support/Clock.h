// Times are milliseconds in a double, so that the batcher runs as well on a simulation's clock.
#pragma once

#include <algorithm>
#include <chrono>
#include <limits>

namespace weft::serving {

constexpr double kNever = std::numeric_limits<double>::infinity();

using Milliseconds = std::chrono::duration<double, std::milli>;

inline double getNowMs() {
  return Milliseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Rounds up, so that whoever wakes then finds that the time has come. Never is a century away.
inline std::chrono::nanoseconds toDuration(double ms) {
  return std::chrono::ceil<std::chrono::nanoseconds>(Milliseconds(std::min(ms, 3e12)));
}

inline std::chrono::steady_clock::time_point toTimePoint(double ms) {
  return std::chrono::steady_clock::time_point(toDuration(ms));
}

} // namespace weft::serving

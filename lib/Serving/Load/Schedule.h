// When an open loop sends its requests, in milliseconds from the start.
#pragma once

#include <filesystem>
#include <vector>

namespace weft::serving {

/// Bursts of `burst` requests each arrive as a Poisson stream. `perSecond` counts the requests.
std::vector<double> drawPoisson(double perSecond, int burst, double seconds, uint64_t seed);

/// A time in seconds on each line, in any order and from any origin, under an optional heading.
std::vector<double> readTrace(const std::filesystem::path &path);

} // namespace weft::serving

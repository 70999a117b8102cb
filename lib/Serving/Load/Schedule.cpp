#include "lib/Serving/Load/Schedule.h"

#include "lib/Serving/Support/Failure.h"
#include "lib/Serving/Support/Text.h"

#include <algorithm>
#include <charconv>
#include <random>
#include <sstream>

namespace weft::serving {

std::vector<double> drawPoisson(double perSecond, int burst, double seconds, uint64_t seed) {
  if (perSecond * seconds > 1e8)
    fail("{:g} requests are too many for one run; lower --rate or --seconds", perSecond * seconds);
  std::mt19937_64 random(seed);
  std::exponential_distribution<double> gapMs(perSecond / burst / 1e3);
  std::vector<double> times;
  double timeMs = gapMs(random);
  while (timeMs < 1e3 * seconds) {
    times.insert(times.end(), burst, timeMs);
    timeMs += gapMs(random);
  }
  return times;
}

std::vector<double> readTrace(const std::filesystem::path &path) {
  constexpr const char *kAround = " \t\r\"";
  std::istringstream lines(readText(path));
  std::vector<double> times;
  size_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    line.erase(line.find_last_not_of(kAround) + 1).erase(0, line.find_first_not_of(kAround));
    if (line.empty() || line[0] == '#' || (number == 1 && std::isalpha(line[0] & 0xff)))
      continue;
    double seconds = NAN;
    const char *end = line.data() + line.size();
    if (std::from_chars(line.data(), end, seconds).ptr != end || !std::isfinite(seconds))
      fail("{}:{}: '{:.40}' is not a time; each line holds one number of seconds, such as 1.25",
           path.string(), number, line);
    times.push_back(seconds);
  }
  if (times.empty())
    fail("{} holds no times", path.string());
  std::ranges::sort(times);
  for (double first = times[0]; double &time : times)
    time = 1e3 * (time - first);
  return times;
}

} // namespace weft::serving

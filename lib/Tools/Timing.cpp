#include "lib/Tools/Timing.h"

namespace weft::tools {

std::vector<double> timeOnGpu(LoadedBundle &bundle, int runs) {
  constexpr int kWarmUps = 20;
  for (int run = 0; run < kWarmUps; ++run)
    bundle.runTimed();
  std::vector<double> times(runs);
  for (double &time : times)
    time = bundle.runTimed();
  return times;
}

std::vector<double> timeOnCpu(LoadedBundle &bundle, std::optional<int> runs) {
  constexpr double kWarmUpMilliseconds = 200, kMilliseconds = 2000;
  constexpr size_t kFewestRuns = 10, kMostRuns = 100'000;
  auto runFor = [&](double milliseconds, size_t fewest, size_t most) {
    std::vector<double> times;
    while (times.size() < fewest || (milliseconds > 0 && times.size() < most))
      milliseconds -= times.emplace_back(bundle.runTimed());
    return times;
  };
  runFor(kWarmUpMilliseconds, 1, kMostRuns);
  return runFor(kMilliseconds, runs.value_or(kFewestRuns), runs.value_or(kMostRuns));
}

double getPercentile(std::vector<double> times, size_t percent) {
  llvm::sort(times);
  return times[llvm::divideCeil(times.size() * percent, 100) - 1];
}

std::vector<KernelProfile> profileKernels(LoadedBundle &bundle) {
  std::vector<KernelProfile> kernels;
  for (auto [launch, milliseconds] : bundle.profile()) {
    if (kernels.empty() || kernels.back().name != launch->name)
      kernels.push_back({.name = launch->name,
                         .nodes = {launch->nodes, launch->node_count},
                         .ticks = launch->ticks,
                         .tasks = launch->tasks});
    KernelProfile &kernel = kernels.back();
    ++kernel.launches;
    kernel.milliseconds += milliseconds;
    kernel.rooflineMilliseconds += 1e3 * launch->roofline_seconds;
    kernel.operations += launch->operations;
    kernel.bytes += launch->bytes;
  }
  return kernels;
}

} // namespace weft::tools

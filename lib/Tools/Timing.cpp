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

double getPercentile(std::vector<double> times, size_t percent) {
  llvm::sort(times);
  return times[llvm::divideCeil(times.size() * percent, 100) - 1];
}

std::vector<KernelProfile> profileKernels(LoadedBundle &bundle) {
  std::vector<KernelProfile> kernels;
  for (auto [launch, milliseconds] : bundle.profile()) {
    if (kernels.empty() || kernels.back().name != launch->name)
      kernels.push_back({launch->name, {launch->nodes, launch->node_count}});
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

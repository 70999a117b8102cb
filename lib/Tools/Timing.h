// Measures a bundle whose ports are bound on the device.
#pragma once

#include "lib/Tools/Bundle.h"

namespace weft::tools {

constexpr int kGpuRuns = 200;

/// Each run's milliseconds between two events on the device, after a warm-up.
std::vector<double> timeOnGpu(LoadedBundle &bundle, int runs);

/// Each run's milliseconds on the CPU, after a warm-up. Without `runs`, about two seconds' worth.
std::vector<double> timeOnCpu(LoadedBundle &bundle, std::optional<int> runs);

/// The smallest of the times that `percent` of them do not exceed.
double getPercentile(std::vector<double> times, size_t percent);

/// The figures are sums over the kernel's launches.
struct KernelProfile {
  std::string name;
  llvm::ArrayRef<const char *> nodes;
  int64_t launches = 0;
  /// The time is 0 on the emulator.
  double milliseconds = 0, rooflineMilliseconds = 0, operations = 0;
  uint64_t bytes = 0;
  /// Of its first call, on the CPU.
  uint32_t ticks = 0, tasks = 0;
};

std::vector<KernelProfile> profileKernels(LoadedBundle &bundle);

} // namespace weft::tools

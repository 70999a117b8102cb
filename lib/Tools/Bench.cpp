// `weft bench`.

#include "lib/Tools/Failure.h"
#include "lib/Tools/Job.h"
#include "lib/Tools/Output.h"
#include "lib/Tools/Progress.h"
#include "lib/Tools/Timing.h"
#include "llvm/ADT/StringExtras.h"

#include <chrono>
#include <numeric>

using namespace llvm;

namespace weft::tools {
namespace {

constexpr int kEmulatedRuns = 3;

double getMilliseconds(function_ref<void()> work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

struct Times {
  std::vector<double> latencies;
  /// What all the runs take when each follows the last at once.
  double backToBack = 0;
};

Times measureGpu(LoadedBundle &bundle, int runs) {
  Progress progress("timing");
  return {timeOnGpu(bundle, runs), getMilliseconds([&] { bundle.runBackToBack(runs); })};
}

Times measureCpu(LoadedBundle &bundle, std::optional<int> runs) {
  Progress progress("timing");
  std::vector<double> latencies = timeOnCpu(bundle, runs);
  return {latencies, std::reduce(latencies.begin(), latencies.end())};
}

Times measureEmulated(Job &job, int runs) {
  Progress progress;
  Times times;
  for (int run = 0; run < runs; ++run) {
    progress.show("timing", run, runs);
    times.backToBack += times.latencies.emplace_back(getMilliseconds([&] {
      if (job.bundle)
        job.bundle->runBackToBack(1);
      else
        job.runReference();
    }));
  }
  return times;
}

Times measure(Job &job, std::optional<int> runs) {
  if (job.device.kind == Device::Kind::Cuda)
    return measureGpu(*job.bundle, runs.value_or(kGpuRuns));
  if (job.device.kind == Device::Kind::Cpu)
    return measureCpu(*job.bundle, runs);
  return measureEmulated(job, runs.value_or(kEmulatedRuns));
}

/// How many times longer the kernel takes than the card's datasheet allows.
std::optional<double> getDistance(const KernelProfile &kernel) {
  if (kernel.milliseconds == 0 || kernel.rooflineMilliseconds == 0)
    return std::nullopt;
  return kernel.milliseconds / kernel.rooflineMilliseconds;
}

json::Object describeKernel(const KernelProfile &kernel, bool emulated) {
  return json::Object{{"name", quoteJson(kernel.name)},
                      {"nodes", toArray(kernel.nodes, quoteJson)},
                      {"launches", kernel.launches},
                      {"ms", emulated ? json::Value(nullptr) : kernel.milliseconds},
                      {"roofline_ms", kernel.rooflineMilliseconds},
                      {"times_roofline", getDistance(kernel)},
                      {"operations", kernel.operations},
                      {"bytes", kernel.bytes}};
}

json::Object describeCall(const KernelProfile &kernel) {
  return json::Object{
      {"name", quoteJson(kernel.name)},  {"nodes", toArray(kernel.nodes, quoteJson)},
      {"launches", kernel.launches},     {"ms", kernel.milliseconds},
      {"ticks", kernel.ticks},           {"tasks", kernel.tasks},
      {"operations", kernel.operations}, {"bytes", kernel.bytes}};
}

std::string formatName(const KernelProfile &kernel) {
  return kernel.name + (kernel.launches > 1 ? " x" + std::to_string(kernel.launches) : "");
}

std::string formatNodes(const KernelProfile &kernel) {
  constexpr size_t kMostNodes = 4;
  std::string nodes = join(to_vector_of<StringRef>(kernel.nodes.take_front(kMostNodes)), ", ");
  if (kernel.nodes.size() > kMostNodes)
    nodes += formatv(" and {0} more", kernel.nodes.size() - kMostNodes);
  return nodes;
}

void printCpuProfile(ArrayRef<KernelProfile> kernels) {
  constexpr const char *kRow = "{0,-18} {1,10} {2,6} {3,8} {4,7} {5,10} {6,9}  {7}\n";
  outs() << '\n'
         << formatv(kRow, "kernel", "us", "share", "GFLOP/s", "GB/s", "MFLOP", "tasks", "nodes");
  double total = 0;
  for (const KernelProfile &kernel : kernels)
    total += kernel.milliseconds;
  auto formatRatio = [](double amount, double milliseconds) {
    return milliseconds > 0 ? formatv("{0:F1}", amount / milliseconds).str() : "-";
  };
  for (const KernelProfile &kernel : kernels)
    outs() << formatv(kRow, formatName(kernel), formatv("{0:F2}", 1e3 * kernel.milliseconds),
                      formatRatio(100 * kernel.milliseconds, total) + "%",
                      formatRatio(kernel.operations / 1e6, kernel.milliseconds),
                      formatRatio(kernel.bytes / 1e6, kernel.milliseconds),
                      formatv("{0:F1}", kernel.operations / 1e6),
                      (kernel.ticks > 1 ? std::to_string(kernel.ticks) + "x" : "") +
                          std::to_string(kernel.tasks),
                      formatNodes(kernel));
}

void printGpuProfile(ArrayRef<KernelProfile> kernels, bool emulated) {
  constexpr const char *kRow = "{0,-18} {1,9} {2,12} {3,9} {4,10} {5,11}  {6}\n";
  outs() << '\n'
         << formatv(kRow, "kernel", "us", "roofline us", "distance", "MFLOP", "bytes", "nodes");
  for (const KernelProfile &kernel : kernels) {
    std::optional<double> distance = getDistance(kernel);
    outs() << formatv(kRow, formatName(kernel),
                      emulated ? "-" : formatv("{0:F2}", 1e3 * kernel.milliseconds).str(),
                      formatv("{0:F2}", 1e3 * kernel.rooflineMilliseconds),
                      distance ? formatv("{0:F1}x", *distance).str() : "-",
                      formatv("{0:F1}", kernel.operations / 1e6), formatBytes(kernel.bytes),
                      formatNodes(kernel));
  }
  if (!emulated)
    outs() << "Each kernel is timed alone, so the times do not add up to a run's.\n";
}

} // namespace

void BenchCommand::execute() const {
  if (profile && flags.device == "reference")
    fail("the reference interpreter has no kernels to profile; choose cuda, cpu or emulator");
  Job job(flags, Job::WithoutFiles::DrawInputs);
  if (job.bundle)
    job.bundle->bindOnDevice(job.inputs, job.context);
  bool onCpu = job.device.kind == Device::Kind::Cpu;
  bool emulated = !onCpu && job.device.kind != Device::Kind::Cuda;
  uint32_t threads = flags.threads;
  if (onCpu && threads == 0)
    threads = job.bundle->describe().device->multiprocessors;
  auto [latencies, backToBack] = measure(job, runs);
  double median = getPercentile(latencies, 50), p99 = getPercentile(latencies, 99);
  double runsPerSecond = 1e3 * latencies.size() / backToBack;
  std::vector<KernelProfile> kernels;
  if (profile)
    kernels = profileKernels(*job.bundle);
  if (emulated)
    errs() << "note: this is the " << (job.bundle ? "emulator" : "interpreter")
           << "'s wall time on the CPU, and says nothing of a GPU's speed\n";

  if (json) {
    json::Object object{{"median_ms", median},
                        {"p99_ms", p99},
                        {"runs_per_second", runsPerSecond},
                        {"runs", latencies.size()},
                        {"emulated", emulated},
                        {"device", job.bundle ? job.bundle->describe().device->name : "reference"}};
    if (job.bundle)
      object["card"] = quoteJson(job.bundle->describe().device->card);
    if (onCpu)
      object["threads"] = threads;
    if (profile)
      object["kernels"] = toArray(kernels, [&](const KernelProfile &kernel) {
        return onCpu ? describeCall(kernel) : describeKernel(kernel, emulated);
      });
    outs() << formatJson(std::move(object));
    return;
  }
  for (const Tensor &input : job.inputs)
    outs() << input.name << ": " << formatType(input) << '\n';
  outs() << formatv("median {0:F4} ms, p99 {1:F4} ms over {2}{3}\n", median, p99,
                    formatCount(latencies.size(), "run"),
                    emulated ? " (emulated)"
                    : onCpu  ? ", on " + formatCount(threads, "thread")
                             : "")
         << formatv("{0:F1} runs a second, back to back\n", runsPerSecond);
  if (profile && onCpu)
    printCpuProfile(kernels);
  else if (profile)
    printGpuProfile(kernels, emulated);
}

} // namespace weft::tools

#include "lib/Serving/Engine/Measure.h"

#include <thread>

namespace weft::serving {
namespace {

constexpr double kTimedMs = 30, kMeteredMs = 1500;
constexpr size_t kFewestRuns = 3;

Request drawRequest(const Layout &layout, const Layout::Variant &variant, int rows) {
  Request request;
  for (size_t port = 0; Extents shape : variant.inputs) {
    if (layout.maxBatch > 0)
      shape[0] = rows;
    request.inputs.push_back(drawTensor(layout.inputs[port].name, layout.inputs[port].type, shape));
    ++port;
  }
  layout.admit(request);
  return request;
}

double timeRun(Runner &runner, Request *request) {
  Batch batch(&request, 1);
  double startMs = getNowMs();
  runner.copyIn(batch);
  try {
    runner.compute(batch);
  } catch (const Failure &failure) {
    // The drawn inputs may not suit the model, but its kernels have run all the same.
    if (failure.cause != Cause::Invalid)
      throw;
  }
  runner.copyOut(batch);
  return getNowMs() - startMs;
}

double readMj(const std::optional<EnergyMeter> &meter) {
  std::optional<double> energyMj = meter ? meter->readMj() : 0;
  if (!energyMj)
    fail<Cause::Unavailable>("NVML no longer reports the card's energy");
  return *energyMj;
}

double measureIdleW(const std::optional<EnergyMeter> &meter) {
  if (!meter)
    return 0;
  std::this_thread::sleep_for(toDuration(kMeteredMs / 3));
  double startMj = readMj(meter), startMs = getNowMs();
  std::this_thread::sleep_for(toDuration(kMeteredMs));
  return (readMj(meter) - startMj) / (getNowMs() - startMs);
}

} // namespace

Profile measureProfile(const Layout &layout, size_t bucket, Runner &runner,
                       const std::optional<EnergyMeter> &meter) {
  double idleW = measureIdleW(meter);
  Profile profile;
  for (const Layout::Variant &variant : layout.buckets[bucket].variants) {
    int rows = std::min(variant.rows, layout.buckets[bucket].maxBatch);
    Request request = drawRequest(layout, variant, rows);
    timeRun(runner, &request);

    std::vector<double> times;
    double startMj = readMj(meter), startMs = getNowMs();
    while (times.size() < kFewestRuns || getNowMs() - startMs < (meter ? kMeteredMs : kTimedMs))
      times.push_back(timeRun(runner, &request));
    double energyMj = readMj(meter) - startMj - idleW * (getNowMs() - startMs);
    std::ranges::sort(times);
    profile.latencyMs.resize(rows, times[times.size() / 2]);
    profile.energyMj.resize(rows, std::max(energyMj, 0.0) / times.size());
  }
  return profile;
}

} // namespace weft::serving

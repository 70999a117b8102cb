#include "lib/Serving/Engine/Measure.h"

#include <thread>

namespace weft::serving {
namespace {

constexpr double kTimedMs = 30, kMeteredMs = 1500;
constexpr size_t kFewestRuns = 3;

Request drawRequest(const Layout &layout, const Layout::Variant &variant, int rows,
                    bool isOutlier = false) {
  Request request;
  for (size_t port = 0; Extents shape : variant.inputs) {
    if (layout.maxBatch > 0)
      shape[0] = rows;
    request.inputs.push_back(
        drawTensor(layout.inputs[port].name, layout.inputs[port].type, shape, isOutlier));
    ++port;
  }
  layout.admit(request);
  return request;
}

/// The drawn inputs may not suit the model. It has then run all the same, and this is false.
bool run(Runner &runner, Batch batch) {
  bool isAccepted = true;
  runner.copyIn(batch);
  try {
    runner.compute(batch);
  } catch (const Failure &failure) {
    if (failure.cause != Cause::Invalid)
      throw;
    isAccepted = false;
  }
  runner.copyOut(batch);
  return isAccepted;
}

double timeRun(Runner &runner, Request *request) {
  double startMs = getNowMs();
  run(runner, {&request, 1});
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

bool mixesRows(const Layout &layout, Runner &runner) {
  auto bucket =
      std::ranges::find_if(layout.buckets, [](auto &one) { return one.variants.back().rows > 1; });
  if (bucket == layout.buckets.end())
    return false;
  const Layout::Variant &variant =
      *std::ranges::upper_bound(bucket->variants, 1, {}, &Layout::Variant::rows);

  // Three batches: of plain rows, of outliers, and of the two in turn.
  std::array<std::vector<Request>, 3> trials;
  for (size_t trial = 0; trial < trials.size(); ++trial) {
    std::vector<Request *> batch(variant.rows);
    trials[trial].resize(variant.rows);
    for (int row = 0; row < variant.rows; ++row) {
      bool isOutlier = trial == 2 ? row % 2 : trial;
      batch[row] = &(trials[trial][row] = drawRequest(layout, variant, 1, isOutlier));
    }
    if (!run(runner, batch))
      return false;
  }
  for (int row = 0; row < variant.rows; ++row)
    if (!std::ranges::equal(trials[2][row].outputs, trials[row % 2][row].outputs, {},
                            &Output::bytes, &Output::bytes))
      return true;
  return false;
}

} // namespace weft::serving

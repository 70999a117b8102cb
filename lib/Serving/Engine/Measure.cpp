#include "lib/Serving/Engine/Measure.h"

#include "lib/Serving/Engine/Elements.h"

#include <cmath>
#include <thread>

namespace weft::serving {
namespace {

constexpr double kTimedMs = 30, kMeteredMs = 1500;
constexpr size_t kFewestRuns = 3;

Request drawRequest(const Layout &layout, const Layout::Variant &variant, int rows,
                    Filling filling = {}) {
  Request request;
  for (size_t port = 0; Extents shape : variant.inputs) {
    if (layout.maxBatch > 0)
      shape[0] = rows;
    request.inputs.push_back(
        drawTensor(layout.inputs[port].name, layout.inputs[port].type, shape, filling));
    ++port;
    // Equal inputs could cancel out.
    ++filling.seed;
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

/// The rows of a batch in which these two fillings take turns, or nothing if the model rejects
/// them.
std::optional<std::vector<Request>> runInTurns(const Layout &layout, const Layout::Variant &variant,
                                               Runner &runner, Filling even, Filling odd) {
  std::vector<Request> rows(variant.rows);
  std::vector<Request *> batch(variant.rows);
  for (int row = 0; row < variant.rows; ++row)
    batch[row] = &(rows[row] = drawRequest(layout, variant, 1, row % 2 ? odd : even));
  return run(runner, batch) ? std::optional(std::move(rows)) : std::nullopt;
}

bool isSame(const Output &one, const Output &other) { return one.bytes == other.bytes; }

/// To within the rounding of 16 bits.
bool isClose(const Output &one, const Output &other) {
  double distance = 0, size = 0;
  visitElementType(one.type, [&]<typename Element>(Element) {
    for (size_t index = 0; index < one.bytes.size() / sizeof(Element); ++index) {
      auto value = static_cast<double>(readElement<Element>(one.bytes, index));
      double error = value - static_cast<double>(readElement<Element>(other.bytes, index));
      distance += std::isfinite(error) ? error * error : 0;
      size += std::isfinite(error) ? value * value : 0;
    }
  });
  return distance <= 1e-4 * size;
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

std::optional<bool> mixesRows(const Layout &layout, Runner &runner) {
  auto bucket =
      std::ranges::find_if(layout.buckets, [](auto &one) { return one.variants.back().rows > 1; });
  if (bucket == layout.buckets.end())
    return false;
  const Layout::Variant &variant =
      *std::ranges::upper_bound(bucket->variants, 1, {}, &Layout::Variant::rows);

  for (auto [plainInteger, oddInteger] : {std::pair(1, 0), {1, 1}, {0, 0}}) {
    Filling plain{0, 1, plainInteger}, odd{-100, 100, oddInteger, /*seed=*/layout.inputs.size()};
    auto mixed = runInTurns(layout, variant, runner, plain, odd);
    if (!mixed)
      continue;
    std::array alike = {runInTurns(layout, variant, runner, plain, plain),
                        runInTurns(layout, variant, runner, odd, odd)};
    if (!alike[0] || !alike[1])
      continue;
    // In one place of one variant, a row always gets the same bits. Another place may round
    // otherwise.
    for (int row = 0; row < variant.rows; ++row)
      if (!std::ranges::equal((*mixed)[row].outputs, (*alike[row % 2])[row].outputs, isSame) ||
          !std::ranges::equal((*alike[0])[0].outputs, (*alike[0])[row].outputs, isClose))
        return true;
    // Outputs that ignored the rows' own inputs say nothing of their neighbours'.
    if (!std::ranges::equal((*mixed)[0].outputs, (*mixed)[1].outputs, isSame))
      return false;
  }
  return std::nullopt;
}

} // namespace weft::serving

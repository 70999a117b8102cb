#include "lib/Serving/Load/Report.h"

#include "lib/Serving/Support/Chart.h"

#include <nlohmann/json.hpp>

#include <format>

namespace weft::serving {
namespace {

using Json = nlohmann::ordered_json;
using Requests = inference::StatisticsReply::Requests;

constexpr int kPercentiles[] = {50, 95, 99};

/// The smallest time that `percent` of them do not exceed. JSON writes NaN as null.
double getPercentile(const std::vector<double> &sorted, size_t percent) {
  return sorted.empty() ? NAN : sorted[(sorted.size() * percent + 99) / 100 - 1];
}

double getThroughput(const Observations &seen) {
  return seen.elapsedMs > 0 ? 1e3 * seen.succeededMs.size() / seen.elapsedMs : 0;
}

/// What the server counted during a run, over all the model's versions.
struct Difference {
  static constexpr std::pair<const char *, decltype(&Requests::queue)> kParts[] = {
      {"decode", &Requests::decode},           {"queue", &Requests::queue},
      {"copy_in", &Requests::compute_input},   {"compute", &Requests::compute_infer},
      {"copy_out", &Requests::compute_output}, {"encode", &Requests::encode}};

  explicit Difference(const Measurement &run) {
    if (!run.before.statistics || !run.after.statistics)
      return;
    add(*run.after.statistics, 1);
    add(*run.before.statistics, -1);
  }

  void add(const inference::StatisticsReply &statistics, int sign) {
    for (const auto &model : statistics.model_stats()) {
      requests += sign * static_cast<double>(model.inference_stats().success().count());
      rows += sign * static_cast<double>(model.inference_count());
      batches += sign * static_cast<double>(model.execution_count());
      for (size_t part = 0; part < std::size(kParts); ++part)
        spentMs[part] += sign * 1e-6 * (model.inference_stats().*kParts[part].second)().ns();
      for (const auto &sized : model.batch_stats())
        bySize[sized.batch_size()] += sign * static_cast<int64_t>(sized.compute_infer().count());
    }
  }

  double requests = 0, rows = 0, batches = 0, spentMs[std::size(kParts)] = {};
  std::map<uint64_t, int64_t> bySize;
};

Json describe(const Measurement &run) {
  const Observations &seen = run.seen;
  Json object = {{"arrivals", run.arrivals},
                 {run.arrivals == "closed-loop" ? "concurrency" : "rate", run.level},
                 {"start", std::chrono::duration<double>(seen.start.time_since_epoch()).count()},
                 {"seconds", seen.elapsedMs / 1e3},
                 {"sent", seen.sent},
                 {"succeeded", seen.succeededMs.size()},
                 {"refused", seen.refusedMs.size()},
                 {"failed", seen.failedAtMs.size()},
                 {"throughput", getThroughput(seen)}};
  for (int percent : kPercentiles)
    object[std::format("p{}_ms", percent)] = getPercentile(seen.succeededMs, percent);
  for (int percent : kPercentiles)
    object[std::format("refusal_p{}_ms", percent)] = getPercentile(seen.refusedMs, percent);
  if (!seen.failedAtMs.empty())
    object["failed_between_ms"] = {seen.failedAtMs.front(), seen.failedAtMs.back()};
  object["messages"] = seen.messages;

  if (Difference counted(run); counted.requests > 0) {
    object["mean_batch"] = counted.rows / counted.batches;
    for (auto [size, count] : counted.bySize)
      if (count > 0)
        object["batch_sizes"][std::to_string(size)] = count;
    for (size_t part = 0; part < std::size(Difference::kParts); ++part)
      object["server_ms"][Difference::kParts[part].first] =
          counted.spentMs[part] / counted.requests;
  }
  double energyJ = run.after.energyJ.value_or(NAN) - run.before.energyJ.value_or(NAN);
  object["energy_j"] = energyJ;
  object["power_w"] = 1e3 * energyJ / seen.elapsedMs;
  return object;
}

} // namespace

std::string Report::toJson() const {
  Json root = {{"model", model}, {"protocol", protocol}};
  for (const Measurement &run : runs)
    root["runs"].push_back(describe(run));
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string Report::toText() const {
  std::string text;
  auto end = std::back_inserter(text);
  for (const Measurement &run : runs) {
    const Observations &seen = run.seen;
    Json figures = describe(run);
    std::format_to(end, "{} at {:g}: {:.1f} a second; {} succeeded, {} refused, {} failed\n",
                   run.arrivals, run.level, getThroughput(seen), seen.succeededMs.size(),
                   seen.refusedMs.size(), seen.failedAtMs.size());
    if (!seen.succeededMs.empty())
      std::format_to(end, "  latency: p50 {:.3f} ms, p95 {:.3f} ms, p99 {:.3f} ms\n",
                     getPercentile(seen.succeededMs, 50), getPercentile(seen.succeededMs, 95),
                     getPercentile(seen.succeededMs, 99));
    if (figures.contains("server_ms")) {
      std::format_to(end, "  in the server: batches of {:.2f}",
                     figures["mean_batch"].get<double>());
      for (const auto &part : figures["server_ms"].items())
        std::format_to(end, ", {} {:.3f} ms", part.key(), part.value().get<double>());
      text += '\n';
    }
    if (double powerW = figures["power_w"]; std::isfinite(powerW))
      std::format_to(end, "  power: {:.1f} W\n", powerW);
    for (const auto &[message, count] : seen.messages)
      std::format_to(end, "  {} times: {}\n", count, message);
  }
  return text;
}

std::string Report::toSvg() const {
  Chart chart{std::format("{} over {}", model, protocol), "requests served a second",
              "latency, ms"};
  for (int percent : kPercentiles) {
    chart.curves.push_back({std::format("p{}", percent)});
    for (const Measurement &run : runs)
      if (!run.seen.succeededMs.empty())
        chart.curves.back().points.push_back(
            {getThroughput(run.seen), getPercentile(run.seen.succeededMs, percent)});
  }
  return chart.drawSvg();
}

} // namespace weft::serving

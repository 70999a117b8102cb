#include "lib/Serving/Batching/PolicyFile.h"

#include "lib/Serving/Support/Failure.h"
#include "lib/Serving/Support/Text.h"

#include <nlohmann/json.hpp>

namespace weft::serving {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;

Json describe(const Performance &performance, double powerWeight) {
  return {{"cost", performance.getCost(powerWeight)},
          {"latency_ms", performance.latencyMs},
          {"power_w", performance.powerW}};
}

Json describe(const Solution &solution) {
  Json object = describe(solution, 0);
  object["cost"] = solution.cost;
  object["policy"] = solution.starts;
  return object;
}

} // namespace

PolicyFile PolicyFile::read(const std::filesystem::path &path) {
  std::string text = readText(path);
  try {
    Json root = Json::parse(text);
    if (int version = root.at("format_version"); version != kFormatVersion)
      fail("it has format {}, and this release reads format {}", version, kFormatVersion);
    PolicyFile file{root.at("load"), root.at("power_weight"), root.value("card", "")};
    for (const Json &stored : root.at("profiles")) {
      Entry &entry = file.entries.emplace_back();
      stored.at("row_shapes").get_to(entry.rowShapes);
      stored.at("batch_latency_ms").get_to(entry.profile.latencyMs);
      stored.at("batch_energy_mj").get_to(entry.profile.energyMj);
      entry.profile.check();
    }
    return file;
  } catch (const std::exception &error) {
    fail("{} is not a usable policy: {}; write it again with `weft policy`", path.string(),
         error.what());
  }
}

std::string PolicyFile::toJson() const {
  Json root = describe(entries.front().solution);
  root.update({{"format_version", kFormatVersion}, {"load", load}, {"power_weight", powerWeight}});
  if (!card.empty())
    root["card"] = card;
  for (const Entry &entry : entries) {
    Json &stored = root["profiles"].emplace_back(describe(entry.solution));
    stored["row_shapes"] = entry.rowShapes;
    stored["batch_latency_ms"] = entry.profile.latencyMs;
    stored["batch_energy_mj"] = entry.profile.energyMj;
    for (const Trial &trial : entry.trials)
      stored["simulated"]
          .emplace_back(describe(trial, powerWeight))
          .update({{"policy", trial.policy}, {"setting", trial.setting}});
  }
  return root.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

} // namespace weft::serving

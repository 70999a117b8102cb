#include "lib/Serving/Repository/ChoosePolicies.h"

#include "lib/Serving/Batching/PolicyFile.h"
#include "lib/Serving/Engine/Measure.h"
#include "lib/Serving/Support/Text.h"

namespace weft::serving {
namespace {

/// The maximum delays for a user who gives none. That of `smdp` is in its longest batches.
constexpr double kTimeoutMs = 1, kFixedMs = 1000, kSmdpBatches = 4;

Profile findProfile(const PolicyFile &file, const Layout::Bucket &bucket) {
  for (PolicyFile::Entry entry : file.entries) {
    if ((!entry.rowShapes.empty() && entry.rowShapes != bucket.rowShapes) ||
        entry.profile.getMaxBatch() < bucket.maxBatch)
      continue;
    entry.profile.latencyMs.resize(bucket.maxBatch);
    entry.profile.energyMj.resize(bucket.maxBatch);
    return entry.profile;
  }
  fail("policy.json has no profile for batches of up to {} rows of {}; write it again with `weft "
       "policy`, or remove it",
       bucket.maxBatch, join(bucket.rowShapes, " ", [](auto &row) { return formatShape(row); }));
}

Profile obtainProfile(const LoadedModel &model, size_t bucket, Runner &runner, bool needsEnergy) {
  const Device &device = model.device;
  if (device.kind != Device::Kind::Simulated)
    return measureProfile(model.layout, bucket, runner, needsEnergy ? device.energy : std::nullopt);
  int maxBatch = model.layout.buckets[bucket].maxBatch;
  return {Profile::tabulate(device.latency.perRowMs, device.latency.perBatchMs, maxBatch),
          Profile::tabulate(0, 0, maxBatch)};
}

Policy makeSimplePolicy(const Config &config, int maxBatch) {
  if (config.policy == "timeout")
    return Policy::timeout(maxBatch, *config.maxDelayMs, config.preferredBatches);
  if (config.policy == "greedy")
    return Policy::greedy(maxBatch);
  if (!config.preferredBatches.empty())
    maxBatch = std::min(maxBatch, std::ranges::max(config.preferredBatches));
  return Policy::fixed(maxBatch, *config.maxDelayMs);
}

} // namespace

std::vector<Policy> choosePolicies(const std::filesystem::path &folder, Config &config,
                                   const LoadedModel &model, Runner &runner) {
  const Layout &layout = model.layout;
  std::string name = folder.parent_path().filename();
  bool isAskedFor = config.policy == "smdp";
  if (config.policy.empty())
    config.policy = "smdp";
  std::optional<PolicyFile> file;
  if (std::filesystem::path path = folder / "policy.json"; exists(path)) {
    if (layout.maxBatch == 0)
      say("warning: {}: ignoring policy.json, since requests are not batched", name);
    else if (config.policy != "smdp")
      say("warning: {}: ignoring policy.json, since the policy is {}", name, config.policy);
    else
      file = PolicyFile::read(path);
  }

  if (config.policy == "smdp") {
    std::string obstacle;
    if (layout.maxBatch > kLargestSolvedBatch)
      obstacle = std::format("takes a max_batch_size of at most {}", kLargestSolvedBatch);
    else if (!file && model.device.kind == Device::Kind::Emulator)
      obstacle = "needs a policy.json on the emulator, which has no clock";
    if (!obstacle.empty() && layout.maxBatch > 1)
      say("{}: {}: using the policy greedy, since smdp {}", isAskedFor ? "warning" : "note", name,
          obstacle);
    if (!obstacle.empty())
      config.policy = "greedy";
  }

  std::vector<Policy> policies;
  if (config.policy != "smdp") {
    if (config.policy == "greedy")
      config.maxDelayMs = 0;
    config.maxDelayMs =
        config.maxDelayMs.value_or(config.policy == "fixed" ? kFixedMs : kTimeoutMs);
    for (const Layout::Bucket &bucket : layout.buckets)
      policies.push_back(makeSimplePolicy(config, bucket.maxBatch));
    return policies;
  }

  if (!config.preferredBatches.empty())
    say("warning: {}: ignoring preferred_batch_size, since the policy is smdp", name);
  double weight = config.powerWeight.value_or(file ? file->powerWeight : 0);
  for (size_t bucket = 0; bucket < layout.buckets.size(); ++bucket) {
    Profile profile = file ? findProfile(*file, layout.buckets[bucket])
                           : obtainProfile(model, bucket, runner, weight > 0);
    if (weight > 0 && bucket == 0 && profile.energyMj.back() == 0)
      say("warning: {}: ignoring the power weight, since nothing measures the energy of {}; give a "
          "policy.json from `weft policy --energy`",
          name, model.device.name);
    double delayMs = config.maxDelayMs.value_or(kSmdpBatches * profile.latencyMs.back());
    policies.push_back(Policy::smdp(profile, weight, delayMs));
  }
  config.powerWeight = weight;
  config.maxDelayMs = std::ranges::max(policies, {}, &Policy::maxDelayMs).maxDelayMs;
  return policies;
}

} // namespace weft::serving

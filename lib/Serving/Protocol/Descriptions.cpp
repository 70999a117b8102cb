#include "lib/Serving/Protocol/Descriptions.h"

namespace weft::serving {
namespace {

using inference::ModelConfig;
using inference::StatisticsReply;

constexpr const char *kPlatform = "weft";

uint64_t toMicroseconds(double ms) { return std::llround(1e-3 * toDuration(ms).count()); }

void describeBatching(const Config &config, ModelConfig::DynamicBatching &batching) {
  batching.mutable_preferred_batch_size()->Assign(config.preferredBatches.begin(),
                                                  config.preferredBatches.end());
  batching.set_max_queue_delay_microseconds(toMicroseconds(*config.maxDelayMs));
  ModelConfig::QueuePolicy &queue = *batching.mutable_default_queue_policy();
  queue.set_max_queue_size(config.mostQueued);
  queue.set_allow_timeout_override(true);
  if (config.queueTimeoutMs != kNever)
    queue.set_default_timeout_microseconds(toMicroseconds(config.queueTimeoutMs));
}

void describeVersions(const Config &config, ModelConfig::VersionPolicy &policy) {
  if (!config.versions.empty())
    policy.mutable_specific()->mutable_versions()->Assign(config.versions.begin(),
                                                          config.versions.end());
  else if (config.latestVersions == SIZE_MAX)
    policy.mutable_all();
  else
    policy.mutable_latest()->set_num_versions(config.latestVersions);
}

void describeTotals(const Statistics::Totals &totals, StatisticsReply::Model &model) {
  auto set = [](StatisticsReply::Duration *duration, const Statistics::Tally &tally,
                std::optional<Part> only) {
    double ms = only ? tally.spentMs[*only] : tally.getTotalMs();
    duration->set_count(tally.count);
    duration->set_ns(static_cast<uint64_t>(1e6 * ms));
  };
  auto setComputing = [&](auto &message, const Statistics::Tally &tally) {
    set(message.mutable_compute_input(), tally, kCopyIn);
    set(message.mutable_compute_infer(), tally, kCompute);
    set(message.mutable_compute_output(), tally, kCopyOut);
  };
  model.set_last_inference(totals.latest.time_since_epoch() / std::chrono::milliseconds(1));
  model.set_inference_count(totals.rows);
  model.set_execution_count(totals.batches);
  StatisticsReply::Requests &requests = *model.mutable_inference_stats();
  set(requests.mutable_success(), totals.succeeded, std::nullopt);
  set(requests.mutable_fail(), totals.failed, std::nullopt);
  set(requests.mutable_decode(), totals.succeeded, kDecode);
  set(requests.mutable_queue(), totals.succeeded, kQueue);
  setComputing(requests, totals.succeeded);
  set(requests.mutable_encode(), totals.succeeded, kEncode);
  requests.mutable_cache_hit();
  requests.mutable_cache_miss();
  for (const auto &[size, tally] : totals.byBatchSize) {
    StatisticsReply::Batches &batches = *model.add_batch_stats();
    batches.set_batch_size(size);
    setComputing(batches, tally);
  }
}

} // namespace

inference::ServerDescription describeServer() {
  inference::ServerDescription server;
  server.set_name("weft");
  server.set_version(weft_version());
  for (const char *extension :
       {"binary_tensor_data", "model_configuration", "model_repository", "statistics"})
    server.add_extensions(extension);
  return server;
}

inference::ModelDescription describeModel(const Repository &repository, std::string_view name,
                                          std::string_view version) {
  Repository::Lease model = repository.find(name, version);
  inference::ModelDescription description;
  description.set_name(model->name);
  description.set_platform(kPlatform);
  for (const Repository::Lease &served :
       version.empty() ? repository.list(name) : std::vector{model})
    description.add_versions(served->version);
  auto describe = [](const Layout::Port &port, inference::ModelDescription::Port *message) {
    message->set_name(port.name);
    message->set_datatype(getDatatype(port.type));
    message->mutable_shape()->Assign(port.shape.begin(), port.shape.end());
  };
  for (const Layout::Port &input : model->inputs)
    describe(input, description.add_inputs());
  for (const Layout::Port &output : model->outputs)
    describe(output, description.add_outputs());
  return description;
}

inference::ConfigReply describeConfig(const ServedModel &model) {
  const Layout &layout = model.getLayout();
  const Config &config = model.getConfig();
  inference::ConfigReply reply;
  ModelConfig &message = *reply.mutable_config();
  message.set_name(model.name);
  message.set_platform(kPlatform);
  message.set_backend(kPlatform);
  message.set_default_model_filename(config.fileName);
  message.set_max_batch_size(layout.maxBatch);
  describeVersions(config, *message.mutable_version_policy());
  if (layout.maxBatch > 0)
    describeBatching(config, *message.mutable_dynamic_batching());

  auto describe = [&](const Layout::Port &port, auto *added) {
    ModelConfig::DataType type{};
    std::ignore =
        ModelConfig::DataType_Parse(std::format("TYPE_{}", getDatatype(port.type)), &type);
    added->set_name(port.name);
    added->set_data_type(type);
    added->mutable_dims()->Assign(port.shape.begin() + layout.getFirstRowAxis(), port.shape.end());
  };
  for (const Layout::Port &input : model.inputs)
    describe(input, message.add_input());
  for (const Layout::Port &output : model.outputs)
    describe(output, message.add_output());

  for (auto [device, count] : model.getAssignments()) {
    using Group = ModelConfig::InstanceGroup;
    Group &group = *message.add_instance_group();
    group.set_name(device->name);
    group.set_count(count);
    group.set_kind(device->kind == Device::Kind::Cpu ? Group::KIND_CPU : Group::KIND_GPU);
    if (device->kind != Device::Kind::Cpu)
      group.add_gpus(device->ordinal);
  }
  auto &parameters = *message.mutable_parameters();
  parameters["weft_policy"].set_string_value(config.policy);
  if (config.policy == "smdp")
    parameters["weft_power_weight"].set_string_value(std::format("{}", *config.powerWeight));
  return reply;
}

StatisticsReply describeStatistics(const Repository &repository, std::string_view name,
                                   std::string_view version) {
  std::vector<Repository::Lease> models =
      name.empty() ? repository.list() : std::vector{repository.find(name, version)};
  if (!name.empty() && version.empty())
    models = repository.list(name);
  StatisticsReply reply;
  for (const Repository::Lease &model : models) {
    StatisticsReply::Model &message = *reply.add_model_stats();
    message.set_name(model->name);
    message.set_version(model->version);
    describeTotals(model->getStatistics().read(), message);
  }
  return reply;
}

inference::IndexReply describeIndex(const Repository &repository, bool onlyReady) {
  inference::IndexReply reply;
  for (const Repository::IndexEntry &entry : repository.getIndex()) {
    if (onlyReady && !entry.isReady)
      continue;
    inference::IndexReply::Model &model = *reply.add_models();
    model.set_name(entry.name);
    model.set_version(entry.version);
    model.set_state(entry.isReady ? "READY" : "UNAVAILABLE");
    model.set_reason(entry.reason);
  }
  return reply;
}

} // namespace weft::serving

#include "lib/Serving/Repository/Config.h"

#include "lib/Serving/Repository/ModelConfig.pb.h"
#include "lib/Serving/Repository/Reshape.h"
#include "lib/Serving/Support/Failure.h"
#include "lib/Serving/Support/Text.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <charconv>
#include <iomanip>
#include <sstream>
#include <strings.h>

namespace weft::serving {
namespace {

namespace io = google::protobuf::io;
using inference::ModelConfig;

constexpr int kMostInstances = 64;

class Reporter : public io::ErrorCollector {
public:
  explicit Reporter(std::string path) : path(std::move(path)) {}

  void RecordError(int line, int, std::string_view message) override {
    if (firstError.empty())
      firstError = std::format("line {}: {}", line + 1, message);
  }

  /// Protobuf says: Message type "inference.ModelConfig" has no field named "optimization".
  void RecordWarning(int line, int, std::string_view message) override {
    constexpr std::string_view kBeforeName = "has no field named ";
    size_t at = message.find(kBeforeName);
    if (at == std::string_view::npos)
      return say("warning: {}:{}: {}", path, line + 1, message);
    say("warning: {}:{}: ignoring the field {}", path, line + 1,
        message.substr(at + kBeforeName.size()));
  }

  void ignore(std::string_view what) const { say("warning: {}: ignoring {}", path, what); }

  std::string path, firstError;
};

/// Protobuf cannot skip an unknown `model_warmup [ { ... } ]`, but can once it has a colon.
std::string addColons(const std::string &text, Reporter &reporter) {
  io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  io::Tokenizer tokens(&stream, &reporter);
  tokens.set_comment_style(io::Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);
  std::string result;
  while (tokens.Next()) {
    result.append(tokens.current().line - tokens.previous().line, '\n');
    bool lacksColon =
        tokens.previous().type == io::Tokenizer::TYPE_IDENTIFIER && tokens.current().text == "[";
    result += (lacksColon ? ": " : " ") + tokens.current().text;
  }
  return result;
}

ModelConfig parse(const std::string &text, Reporter &reporter) {
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(32);
  parser.RecordErrorsTo(&reporter);
  ModelConfig message;
  if (!parser.ParseFromString(addColons(text, reporter), &message) || !reporter.firstError.empty())
    fail("{}", reporter.firstError);
  return message;
}

std::vector<Config::Port> readPorts(const auto &messages) {
  std::vector<Config::Port> ports;
  for (const auto &port : messages) {
    std::string type = port.data_type() ? ModelConfig::DataType_Name(port.data_type()) : "";
    Config::Port &added = ports.emplace_back(port.name(), type.substr(type.find('_') + 1));
    if (!port.dims().empty())
      added.dims.emplace(port.dims().begin(), port.dims().end());
    if (port.has_reshape()) {
      added.clientDims = added.dims.value_or(Extents());
      added.dims.emplace(port.reshape().shape().begin(), port.reshape().shape().end());
      checkReshape(added);
    }
  }
  return ports;
}

void readVersions(const ModelConfig::VersionPolicy &policy, Config &config) {
  config.versions.assign(policy.specific().versions().begin(), policy.specific().versions().end());
  if (policy.has_all())
    config.latestVersions = SIZE_MAX;
  if (policy.has_latest())
    config.latestVersions = policy.latest().num_versions();
  if (config.latestVersions == 0 || (policy.has_specific() && config.versions.empty()))
    fail("version_policy selects no version");
}

void readGroups(const ModelConfig &message, Config &config) {
  using Group = ModelConfig::InstanceGroup;
  if (!message.instance_group().empty())
    config.groups.clear();
  for (const Group &group : message.instance_group()) {
    if (group.count() < 0 || group.count() > kMostInstances)
      fail("an instance_group's count must be from 1 to {}, not {}", kMostInstances, group.count());
    config.groups.push_back({.takesGpus = group.kind() != Group::KIND_CPU,
                             .takesCpus = group.kind() != Group::KIND_GPU && group.gpus().empty(),
                             .gpus = {group.gpus().begin(), group.gpus().end()},
                             .count = std::max(group.count(), 1)});
  }
}

void readBatching(const ModelConfig::DynamicBatching &batching, Config &config,
                  const Reporter &reporter) {
  for (int size : batching.preferred_batch_size()) {
    if (size < 1)
      fail("a preferred_batch_size must be at least 1, not {}", size);
    config.preferredBatches.push_back(size);
  }
  if (batching.has_max_queue_delay_microseconds())
    config.maxDelayMs = 1e-3 * batching.max_queue_delay_microseconds();
  // That is what these two fields mean to the server that they were written for.
  if (config.policy.empty() &&
      (batching.max_queue_delay_microseconds() > 0 || !config.preferredBatches.empty()))
    config.policy = "timeout";

  const ModelConfig::QueuePolicy &queue = batching.default_queue_policy();
  if (queue.max_queue_size() > 0)
    config.mostQueued = queue.max_queue_size();
  if (queue.timeout_action() != ModelConfig::QueuePolicy::REJECT)
    reporter.ignore("timeout_action DELAY, and with it default_timeout_microseconds");
  else if (queue.default_timeout_microseconds() > 0)
    config.queueTimeoutMs = 1e-3 * queue.default_timeout_microseconds();
}

void readParameter(const std::string &key, const std::string &value, Config &config,
                   const Reporter &reporter) {
  if (key == "weft_policy") {
    if (!std::ranges::count(kPolicyNames, value))
      fail("weft_policy is '{}', which is not one of {}", value, join(kPolicyNames));
    config.policy = value;
  } else if (key == "weft_power_weight") {
    double &weight = config.powerWeight.emplace(-1);
    const char *end = value.data() + value.size();
    if (std::from_chars(value.data(), end, weight).ptr != end || !(weight >= 0))
      fail("weft_power_weight is '{}', which is not a number from 0 up", value);
  } else if (key == "weft_compile") {
    std::istringstream words(value);
    for (std::string word; words >> std::quoted(word, '\'');)
      config.compileFlags.push_back(word);
  } else {
    reporter.ignore(std::format("the parameter \"{}\"", key));
  }
}

void warnOfStrayFiles(const std::filesystem::path &folder) {
  for (const std::filesystem::path &path : std::filesystem::directory_iterator(folder)) {
    std::string name = path.filename();
    if (name == "policy.json")
      say("warning: ignoring {}, which belongs in a version's folder", path.string());
    else if (name != "config.pbtxt" && strncasecmp(name.c_str(), "config.pb", 9) == 0)
      say("warning: ignoring {}; only config.pbtxt is read", path.string());
  }
}

} // namespace

void Config::noteRank(std::string_view input, size_t rank) {
  auto port = std::ranges::find(inputs, input, &Port::name);
  if (!maxBatch && port != inputs.end() && port->dims && port->dims->size() == rank)
    maxBatch = 0;
}

void Config::stopBatching() {
  maxBatch = 0;
  hasUnjoinedBatch = true;
  for (std::vector<Port> *ports : {&inputs, &outputs})
    for (Port &port : *ports)
      for (std::optional<Extents> *dims : {&port.dims, &port.clientDims})
        if (*dims)
          (*dims)->insert((*dims)->begin(), -1);
}

Config Config::readOver(const std::filesystem::path &folder) const {
  std::filesystem::path path = folder / "config.pbtxt";
  Config config = *this;
  warnOfStrayFiles(folder);
  if (!exists(path))
    return config;
  std::string text = readText(path);
  Reporter reporter(path);
  try {
    ModelConfig message = parse(text, reporter);
    if (!message.name().empty() && message.name() != folder.filename().string())
      reporter.ignore(std::format("the name \"{}\"; a model has its folder's", message.name()));
    if (message.max_batch_size() < 0)
      fail("max_batch_size must be 0 or more, not {}", message.max_batch_size());
    if (message.has_max_batch_size())
      config.maxBatch = message.max_batch_size();
    config.fileName = message.default_model_filename();
    if (config.fileName.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      fail("default_model_filename must name a file in the version's folder");
    config.inputs = readPorts(message.input());
    config.outputs = readPorts(message.output());
    readVersions(message.version_policy(), config);
    readGroups(message, config);
    readBatching(message.dynamic_batching(), config, reporter);
    for (const auto &[key, parameter] : message.parameters())
      readParameter(key, parameter.string_value(), config, reporter);
  } catch (const Failure &failure) {
    fail("{}: {}", path.string(), failure.what());
  }
  return config;
}

} // namespace weft::serving

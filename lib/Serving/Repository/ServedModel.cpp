#include "lib/Serving/Repository/ServedModel.h"

#include "lib/Serving/Engine/Measure.h"
#include "lib/Serving/Repository/ChoosePolicies.h"
#include "lib/Serving/Repository/Compile.h"
#include "lib/Serving/Repository/Reshape.h"
#include "lib/Serving/Support/Text.h"

#include <fstream>

namespace weft::serving {
namespace {

namespace fs = std::filesystem;

/// A device that is listed again is "cpu#2".
std::vector<std::string> labelDevices(const std::vector<Device> &devices) {
  std::vector<std::string> labels;
  for (std::map<std::string, int> seen; const Device &device : devices) {
    int times = ++seen[device.name];
    labels.push_back(times > 1 ? std::format("{}#{}", device.name, times) : device.name);
  }
  return labels;
}

bool takes(const Config::Group &group, const Device &device) {
  if (device.kind == Device::Kind::Cpu)
    return group.takesCpus;
  return group.takesGpus && (group.gpus.empty() || std::ranges::count(group.gpus, device.ordinal));
}

/// The model was batched on the strength of a name, and must not be.
struct MustNotBatch {};

} // namespace

Site::Site(std::vector<Device> given)
    : devices(std::move(given)), scheduler(labelDevices(devices)) {}

ServedModel::PrivateBundle::PrivateBundle(const fs::path &path) {
  constexpr size_t kAlignment = 64;
  size_t size = file_size(path);
  bytes.reset(
      static_cast<std::byte *>(std::aligned_alloc(kAlignment, (size | (kAlignment - 1)) + 1)));
  std::ifstream file(path, std::ios::binary);
  if (!bytes || !file.read(reinterpret_cast<char *>(bytes.get()), size))
    fail("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  try {
    bundle.emplace(std::span<const std::byte>(bytes.get(), size));
  } catch (const Error &error) {
    fail("{}: {}", path.string(), error.what());
  }
}

std::unique_ptr<ServedModel> ServedModel::load(const fs::path &folder, Config config, Site &site) {
  try {
    return std::unique_ptr<ServedModel>(new ServedModel(folder, config, site));
  } catch (const MustNotBatch &) {
    config.stopBatching();
    return std::unique_ptr<ServedModel>(new ServedModel(folder, config, site));
  }
}

ServedModel::ServedModel(const fs::path &folder, Config given, Site &site)
    : name(folder.parent_path().filename()), version(folder.filename()), site(site),
      config(std::move(given)), assignments(assignDevices()), bundle(findBundle(folder)),
      layout(layOut()) {
  loadOnDevices();
  checkIndependence();
  warnOfDifferences();
  describePorts();
  Deployment deployment{
      .placements = createRunners(), .mostQueued = config.mostQueued, .statistics = &statistics};
  deployment.policies =
      choosePolicies(folder, config, loaded.front(), *deployment.placements[0].runners[0]);
  tenant = &site.scheduler.deploy(std::move(deployment));
}

ServedModel::~ServedModel() { site.scheduler.withdraw(*tenant); }

void ServedModel::admit(Request &request) const {
  for (Tensor &input : request.inputs)
    reshapeForModel(config.inputs, layout.getFirstRowAxis(), input.name, input.shape);
  layout.admit(request);
}

void ServedModel::present(Request &request) const {
  for (Output &output : request.outputs)
    reshapeForClient(config.outputs, layout.getFirstRowAxis(), output.name, output.shape);
}

void ServedModel::submit(Request &request) {
  request.deadlineMs =
      getNowMs() + std::min(config.queueTimeoutMs, request.timeoutMs.value_or(kNever));
  site.scheduler.submit(*tenant, request);
}

std::vector<ServedModel::Assignment> ServedModel::assignDevices() const {
  for (const Config::Group &group : config.groups)
    for (int gpu : group.gpus)
      if (std::ranges::none_of(site.devices, [&](const Device &device) {
            return takes({.takesCpus = false, .gpus = {gpu}}, device);
          }))
        say("warning: {}: ignoring GPU {} in instance_group, which is not among the server's "
            "devices",
            name, gpu);

  std::vector<Assignment> assigned;
  for (const Device &device : site.devices) {
    int count = 0;
    for (const Config::Group &group : config.groups)
      count += takes(group, device) ? group.count : 0;
    if (count > 0)
      assigned.emplace_back(&device, count);
  }
  if (assigned.empty()) {
    say("warning: {}: ignoring instance_group, which takes none of the server's devices", name);
    for (const Device &device : site.devices)
      assigned.emplace_back(&device, 1);
  }
  std::vector<Scheduler::DeviceStatus> states = site.scheduler.getDevices();
  std::erase_if(assigned, [&](const Assignment &one) {
    return states[one.first - site.devices.data()].hasFailed;
  });
  if (assigned.empty())
    fail("every device of the model has failed");
  return assigned;
}

fs::path ServedModel::findBundle(const fs::path &folder) {
  std::vector<std::string> names = {"model.weft", "model.onnx", "model.onnxtxt"};
  if (!config.fileName.empty())
    names = {config.fileName};
  auto found =
      std::ranges::find_if(names, [&](const std::string &one) { return exists(folder / one); });
  if (found == names.end())
    fail("{} has no {}; default_model_filename in config.pbtxt can name another", folder.string(),
         join(names, " or "));
  // Triton's layout for a model of several files.
  file = is_directory(folder / *found) ? folder / *found / "model.onnx" : folder / *found;
  if (file.extension() == ".weft") {
    if (!config.compileFlags.empty())
      say("warning: {}: ignoring weft_compile, since {} is already compiled", name, *found);
    return file;
  }
  std::vector<const Device *> devices(assignments.size());
  std::ranges::transform(assignments, devices.begin(), &Assignment::first);
  Compiled compiled = compileOnnx(folder, file, config, devices, site.compiler);
  sources = std::move(compiled.sources);
  return compiled.bundle;
}

Layout ServedModel::layOut() {
  const weft_bundle_info &info = bundle.get().info();
  for (const weft_port_info *input : std::span(info.inputs, info.input_count))
    config.noteRank(input->name, input->shape.rank);
  return {info, config.maxBatch};
}

/// A name is a weaker promise than a max_batch_size, so only that outweighs the evidence.
void ServedModel::checkIndependence() const {
  if (layout.maxBatch == 0)
    return;
  auto isEmulated = [](const LoadedModel &one) {
    return one.device.kind == Device::Kind::Emulator;
  };
  const LoadedModel &quickest = *std::ranges::min_element(loaded, {}, isEmulated);
  std::optional<bool> mixes = mixesRows(layout, *quickest.createRunner(site.threads));
  if (!mixes.value_or(!config.maxBatch))
    return;
  say("warning: {}: {}, so {}", name,
      mixes ? "a row's outputs depend on its place or its neighbours in a batch, as under dynamic "
              "quantisation or a mean over the batch"
            : "trial inputs do not show its rows to be independent, and config.pbtxt has no "
              "max_batch_size",
      config.maxBatch ? "with max_batch_size above 0, requests change each other's answers"
                      : "requests are not batched");
  if (!config.maxBatch)
    throw MustNotBatch();
}

void ServedModel::describePorts() {
  inputs = layout.inputs;
  outputs = layout.outputs;
  auto reshape = [&](std::vector<Layout::Port> &ports, const std::vector<Config::Port> &declared) {
    for (Layout::Port &port : ports) {
      // A `reshape` may fix a size that the bundle leaves open.
      auto given = std::ranges::find(declared, port.name, &Config::Port::name);
      if (given != declared.end() && given->clientDims &&
          given->dims->size() + layout.getFirstRowAxis() == port.shape.size())
        for (size_t axis = layout.getFirstRowAxis(); int64_t size : *given->dims) {
          port.shape[axis] = port.shape[axis] < 0 ? size : port.shape[axis];
          ++axis;
        }
      reshapeForClient(declared, layout.getFirstRowAxis(), port.name, port.shape);
    }
  };
  reshape(inputs, config.inputs);
  reshape(outputs, config.outputs);
}

void ServedModel::warnOfDifferences() const {
  auto compare = [&](std::string_view side, const Config::Port &declared, const auto &ports) {
    auto port = std::ranges::find(ports, declared.name, &Layout::Port::name);
    if (port == ports.end())
      return say("warning: {}: ignoring the {} '{}' of config.pbtxt, which the model lacks", name,
                 side, declared.name);
    std::span dims = std::span(port->shape).subspan(layout.getFirstRowAxis());
    auto agree = [](int64_t one, int64_t other) { return one == other || one < 0 || other < 0; };
    if ((declared.dims && !std::ranges::equal(*declared.dims, dims, agree)) ||
        (!declared.datatype.empty() && declared.datatype != getDatatype(port->type)))
      say("warning: {}: ignoring {} {} for the {} '{}'; the model has {} {}", name,
          declared.datatype, formatShape(declared.dims.value_or(Extents())), side, declared.name,
          getDatatype(port->type), formatShape(dims));
  };
  for (const Config::Port &input : config.inputs)
    compare("input", input, layout.inputs);
  for (const Config::Port &output : config.outputs)
    compare("output", output, layout.outputs);

  if (config.maxBatch > layout.maxBatch)
    say("warning: {}: ignoring max_batch_size {}; the bundle's largest batch is {}", name,
        *config.maxBatch, layout.maxBatch);
  if (!config.maxBatch && layout.maxBatch == 0 && layout.buckets.size() > 1)
    say("note: {}: requests are not batched; if the rows of the first axis are independent, say so "
        "with max_batch_size in config.pbtxt",
        name);
}

/// Drops the assignments to devices that the bundle has no code for, unless that is all of them.
void ServedModel::loadOnDevices() {
  std::vector<std::string> reasons;
  std::erase_if(assignments, [&](const Assignment &assignment) {
    try {
      loaded.emplace_back(bundle.get(), layout, *assignment.first);
      return false;
    } catch (const Failure &failure) {
      if (failure.cause != Cause::NotFound)
        throw;
      reasons.push_back(std::format("not on {}: {}", assignment.first->name, failure.what()));
      return true;
    }
  });
  if (assignments.empty())
    fail("{}", join(reasons, "; "));
  for (const std::string &reason : reasons)
    say("warning: {}: {}", name, reason);
}

std::vector<Deployment::Placement> ServedModel::createRunners() const {
  size_t onCpu = 0;
  for (auto [device, count] : assignments)
    onCpu += device->kind == Device::Kind::Cpu ? count : 0;
  std::vector<Deployment::Placement> placements;
  for (const LoadedModel &model : loaded) {
    auto [device, count] = assignments[placements.size()];
    size_t threads = site.threads ? site.threads : device->info.multiprocessors;
    threads = std::max<size_t>(threads / std::max<size_t>(onCpu, 1), 1);
    placements.push_back({static_cast<size_t>(device - site.devices.data()), count});
    for (int runner = 0; runner < count + model.overlapsCopies(); ++runner)
      placements.back().runners.push_back(model.createRunner(threads));
  }
  return placements;
}

} // namespace weft::serving

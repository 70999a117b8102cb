#include "lib/Serving/Protocol/Service.h"

#include "lib/Serving/Support/Text.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace weft::serving {

const std::optional<Failure> &
Inference::conclude(const std::function<void(const ServedModel &)> &encode) {
  request.inputs.clear();
  double startMs = getNowMs();
  try {
    if (!request.failure) {
      model->present(request);
      encode(*model);
    }
  } catch (const std::exception &error) {
    request.failure = Failure::from(error);
  }
  request.spentMs[kEncode] = getNowMs() - startMs;
  request.outputs.clear();
  if (model)
    model->getStatistics().record(request);
  model.reset();
  return request.failure;
}

size_t Inference::countOutputBytes() const {
  constexpr size_t kBytesOfANumber = 12;
  size_t bytes = 0;
  if (!request.failure)
    for (const Output &output : request.outputs)
      bytes += countBytes(WEFT_TYPE_U8, output.shape) *
               (output.isBinary ? weft_type_bytes(output.type) : kBytesOfANumber);
  return bytes;
}

Service::Service(Repository &repository, const Site &site, MemoryBudget &budget, bool allowsControl)
    : repository(repository), site(site), budget(budget), allowsControl(allowsControl),
      controller(std::make_unique<boost::asio::thread_pool>(1)) {}

Service::~Service() = default;

void Service::infer(std::string_view name, std::string_view version,
                    const std::function<void(Request &)> &decode, const Inference::Callback &done) {
  auto inference = std::make_shared<Inference>(budget);
  Request &request = inference->request;
  double startMs = getNowMs();
  try {
    ServedModel &model = *(inference->model = repository.find(name, version));
    decode(request);
    model.admit(request);
    size_t bytes = request.id.size() + inference->countOutputBytes();
    for (const Tensor &input : request.inputs)
      bytes += input.bytes.size();
    inference->memory.ask(bytes);
    request.spentMs[kDecode] = getNowMs() - startMs;
    // The request owns itself until it is done. The lease here lasts until `submit` returns.
    request.onDone = [inference, done] { done(inference); };
    Repository::Lease(inference->model)->submit(request);
  } catch (const std::exception &error) {
    request.spentMs[kDecode] = getNowMs() - startMs;
    request.onDone = nullptr;
    request.failure = Failure::from(error);
    // A model that is still to load is not missing, and another replica may have it.
    if (request.failure->cause == Cause::NotFound && !hasScanned)
      request.failure = Failure(Cause::Unavailable, "the server is still loading its models");
    done(inference);
  }
}

bool Service::isLive() const {
  return std::ranges::all_of(repository.list(), [](const Repository::Lease &model) {
    return model->getStatus().healthyDevices > 0;
  });
}

bool Service::isReady() const { return hasScanned && !isDraining && isLive(); }

bool Service::isReady(std::string_view name, std::string_view version) const {
  try {
    return repository.find(name, version)->getStatus().healthyDevices > 0 && !isDraining;
  } catch (const Failure &) {
    return false;
  }
}

void Service::runInTurn(std::function<void()> task) {
  ++unfinishedTasks;
  boost::asio::post(*controller, std::move(task));
}

void Service::control(Action action, std::string name, std::span<const std::string> parameters,
                      ControlCallback done) {
  if (!allowsControl)
    return done(Failure(Cause::Forbidden, "loading and unloading over the network are off; start "
                                          "weft-serve with --allow-model-control"));
  if (action == Action::Load && !parameters.empty())
    return done(Failure(Cause::Invalid,
                        std::format("the parameter '{:.200}' is not supported; a model and its "
                                    "configuration come only from the repository",
                                    parameters[0])));
  runInTurn([this, action, name = std::move(name), done = std::move(done)] {
    std::optional<Failure> failure;
    try {
      action == Action::Load ? repository.load(name) : repository.unload(name);
    } catch (const std::exception &error) {
      failure = Failure::from(error);
      if (failure->cause != Cause::NotFound)
        say("error: {}", error.what());
    }
    --unfinishedTasks;
    done(failure);
  });
}

void Service::scan(std::function<bool(size_t)> done) {
  runInTurn([this, done = std::move(done)] {
    size_t failures = 1;
    try {
      failures = repository.scan();
    } catch (const std::exception &error) {
      say("error: {}", error.what());
    }
    --unfinishedTasks;
    if (done(failures) && !hasScanned.exchange(true))
      say("ready");
  });
}

void Service::beginDraining() {
  isDraining = true;
  repository.hurry();
}

bool Service::close() {
  if (unfinishedTasks > 0)
    return false;
  controller->join();
  repository.unloadAll();
  return true;
}

} // namespace weft::serving

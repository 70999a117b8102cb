#include "lib/Serving/Protocol/GrpcServer.h"

#include "lib/Serving/Protocol/Descriptions.h"
#include "lib/Serving/Protocol/GrpcCodec.h"
#include "lib/Serving/Protocol/Inference.grpc.pb.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <set>

namespace weft::serving {
namespace {

using namespace inference;
using Call = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

grpc::Status toStatus(const std::optional<Failure> &failure) {
  if (!failure)
    return grpc::Status::OK;
  auto getCode = [&] {
    // clang-format off
    switch (failure->cause) {
    case Cause::Invalid:     return grpc::INVALID_ARGUMENT;
    case Cause::Forbidden:   return grpc::PERMISSION_DENIED;
    case Cause::NotFound:    return grpc::NOT_FOUND;
    case Cause::TooLarge:    return grpc::RESOURCE_EXHAUSTED;
    case Cause::Internal:    return grpc::INTERNAL;
    case Cause::Unavailable: return grpc::UNAVAILABLE;
    case Cause::TimedOut:    return grpc::DEADLINE_EXCEEDED;
    }
    // clang-format on
  };
  // It travels in a header, and clients refuse long ones.
  constexpr size_t kLongestMessage = 2000;
  return {getCode(), std::string(failure->what()).substr(0, kLongestMessage)};
}

void infer(Service &service, const Call &call, const InferRequest &message,
           const Inference::Callback &done) {
  auto decode = [&](Request &request) {
    // No one would read an answer after the call's own deadline.
    if (call.deadline() != std::chrono::system_clock::time_point::max())
      request.timeoutMs = Milliseconds(call.deadline() - std::chrono::system_clock::now()).count();
    decodeGrpc(message, request);
  };
  service.infer(message.model_name(), message.model_version(), decode, done);
}

const std::optional<Failure> &conclude(Inference &inference, InferReply &reply) {
  return inference.conclude([&](const ServedModel &model) {
    encodeGrpc(inference.request, model.name, model.version, reply);
  });
}

/// Keeps the request's share of memory until the reply has been sent.
class UnaryInference final : public Reactor {
public:
  UnaryInference(Service &service, const Call &call, const InferRequest &message,
                 InferReply &reply) {
    infer(service, call, message, [this, &reply](const std::shared_ptr<Inference> &inference) {
      kept = inference;
      Finish(toStatus(conclude(*inference, reply)));
    });
  }

  void OnDone() override { delete this; }

private:
  std::shared_ptr<Inference> kept;
};

/// Replies leave as they become ready, and carry their request's id. A failure is a reply too.
class Stream final : public grpc::ServerBidiReactor<InferRequest, StreamReply> {
public:
  /// The streams that are open.
  struct Registry {
    std::mutex mutex;
    std::set<std::shared_ptr<Stream>> streams;
    bool isDraining = false;
  };

  static Stream *open(Service &service, const Call &call, Registry &registry) {
    auto stream = std::make_shared<Stream>(service, call, registry);
    stream->self = stream;
    std::unique_lock lock(registry.mutex);
    registry.streams.insert(stream);
    bool isDraining = registry.isDraining;
    lock.unlock();
    stream->update([&] { stream->isDraining |= isDraining; });
    return stream.get();
  }

  Stream(Service &service, const Call &call, Registry &registry)
      : service(service), call(call), registry(registry) {}

  void drain() {
    update([&] { isDraining = true; });
  }

private:
  /// A client that sends without reading is made to wait.
  static constexpr size_t kMostUnanswered = 1024;

  struct Answer {
    StreamReply reply;
    std::shared_ptr<Inference> inference;
  };

  void OnReadDone(bool ok) override {
    bool isTaken = false;
    update([&] {
      isTaken = ok && !isFinished;
      unanswered += isTaken;
      hasEnded = !isTaken;
    });
    if (!isTaken)
      return;
    infer(service, call, incoming, [stream = self.lock()](const auto &inference) {
      Answer answer{.inference = inference};
      InferReply &reply = *answer.reply.mutable_infer_response();
      reply.set_id(inference->request.id);
      if (const std::optional<Failure> &failure = conclude(*inference, reply))
        answer.reply.set_error_message(failure->what());
      stream->update([&] { stream->outgoing.push_back(std::move(answer)); });
    });
    update([&] { isReading = false; });
  }

  void OnWriteDone(bool ok) override {
    update([&] {
      outgoing.pop_front();
      --unanswered;
      isWriting = false;
      isBroken |= !ok;
    });
  }

  void OnDone() override {
    std::shared_ptr<Stream> last = self.lock();
    std::scoped_lock lock(registry.mutex);
    registry.streams.erase(last);
  }

  /// Makes a change, and then starts whatever has become possible.
  void update(const auto &change) {
    std::unique_lock lock(mutex);
    change();
    if (isBroken && !isWriting)
      unanswered -= std::exchange(outgoing, {}).size();
    bool takesMore = !hasEnded && !isBroken && !isDraining;
    bool reads = takesMore && !isReading && unanswered < kMostUnanswered;
    const StreamReply *written = !isWriting && !outgoing.empty() ? &outgoing[0].reply : nullptr;
    bool finishes = !takesMore && unanswered == 0 && !std::exchange(isFinished, true);
    isReading |= reads;
    isWriting |= written != nullptr;
    // Under the lock, so that nothing starts after the finish. gRPC runs no reaction from here.
    if (reads)
      StartRead(&incoming);
    if (written)
      StartWrite(written);
    if (finishes)
      Finish(hasEnded && !isDraining ? grpc::Status::OK
                                     : grpc::Status(grpc::UNAVAILABLE, "the server is stopping"));
  }

  Service &service;
  const Call &call;
  Registry &registry;
  std::weak_ptr<Stream> self;
  InferRequest incoming;

  std::mutex mutex;
  std::deque<Answer> outgoing;
  size_t unanswered = 0;
  bool isReading = false, isWriting = false;
  bool hasEnded = false, isBroken = false, isDraining = false, isFinished = false;
};

} // namespace

class GrpcServer::Impl final : public GRPCInferenceService::CallbackService {
public:
  Impl(const Listener &listener, size_t memoryBytes, serving::Service &service)
      : service(service), repository(service.repository) {
    bool isIpv6 = listener.host.find(':') != std::string::npos;
    host = isIpv6 ? "[" + listener.host + "]" : listener.host;
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(std::format("{}:{}", host, listener.port),
                             grpc::InsecureServerCredentials(), &port);
    // Or a second server would quietly share the port.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(static_cast<int>(listener.mostRequestBytes));
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(memoryBytes));
    builder.RegisterService(this);
    server = builder.BuildAndStart();
    if (!server)
      fail("cannot listen on {} port {} for gRPC; is it in use?", listener.host, listener.port);
    updateHealth();
  }

  void updateHealth() { server->GetHealthCheckService()->SetServingStatus(service.isReady()); }

  void drain() {
    std::unique_lock lock(streams.mutex);
    streams.isDraining = true;
    std::set<std::shared_ptr<Stream>> open = streams.streams;
    lock.unlock();
    for (const std::shared_ptr<Stream> &stream : open)
      stream->drain();
    server->Shutdown();
  }

  std::string host;
  int port = 0;

private:
  static Reactor *answer(Call *call, const auto &fill) {
    std::optional<Failure> failure;
    try {
      fill();
    } catch (const std::exception &error) {
      failure = Failure::from(error);
    }
    Reactor *reactor = call->DefaultReactor();
    reactor->Finish(toStatus(failure));
    return reactor;
  }

  Reactor *control(Call *call, serving::Service::Action action, const ControlRequest &request) {
    std::vector<std::string> parameters;
    for (const auto &parameter : request.parameters())
      parameters.push_back(parameter.first);
    Reactor *reactor = call->DefaultReactor();
    service.control(action, request.model_name(), parameters,
                    [reactor](const auto &failure) { reactor->Finish(toStatus(failure)); });
    return reactor;
  }

  Reactor *ServerLive(Call *call, const Nothing *, Liveness *reply) override {
    return answer(call, [&] { reply->set_live(service.isLive()); });
  }
  Reactor *ServerReady(Call *call, const Nothing *, Readiness *reply) override {
    return answer(call, [&] { reply->set_ready(service.isReady()); });
  }
  Reactor *ServerMetadata(Call *call, const Nothing *, ServerDescription *reply) override {
    return answer(call, [&] { *reply = describeServer(); });
  }

  Reactor *ModelReady(Call *call, const ModelReference *model, Readiness *reply) override {
    return answer(call,
                  [&] { reply->set_ready(service.isReady(model->name(), model->version())); });
  }
  Reactor *ModelMetadata(Call *call, const ModelReference *model,
                         ModelDescription *reply) override {
    return answer(call,
                  [&] { *reply = describeModel(repository, model->name(), model->version()); });
  }
  Reactor *ModelConfig(Call *call, const ModelReference *model, ConfigReply *reply) override {
    return answer(
        call, [&] { *reply = describeConfig(*repository.find(model->name(), model->version())); });
  }
  Reactor *ModelStatistics(Call *call, const ModelReference *model,
                           StatisticsReply *reply) override {
    return answer(
        call, [&] { *reply = describeStatistics(repository, model->name(), model->version()); });
  }

  Reactor *ModelInfer(Call *call, const InferRequest *request, InferReply *reply) override {
    return new UnaryInference(service, *call, *request, *reply);
  }
  grpc::ServerBidiReactor<InferRequest, StreamReply> *ModelStreamInfer(Call *call) override {
    return Stream::open(service, *call, streams);
  }

  Reactor *RepositoryIndex(Call *call, const IndexRequest *request, IndexReply *reply) override {
    return answer(call, [&] { *reply = describeIndex(repository, request->ready()); });
  }
  Reactor *RepositoryModelLoad(Call *call, const ControlRequest *request, Nothing *) override {
    return control(call, serving::Service::Action::Load, *request);
  }
  Reactor *RepositoryModelUnload(Call *call, const ControlRequest *request, Nothing *) override {
    return control(call, serving::Service::Action::Unload, *request);
  }

  serving::Service &service;
  const Repository &repository;
  Stream::Registry streams;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(const Listener &listener, size_t memoryBytes, Service &service)
    : impl(std::make_unique<Impl>(listener, memoryBytes, service)) {}

GrpcServer::~GrpcServer() = default;

std::string GrpcServer::getAddress() const { return std::format("{}:{}", impl->host, impl->port); }

void GrpcServer::updateHealth() { impl->updateHealth(); }

void GrpcServer::drain() { impl->drain(); }

} // namespace weft::serving

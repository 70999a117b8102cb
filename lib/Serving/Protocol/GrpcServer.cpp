#include "lib/Serving/Protocol/GrpcServer.h"

#include "lib/Serving/Protocol/Descriptions.h"
#include "lib/Serving/Protocol/GrpcCodec.h"
#include "lib/Serving/Protocol/Inference.grpc.pb.h"

#include <grpc/grpc.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <future>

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

/// The calls for inference that are under way.
class Calls {
public:
  class Entry {
  public:
    /// A stream gives a function that makes it read no more.
    Entry(Calls &calls, Call &call, std::function<void()> drain = {})
        : calls(calls), call(call), drain(std::move(drain)) {
      std::scoped_lock lock(calls.mutex);
      position = calls.entries.insert(calls.entries.end(), this);
    }
    Entry(const Entry &) = delete;
    Entry &operator=(const Entry &) = delete;
    ~Entry() {
      std::scoped_lock lock(calls.mutex);
      calls.entries.erase(position);
    }

    std::atomic<double> sendingSinceMs = kNever;

  private:
    friend class Calls;
    Calls &calls;
    Call &call;
    std::function<void()> drain;
    std::list<Entry *>::iterator position;
  };

  /// Returns how many there are.
  size_t sweep(double transferTimeoutMs, bool isDraining) {
    std::scoped_lock lock(mutex);
    for (double nowMs = getNowMs(); Entry *entry : entries) {
      if (nowMs > entry->sendingSinceMs + transferTimeoutMs)
        entry->call.TryCancel();
      if (isDraining && entry->drain)
        entry->drain();
    }
    return entries.size();
  }

private:
  std::mutex mutex;
  std::list<Entry *> entries;
};

/// Keeps the request's share of memory until the reply has been sent.
class UnaryInference final : public Reactor {
public:
  UnaryInference(Service &service, Calls &calls, Call &call, const InferRequest &message,
                 InferReply &reply)
      : entry(calls, call) {
    infer(service, call, message, [this, &call, &reply](const auto &inference) {
      kept = inference;
      grpc::Status status = toStatus(conclude(*inference, reply));
      // A lost connection has the same status as a refusal.
      if (!status.ok())
        call.AddTrailingMetadata("weft-answered", "1");
      entry.sendingSinceMs = getNowMs();
      Finish(status);
    });
  }

  void OnDone() override { delete this; }

private:
  std::shared_ptr<Inference> kept;
  Calls::Entry entry;
};

/// Replies leave as they become ready, and carry their request's id. A failure is a reply too.
class Stream final : public grpc::ServerBidiReactor<InferRequest, StreamReply> {
public:
  static Stream *open(Service &service, Calls &calls, Call &call) {
    auto stream = std::make_shared<Stream>(service, call);
    stream->self = stream;
    stream->update([] {});
    stream->entry.emplace(calls, call, [raw = stream.get()] { raw->drain(); });
    return stream.get();
  }

  Stream(Service &service, const Call &call) : service(service), call(call) {}

private:
  void drain() {
    update([&] { isDraining = true; });
  }

  /// A client that sends without reading is made to wait.
  static constexpr size_t kMostUnanswered = 1024, kMostOutgoingBytes = 8 << 20;

  struct Answer {
    StreamReply reply;
    std::shared_ptr<Inference> inference;
    size_t bytes = 0;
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
    infer(service, call, incoming, [stream = self](const auto &inference) {
      Answer answer{.inference = inference};
      InferReply &reply = *answer.reply.mutable_infer_response();
      reply.set_id(inference->request.id);
      if (const std::optional<Failure> &failure = conclude(*inference, reply))
        answer.reply.set_error_message(failure->what());
      (*reply.mutable_parameters())["triton_final_response"].set_bool_param(true);
      answer.bytes = answer.reply.ByteSizeLong();
      stream->update([&] {
        stream->outgoingBytes += answer.bytes;
        stream->outgoing.push_back(std::move(answer));
      });
    });
    update([&] { isReading = false; });
  }

  void OnWriteDone(bool ok) override {
    update([&] {
      entry->sendingSinceMs = kNever;
      outgoingBytes -= outgoing.front().bytes;
      outgoing.pop_front();
      --unanswered;
      isWriting = false;
      isBroken |= !ok;
    });
  }

  void OnDone() override {
    entry.reset();
    // A worker may still be leaving `update`.
    std::shared_ptr<Stream> last = std::move(self);
  }

  /// Makes a change, and then starts whatever has become possible.
  void update(const auto &change) {
    std::unique_lock lock(mutex);
    change();
    if (isBroken && !isWriting)
      unanswered -= std::exchange(outgoing, {}).size();
    bool takesMore = !hasEnded && !isBroken && !isDraining;
    bool reads = takesMore && !isReading && unanswered < kMostUnanswered &&
                 outgoingBytes < kMostOutgoingBytes;
    const StreamReply *written = !isWriting && !outgoing.empty() ? &outgoing[0].reply : nullptr;
    bool finishes = !takesMore && unanswered == 0 && !std::exchange(isFinished, true);
    isReading |= reads;
    isWriting |= written != nullptr;
    // Under the lock, so that nothing starts after the finish. gRPC runs no reaction from here.
    if (reads)
      StartRead(&incoming);
    if (written) {
      entry->sendingSinceMs = getNowMs();
      StartWrite(written);
    }
    if (finishes)
      Finish(hasEnded && !isDraining ? grpc::Status::OK
                                     : grpc::Status(grpc::UNAVAILABLE, "the server is stopping"));
  }

  Service &service;
  const Call &call;
  std::optional<Calls::Entry> entry;
  std::shared_ptr<Stream> self;
  InferRequest incoming;

  std::mutex mutex;
  std::deque<Answer> outgoing;
  size_t unanswered = 0, outgoingBytes = 0;
  bool isReading = false, isWriting = false;
  bool hasEnded = false, isBroken = false, isDraining = false, isFinished = false;
};

} // namespace

class GrpcServer::Impl final : public GRPCInferenceService::CallbackService {
public:
  Impl(const Listener &listener, size_t memoryBytes, serving::Service &service)
      : service(service), repository(service.repository),
        transferTimeoutMs(listener.transferTimeoutMs) {
    bool isIpv6 = listener.host.find(':') != std::string::npos;
    host = isIpv6 ? "[" + listener.host + "]" : listener.host;
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(std::format("{}:{}", host, listener.port),
                             grpc::InsecureServerCredentials(), &port);
    // Or a second server would quietly share the port.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Cancelling frees nothing while a write is stuck in the socket, so such a peer is cut off.
    int patienceMs = static_cast<int>(std::max(transferTimeoutMs, 1000.0));
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, patienceMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, patienceMs);
    builder.SetMaxReceiveMessageSize(static_cast<int>(listener.mostRequestBytes));
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(memoryBytes));
    builder.RegisterService(this);
    server = builder.BuildAndStart();
    if (!server)
      fail("cannot listen on {} port {} for gRPC; is it in use?", listener.host, listener.port);
    sweep();
  }

  void sweep() {
    if (bool isReady = service.isReady(); std::exchange(wasReady, isReady) != isReady)
      server->GetHealthCheckService()->SetServingStatus(isReady);
    calls.sweep(transferTimeoutMs, /*isDraining=*/false);
  }

  /// What is left once the inferences are over gets a moment, and is then cancelled, since a watch
  /// on the server's health would never end.
  void drain() {
    constexpr double kGraceMs = 500;
    std::future<void> stopped = std::async(std::launch::async, [this] { server->Shutdown(); });
    double busyMs = getNowMs();
    do {
      if (calls.sweep(transferTimeoutMs, /*isDraining=*/true) > 0)
        busyMs = getNowMs();
      else if (getNowMs() > busyMs + kGraceMs)
        grpc_server_cancel_all_calls(server->c_server());
    } while (stopped.wait_for(toDuration(20)) != std::future_status::ready);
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
    return new UnaryInference(service, calls, *call, *request, *reply);
  }
  grpc::ServerBidiReactor<InferRequest, StreamReply> *ModelStreamInfer(Call *call) override {
    return Stream::open(service, calls, *call);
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
  double transferTimeoutMs;
  /// As gRPC has it at first.
  bool wasReady = true;
  Calls calls;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(const Listener &listener, size_t memoryBytes, Service &service)
    : impl(std::make_unique<Impl>(listener, memoryBytes, service)) {}

GrpcServer::~GrpcServer() = default;

std::string GrpcServer::getAddress() const { return std::format("{}:{}", impl->host, impl->port); }

void GrpcServer::sweep() { impl->sweep(); }

void GrpcServer::drain() { impl->drain(); }

} // namespace weft::serving

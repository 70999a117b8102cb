#include "lib/Serving/Load/Client.h"
#include "lib/Serving/Protocol/Inference.grpc.pb.h"
#include "lib/Serving/Support/Clock.h"
#include "lib/Serving/Support/Failure.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <grpcpp/create_channel.h>

#include <list>

namespace weft::serving {
namespace {

using Stub = inference::GRPCInferenceService::Stub;

class GrpcClient final : public Client {
public:
  GrpcClient(boost::asio::io_context &context, std::string given, const std::string &model)
      : context(context), address(std::move(given)) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    // A proxy or a retry would be measured as if it were the server.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    stub = inference::GRPCInferenceService::NewStub(
        grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
    request.set_model_name(model);
  }

  inference::ModelDescription describeModel() override { return ask(&Stub::ModelMetadata); }
  inference::StatisticsReply readStatistics() override { return ask(&Stub::ModelStatistics); }

  void setInputs(const std::vector<Tensor> &inputs) override {
    for (const Tensor &input : inputs) {
      inference::InferTensor &tensor = *request.add_inputs();
      tensor.set_name(input.name);
      tensor.set_datatype(getDatatype(input.type));
      tensor.mutable_shape()->Assign(input.shape.begin(), input.shape.end());
      request.add_raw_input_contents(input.bytes);
    }
  }

  void send(Callback done) override {
    auto call = calls.emplace(calls.end());
    stub->async()->ModelInfer(&call->context, &request, &call->reply,
                              [this, call, done = std::move(done)](const grpc::Status &status) {
                                boost::asio::post(
                                    context, [this, call, done, outcome = judge(*call, status)] {
                                      calls.erase(call);
                                      done(outcome);
                                    });
                              });
  }

  void abandon() override {
    for (Call &call : calls)
      call.context.TryCancel();
  }

private:
  struct Call {
    grpc::ClientContext context;
    inference::InferReply reply;
  };

  static Outcome judge(const Call &call, const grpc::Status &status) {
    grpc::StatusCode code = status.error_code();
    // A lost connection is UNAVAILABLE too.
    bool isRefusal = (code == grpc::UNAVAILABLE || code == grpc::DEADLINE_EXCEEDED) &&
                     call.context.GetServerTrailingMetadata().contains("weft-answered");
    return {status.ok() ? Outcome::Kind::Succeeded
            : isRefusal ? Outcome::Kind::Refused
                        : Outcome::Kind::Failed,
            getNowMs(), status.error_message()};
  }

  template <typename Reply>
  Reply ask(grpc::Status (Stub::*method)(grpc::ClientContext *, const inference::ModelReference &,
                                         Reply *)) {
    grpc::ClientContext call;
    call.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(30));
    inference::ModelReference model;
    model.set_name(request.model_name());
    Reply reply;
    if (grpc::Status status = (*stub.*method)(&call, model, &reply); !status.ok())
      fail("cannot ask {} about '{}' over gRPC: {}", address, model.name(), status.error_message());
    return reply;
  }

  boost::asio::io_context &context;
  std::string address;
  std::unique_ptr<Stub> stub;
  inference::InferRequest request;
  std::list<Call> calls;
};

} // namespace

std::unique_ptr<Client> connectGrpc(boost::asio::io_context &context, const std::string &address,
                                    const std::string &model) {
  return std::make_unique<GrpcClient>(context, address, model);
}

} // namespace weft::serving

// One model on a server of the Open Inference Protocol.
#pragma once

#include "lib/Serving/Engine/Tensor.h"
#include "lib/Serving/Protocol/Inference.pb.h"

#include <functional>

namespace boost::asio {
class io_context;
}

namespace weft::serving {

struct Outcome {
  /// A refusal is the server's word that it has no room or time.
  enum class Kind { Succeeded, Refused, Failed };

  Kind kind;
  double endMs;
  std::string message;
};

class Client {
public:
  /// It runs on the thread that runs the client's `io_context`.
  using Callback = std::function<void(const Outcome &)>;

  virtual ~Client() = default;

  // These wait for their answers.
  virtual inference::ModelDescription describeModel() = 0;
  virtual inference::StatisticsReply readStatistics() = 0;

  /// What every request then holds.
  virtual void setInputs(const std::vector<Tensor> &inputs) = 0;
  virtual void send(Callback done) = 0;
  /// Makes every request that is still open fail soon.
  virtual void abandon() = 0;
};

/// `address` is HOST:PORT. Requests beyond `mostConnections` wait for one.
std::unique_ptr<Client> connectHttp(boost::asio::io_context &context, const std::string &address,
                                    const std::string &model, size_t mostConnections);
std::unique_ptr<Client> connectGrpc(boost::asio::io_context &context, const std::string &address,
                                    const std::string &model);

/// The body of a GET that succeeds.
std::string fetchHttp(const std::string &address, const std::string &path);

} // namespace weft::serving

#include "lib/Serving/Load/Client.h"
#include "lib/Serving/Support/Clock.h"
#include "lib/Serving/Support/Failure.h"

#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <google/protobuf/util/json_util.h>
#include <nlohmann/json.hpp>

#include <deque>
#include <list>
#include <poll.h>

namespace weft::serving {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

/// The first of the host's addresses that takes the connection.
tcp::endpoint connect(tcp::socket &socket, const std::string &address) {
  size_t colon = address.rfind(':');
  if (colon == std::string::npos || address.find('/') != std::string::npos)
    fail("the address '{}' is not HOST:PORT", address);
  std::string host = address.substr(0, colon);
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  try {
    return asio::connect(
        socket, tcp::resolver(socket.get_executor()).resolve(host, address.substr(colon + 1)));
  } catch (const boost::system::system_error &error) {
    fail("cannot connect to {}: {}", address, error.code().message());
  }
}

class HttpClient final : public Client {
public:
  HttpClient(asio::io_context &context, std::string given, const std::string &model,
             size_t mostConnections)
      : context(context), address(std::move(given)), mostConnections(mostConnections) {
    tcp::socket probe(context);
    endpoint = connect(probe, address);
    for (unsigned char c : model)
      path += std::isalnum(c) ? std::string(1, c) : std::format("%{:02X}", c);
  }

  inference::ModelDescription describeModel() override {
    return fetch<inference::ModelDescription>(path);
  }
  inference::StatisticsReply readStatistics() override {
    return fetch<inference::StatisticsReply>(path + "/stats");
  }

  void setInputs(const std::vector<Tensor> &inputs) override {
    nlohmann::json header = {{"inputs", nlohmann::json::array()},
                             {"parameters", {{"binary_data_output", true}}}};
    std::string binary;
    for (const Tensor &input : inputs) {
      header["inputs"].push_back({{"name", input.name},
                                  {"datatype", getDatatype(input.type)},
                                  {"shape", input.shape},
                                  {"parameters", {{"binary_data_size", input.bytes.size()}}}});
      binary += input.bytes;
    }
    std::string json = header.dump();
    request = std::format("POST {}/infer HTTP/1.1\r\nHost: {}\r\nContent-Length: {}\r\n"
                          "Inference-Header-Content-Length: {}\r\n\r\n{}{}",
                          path, address, json.size() + binary.size(), json.size(), json, binary);
  }

  void send(Callback done) override {
    backlog.push_back(std::move(done));
    startNext();
  }

  void abandon() override {
    for (const Callback &done : std::exchange(backlog, {}))
      done({Outcome::Kind::Failed, getNowMs(), "no connection came free"});
    for (Connection &connection : connections)
      if (connection.done)
        connection.socket.close();
  }

private:
  struct Connection {
    tcp::socket socket;
    boost::beast::flat_buffer buffer;
    std::optional<http::response_parser<http::string_body>> parser;
    Callback done;
    double usedMs = 0;
  };
  using Handle = std::list<Connection>::iterator;

  template <typename Message>
  Message fetch(const std::string &target) const {
    Message message;
    if (auto status = google::protobuf::util::JsonStringToMessage(
            fetchHttp(address, target), &message, {.ignore_unknown_fields = true});
        !status.ok())
      fail("{}{} does not follow the protocol: {}", address, target, status.message());
    return message;
  }

  /// The server may have closed a connection that lay idle.
  static bool isStale(Connection &connection) {
    constexpr double kFreshMs = 100;
    pollfd watched{connection.socket.native_handle(), POLLIN};
    return getNowMs() > connection.usedMs + kFreshMs && poll(&watched, 1, 0) != 0;
  }

  void startNext() {
    for (; !idle.empty() && isStale(*idle.back()); idle.pop_back())
      connections.erase(idle.back());
    if (backlog.empty() || (idle.empty() && connections.size() == mostConnections))
      return;
    Callback done = std::move(backlog.front());
    backlog.pop_front();
    if (!idle.empty()) {
      Handle connection = idle.back();
      idle.pop_back();
      connection->done = std::move(done);
      return write(connection);
    }
    auto added = connections.emplace(connections.end(), tcp::socket(context));
    added->done = std::move(done);
    added->buffer.reserve(16 << 10);
    added->socket.async_connect(endpoint, [this, added](ErrorCode error) {
      if (!error)
        error = added->socket.set_option(tcp::no_delay(true), error);
      error ? finish(added, error) : write(added);
    });
  }

  void write(Handle connection) {
    asio::async_write(connection->socket, asio::buffer(request),
                      [this, connection](ErrorCode error, size_t) {
                        error ? finish(connection, error) : read(connection);
                      });
  }

  void read(Handle connection) {
    connection->parser.emplace().body_limit(boost::none);
    http::async_read(connection->socket, connection->buffer, *connection->parser,
                     [this, connection](ErrorCode error, size_t) { finish(connection, error); });
  }

  void finish(Handle connection, ErrorCode error) {
    Outcome outcome{Outcome::Kind::Failed, getNowMs()};
    if (error) {
      outcome.message = error == asio::error::operation_aborted ? "no reply came" : error.message();
    } else if (unsigned status = connection->parser->get().result_int(); status == 200) {
      outcome.kind = Outcome::Kind::Succeeded;
    } else {
      if (status == 503 || status == 504)
        outcome.kind = Outcome::Kind::Refused;
      outcome.message = std::format("{} {}", status, connection->parser->get().body());
    }
    connection->usedMs = outcome.endMs;
    Callback done = std::exchange(connection->done, {});
    if (!error && connection->parser->keep_alive())
      idle.push_back(connection);
    else
      connections.erase(connection);
    startNext();
    done(outcome);
  }

  asio::io_context &context;
  std::string address, path = "/v2/models/", request;
  tcp::endpoint endpoint;
  size_t mostConnections;
  std::list<Connection> connections;
  std::vector<Handle> idle;
  std::deque<Callback> backlog;
};

} // namespace

std::string fetchHttp(const std::string &address, const std::string &path) {
  asio::io_context context;
  tcp::socket socket(context);
  connect(socket, address);
  boost::beast::flat_buffer buffer;
  http::response_parser<http::string_body> parser;
  ErrorCode error;
  std::string request = std::format("GET {} HTTP/1.1\r\nHost: {}\r\n\r\n", path, address);
  asio::write(socket, asio::buffer(request), error);
  if (!error) {
    error = asio::error::timed_out;
    http::async_read(socket, buffer, parser, [&](ErrorCode result, size_t) { error = result; });
    context.run_for(std::chrono::seconds(30));
  }
  if (error || parser.get().result() != http::status::ok)
    fail("cannot get {} from {} over HTTP: {}", path, address,
         error ? error.message() : parser.get().body());
  return parser.get().body();
}

std::unique_ptr<Client> connectHttp(asio::io_context &context, const std::string &address,
                                    const std::string &model, size_t mostConnections) {
  return std::make_unique<HttpClient>(context, address, model, mostConnections);
}

} // namespace weft::serving

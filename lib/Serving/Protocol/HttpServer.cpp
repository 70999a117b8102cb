#include "lib/Serving/Protocol/HttpServer.h"

#include "lib/Serving/Support/Clock.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <nlohmann/json.hpp>

#include <list>
#include <sstream>
#include <thread>

namespace weft::serving {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;
using Socket = tcp::socket::rebind_executor<asio::io_context::executor_type>::other;

constexpr std::string_view kJsonLength = "Inference-Header-Content-Length";
constexpr uint32_t kMostHeaderBytes = 32 << 10;
/// Decoding or encoding more would hold up a loop's other connections for over a millisecond.
constexpr size_t kHeavyBytes = 128 << 10;
constexpr double kSweepMs = 50;
/// Longer than a proxy keeps an idle connection, so that the proxy is the one to close it.
constexpr double kIdleMs = 120'000;
/// While draining, a request may already be on its way over a connection that seems idle.
constexpr double kDrainingIdleMs = 250;

/// What all the connections share.
struct Common {
  Listener listener;
  MemoryBudget &budget;
  HttpHandler handler;
  asio::thread_pool heavyWork;
  std::atomic<double> drainingSinceMs = kNever;
  std::atomic<size_t> open = 0;
};

/// It always has exactly one step under way, and so may end itself when that step does.
class Connection {
public:
  Connection(Common &common, Socket accepted)
      : common(common), socket(std::move(accepted)), memory(common.budget) {}

  void start(std::function<void()> onEnd) {
    end = std::move(onEnd);
    ErrorCode ignored;
    std::ignore = socket.set_option(tcp::no_delay(true), ignored);
    readRequest();
  }

  /// Cancels the step under way if it is overdue.
  void sweep(double nowMs) {
    if (state == State::Idle && (buffer.size() > 0 || parser->got_some()))
      enter(State::Reading);
    double idleSinceMs = std::max(sinceMs, common.drainingSinceMs.load());
    bool isAwaitingClient = state == State::Idle || state == State::Closing;
    double limitMs = state == State::Idle ? kIdleMs : common.listener.transferTimeoutMs;
    if (state != State::Handling && (nowMs > sinceMs + limitMs ||
                                     (isAwaitingClient && nowMs > idleSinceMs + kDrainingIdleMs))) {
      isOverdue = true;
      ErrorCode ignored;
      std::ignore = socket.cancel(ignored);
    }
  }

private:
  enum class State { Idle, Reading, Handling, Writing, Closing };

  void enter(State next) {
    state = next;
    sinceMs = getNowMs();
    isOverdue = false;
  }

  void close() { std::exchange(end, {})(); }

  void readRequest() {
    enter(State::Idle);
    parser.emplace();
    parser->eager(true);
    parser->header_limit(kMostHeaderBytes);
    parser->body_limit(common.listener.mostRequestBytes);
    readSome();
  }

  void readSome() {
    // Beast reads only as much at a time as the buffer has room for.
    buffer.reserve(state == State::Idle ? 4 << 10 : 64 << 10);
    http::async_read_some(socket, buffer, *parser, [this](ErrorCode error, size_t) {
      error ? failToRead(error) : onProgress();
    });
  }

  void onProgress() {
    try {
      memory.ask(parser->get().body().size());
    } catch (const Failure &failure) {
      return send(HttpResponse::refuse(failure));
    }
    if (parser->is_done())
      return handle();
    if (state == State::Idle)
      enter(State::Reading);
    if (isOverdue)
      return failToRead(asio::error::operation_aborted);
    if (parser->get().erase(http::field::expect) == 0)
      return readSome();
    head = "HTTP/1.1 100 Continue\r\n\r\n";
    asio::async_write(socket, asio::buffer(head),
                      [this](ErrorCode error, size_t) { error ? close() : readSome(); });
  }

  void failToRead(ErrorCode error) {
    const Listener &limits = common.listener;
    if (error == http::error::body_limit)
      send(HttpResponse::refuse(413, std::format("the request is over the {} bytes of "
                                                 "--max-request-size",
                                                 limits.mostRequestBytes)));
    else if (error == http::error::header_limit)
      send(HttpResponse::refuse(431, std::format("the headers exceed {} bytes", kMostHeaderBytes)));
    else if (isOverdue && state == State::Reading)
      send(HttpResponse::refuse(408, std::format("the request took over {:g} s to arrive",
                                                 limits.transferTimeoutMs / 1e3)));
    else if (error != http::error::end_of_stream &&
             error.category() == make_error_code(http::error::bad_method).category())
      send(HttpResponse::refuse(400, "the request is not valid HTTP/1.1: " + error.message()));
    else
      close();
  }

  void handle() {
    enter(State::Handling);
    // The reply is posted, so that it can begin only after the handler has let go of the request.
    auto work = [this, executor = socket.get_executor()] {
      auto message = parser->release();
      keepsAlive = message.keep_alive();
      isHead = message.method() == http::verb::head;
      HttpRequest request{isHead ? "GET" : std::string_view(message.method_string()),
                          message.target(), message.body(), message[http::field::content_encoding]};
      if (auto field = message.find(kJsonLength); field != message.end())
        request.jsonLength = field->value();
      // From here on, the handler answers for the memory.
      memory.set(0);
      Respond respond = [this, executor](std::function<HttpResponse()> make, size_t bytes) {
        if (bytes < kHeavyBytes)
          return asio::post(executor, [this, make = std::move(make)] { send(make()); });
        asio::post(common.heavyWork, [this, executor, make = std::move(make)] {
          asio::post(executor, [this, made = make()]() mutable { send(std::move(made)); });
        });
      };
      try {
        common.handler(request, respond);
      } catch (const std::exception &error) {
        respond([failure = Failure::from(error)] { return HttpResponse::refuse(failure); }, 0);
      }
    };
    if (parser->get().body().size() < kHeavyBytes)
      work();
    else
      asio::post(common.heavyWork, work);
  }

  void send(HttpResponse made) {
    // After a request that was not read to its end, the next one's start is unknown.
    bool isWhole = state == State::Handling;
    keepsAlive = isWhole && keepsAlive && common.drainingSinceMs == kNever;
    enter(State::Writing);
    parser.reset();
    memory.set(0);
    response = std::move(made);
    head = std::format(
        "HTTP/1.1 {} {}\r\nConnection: {}\r\nContent-Type: {}\r\n"
        "Content-Length: {}\r\n",
        response.status,
        std::string_view(http::obsolete_reason(http::int_to_status(response.status))),
        keepsAlive ? "keep-alive" : "close", response.contentType, response.body.size());
    if (response.jsonLength)
      head += std::format("{}: {}\r\n", kJsonLength, *response.jsonLength);
    head += "\r\n";
    size_t bodyBytes = isWhole && isHead ? 0 : response.body.size();
    asio::async_write(socket,
                      std::array{asio::buffer(head), asio::buffer(response.body, bodyBytes)},
                      [this](ErrorCode error, size_t) { error ? close() : onSent(); });
  }

  void onSent() {
    std::ignore = std::exchange(response, {});
    if (keepsAlive)
      return readRequest();
    enter(State::Closing);
    ErrorCode ignored;
    std::ignore = socket.shutdown(tcp::socket::shutdown_send, ignored);
    discardTheRest();
  }

  /// Closing with bytes unread would reset the connection, and the client might miss the reply.
  void discardTheRest() {
    buffer.clear();
    socket.async_read_some(buffer.prepare(buffer.capacity()), [this](ErrorCode error, size_t) {
      error || isOverdue ? close() : discardTheRest();
    });
  }

  Common &common;
  Socket socket;
  std::function<void()> end;
  State state = State::Idle;
  double sinceMs = 0;
  bool isOverdue = false, keepsAlive = false, isHead = false;

  boost::beast::flat_buffer buffer;
  std::optional<http::request_parser<http::string_body>> parser;
  MemoryBudget::Share memory;
  std::string head;
  HttpResponse response;
};

/// A thread and its connections. One timer sweeps them all, so a request sets none.
class Loop {
public:
  explicit Loop(Common &common) : common(common) {
    sweepLater();
    thread = std::thread([this] { context.run(); });
  }
  ~Loop() { stop(); }

  void stop() {
    context.stop();
    if (thread.joinable())
      thread.join();
  }

  void adopt(Socket socket) {
    ++common.open;
    asio::post(context, [this, socket = std::move(socket)]() mutable {
      auto added = connections.emplace(connections.end(), common, std::move(socket));
      added->start([this, added] {
        connections.erase(added);
        --common.open;
      });
    });
  }

  asio::io_context context{/*concurrency_hint=*/1};

private:
  void sweepLater() {
    timer.expires_after(toDuration(kSweepMs));
    timer.async_wait([this](ErrorCode) {
      for (double nowMs = getNowMs(); Connection &connection : connections)
        connection.sweep(nowMs);
      sweepLater();
    });
  }

  Common &common;
  std::list<Connection> connections;
  asio::steady_timer timer{context};
  std::thread thread;
};

} // namespace

class HttpServer::Impl {
public:
  Impl(const Listener &listener, size_t threads, MemoryBudget &budget, HttpHandler handler)
      : common{listener, budget, std::move(handler), asio::thread_pool(threads)} {
    for (size_t index = 0; index < threads; ++index)
      loops.emplace_back(common);
    asio::io_context &context = loops.front().context;
    try {
      tcp::endpoint wanted =
          *tcp::resolver(context).resolve(listener.host, std::to_string(listener.port)).begin();
      address = acceptor.emplace(context, wanted).local_endpoint();
    } catch (const boost::system::system_error &error) {
      fail("cannot listen on {} port {}: {}", listener.host, listener.port, error.code().message());
    }
    acceptor->non_blocking(true);
    pause.emplace(context);
    ++common.open;
    asio::post(context, [this] { accept(); });
  }

  ~Impl() {
    for (Loop &loop : loops)
      loop.stop();
    common.heavyWork.join();
  }

  void beginDraining() {
    common.drainingSinceMs = getNowMs();
    asio::post(loops.front().context, [this] {
      std::ignore = acceptBacklog();
      acceptor.reset();
      --common.open;
    });
  }

  Common common;
  tcp::endpoint address;

private:
  ErrorCode acceptBacklog() {
    for (ErrorCode error;;) {
      Loop &loop = *std::next(loops.begin(), accepted % loops.size());
      Socket socket = acceptor->accept(loop.context, error);
      if (error)
        return error;
      loop.adopt(std::move(socket));
      ++accepted;
    }
  }

  void accept() {
    if (!acceptor)
      return;
    if (acceptBacklog() == asio::error::would_block)
      return acceptor->async_wait(tcp::acceptor::wait_read, [this](ErrorCode) { accept(); });
    // Most likely there are no descriptors left, until some connections close.
    pause->expires_after(toDuration(kSweepMs));
    pause->async_wait([this](ErrorCode) { accept(); });
  }

  std::list<Loop> loops;
  size_t accepted = 0;
  /// It counts as open, beside the connections.
  std::optional<tcp::acceptor> acceptor;
  std::optional<asio::steady_timer> pause;
};

HttpResponse HttpResponse::refuse(int status, std::string_view message) {
  using Json = nlohmann::json;
  return {status, Json{{"error", message}}.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

HttpResponse HttpResponse::refuse(const Failure &failure) {
  auto getStatus = [&] {
    // clang-format off
    switch (failure.cause) {
    case Cause::Invalid:     return 400;
    case Cause::Forbidden:   return 403;
    case Cause::NotFound:    return 404;
    case Cause::TooLarge:    return 413;
    case Cause::Internal:    return 500;
    case Cause::Unavailable: return 503;
    case Cause::TimedOut:    return 504;
    }
    // clang-format on
  };
  return refuse(getStatus(), failure.what());
}

HttpServer::HttpServer(const Listener &listener, size_t threads, MemoryBudget &budget,
                       HttpHandler handler)
    : impl(std::make_unique<Impl>(listener, threads, budget, std::move(handler))) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::getAddress() const { return (std::ostringstream() << impl->address).str(); }

void HttpServer::beginDraining() { impl->beginDraining(); }

bool HttpServer::waitUntilDrained(double deadlineMs) {
  while (impl->common.open > 0 && getNowMs() < deadlineMs)
    std::this_thread::sleep_for(toDuration(kSweepMs / 10));
  return impl->common.open == 0;
}

} // namespace weft::serving

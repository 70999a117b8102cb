// HTTP/1.1 on Boost.Beast. No thread waits on a connection, so a request in a queue or a client
// that sends slowly costs only its memory.
#pragma once

#include "lib/Serving/Engine/MemoryBudget.h"

#include <functional>
#include <memory>
#include <optional>

namespace weft::serving {

/// It lasts only while the handler runs.
struct HttpRequest {
  std::string_view method, target, body, contentEncoding;
  /// The header Inference-Header-Content-Length.
  std::optional<std::string_view> jsonLength;
};

struct HttpResponse {
  /// `{"error": "..."}`.
  static HttpResponse refuse(int status, std::string_view message);
  static HttpResponse refuse(const Failure &failure);

  int status = 200;
  std::string body;
  const char *contentType = "application/json";
  std::optional<size_t> jsonLength;
  /// Kept until the response has been sent.
  std::shared_ptr<void> keepsake;
};

/// Call it once, from any thread. The server calls `make` on a thread of its own, and on one that
/// serves no connections if it has many `bytes` to encode.
using Respond = std::function<void(std::function<HttpResponse()> make, size_t bytes)>;

/// It calls `Respond`, or else throws.
using HttpHandler = std::function<void(const HttpRequest &, const Respond &)>;

struct Listener {
  std::string host;
  /// 0 takes any that is free.
  uint16_t port;
  size_t mostRequestBytes;
  /// For the whole of a request to arrive, and for the whole of a reply to leave.
  double transferTimeoutMs;
};

class HttpServer {
public:
  HttpServer(const Listener &listener, size_t threads, MemoryBudget &budget, HttpHandler handler);
  ~HttpServer();

  /// "127.0.0.1:8000".
  std::string getAddress() const;

  /// Accepts no more connections, and closes each of the others after its next reply.
  void beginDraining();
  /// Whether the last connection closed in time.
  bool waitUntilDrained(double deadlineMs);

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace weft::serving

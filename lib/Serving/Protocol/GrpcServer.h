#pragma once

#include "lib/Serving/Protocol/HttpServer.h"
#include "lib/Serving/Protocol/Service.h"

namespace weft::serving {

/// The Open Inference Protocol over gRPC.
class GrpcServer {
public:
  GrpcServer(const Listener &listener, size_t memoryBytes, Service &service);
  ~GrpcServer();

  std::string getAddress() const;

  /// Call it often. It gives the service's readiness to grpc.health.v1, which proxies ask, and
  /// cancels each call whose client has left a reply unread for too long.
  void sweep();

  /// Takes no more calls, and ends each stream once it has answered all that it has read. Returns
  /// when every call has ended.
  void drain();

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace weft::serving

#pragma once

#include "lib/Serving/Protocol/HttpServer.h"
#include "lib/Serving/Protocol/Service.h"

namespace weft::serving {

/// The Open Inference Protocol's paths, under /v2.
void routeInference(Service &service, const HttpRequest &request, const Respond &respond);

} // namespace weft::serving

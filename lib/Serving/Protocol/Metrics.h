#pragma once

#include "lib/Serving/Protocol/HttpServer.h"
#include "lib/Serving/Protocol/Service.h"

namespace weft::serving {

/// /metrics, for Prometheus. The names that begin `nv_` are those that Triton's dashboards read.
void routeMetrics(const Service &service, const HttpRequest &request, const Respond &respond);

} // namespace weft::serving

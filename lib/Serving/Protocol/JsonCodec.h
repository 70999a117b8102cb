// Inference requests and replies over HTTP: JSON, which binary tensors may follow.
#pragma once

#include "lib/Serving/Engine/Request.h"

namespace weft::serving {

/// `jsonLength` is the header Inference-Header-Content-Length. Without it, the whole body is JSON.
void decodeJson(std::string_view body, std::optional<std::string_view> jsonLength,
                Request &request);

struct JsonReply {
  std::string body;
  /// Present if binary tensors follow.
  std::optional<size_t> jsonLength;
};

JsonReply encodeJson(const Request &request, std::string_view model, std::string_view version);

} // namespace weft::serving

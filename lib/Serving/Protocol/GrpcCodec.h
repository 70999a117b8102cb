// Inference requests and replies over gRPC.
#pragma once

#include "lib/Serving/Engine/Request.h"
#include "lib/Serving/Protocol/Inference.pb.h"

namespace weft::serving {

void decodeGrpc(const inference::InferRequest &message, Request &request);

/// Moves the outputs into `raw_output_contents`, which is all that tritonclient reads.
void encodeGrpc(Request &request, std::string_view model, std::string_view version,
                inference::InferReply &reply);

} // namespace weft::serving

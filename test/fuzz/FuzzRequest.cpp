// An inference request is refused, or else can be laid out in a batch, and its answer encoded.
//
// An input that begins with '#' is gRPC's message, and one that begins with '@' its text. Any other
// is HTTP's body, where a first line of digits is Inference-Header-Content-Length.

#include "Fuzzer.h"
#include "lib/Serving/Engine/Layout.h"
#include "lib/Serving/Protocol/GrpcCodec.h"
#include "lib/Serving/Protocol/JsonCodec.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

using namespace weft::serving;

namespace {

/// x[batch, seq] and ids[batch] give y[batch, seq], with batches of 1 and 4, and lengths up to 4.
Layout describeModel(weft_type type) {
  static const char *const kDims[] = {"batch", "seq"};
  static const int64_t kOpen[] = {-1, -1}, kExtents[][2] = {{1, 4}, {4, 4}};
  weft_port_info x{"x", type, {2, kOpen}, kDims}, y{"y", type, {2, kOpen}, kDims};
  weft_port_info ids{"ids", WEFT_TYPE_I64, {1, kOpen}, kDims};
  weft_shape shapes[][2] = {{{2, kExtents[0]}, {1, kExtents[0]}},
                            {{2, kExtents[1]}, {1, kExtents[1]}}};
  weft_variant_info one{.input_shapes = shapes[0], .output_shapes = shapes[0]};
  weft_variant_info four{.input_shapes = shapes[1], .output_shapes = shapes[1]};
  const weft_port_info *inputs[] = {&x, &ids}, *outputs[] = {&y};
  const weft_variant_info *variants[] = {&one, &four};
  return {{.input_count = 2,
           .inputs = inputs,
           .output_count = 1,
           .outputs = outputs,
           .variant_count = 2,
           .variants = variants,
           .padded_dim_count = 1,
           .padded_dims = &kDims[1]},
          std::nullopt};
}

bool parseText(std::string_view text, inference::InferRequest &message) {
  struct Quiet : google::protobuf::io::ErrorCollector {
    void RecordError(int, int, std::string_view) override {}
  } quiet;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&quiet);
  return parser.ParseFromString(text, &message);
}

void decode(std::string_view bytes, Request &request) {
  if (bytes.starts_with('#') || bytes.starts_with('@')) {
    inference::InferRequest message;
    if (!(bytes[0] == '#' ? message.ParseFromString(bytes.substr(1))
                          : parseText(bytes.substr(1), message)))
      fail("not a message");
    return decodeGrpc(message, request);
  }
  size_t newline = bytes.find('\n');
  if (newline == std::string_view::npos || bytes.starts_with('{'))
    return decodeJson(bytes, std::nullopt, request);
  decodeJson(bytes.substr(newline + 1), bytes.substr(0, newline), request);
}

} // namespace

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Request request;
  std::optional<Layout> layout;
  try {
    decode({reinterpret_cast<const char *>(data), size}, request);
    layout = describeModel(request.inputs.empty() ? WEFT_TYPE_F32 : request.inputs[0].type);
    layout->admit(request);
  } catch (const Failure &) {
    return 0;
  }
  // The model is y = x.
  std::array batch = {&request};
  std::vector<char> staged(countBytes(layout->inputs[0].type, layout->getVariant(batch).inputs[0]));
  layout->gather(batch, 0, staged.data());
  layout->scatter(batch, 0, staged.data());
  if (request.outputs[0].bytes != request.inputs[0].bytes)
    std::abort();
  encodeJson(request, "model", "1");
  inference::InferReply reply;
  encodeGrpc(request, "model", "1", reply);
  return 0;
}

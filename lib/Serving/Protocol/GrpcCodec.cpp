#include "lib/Serving/Protocol/GrpcCodec.h"

#include "lib/Serving/Protocol/Parameters.h"

namespace weft::serving {
namespace {

using Contents = inference::InferTensor::Contents;

/// The field that the protocol has for a type.
template <typename Element>
const auto &getField(const Contents &contents) {
  constexpr bool kIsWide = sizeof(Element) == 8;
  if constexpr (std::same_as<Element, bool>)
    return contents.bool_contents();
  else if constexpr (std::signed_integral<Element> && kIsWide)
    return contents.int64_contents();
  else if constexpr (std::signed_integral<Element>)
    return contents.int_contents();
  else if constexpr (std::integral<Element> && kIsWide)
    return contents.uint64_contents();
  else if constexpr (std::integral<Element>)
    return contents.uint_contents();
  else if constexpr (kIsWide)
    return contents.fp64_contents();
  else
    return contents.fp32_contents();
}

void decodeContents(const Contents &contents, Tensor &input) {
  visitElementType(input.type, [&]<typename Element>(Element) {
    if (!std::integral<Element> && sizeof(Element) == 2)
      fail("input '{:.200}': {} needs raw_input_contents", input.name, getDatatype(input.type));
    for (auto value : getField<Element>(contents)) {
      if constexpr (std::integral<Element>)
        appendInRange<Element>(input, +value);
      else
        appendElement(input.bytes, value);
    }
  });
}

void checkParameters(const auto &tensor) {
  for (const auto &parameter : tensor.parameters())
    checkTensorParameter(parameter.first);
}

} // namespace

void decodeGrpc(const inference::InferRequest &message, Request &request) {
  request.id = message.id();
  request.wantsBinary = true;
  if (auto found = message.parameters().find("timeout"); found != message.parameters().end())
    setTimeout(request, 1.0 * found->second.int64_param() + found->second.uint64_param());
  for (const inference::InferTensor &tensor : message.inputs())
    checkParameters(tensor);

  const auto &raw = message.raw_input_contents();
  if (!raw.empty() && raw.size() != message.inputs_size())
    fail("the request has {} inputs and {} raw_input_contents", message.inputs_size(), raw.size());
  for (int index = 0; const inference::InferTensor &tensor : message.inputs()) {
    Tensor input{tensor.name(),
                 parseDatatype(tensor.datatype(), tensor.name()),
                 {tensor.shape().begin(), tensor.shape().end()}};
    if (raw.empty())
      decodeContents(tensor.contents(), input);
    else if (tensor.contents().ByteSizeLong() > 0)
      fail("input '{:.200}' has contents as well as raw_input_contents", input.name);
    else
      input.bytes = raw[index++];
    request.inputs.push_back(std::move(input));
  }
  for (const inference::InferRequest::Output &output : message.outputs()) {
    checkParameters(output);
    request.outputs.push_back({{.name = output.name()}, /*isBinary=*/true});
  }
}

void encodeGrpc(Request &request, std::string_view model, std::string_view version,
                inference::InferReply &reply) {
  reply.set_model_name(model);
  reply.set_model_version(version);
  reply.set_id(request.id);
  for (Output &output : request.outputs) {
    inference::InferTensor &tensor = *reply.add_outputs();
    tensor.set_name(output.name);
    tensor.set_datatype(getDatatype(output.type));
    tensor.mutable_shape()->Assign(output.shape.begin(), output.shape.end());
    reply.add_raw_output_contents(std::move(output.bytes));
  }
}

} // namespace weft::serving

#include "lib/Serving/Protocol/JsonCodec.h"

#include "lib/Serving/Protocol/Parameters.h"
#include "lib/Serving/Support/Text.h"

#include <simdjson.h>

#include <charconv>
#include <cmath>

namespace weft::serving {
namespace {

namespace dom = simdjson::dom;

//===- Decoding -------------------------------------------------------------------------------===//

template <typename T>
constexpr std::string_view kKind = "a number";
// clang-format off
template <> constexpr std::string_view kKind<bool>             = "true or false";
template <> constexpr std::string_view kKind<int64_t>          = "a whole number";
template <> constexpr std::string_view kKind<uint64_t>         = "a whole number from 0 up";
template <> constexpr std::string_view kKind<std::string_view> = "a string";
template <> constexpr std::string_view kKind<dom::array>       = "an array";
template <> constexpr std::string_view kKind<dom::object>      = "an object";
// clang-format on

template <typename T>
T as(dom::element element, std::string_view what) {
  T value{};
  if (element.get(value) != simdjson::SUCCESS)
    fail("{} must be {}", what, kKind<T>);
  return value;
}

/// Clients that are generated from the schema write null for a field that they leave out.
template <typename T>
std::optional<T> find(const std::optional<dom::object> &object, std::string_view key) {
  dom::element element;
  if (!object || object->at_key(key).get(element) != simdjson::SUCCESS || element.is_null())
    return std::nullopt;
  T value{};
  if (element.get(value) != simdjson::SUCCESS)
    fail("\"{}\" must be {}", key, kKind<T>);
  return value;
}

template <typename T>
T require(dom::object object, std::string_view key, std::string_view owner) {
  std::optional<T> value = find<T>(object, key);
  if (!value)
    fail("{} lacks \"{}\"", owner, key);
  return *value;
}

std::optional<dom::object> findTensorParameters(dom::object tensor) {
  std::optional<dom::object> parameters = find<dom::object>(tensor, "parameters");
  if (parameters)
    for (dom::key_value_pair parameter : *parameters)
      checkTensorParameter(parameter.key);
  return parameters;
}

template <typename Element>
void appendValue(Tensor &input, dom::element value) {
  if constexpr (std::integral<Element>) {
    if (value.is_int64())
      return appendInRange<Element>(input, value.get_int64().value_unsafe());
    if (value.is_uint64())
      return appendInRange<Element>(input, value.get_uint64().value_unsafe());
    if (std::same_as<Element, bool> && value.is_bool())
      return appendElement(input.bytes, value.get_bool().value_unsafe());
  }
  if (double number = 0; value.get(number) == simdjson::SUCCESS) {
    if constexpr (std::integral<Element>) {
      // Such as 3.0, while a double still holds every integer.
      if (number == std::trunc(number) && std::abs(number) < 0x1p53)
        return appendInRange<Element>(input, static_cast<int64_t>(number));
    } else if (auto rounded = static_cast<Element>(number);
               std::isfinite(static_cast<double>(rounded))) {
      return appendElement(input.bytes, rounded);
    }
  }
  fail("input '{:.200}': {:.40} does not fit {}", input.name, simdjson::minify(value),
       getDatatype(input.type));
}

/// `data` holds the axes from `axis` on: flat, or with an array for each index of that axis.
template <typename Element>
void appendData(Tensor &input, dom::array data, size_t axis) {
  bool isNested = data.begin() != data.end() && (*data.begin()).is_array();
  size_t count = 0;
  for (dom::element value : data) {
    if (isNested && value.is_array() && axis + 1 < input.shape.size())
      appendData<Element>(input, value.get_array().value_unsafe(), axis + 1);
    else if (!isNested)
      appendValue<Element>(input, value);
    else
      fail("input '{:.200}': the data is not nested as the shape {}", input.name,
           formatShape(input.shape));
    ++count;
  }
  size_t expected =
      isNested ? input.shape[axis] : countBytes(WEFT_TYPE_U8, std::span(input.shape).subspan(axis));
  if (count != expected)
    fail("input '{:.200}': an array of the data has {} values, where the shape {} needs {}",
         input.name, count, formatShape(input.shape), expected);
}

Tensor decodeInput(dom::object object, std::string_view &binary) {
  Tensor input{.name = std::string(require<std::string_view>(object, "name", "an input"))};
  input.type = parseDatatype(require<std::string_view>(object, "datatype", "an input"), input.name);
  for (dom::element extent : require<dom::array>(object, "shape", "an input"))
    input.shape.push_back(as<int64_t>(extent, "each extent of a shape"));

  std::optional<dom::array> data = find<dom::array>(object, "data");
  std::optional<uint64_t> size = find<uint64_t>(findTensorParameters(object), "binary_data_size");
  if (data.has_value() == size.has_value())
    fail("input '{:.200}' must have either \"data\" or the parameter \"binary_data_size\"",
         input.name);
  if (size > binary.size())
    fail("input '{:.200}' has a binary_data_size of {}, and only {} bytes are left after the JSON, "
         "whose length Inference-Header-Content-Length gives",
         input.name, *size, binary.size());
  if (size) {
    input.bytes = binary.substr(0, *size);
    binary.remove_prefix(*size);
  } else {
    visitElementType(input.type,
                     [&]<typename Element>(Element) { appendData<Element>(input, *data, 0); });
  }
  return input;
}

void decodeRequest(dom::object root, std::string_view binary, Request &request) {
  request.id = find<std::string_view>(root, "id").value_or("");
  std::optional<dom::object> parameters = find<dom::object>(root, "parameters");
  request.wantsBinary = find<bool>(parameters, "binary_data_output").value_or(false);
  setTimeout(request, find<double>(parameters, "timeout").value_or(0));

  for (dom::element input : require<dom::array>(root, "inputs", "the request"))
    request.inputs.push_back(decodeInput(as<dom::object>(input, "each input"), binary));
  if (!binary.empty())
    fail("{} bytes after the JSON belong to no input", binary.size());

  if (std::optional<dom::array> outputs = find<dom::array>(root, "outputs"))
    for (dom::element element : *outputs) {
      auto output = as<dom::object>(element, "each output");
      request.outputs.push_back(
          {{.name = std::string(require<std::string_view>(output, "name", "an output"))},
           find<bool>(findTensorParameters(output), "binary_data").value_or(request.wantsBinary)});
    }
}

//===- Encoding -------------------------------------------------------------------------------===//

std::string quote(std::string_view text) {
  simdjson::builder::string_builder builder(6 * text.size() + 2);
  builder.escape_and_append_with_quotes(text);
  return std::string(builder.view().value());
}

/// The fewest digits that read back as the same value. JSON has no word for a value that is not
/// finite, so those are as Python and JavaScript spell them.
template <typename Element>
void writeValue(std::string &text, Element value) {
  if constexpr (std::same_as<Element, bool>) {
    text += value ? "true" : "false";
  } else if constexpr (!std::integral<Element> && sizeof value == 2) {
    writeValue(text, static_cast<float>(value));
  } else if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else {
    char digits[32];
    std::string_view number(digits, std::to_chars(digits, std::end(digits), value).ptr);
    text += number;
    // Or a reader would take it for an integer, and lose the sign of -0.
    if (!std::integral<Element> && number.find_first_of(".e") == std::string_view::npos)
      text += ".0";
  }
}

void writeData(std::string &text, const Output &output) {
  visitElementType(output.type, [&]<typename Element>(Element) {
    for (size_t index = 0; index < output.bytes.size() / sizeof(Element); ++index) {
      if (index > 0)
        text += ',';
      writeValue(text, readElement<Element>(output.bytes, index));
    }
  });
}

} // namespace

void decodeJson(std::string_view body, std::optional<std::string_view> jsonLength,
                Request &request) {
  size_t length = body.size();
  if (jsonLength) {
    auto [end, error] = std::from_chars(jsonLength->begin(), jsonLength->end(), length);
    if (error != std::errc() || end != jsonLength->end() || length > body.size())
      fail("Inference-Header-Content-Length is '{:.40}', and must be a count up to the body's {} "
           "bytes",
           *jsonLength, body.size());
  }
  // A parser keeps its memory, which is many times the text's.
  constexpr size_t kLongestForKeptParser = 1 << 16;
  thread_local dom::parser kept;
  dom::parser passing;
  dom::element root;
  dom::parser &parser = length <= kLongestForKeptParser ? kept : passing;
  if (length == 0)
    fail("the request has no body");
  simdjson::error_code error = parser.parse(std::to_address(body.begin()), length).get(root);
  if (error == simdjson::UTF8_ERROR || error == simdjson::DEPTH_ERROR)
    fail("the request is not JSON in UTF-8, or is nested too deeply. Binary tensors after it need "
         "the header Inference-Header-Content-Length");
  if (error)
    fail("the request is not JSON. NaN and infinities need binary tensors, and those need the "
         "header Inference-Header-Content-Length");
  decodeRequest(as<dom::object>(root, "the request"), body.substr(length), request);
}

JsonReply encodeJson(const Request &request, std::string_view model, std::string_view version) {
  JsonReply reply;
  std::string &text = reply.body;
  auto end = std::back_inserter(text);
  std::format_to(end, R"({{"model_name":{},"model_version":"{}",)", quote(model), version);
  if (!request.id.empty())
    std::format_to(end, R"("id":{},)", quote(request.id));
  text += R"("outputs":[)";
  for (const Output &output : request.outputs) {
    std::format_to(end, R"({}{{"name":{},"datatype":"{}","shape":[{}],)",
                   &output == request.outputs.data() ? "" : ",", quote(output.name),
                   getDatatype(output.type), join(output.shape, ","));
    if (output.isBinary) {
      std::format_to(end, R"("parameters":{{"binary_data_size":{}}}}})", output.bytes.size());
    } else {
      text += R"("data":[)";
      writeData(text, output);
      text += "]}";
    }
  }
  text += "]}";
  for (const Output &output : request.outputs)
    if (output.isBinary) {
      reply.jsonLength = reply.jsonLength.value_or(text.size());
      text += output.bytes;
    }
  return reply;
}

} // namespace weft::serving

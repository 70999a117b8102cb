#include "lib/Serving/Protocol/HttpRoutes.h"

#include "lib/Serving/Protocol/Descriptions.h"
#include "lib/Serving/Protocol/JsonCodec.h"

#include <nlohmann/json.hpp>

#include <charconv>
#include <ranges>

namespace weft::serving {
namespace {

using Json = nlohmann::ordered_json;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

//===- Messages as JSON -----------------------------------------------------------------------===//

Json toJson(const Message &message);

/// `index` is -1 for a field that is not repeated.
Json toJson(const Message &message, const FieldDescriptor *field, int index) {
  const google::protobuf::Reflection &values = *message.GetReflection();
#define WEFT_GET(Type)                                                                             \
  (index < 0 ? values.Get##Type(message, field) : values.GetRepeated##Type(message, field, index))
  // clang-format off
  switch (field->cpp_type()) {
  case FieldDescriptor::CPPTYPE_BOOL:    return WEFT_GET(Bool);
  case FieldDescriptor::CPPTYPE_INT32:   return WEFT_GET(Int32);
  case FieldDescriptor::CPPTYPE_INT64:   return WEFT_GET(Int64);
  case FieldDescriptor::CPPTYPE_UINT32:  return WEFT_GET(UInt32);
  case FieldDescriptor::CPPTYPE_UINT64:  return WEFT_GET(UInt64);
  case FieldDescriptor::CPPTYPE_FLOAT:   return WEFT_GET(Float);
  case FieldDescriptor::CPPTYPE_DOUBLE:  return WEFT_GET(Double);
  case FieldDescriptor::CPPTYPE_STRING:  return WEFT_GET(String);
  case FieldDescriptor::CPPTYPE_ENUM:    return WEFT_GET(Enum)->name();
  case FieldDescriptor::CPPTYPE_MESSAGE: return toJson(WEFT_GET(Message));
  }
  // clang-format on
#undef WEFT_GET
}

/// Protobuf's own printer quotes every 64-bit number, and the protocol's clients expect none
/// quoted.
Json toJson(const Message &message) {
  const google::protobuf::Reflection &values = *message.GetReflection();
  Json object = Json::object();
  for (int position = 0; position < message.GetDescriptor()->field_count(); ++position) {
    const FieldDescriptor *field = message.GetDescriptor()->field(position);
    if (!field->is_repeated()) {
      if (!field->has_presence() || values.HasField(message, field))
        object[field->name()] = toJson(message, field, -1);
      continue;
    }
    Json &list = object[field->name()] = field->is_map() ? Json::object() : Json::array();
    for (int index = 0; index < values.FieldSize(message, field); ++index) {
      Json item = toJson(message, field, index);
      if (field->is_map())
        list[item["key"].get<std::string>()] = item["value"];
      else
        list.push_back(item);
    }
  }
  return object;
}

//===- Routes ---------------------------------------------------------------------------------===//

/// The segments of a target's path, each with its %XX undone.
std::vector<std::string> splitPath(std::string_view target) {
  std::vector<std::string> segments;
  for (auto range : std::views::split(target.substr(0, target.find('?')), '/')) {
    std::string segment;
    for (const char *next = range.begin(); next != range.end(); ++next) {
      uint8_t byte = 0;
      bool isEscape = *next == '%' && range.end() - next > 2 &&
                      std::from_chars(next + 1, next + 3, byte, 16).ptr == next + 3;
      segment += isEscape ? static_cast<char>(byte) : *next;
      next += isEscape ? 2 : 0;
    }
    if (!segment.empty())
      segments.push_back(std::move(segment));
  }
  return segments;
}

class Router {
public:
  Router(Service &service, const HttpRequest &request, const Respond &respond)
      : service(service), repository(service.repository), request(request), respond(respond),
        segments(splitPath(request.target)), rest(segments) {}

  void route() {
    if (!request.contentEncoding.empty() && request.contentEncoding != "identity")
      return send(HttpResponse::refuse(415, "the server takes no Content-Encoding; send the body "
                                            "uncompressed"));
    if (!take("v2"))
      return refuse();
    if (is("GET", {}))
      return answer(toJson(describeServer()));
    if (is("GET", {"health", "live"}))
      return answerCheck({{"live", service.isLive()}});
    if (is("GET", {"health", "ready"}))
      return answerCheck({{"ready", service.isReady()}});
    if (is("GET", {"models", "stats"}))
      return answer(toJson(describeStatistics(repository, "", "")));
    if (is("POST", {"repository", "index"}))
      return answer(toJson(describeIndex(repository, parseBody()["ready"] == true))["models"]);
    if (take("models"))
      return routeModel();
    if (take("repository") && take("models"))
      return routeControl();
    refuse();
  }

private:
  void routeModel() {
    std::string name = takeAny(), version = take("versions") ? takeAny() : "";
    if (is("POST", {"infer"}))
      return infer(name, version);
    if (is("GET", {}))
      return answer(toJson(describeModel(repository, name, version)));
    if (is("GET", {"ready"}))
      return answerCheck({{"name", name}, {"ready", service.isReady(name, version)}});
    if (is("GET", {"config"}))
      return answer(toJson(describeConfig(*repository.find(name, version)).config()));
    if (is("GET", {"stats"}))
      return answer(toJson(describeStatistics(repository, name, version)));
    refuse();
  }

  void routeControl() {
    std::string name = takeAny();
    bool loads = is("POST", {"load"});
    if (!loads && !is("POST", {"unload"}))
      return refuse();
    Json body = parseBody();
    std::vector<std::string> parameters;
    for (const auto &parameter : body["parameters"].items())
      parameters.push_back(parameter.key());
    service.control(loads ? Service::Action::Load : Service::Action::Unload, name, parameters,
                    [respond = respond](const std::optional<Failure> &failure) {
                      respond(
                          [failure] {
                            return failure ? HttpResponse::refuse(*failure)
                                           : HttpResponse{.body = "{}"};
                          },
                          0);
                    });
  }

  void infer(const std::string &name, const std::string &version) {
    service.infer(
        name, version,
        [&](Request &decoded) { decodeJson(request.body, request.jsonLength, decoded); },
        [respond = respond](const std::shared_ptr<Inference> &inference) {
          respond([inference] { return encode(inference); }, inference->countOutputBytes());
        });
  }

  static HttpResponse encode(const std::shared_ptr<Inference> &inference) {
    JsonReply reply;
    if (const std::optional<Failure> &failure = inference->conclude([&](const ServedModel &model) {
          reply = encodeJson(inference->request, model.name, model.version);
        }))
      return HttpResponse::refuse(*failure);
    inference->memory.set(reply.body.size());
    return {.body = std::move(reply.body),
            .contentType = reply.jsonLength ? "application/octet-stream" : "application/json",
            .jsonLength = reply.jsonLength,
            .keepsake = inference};
  }

  bool take(std::string_view segment) {
    bool matches = !rest.empty() && rest[0] == segment;
    rest = rest.subspan(matches);
    return matches;
  }

  std::string takeAny() {
    if (rest.empty())
      refusePath();
    return std::exchange(rest, rest.subspan(1))[0];
  }

  /// Whether the rest of the path is this.
  bool is(std::string_view method, std::initializer_list<std::string_view> path) {
    if (!std::ranges::equal(rest, path))
      return false;
    allowedMethod = method;
    return request.method == method;
  }

  Json parseBody() const {
    constexpr size_t kLongest = 1 << 16;
    if (request.body.size() > kLongest)
      fail<Cause::TooLarge>("the body is over {} bytes; a model and its configuration come only "
                            "from the repository",
                            kLongest);
    Json body = request.body.empty() ? Json::object() : Json::parse(request.body, nullptr, false);
    if (!body.is_object())
      fail("the body must be a JSON object, or empty");
    return body;
  }

  void send(HttpResponse response) const {
    respond([response = std::move(response)] { return response; }, 0);
  }

  void answer(const Json &body, int status = 200) const {
    send({status, body.dump(-1, ' ', false, Json::error_handler_t::replace)});
  }

  /// The last field is the verdict, and the protocol has a 4xx for false.
  void answerCheck(const Json &body) const { answer(body, body.back() == true ? 200 : 400); }

  [[noreturn]] void refusePath() const {
    fail<Cause::NotFound>("the server has no path {:.200}", request.target);
  }

  void refuse() const {
    if (allowedMethod.empty())
      refusePath();
    send(HttpResponse::refuse(405, std::format("{:.200} takes {}", request.target, allowedMethod)));
  }

  Service &service;
  const Repository &repository;
  const HttpRequest &request;
  const Respond &respond;
  std::vector<std::string> segments;
  std::span<const std::string> rest;
  std::string_view allowedMethod;
};

} // namespace

void routeInference(Service &service, const HttpRequest &request, const Respond &respond) {
  Router(service, request, respond).route();
}

} // namespace weft::serving

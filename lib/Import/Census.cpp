#include "Census.h"

#include "Limits.h"
#include "Proto.h"
#include "google/protobuf/wire_format_lite.h"

namespace weft::importer {

static void checkNodes(int64_t nodes) {
  if (nodes > kMostNodes)
    refuse("the model has more than ", kMostNodes,
           " nodes, which is Weft's limit; split it into several models");
}

static void checkNesting(int depth) {
  if (depth > kMostNesting)
    refuse("functions, branches and loops are nested more than ", kMostNesting,
           " deep, which is Weft's limit");
}

namespace {

enum class Message { Model, Function, Graph, Node, Attribute };

/// The fields on the way from a model to its nodes.
struct Field {
  Message in;
  int number;
  Message holds;
};

constexpr Field kFields[] = {
    {Message::Model, onnx::ModelProto::kGraphFieldNumber, Message::Graph},
    {Message::Model, onnx::ModelProto::kFunctionsFieldNumber, Message::Function},
    {Message::Function, onnx::FunctionProto::kNodeFieldNumber, Message::Node},
    {Message::Graph, onnx::GraphProto::kNodeFieldNumber, Message::Node},
    {Message::Node, onnx::NodeProto::kAttributeFieldNumber, Message::Attribute},
    {Message::Attribute, onnx::AttributeProto::kGFieldNumber, Message::Graph},
    {Message::Attribute, onnx::AttributeProto::kGraphsFieldNumber, Message::Graph}};

struct WireCensus {
  using Wire = google::protobuf::internal::WireFormatLite;

  void count(Message message, int depth) {
    checkNodes(nodes += message == Message::Node);
    checkNesting(depth);
    while (uint32_t tag = stream.ReadTag()) {
      const Field *field = llvm::find_if(kFields, [&](const Field &field) {
        return field.in == message &&
               tag == Wire::MakeTag(field.number, Wire::WIRETYPE_LENGTH_DELIMITED);
      });
      if (field != std::end(kFields)) {
        auto outerLimit = stream.ReadLengthAndPushLimit();
        count(field->holds, depth + (message == Message::Attribute));
        stream.PopLimit(outerLimit);
      } else if (!Wire::SkipField(&stream, tag)) {
        return;
      }
    }
  }

  google::protobuf::io::CodedInputStream stream;
  int64_t nodes = 0;
};

struct ExpansionCensus {
  int64_t count(const google::protobuf::RepeatedPtrField<onnx::NodeProto> &nodes, int depth) {
    checkNesting(depth);
    int64_t total = nodes.size();
    for (const onnx::NodeProto &node : nodes) {
      for (const onnx::AttributeProto &attribute : node.attribute())
        if (attribute.has_g())
          total += count(attribute.g().node(), depth + 1);
      if (const onnx::FunctionProto *function = source.findFunction(node)) {
        // A function that calls itself finds 0 here. The survey reports it.
        auto [size, isNew] = sizes.try_emplace(function, 0);
        if (isNew)
          size->second = count(function->node(), depth + 1);
        total += size->second;
      }
      checkNodes(total);
    }
    return total;
  }

  const Source &source;
  std::map<const onnx::FunctionProto *, int64_t> sizes;
};

} // namespace

void checkSizeOfBinary(llvm::StringRef bytes) {
  if (bytes.size() <= INT_MAX)
    WireCensus{google::protobuf::io::CodedInputStream(bytes.bytes_begin(), bytes.size())}.count(
        Message::Model, 0);
}

// A node has one pair of parentheses, and so has each level of a type such as seq(seq(float)). A
// graph lies within braces, and within the angle brackets of an attribute or of the weights.
void checkSizeOfText(llvm::StringRef text) {
  int64_t parentheses = 0;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (c == '#') {
      at = std::min(text.find('\n', at), text.size());
    } else if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    } else if (c == '(' || c == '{' || c == '<') {
      checkNodes(parentheses += c == '(');
      checkNesting(++depth / 2 - 1);
    } else if (c == ')' || c == '}' || (c == '>' && !text.take_front(at).ends_with("="))) {
      depth = std::max(depth - 1, 0);
    }
  }
}

void checkExpandedSize(const Source &source) {
  ExpansionCensus{source}.count(source.proto.graph().node(), 0);
}

} // namespace weft::importer

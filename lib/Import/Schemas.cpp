// What libonnx knows of each operator: its signature, and perhaps a function that defines it.

#include "Proto.h"

#include "onnx/defs/schema.h"
#include "llvm/ADT/StringExtras.h"

namespace weft::importer {

static int getNewestOpset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

static const onnx::OpSchema *findSchema(const NodeDef &node) {
  if (!getDomain(node.proto->domain()).empty() || node.opset < 1)
    return nullptr;
  int64_t version = std::min<int64_t>(node.opset, getNewestOpset());
  return onnx::OpSchemaRegistry::Schema(node.op, static_cast<int>(version));
}

/// "tensor(float)" or "seq(tensor(float))", as schemas spell them.
static std::string getSchemaName(const InputType &type) {
  std::string element = onnx::TensorProto::DataType_Name(static_cast<int>(type.element));
  std::string name = "tensor(" + llvm::StringRef(element).lower() + ")";
  return type.isSequence ? "seq(" + name + ")" : name;
}

void checkAgainstSchema(const NodeDef &node, InputTypes inputs) {
  if (int newest = getNewestOpset(); node.opset > newest)
    refuse("opset ", node.opset, " is newer than Weft; export the model for opset ", newest,
           " or lower");
  const onnx::OpSchema *schema = findSchema(node);
  if (!schema)
    refuse("opset ", node.opset, " has no such operator");
  try {
    schema->Verify(*node.proto);
  } catch (const std::exception &error) {
    refuse("this is not valid in opset ", node.opset, ": ", error.what());
  }

  std::map<std::string, OnnxType> typeParameters;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    const auto &formal = schema->inputs()[std::min(index, schema->inputs().size() - 1)];
    if (!input && formal.GetOption() != onnx::OpSchema::Optional)
      refuse("its input ", formal.GetName(), " is missing");
    if (!input)
      continue;
    std::string name = getSchemaName(*input);
    // An optional that holds something is imported as that thing.
    auto isAllowed = [&](onnx::DataType type) {
      return *type == name || *type == "optional(" + name + ")";
    };
    if (llvm::none_of(formal.GetTypes(), isAllowed))
      refuse("in opset ", node.opset, " its input ", formal.GetName(), " cannot be ",
             input->isSequence ? "a sequence of " : "", getName(input->element));
    OnnxType first = typeParameters.try_emplace(formal.GetTypeStr(), input->element).first->second;
    if (first != input->element && formal.GetIsHomogeneous())
      refuse("its inputs mix ", getName(first), " and ", getName(input->element),
             "; cast one of them");
  }
}

static bool isOfClass(OnnxType type, char letter) {
  switch (llvm::toUpper(letter)) {
  case 'T':
  case 'F':
    return isFloat(type);
  case 'I':
    return type == OnnxType::Int32 || type == OnnxType::Int64;
  case 'Q':
    return type == OnnxType::Int8 || type == OnnxType::UInt8;
  case 'B':
    return type == OnnxType::Bool;
  default:
    return true;
  }
}

void checkAgainstSignature(const NodeDef &node, llvm::StringRef signature, InputTypes inputs) {
  auto [fixed, repeated] = signature.split('+');
  std::string letters = (fixed + repeated).str();
  while (!repeated.empty() && letters.size() < inputs.size())
    letters += repeated;
  std::optional<OnnxType> shared;
  for (size_t index : llvm::seq(std::max(letters.size(), inputs.size()))) {
    if (index >= inputs.size() || !inputs[index]) {
      if (index < letters.size() && llvm::isUpper(letters[index]))
        refuse("its input ", index + 1, " is missing");
      continue;
    }
    std::string name = quote(node.inputs[index]);
    if (index >= letters.size() || inputs[index]->isSequence)
      refuse("its input ", name, " is not supported");
    OnnxType type = inputs[index]->element;
    if (!isOfClass(type, letters[index]))
      refuse("its input ", name, " cannot be ", getName(type));
    if (llvm::toUpper(letters[index]) == 'T' && std::exchange(shared, type).value_or(type) != type)
      refuse("its input ", name, " is ", getName(type), ", unlike those before it");
  }
}

std::set<std::string> getStandardOperators() {
  std::set<std::string> names;
  for (const onnx::OpSchema &schema : onnx::OpSchemaRegistry::get_all_schemas())
    if (schema.domain().empty())
      names.insert(schema.Name());
  return names;
}

std::string getInputName(const std::string &op, unsigned index) {
  return onnx::OpSchemaRegistry::Schema(op)->inputs().at(index).GetName();
}

/// The newest of a function's `versions` that the node's opset has. An operator may be older than
/// all of them, and then takes the first.
static int pickVersion(const NodeDef &node, const std::vector<int> &versions) {
  auto newer = llvm::upper_bound(versions, node.opset);
  return newer == versions.begin() ? *newer : *std::prev(newer);
}

bool hasFunctionBody(const NodeDef &node) {
  if (node.function)
    return true;
  const onnx::OpSchema *schema = findSchema(node);
  return schema && (schema->HasFunction() || schema->HasContextDependentFunction());
}

static onnx::FunctionProto buildStandardFunction(const NodeDef &node, const onnx::OpSchema &schema,
                                                 InputTypes inputs) {
  if (schema.HasFunction())
    return *schema.GetFunction(pickVersion(node, schema.function_opset_versions()));

  std::vector<onnx::TypeProto> types(inputs.size());
  for (auto [input, type] : llvm::zip_equal(inputs, types)) {
    if (!input)
      continue;
    onnx::TypeProto &tensor =
        input->isSequence ? *type.mutable_sequence_type()->mutable_elem_type() : type;
    tensor.mutable_tensor_type()->set_elem_type(llvm::to_underlying(input->element));
    if (!input->shape)
      continue;
    onnx::TensorShapeProto *shape = tensor.mutable_tensor_type()->mutable_shape();
    for (int64_t size : *input->shape)
      shape->add_dim()->set_dim_value(size);
  }
  onnx::FunctionProto function;
  std::string problem = "its attributes or inputs are not valid";
  try {
    int version = pickVersion(node, schema.context_dependent_function_opset_versions());
    if (schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(*node.proto, types),
                                             function, version))
      return function;
  } catch (const std::exception &error) {
    problem = error.what();
  }
  refuse("ONNX gives no definition of it: ", problem);
}

using Arguments = std::map<std::string, const onnx::AttributeProto *>;

/// Replaces each reference to an attribute of the caller by its value, or drops it if it has none.
static void bindAttributes(onnx::GraphProto &graph, const Arguments &arguments) {
  for (onnx::NodeProto &node : *graph.mutable_node()) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> attributes;
    attributes.Swap(node.mutable_attribute());
    for (onnx::AttributeProto &attribute : attributes) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g())
          bindAttributes(*attribute.mutable_g(), arguments);
        *node.add_attribute() = std::move(attribute);
      } else if (auto found = arguments.find(attribute.ref_attr_name()); found != arguments.end()) {
        onnx::AttributeProto *bound = node.add_attribute();
        *bound = *found->second;
        bound->set_name(attribute.name());
      }
    }
  }
}

GraphDef expandFunction(const Model &model, const NodeDef &node, InputTypes inputs) {
  Arguments arguments;
  onnx::FunctionProto function;
  if (node.function) {
    function = *node.function;
    for (const onnx::AttributeProto &fallback : node.function->attribute_proto())
      arguments[fallback.name()] = &fallback;
    for (const auto &[name, value] : node.attributes)
      if (!arguments.contains(name) && !llvm::is_contained(function.attribute(), name))
        refuse("the function has no attribute ", quote(name));
  } else {
    const onnx::OpSchema &schema = *findSchema(node);
    function = buildStandardFunction(node, schema, inputs);
    for (const auto &[name, attribute] : schema.attributes())
      if (attribute.default_value.has_type())
        arguments[name] = &attribute.default_value;
  }
  for (const onnx::AttributeProto &attribute : node.proto->attribute())
    arguments[attribute.name()] = &attribute;
  if (std::ssize(node.inputs) > function.input_size() ||
      std::ssize(node.outputs) > function.output_size())
    refuse("it has more inputs or outputs than its function");

  auto graph = std::make_shared<onnx::GraphProto>();
  graph->mutable_node()->Swap(function.mutable_node());
  bindAttributes(*graph, arguments);
  for (const std::string &name : function.input())
    graph->add_input()->set_name(name);
  for (const std::string &name : function.output())
    graph->add_output()->set_name(name);
  Opsets opsets = getOpsets(function.opset_import());
  opsets.merge(getOpsets(model.source->proto.opset_import()));
  return convertGraph(*graph, graph, *model.source, opsets);
}

} // namespace weft::importer

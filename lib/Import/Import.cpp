// The importer from top to bottom: survey the model, fix its sizes, import its nodes, tidy up.

#include "Cut.h"
#include "Scope.h"
#include "Sizes.h"
#include "dialects/TE/TE.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace weft {

using namespace importer;

llvm::Expected<OnnxModel> OnnxModel::load(StringRef path) {
  return catchRefusal([&] { return OnnxModel(std::make_shared<Model>(loadModel(path))); });
}

llvm::Expected<OnnxModel> OnnxModel::parse(StringRef text) {
  return catchRefusal([&] { return OnnxModel(std::make_shared<Model>(parseModel(text))); });
}

llvm::ArrayRef<std::string> OnnxModel::getFiles() const { return model->files; }

ModelDescription OnnxModel::describe() const {
  const GraphDef &graph = model->graph;
  Survey survey(*model, getNames(graph.outputs));
  ModelDescription description{.name = model->name,
                               .producer = model->producer,
                               .opset = model->opset,
                               .nodeCount = std::ssize(graph.nodes),
                               .outputs = graph.outputs,
                               .symbols = getSymbols(graph),
                               .unsupported = survey.unsupported,
                               .cut = survey.cut};
  for (const auto &weight : graph.initializers)
    description.weightBytes += std::ssize(weight.second.bytes);
  // What lies beyond the cut asks nothing of the inputs.
  if (!survey.cut.empty())
    survey = Survey(*model, description.cut);
  for (const DeclaredPort &input : graph.inputs)
    if (!graph.initializers.contains(input.name))
      description.inputs.emplace_back(input).decidesShape =
          survey.decidesShape.contains(input.name);
  return description;
}

static std::vector<std::string> chooseOutputs(const GraphDef &graph, const ImportOptions &options) {
  if (options.outputs.empty() && graph.outputs.empty())
    refuse("the model has no outputs; name some with --outputs");
  llvm::StringSet<> defined;
  defined.insert_range(getNames(graph.inputs));
  defined.insert_range(graph.initializers.keys());
  for (const NodeDef &node : graph.nodes)
    defined.insert_range(node.outputs);
  defined.erase("");

  std::vector<std::string> outputs;
  if (options.outputs.empty())
    outputs = getNames(graph.outputs);
  for (const std::string &entry : options.outputs) {
    if (defined.contains(entry))
      outputs.push_back(entry);
    else
      for (StringRef name : llvm::split(entry, ','))
        outputs.push_back(name.str());
  }
  llvm::StringSet<> seen;
  for (const std::string &name : outputs) {
    if (!seen.insert(name).second)
      refuse("the output ", quote(name), " is listed twice; name each output once with --outputs");
    if (defined.contains(name))
      continue;
    for (const NodeDef &node : graph.nodes)
      if (node.name == name && !node.outputs.empty())
        refuse(quote(name), " is a node, not a tensor; its output is ",
               quote(node.outputs.front()));
    refuse("the model has no tensor ", quote(name), " to give as an output");
  }
  return outputs;
}

/// Binds the main graph's inputs in `scope`, and returns those that `@main` takes.
static std::vector<Port> bindInputs(const GraphDef &graph, const ImportOptions &options,
                                    ArrayRef<std::string> outputs, const Sizes &sizes,
                                    importer::Builder &b, Scope &scope) {
  llvm::StringSet<> needed = findNeededTensors(graph, outputs);
  SmallVector<const DeclaredPort *> inputs;
  for (const DeclaredPort &input : graph.inputs) {
    b.setName(input.name);
    if (input.name.empty())
      refuse("an input has no name");
    if (auto fixed = options.constants.find(input.name); fixed != options.constants.end())
      scope.bind(input.name, b.constant(*input.type, fixed->second));
    else if (!graph.initializers.contains(input.name) &&
             (options.outputs.empty() || needed.contains(input.name)))
      inputs.push_back(&input);
  }
  std::vector<Port> ports = sizes.fixInputs(inputs);
  for (const Port &port : ports) {
    b.setName(port.name);
    scope.bind(port.name, about("input " + quote(port.name),
                                [&] { return b.addInput(port.type, port.shape); }));
  }
  return ports;
}

static Port describeOutput(const GraphDef &graph, const Sizes &sizes, const std::string &name,
                           Tensor tensor) {
  if (tensor.sequence)
    refuse("the output ", quote(name),
           " is a sequence; export its tensors, or name them with --outputs");
  DeclaredPort declared;
  for (const DeclaredPort &output : graph.outputs)
    if (output.name == name)
      declared = output;
  if (declared.type.value_or(tensor.type) != tensor.type)
    refuse("the output ", quote(name), " is declared as ", declared.typeName,
           ", but is computed as ", getName(tensor.type));
  return {name, tensor.type, tensor.shape(), sizes.getOutputSymbols(declared, tensor.shape())};
}

static Tensors runOrSuggestCut(Scope &scope, const GraphDef &graph, ArrayRef<std::string> outputs) {
  try {
    return scope.run(outputs);
  } catch (const Refusal &refusal) {
    std::vector<std::string> cut;
    if (refusal.neededInput)
      cut = findCut(graph, outputs, scope.current);
    if (cut.empty())
      throw;
    throw Refusal(Twine(refusal.what()) + ", or cut the graph before this node with " +
                      formatCut(cut),
                  refusal.neededInput);
  }
}

static ImportedModel importModel(const Model &model, MLIRContext &context,
                                 const ImportOptions &options) {
  const GraphDef &graph = model.graph;
  std::vector<std::string> outputs = chooseOutputs(graph, options);
  Survey survey(model, outputs);
  if (survey.isHopeless)
    survey.refuseUnsupported();
  Sizes sizes(graph, options);

  context.loadDialect<func::FuncDialect, graph::GraphDialect, te::TEDialect>();
  OpBuilder builder(&context);
  Location loc = NameLoc::get(builder.getStringAttr(model.name));
  ImportedModel imported{ModuleOp::create(loc)};
  builder.setInsertionPointToEnd(imported.module->getBody());
  auto main = func::FuncOp::create(builder, loc, "main", builder.getFunctionType({}, {}));
  Block &block = *main.addEntryBlock();

  importer::Builder b(context, block);
  Shared shared{model, survey, b};
  Scope scope(shared, graph);
  imported.signature.inputs = bindInputs(graph, options, outputs, sizes, b, scope);
  SmallVector<Value> results;
  for (auto [name, tensor] : llvm::zip_equal(outputs, runOrSuggestCut(scope, graph, outputs))) {
    imported.signature.outputs.push_back(describeOutput(graph, sizes, name, tensor));
    results.push_back(tensor.value);
  }
  builder.setInsertionPointToEnd(&block);
  func::ReturnOp::create(builder, loc, results);
  main.setType(builder.getFunctionType(block.getArgumentTypes(), ValueRange(results).getTypes()));
  for (const Port &port : llvm::concat<Port>(imported.signature.inputs, imported.signature.outputs))
    if (StringRef name = port.name; name.contains('\0'))
      refuse("the input or output ", quote(name.split('\0').first),
             " has a zero byte in its name, which a C string cannot hold; rename it");
  b.tidy();
  return imported;
}

llvm::Expected<ImportedModel> OnnxModel::import(MLIRContext &context,
                                                const ImportOptions &options) const {
  ImportOptions current = options;
  while (true) {
    try {
      return importModel(*model, context, current);
    } catch (const Refusal &refusal) {
      if (!refusal.neededInput ||
          !current.constants.insert(current.offered.extract(*refusal.neededInput)).inserted)
        return llvm::createStringError(Twine(refusal.what()));
    }
  }
}

} // namespace weft

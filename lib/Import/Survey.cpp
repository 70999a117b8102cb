#include "Survey.h"

#include "Cut.h"
#include "Limits.h"
#include "Operators.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using llvm::ArrayRef;
using llvm::StringSet;

namespace weft::importer {

bool isNeeded(const NodeDef &node, const StringSet<> &needed) {
  return llvm::any_of(node.outputs, [&](const std::string &name) {
    return !name.empty() && needed.contains(name);
  });
}

StringSet<> findNeededTensors(const GraphDef &graph, ArrayRef<std::string> outputs) {
  StringSet<> needed;
  needed.insert_range(outputs);
  for (const NodeDef &node : llvm::reverse(graph.nodes))
    if (isNeeded(node, needed)) {
      needed.insert_range(node.inputs);
      needed.insert_range(node.captures);
    }
  return needed;
}

std::vector<std::string> getNames(ArrayRef<DeclaredPort> ports) {
  std::vector<std::string> names;
  for (const DeclaredPort &port : ports)
    names.push_back(port.name);
  return names;
}

namespace {

/// Where a graph lies within the model.
struct Place {
  /// The model's node whose standard function is being expanded. It takes the blame.
  const NodeDef *caller = nullptr;
  bool inBranch = false;
  std::vector<const onnx::FunctionProto *> callStack;
};

/// Walks graphs backwards, from the values that must be known to those that they need.
class Surveyor {
public:
  explicit Surveyor(const Model &model) : model(model) {}

  /// Adds to `known` the tensors that must be known for `outputs` to be imported.
  void visit(const GraphDef &graph, ArrayRef<std::string> outputs, StringSet<> &known,
             const Place &place);

  std::map<std::string,
           llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>>>
      unsupported;
  /// The main graph's nodes that are among those, or hold one.
  std::vector<const NodeDef *> blocked;
  bool isHopeless = false;

private:
  void visitNode(const NodeDef &node, StringSet<> &known, const Place &place);
  void visitFunction(const NodeDef &node, StringSet<> &known, Place place);
  void visitLoop(const NodeDef &node, const GraphDef &body, StringSet<> &known, const Place &place);
  /// Visits the graph that gives `node` its outputs, and returns what must be known within it.
  StringSet<> visitBody(const NodeDef &node, const GraphDef &body, const StringSet<> &known,
                        const Place &place);
  void report(const NodeDef &node, const Place &place, const std::string &remark = "");

  const Model &model;
  const NodeDef *outermost = nullptr;
  int64_t visits = 0;
};

} // namespace

void Surveyor::report(const NodeDef &node, const Place &place, const std::string &remark) {
  const NodeDef &culprit = place.caller ? *place.caller : node;
  unsupported[culprit.op + (place.caller ? "" : remark)].insert(culprit.name);
  blocked.push_back(outermost);
  isHopeless |= !place.inBranch;
}

StringSet<> Surveyor::visitBody(const NodeDef &node, const GraphDef &body, const StringSet<> &known,
                                const Place &place) {
  StringSet<> knownInside;
  std::vector<std::string> outputs;
  for (auto [outer, inner] : llvm::zip(node.outputs, body.outputs)) {
    if (outer.empty())
      continue;
    outputs.push_back(inner.name);
    if (known.contains(outer))
      knownInside.insert(inner.name);
  }
  visit(body, outputs, knownInside, place);
  return knownInside;
}

void Surveyor::visitFunction(const NodeDef &node, StringSet<> &known, Place place) {
  if (node.function && llvm::is_contained(place.callStack, node.function))
    return report(node, place, " (which calls itself)");
  place.callStack.push_back(node.function);
  if (!node.function && !place.caller)
    place.caller = &node;

  // A standard function's body may depend on types that are not known yet, so this one is a guess.
  // If there is no body for it, the import will tell.
  llvm::SmallVector<std::optional<InputType>> types(node.inputs.size(),
                                                    InputType{OnnxType::Float32});
  llvm::Expected<GraphDef> body = catchRefusal([&] { return expandFunction(model, node, types); });
  if (!body)
    return llvm::consumeError(body.takeError());
  StringSet<> knownInside = visitBody(node, *body, known, place);
  for (auto [outer, inner] : llvm::zip(node.inputs, body->inputs))
    if (knownInside.contains(inner.name))
      known.insert(outer);
}

// The node takes (count, condition, state...) and gives (state..., scans...). Its body takes
// (iteration, condition, state...) and gives (condition, state..., scans...).
void Surveyor::visitLoop(const NodeDef &node, const GraphDef &body, StringSet<> &known,
                         const Place &place) {
  if (node.inputs.size() < 2 || body.inputs.size() < 2 || body.outputs.empty())
    return; // The import refuses it.
  auto results = llvm::drop_begin(body.outputs);
  auto state = llvm::drop_begin(body.inputs, 2);
  // Data may end a loop early, if it has a trip count and its outputs are only its state.
  bool needsCondition = node.inputs.front().empty() ||
                        node.outputs.size() + 2 > node.inputs.size() || isNeeded(node, known);
  StringSet<> knownInside;
  if (needsCondition)
    knownInside.insert(body.outputs.front().name);
  for (auto [outer, inner] : llvm::zip(node.outputs, results))
    if (!outer.empty() && known.contains(outer))
      knownInside.insert(inner.name);

  // State that one iteration must know, the one before must know as its result.
  for (bool grew = true; std::exchange(grew, false);) {
    visit(body, getNames(body.outputs), knownInside, place);
    for (auto [taken, given] : llvm::zip(state, results))
      if (knownInside.contains(taken.name))
        grew |= knownInside.insert(given.name).second;
  }
  known.insert_range(ArrayRef(node.inputs).take_front(needsCondition ? 2 : 1));
  for (auto [first, taken] : llvm::zip(llvm::drop_begin(node.inputs, 2), state))
    if (knownInside.contains(taken.name))
      known.insert(first);
  for (const std::string &capture : node.captures)
    if (knownInside.contains(capture))
      known.insert(capture);
}

static std::string explainAbsence(const NodeDef &node) {
  if (getTable().contains(node.op))
    return " (in opset " + std::to_string(node.opset) + ")";
  if (node.op == "NonMaxSuppression" || node.op == "Unique")
    return " (the shape of its result depends on the data)";
  return "";
}

void Surveyor::visitNode(const NodeDef &node, StringSet<> &known, const Place &place) {
  const Operator *row = findOperator(node);
  if (!row && hasFunctionBody(node))
    return visitFunction(node, known, place);
  if (!row)
    report(node, place, explainAbsence(node));

  Place branch = place;
  branch.inBranch = true;
  if (auto body = node.attributes.find("body"); node.op == "Loop" && body != node.attributes.end())
    if (const auto *subgraph = std::get_if<std::shared_ptr<const GraphDef>>(&body->second))
      return visitLoop(node, **subgraph, known, branch);

  bool mustBeKnown = isNeeded(node, known);
  for (auto [index, input] : llvm::enumerate(node.inputs))
    if (row &&
        (isAmong(index, row->constantInputs) || (mustBeKnown && !isAmong(index, row->shapeInputs))))
      known.insert(input);

  for (const auto &[name, attribute] : node.attributes)
    if (const auto *subgraph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute)) {
      StringSet<> knownInside = visitBody(node, **subgraph, known, branch);
      for (const std::string &capture : node.captures)
        if (knownInside.contains(capture))
          known.insert(capture);
    }
}

void Surveyor::visit(const GraphDef &graph, ArrayRef<std::string> outputs, StringSet<> &known,
                     const Place &place) {
  // The import refuses the first. Only loops within loops, each walked anew, reach the second.
  if (place.callStack.size() > kMostNesting || visits > 2 * kMostNodes)
    return;
  visits += std::ssize(graph.nodes);
  StringSet<> needed = findNeededTensors(graph, outputs);
  for (const NodeDef &node : llvm::reverse(graph.nodes)) {
    if (&graph == &model.graph)
      outermost = &node;
    if (isNeeded(node, needed))
      visitNode(node, known, place);
  }
}

Survey::Survey(const Model &model, ArrayRef<std::string> outputs) {
  Surveyor surveyor(model);
  surveyor.visit(model.graph, outputs, decidesShape, Place());
  isHopeless = surveyor.isHopeless;
  for (const auto &[op, nodes] : surveyor.unsupported)
    unsupported.push_back({op, {nodes.rbegin(), nodes.rend()}});
  if (!unsupported.empty())
    cut = findCut(model.graph, outputs, surveyor.blocked);
}

void Survey::refuseUnsupported() const {
  constexpr size_t kMostNames = 8;
  std::string lines;
  for (const auto &[op, nodes] : unsupported) {
    auto shown = llvm::map_to_vector(ArrayRef(nodes).take_front(kMostNames), quote);
    lines += "\n  " + op + ": " + llvm::join(shown, ", ");
    if (nodes.size() > kMostNames)
      lines += " and " + std::to_string(nodes.size() - kMostNames) + " more";
  }
  refuse("the model uses operators that Weft does not support:", lines, "\nexport it without them",
         cut.empty() ? "" : ", or cut the graph before them with " + formatCut(cut));
}

} // namespace weft::importer

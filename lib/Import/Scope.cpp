#include "Scope.h"

#include "Limits.h"
#include "Operators.h"
#include "llvm/Support/SaveAndRestore.h"

using llvm::ArrayRef;

namespace weft::importer {

std::string Scope::getLocation(const NodeDef &node) const {
  if (caller.empty())
    return node.name;
  return isStandard ? caller : caller + "/" + node.name;
}

Scope Scope::enter(const NodeDef &node, const GraphDef &inner) const {
  if (depth == kMostNesting)
    refuse("functions, branches and loops are nested more than ", kMostNesting, " deep");
  Scope scope(shared, inner);
  scope.caller = getLocation(node);
  scope.isStandard = isStandard;
  scope.isInLoop = isInLoop;
  scope.depth = depth + 1;
  return scope;
}

Tensor Scope::lookUp(llvm::StringRef name) {
  if (name.empty())
    return {};
  if (auto found = tensors.find(name); found != tensors.end())
    return found->second;
  if (auto weight = graph.initializers.find(name); weight != graph.initializers.end()) {
    shared.b.setName(name);
    return tensors[name] =
               about("weight " + quote(name), [&] { return shared.b.constant(weight->second); });
  }
  if (!outer)
    refuse("the tensor ", quote(name), " is not defined");
  return outer->lookUp(name);
}

Tensors Scope::importSubgraph(const NodeDef &node, const GraphDef &inner,
                              ArrayRef<Tensor> arguments) {
  // Old models list their weights as further inputs.
  auto isWeight = [&](const DeclaredPort &port) { return inner.initializers.contains(port.name); };
  if (inner.inputs.size() < arguments.size() ||
      !llvm::all_of(llvm::drop_begin(inner.inputs, arguments.size()), isWeight))
    refuse("its graph has ", inner.inputs.size(), " inputs, not ", arguments.size());
  Scope scope = enter(node, inner);
  scope.outer = this;
  scope.caller = caller;
  for (auto [port, argument] : llvm::zip(inner.inputs, arguments))
    scope.bind(port.name, argument);
  Tensors results = scope.run(getNames(inner.outputs));
  if (!llvm::all_of(results, [](Tensor result) { return bool(result); }))
    refuse("its graph leaves an output undefined");
  shared.b.setName(getLocation(node));
  return results;
}

[[noreturn]] static void refuseToUnroll(int64_t limit, llvm::StringRef unit) {
  refuse("Weft unrolls loops, and this model's run more than ", limit, " ", unit,
         " in all; export one iteration, and loop in your program");
}

Tensors Scope::importIteration(const NodeDef &node, const GraphDef &body,
                               ArrayRef<Tensor> arguments) {
  if (++shared.iterations > kMostUnrolled)
    refuseToUnroll(kMostUnrolled, "iterations");
  llvm::SaveAndRestore inside(isInLoop, true);
  return importSubgraph(node, body, arguments);
}

Tensors Scope::importCall(const NodeDef &node, ArrayRef<Tensor> inputs, InputTypes types) {
  GraphDef body = expandFunction(shared.model, node, types);
  Scope scope = enter(node, body);
  scope.isStandard |= !node.function;
  for (auto [index, input] : llvm::enumerate(body.inputs))
    scope.bind(input.name, index < inputs.size() ? inputs[index] : Tensor());
  std::vector<std::string> outputs;
  for (auto [actual, formal] : llvm::zip(node.outputs, body.outputs))
    outputs.push_back(actual.empty() ? "" : formal.name);
  return scope.run(outputs);
}

static std::optional<InputType> getInputType(Tensor input) {
  if (input.sequence)
    return InputType{.element = input.type, .isSequence = true};
  return input ? std::optional(InputType{input.type, Shape(input.shape())}) : std::nullopt;
}

Tensors Scope::importNode(const NodeDef &node) {
  Tensors inputs =
      llvm::map_to_vector(node.inputs, [&](const std::string &name) { return lookUp(name); });
  auto types = llvm::map_to_vector(inputs, getInputType);
  const Operator *row = findOperator(node);
  if (!row && !hasFunctionBody(node)) {
    if (isStandard || shared.survey.unsupported.empty())
      refuse("this operator is not supported");
    shared.survey.refuseUnsupported();
  }
  if (row && row->signature)
    checkAgainstSignature(node, row->signature, types);
  else if (!node.function)
    checkAgainstSchema(node, types);
  if (!row)
    return importCall(node, inputs, types);

  shared.b.setName(getLocation(node));
  int64_t earlierWork = shared.unrolledWork - shared.b.getOpCount();
  Node view(shared.b, node, inputs, *this);
  Tensors results = row->import(view);
  view.checkAllUnderstood();
  if (isInLoop)
    shared.unrolledWork = std::max(shared.unrolledWork, earlierWork + shared.b.getOpCount()) + 1;
  if (shared.unrolledWork > kMostUnrolledWork)
    refuseToUnroll(kMostUnrolledWork, "operations");
  return results;
}

Tensors Scope::run(ArrayRef<std::string> outputs) {
  llvm::StringSet<> needed = findNeededTensors(graph, outputs);
  for (const NodeDef &node : graph.nodes) {
    if (!isNeeded(node, needed))
      continue;
    current = &node;
    about(node.op + " " + quote(node.name), [&] {
      Tensors results = importNode(node);
      results.resize(node.outputs.size());
      for (auto [name, result] : llvm::zip_equal(node.outputs, results)) {
        if (!result && !name.empty() && needed.contains(name))
          refuse("its output ", quote(name), " is not supported");
        bind(name, result);
      }
    });
  }
  current = nullptr;
  return llvm::map_to_vector(outputs, [&](const std::string &name) { return lookUp(name); });
}

} // namespace weft::importer

// Imports the nodes of one graph: the model's own, a branch, a loop's body or a function's body.
#pragma once

#include "Node.h"
#include "Survey.h"

namespace weft::importer {

/// What all the scopes of one import share.
struct Shared {
  const Model &model;
  const Survey &survey;
  Builder &b;
  /// What unrolling has spent, in the units of Limits.h.
  int64_t iterations = 0, unrolledWork = 0;
};

class Scope {
public:
  Scope(Shared &shared, const GraphDef &graph) : shared(shared), graph(graph) {}

  void bind(llvm::StringRef name, Tensor tensor) { tensors[name] = tensor; }

  /// Imports the nodes that `outputs` need, and gives those tensors.
  Tensors run(llvm::ArrayRef<std::string> outputs);

  /// Imports a graph that `node`, of this scope, holds.
  Tensors importSubgraph(const NodeDef &node, const GraphDef &inner,
                         llvm::ArrayRef<Tensor> arguments);
  Tensors importIteration(const NodeDef &node, const GraphDef &body,
                          llvm::ArrayRef<Tensor> arguments);

  /// The node that `run` is at, or was at when it refused.
  const NodeDef *current = nullptr;

private:
  /// A scope for the graph that `node`, of this scope, holds or calls.
  Scope enter(const NodeDef &node, const GraphDef &inner) const;
  /// The name that the node's ops are located at.
  std::string getLocation(const NodeDef &node) const;
  /// Null for an optional input that was left out.
  Tensor lookUp(llvm::StringRef name);
  Tensors importNode(const NodeDef &node);
  Tensors importCall(const NodeDef &node, llvm::ArrayRef<Tensor> inputs, InputTypes types);

  Shared &shared;
  const GraphDef &graph;
  llvm::StringMap<Tensor> tensors;
  /// The scope that a branch or a loop's body can see. A function sees none.
  Scope *outer = nullptr;
  /// The location of the call that this scope lies in, if any.
  std::string caller;
  /// Whether this is ONNX's definition of an operator, whose nodes mean nothing to the user.
  bool isStandard = false;
  bool isInLoop = false;
  int depth = 0;
};

} // namespace weft::importer

// What can be learnt of a graph from its names alone, before any size is known.
#pragma once

#include "Model.h"
#include "llvm/ADT/StringSet.h"

namespace weft::importer {

/// `outputs`, and every tensor that is read on the way to them.
llvm::StringSet<> findNeededTensors(const GraphDef &graph, llvm::ArrayRef<std::string> outputs);

bool isNeeded(const NodeDef &node, const llvm::StringSet<> &needed);

std::vector<std::string> getNames(llvm::ArrayRef<DeclaredPort> ports);

struct Survey {
  /// Covers the nodes that `outputs` need, with their functions and both sides of their branches.
  Survey(const Model &model, llvm::ArrayRef<std::string> outputs);

  /// Names every unsupported operator, with its nodes.
  [[noreturn]] void refuseUnsupported() const;

  std::vector<UnsupportedOperator> unsupported;
  /// The last tensors before them.
  std::vector<std::string> cut;
  /// Whether an unsupported operator lies outside every branch, where no size can avoid it.
  bool isHopeless = false;
  /// The main graph's tensors whose values must be known at compile time.
  llvm::StringSet<> decidesShape;
};

} // namespace weft::importer

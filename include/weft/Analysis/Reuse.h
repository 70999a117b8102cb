// The dependency graph of a model, and how each tensor in it is reused.
//
// A tensor's consumers fall into *waves*. Those of one wave are independent, which is spatial
// reuse. Each depends on one in the wave before, which is temporal reuse. The input of an attention
// layer has both:
//
//   {query, key, value}, then {residual}
#pragma once

#include "mlir/IR/Operation.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/MapVector.h"

namespace weft {

/// Nodes are named by their positions in the graph.
struct Reuse {
  bool isSpatial() const;
  bool isTemporal() const { return waves.size() > 1 || isReadAtEveryStep; }

  /// None for an input or a weight, and several for a buffer that is stored in parts.
  llvm::SmallVector<unsigned, 1> producers;
  llvm::SmallVector<llvm::SmallVector<unsigned>> waves;
  /// The first and last nodes that touch it.
  unsigned first = 0, last = 0;
  /// Whether a recurrence reads the same elements of it again and again, as it does its weights.
  bool isReadAtEveryStep = false;
};

class DependencyGraph {
public:
  /// The nodes are the `plan.stage`s under `root`, which pass buffers to each other, and the
  /// `te.compute`s and whole `te.recur`s outside any program, which pass tensors. What a recurrent
  /// stage reads of earlier steps is no edge.
  explicit DependencyGraph(mlir::Operation *root);

  /// In program order.
  llvm::ArrayRef<mlir::Operation *> getNodes() const { return nodes; }

  /// The nodes that `node` reads from, in order.
  llvm::ArrayRef<unsigned> getProducers(unsigned node) const { return producers[node]; }

  /// Whether a path leads from `earlier` to `node`.
  bool dependsOn(unsigned node, unsigned earlier) const { return ancestors[node][earlier]; }

  /// Every tensor or buffer that a node reads or writes, in order of first use.
  const llvm::MapVector<mlir::Value, Reuse> &getValues() const { return values; }

private:
  Reuse &touch(mlir::Value value, unsigned node);
  void addConsumer(Reuse &reuse, unsigned node) const;

  llvm::SmallVector<mlir::Operation *> nodes;
  llvm::SmallVector<llvm::SmallVector<unsigned>> producers;
  llvm::SmallVector<llvm::BitVector> ancestors;
  llvm::MapVector<mlir::Value, Reuse> values;
};

} // namespace weft

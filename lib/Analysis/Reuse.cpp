#include "weft/Analysis/Reuse.h"

#include "dialects/Plan/Plan.h"
#include "weft/Analysis/Access.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace weft {

static SetVector<Value> getValuesRead(Operation *node) {
  SetVector<Value> sources;
  if (auto recurrence = dyn_cast<te::RecurOp>(node))
    sources.insert_range(recurrence.getInitial());
  node->walk([&](te::ReadOp read) {
    if (!node->isAncestor(read.getSource().getParentBlock()->getParentOp()))
      sources.insert(read.getSource());
  });
  return sources;
}

static SmallVector<Value> getValuesWritten(Operation *node) {
  SmallVector<Value> written(node->getResults());
  node->walk([&](plan::StoreOp store) { written.push_back(store.getBuffer()); });
  return written;
}

static bool isRecurrent(Operation *node) {
  auto stage = dyn_cast<plan::StageOp>(node);
  return isa<te::RecurOp>(node) || (stage && stage.getRecurrent());
}

bool Reuse::isSpatial() const {
  return llvm::any_of(waves, [](ArrayRef<unsigned> wave) { return wave.size() > 1; });
}

DependencyGraph::DependencyGraph(Operation *root) {
  root->walk([&](Operation *op) {
    if (isa<plan::StageOp>(op) ||
        (isa<te::ComputeOp, te::RecurOp>(op) && !op->getParentOfType<plan::ProgramOp>() &&
         !op->getParentOfType<te::RecurOp>()))
      nodes.push_back(op);
  });
  producers.resize(nodes.size());
  ancestors.resize(nodes.size(), BitVector(nodes.size()));

  for (auto [node, op] : llvm::enumerate(nodes)) {
    SetVector<Value> sources = getValuesRead(op);
    for (Value source : sources) {
      for (unsigned producer : touch(source, node).producers) {
        producers[node].push_back(producer);
        ancestors[node].set(producer) |= ancestors[producer];
      }
    }
    llvm::sort(producers[node]);
    producers[node].erase(llvm::unique(producers[node]), producers[node].end());
    // A wave is decided by all of the node's ancestors, so it waits until they are known.
    for (Value source : sources)
      addConsumer(values[source], node);
    for (Value result : getValuesWritten(op))
      touch(result, node).producers.push_back(node);
    if (isRecurrent(op))
      op->walk([&](te::ReadOp read) {
        if (sources.contains(read.getSource()) && !getAxesUsed(read)[0])
          values[read.getSource()].isReadAtEveryStep = true;
      });
  }
}

Reuse &DependencyGraph::touch(Value value, unsigned node) {
  Reuse &reuse = values.try_emplace(value, Reuse{.first = node}).first->second;
  reuse.last = node;
  return reuse;
}

void DependencyGraph::addConsumer(Reuse &reuse, unsigned node) const {
  auto precedes = [&](unsigned other) { return dependsOn(node, other); };
  size_t wave = reuse.waves.size();
  while (wave > 0 && llvm::none_of(reuse.waves[wave - 1], precedes))
    --wave;
  if (wave == reuse.waves.size())
    reuse.waves.emplace_back();
  reuse.waves[wave].push_back(node);
}

} // namespace weft

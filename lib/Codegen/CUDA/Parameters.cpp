// How a stage's code names and reaches its buffers.

#include "lib/Codegen/CUDA/Stages.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace weft::cuda {

/// In order of first use.
static SmallVector<Value> getBuffers(plan::StageOp stage) {
  llvm::SetVector<Value, SmallVector<Value>> buffers;
  stage.walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (isa<MemRefType>(operand.getType()))
        buffers.insert(operand);
  });
  return buffers.takeVector();
}

StageSource declareBuffers(KernelScope &scope, plan::StageOp stage) {
  StageSource source;
  source.buffers = getBuffers(stage);
  for (Value buffer : source.buffers) {
    bool splitsK = buffer == stage.getPartials() || buffer == stage.getCounters();
    bool written = splitsK || llvm::any_of(stage.getStores(), [&](plan::StoreOp store) {
                     return store.getBuffer() == buffer;
                   });
    StringRef role = buffer == stage.getPartials()            ? "partials"
                     : buffer == stage.getCounters()          ? "counters"
                     : buffer.getDefiningOp<plan::WeightOp>() ? "weight"
                     : written                                ? "out"
                                                              : "in";
    Expr name = scope.buffers[buffer] = scope.names.make(role);
    Type element = cast<MemRefType>(buffer.getType()).getElementType();
    if (getTypeName(element).empty())
      scope.fail(stage->getParentOp())
          << "uses a buffer of " << element << ", which is not supported on CUDA";
    // Blocks talk through these. `__restrict__` would let accesses cross a hand-over or a join.
    bool isShared = splitsK || (stage.getPlacement() && role != "weight");
    source.parameters.push_back(((written ? "" : "const ") + getTypeName(element) +
                                 (isShared ? " *" : " *__restrict__ ") + name.text)
                                    .str());
  }
  return source;
}

} // namespace weft::cuda

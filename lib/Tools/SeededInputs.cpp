#include "lib/Tools/SeededInputs.h"

#include "dialects/Graph/Graph.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

#include <random>

using namespace mlir;

namespace weft::tools {

/// The size of the shortest axis that `input` indexes as it is, if there is any.
static std::optional<int64_t> findIndexedSize(Value input) {
  using namespace graph;
  std::optional<int64_t> shortest;
  auto limit = [&](int64_t size) { shortest = std::min(shortest.value_or(size), size); };
  SetVector<Value> copies;
  copies.insert(input);
  for (size_t next = 0; next < copies.size(); ++next)
    for (OpOperand &use : copies[next].getUses()) {
      Operation *op = use.getOwner();
      bool isFirst = use.getOperandNumber() == 0;
      if (auto bound = dyn_cast<BoundOp>(op))
        limit(bound.getExtent());
      else if (auto gather = dyn_cast<GatherOp>(op); gather && !isFirst)
        limit(getShape(gather.getInput())[gather.getAxis()]);
      else if (auto elements = dyn_cast<GatherElementsOp>(op); elements && !isFirst)
        limit(getShape(elements.getInput())[elements.getAxis()]);
      else if (auto nd = dyn_cast<GatherNDOp>(op); nd && !isFirst)
        llvm::for_each(getShape(nd.getInput()).slice(nd.getBatchRank(), getShape(use.get()).back()),
                       limit);
      else if (isa<ReshapeOp, TransposeOp, BroadcastOp, SliceOp, ConcatOp, PadOp, CastOp>(op) ||
               (isa<SelectOp>(op) && !isFirst))
        copies.insert(op->getResult(0));
    }
  return shortest;
}

std::vector<Tensor> drawInputs(ArrayRef<Port> ports, ModuleOp graph, uint64_t seed,
                               MLIRContext &context) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  std::vector<Tensor> inputs;
  for (auto [index, port] : llvm::enumerate(ports)) {
    auto type = RankedTensorType::get(port.shape, getElementType(port.type, context));
    std::vector<double> values(type.getNumElements());
    bool isWideInteger = port.type == OnnxType::Int32 || port.type == OnnxType::Int64;
    std::optional<int64_t> size;
    if (graph && isWideInteger)
      size = findIndexedSize((*graph.getOps<func::FuncOp>().begin()).getArgument(index));

    // Only its name tells a float mask from other floats.
    bool isBinary = isWideInteger || port.type == OnnxType::Bool ||
                    StringRef(port.name).ends_with_insensitive("mask");
    if (isBinary && !size) {
      size_t length = port.shape.empty() ? 1 : port.shape.back();
      for (auto row = values.begin(); row != values.end(); row += length)
        std::fill_n(row,
                    length / 2 + std::max<size_t>(random() % (length - length / 2), length < 2), 1);
    } else {
      for (double &value : values)
        value = isFloat(port.type) ? normal(random)
                                   : random() % std::max<int64_t>(size.value_or(128), 1);
    }
    inputs.push_back({port.name, HostTensor::fromDoubles(type, values)});
  }
  return inputs;
}

} // namespace weft::tools

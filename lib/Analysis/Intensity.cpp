#include "weft/Analysis/Intensity.h"

#include "mlir/Interfaces/CastInterfaces.h"
#include "weft/Analysis/Access.h"

using namespace mlir;

namespace weft {
namespace {

int64_t countPoints(te::ComputeOp op, const llvm::SmallBitVector &axes) {
  SmallVector<int64_t> domain = op.getDomain();
  int64_t points = 1;
  for (unsigned axis : axes.set_bits())
    points *= domain[axis];
  return points;
}

bool isArithmetic(Operation &op) {
  return !isa<te::TEDialect>(op.getDialect()) && !isa<CastOpInterface>(op) &&
         !op.hasTrait<OpTrait::ConstantLike>();
}

/// The axes that each value of a combiner varies along. They can differ within the state: the
/// greatest score of an online softmax is the same for every column of the values.
DenseMap<Value, llvm::SmallBitVector> findCombinerAxes(te::ComputeOp op) {
  Block &combiner = op.getCombiner().front();
  DenseMap<Value, llvm::SmallBitVector> axes;
  SmallVector<llvm::SmallBitVector> state = llvm::map_to_vector(op.getYielded(), getAxesUsed);
  for (llvm::SmallBitVector &element : state)
    element.set(op.getShape().size(), element.size());
  // Each round carries axes at least one element further through the state.
  for (size_t round = 0; round < state.size(); ++round) {
    for (BlockArgument argument : combiner.getArguments())
      axes[argument] = state[argument.getArgNumber() % state.size()];
    for (Operation &scalar : combiner.without_terminator()) {
      llvm::SmallBitVector used;
      for (Value operand : scalar.getOperands())
        used |= axes.lookup(operand);
      axes[scalar.getResult(0)] = used;
    }
    for (auto [element, next] : llvm::zip_equal(state, combiner.getTerminator()->getOperands()))
      element |= axes.lookup(next);
  }
  return axes;
}

void addArithmetic(Intensity &intensity, te::ComputeOp op) {
  for (Operation &scalar : llvm::make_filter_range(*op.getBody(), isArithmetic))
    intensity.operations += countPoints(op, getAxesUsed(scalar.getResult(0)));
  if (!op.isReduction())
    return;
  intensity.reliesOnMany = true;
  DenseMap<Value, llvm::SmallBitVector> axes = findCombinerAxes(op);
  for (Operation &scalar : llvm::make_filter_range(op.getCombiner().front(), isArithmetic))
    intensity.operations += countPoints(op, axes.at(scalar.getResult(0)));
}

bool isLocal(Value buffer) { return buffer.getDefiningOp<plan::LocalOp>() != nullptr; }

void addReads(Intensity &intensity, ArrayRef<te::ReadOp> reads) {
  DenseMap<Value, int64_t> counts;
  for (te::ReadOp read : reads)
    counts[read.getSource()] += countElementsRead(read);
  for (auto [source, count] : counts) {
    auto type = cast<ShapedType>(source.getType());
    int64_t elements = std::min(count, type.getNumElements());
    intensity.elements += elements;
    (isLocal(source) ? intensity.localBytes : intensity.readBytes) +=
        elements * plan::getElementBytes(type.getElementType());
  }
}

void addWrite(Intensity &intensity, Value tensor, Value destination) {
  auto type = cast<ShapedType>(tensor.getType());
  intensity.elements += type.getNumElements();
  (isLocal(destination) ? intensity.localBytes : intensity.writtenBytes) +=
      type.getNumElements() * plan::getElementBytes(type.getElementType());
}

} // namespace

int64_t countElementsRead(te::ReadOp read) {
  IndexSimplifier simplifier(read.getParentOp().getDomain(), read.getSymbolExtents());
  int64_t box = 1;
  for (auto [index, extent] : llvm::zip_equal(read.getIndices(), read.getSourceType().getShape())) {
    Interval range = simplifier.getRange(index);
    box *= std::max<int64_t>(std::min(range.max + 1, extent) - std::max<int64_t>(range.min, 0), 0);
  }
  return std::min(box, countPoints(read.getParentOp(), getAxesUsed(read)));
}

Intensity::Intensity(te::ComputeOp op) {
  addArithmetic(*this, op);
  addReads(*this, llvm::to_vector(op.getReads()));
  for (Value result : op.getResults())
    addWrite(*this, result, result);
}

Intensity::Intensity(plan::StageOp stage) {
  for (te::ComputeOp op : stage.getComputes())
    addArithmetic(*this, op);
  addReads(*this, stage.getLoads());
  for (plan::StoreOp store : stage.getStores())
    addWrite(*this, store.getValue(), store.getBuffer());
}

double Intensity::getOperationsPerElement() const {
  return elements == 0 ? 0 : static_cast<double>(operations) / static_cast<double>(elements);
}

} // namespace weft

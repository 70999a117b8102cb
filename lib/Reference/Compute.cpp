#include "lib/Reference/Compute.h"

#include "dialects/Plan/Plan.h"
#include "lib/Reference/Elements.h"
#include "lib/Reference/Indexing.h"
#include "lib/Reference/ScalarOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "weft/Reference/Interpreter.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace weft::reference {

View::View(const HostTensor &tensor)
    : type(tensor.getType()), data(const_cast<char *>(tensor.getBytes().data())) {
  for (size_t axis = 0; axis < tensor.getShape().size(); ++axis)
    strides.push_back(ShapedType::getNumElements(tensor.getShape().drop_front(axis + 1)));
}

View::View(MemRefType type, char *base) : type(type), data(base) {
  // MLIR gives an empty buffer unknown strides.
  if (type.getNumElements() == 0) {
    strides.resize(type.getRank());
    return;
  }
  int64_t offset = 0;
  std::tie(strides, offset) = type.getStridesAndOffset();
  data += offset * plan::getElementBytes(type.getElementType());
}

View View::repeat(int64_t steps) const {
  View repeated = *this;
  SmallVector<int64_t> shape(type.getShape());
  shape[0] = steps;
  repeated.type = repeated.type.clone(shape);
  repeated.strides[0] = 0;
  return repeated;
}

namespace {

//===- Memory ---------------------------------------------------------------------------------===//

// The first two operands of these kernels are a split offset.

template <typename Codec>
void load(const Columns &columns, const char *data) {
  const Word *offsets = columns.operands[0], base = *columns.operands[1];
  Word *result = columns.result;
  for (int64_t i = 0, size = columns.size; i < size; ++i)
    result[i] = loadElement<Codec>(data, base + offsets[i]);
}

/// Where the third operand is negative, gives the fourth instead.
template <typename Codec>
void loadGuarded(const Columns &columns, const char *data) {
  const Word *offsets = columns.operands[0], base = *columns.operands[1];
  const Word *guard = columns.operands[2], *otherwise = columns.operands[3];
  Word *result = columns.result;
  for (int64_t i = 0, size = columns.size; i < size; ++i)
    result[i] = guard[i] < 0 ? otherwise[i] : loadElement<Codec>(data, base + offsets[i]);
}

template <typename Codec>
void store(const Columns &columns, char *data) {
  const Word *offsets = columns.operands[0], base = *columns.operands[1];
  const Word *values = columns.operands[2];
  for (int64_t i = 0, size = columns.size; i < size; ++i) {
    typename Codec::Stored stored = Codec::encode(values[i]);
    std::memcpy(data + (base + offsets[i]) * sizeof(stored), &stored, sizeof(stored));
  }
}

//===- Bodies ---------------------------------------------------------------------------------===//

/// The ONNX nodes behind `op`, or behind the nearest op around it that has any.
std::string describe(Operation *op) {
  for (Operation *named = op; named; named = named->getParentOp())
    if (std::string nodes = describeNodes(named->getLoc()); !nodes.empty())
      return nodes;
  return op->getName().getStringRef().str();
}

SmallVector<int64_t> narrow(ArrayRef<int64_t> whole, Step step) {
  SmallVector<int64_t> shape(whole);
  if (step)
    shape[0] = 1;
  return shape;
}

/// Puts the work of one domain on a tape, and runs it.
class DomainRunner {
public:
  DomainRunner(ArrayRef<int64_t> whole, ArrayRef<int64_t> reductionExtents, Step step)
      : shape(narrow(whole, step)), step(step), indexing(tape, shape, reductionExtents),
        points(ShapedType::getNumElements(shape)),
        terms(ShapedType::getNumElements(reductionExtents)) {
    if (step)
      indexing.shiftFirstAxis(*step);
  }

  llvm::Expected<std::vector<HostTensor>> compute(te::ComputeOp op, ViewLookup getView);
  llvm::Error scatter(Operation *op, const View &source, const View &destination, Indices indices);

private:
  using Registers = SmallVector<Register>;

  /// Emits a body or a combiner, and returns what it yields.
  llvm::Expected<Registers> emitBlock(Block &block, ArrayRef<Register> arguments,
                                      ViewLookup getView);
  llvm::Expected<Register> emitOp(Operation *op, ViewLookup getView);
  llvm::Expected<Registers> emitReduction(te::ComputeOp op, ArrayRef<Register> term);
  Register emitBound(te::BoundOp op);
  Register emitRead(te::ReadOp op, const View &source);

  /// The split offset of `indices`, then a register that follows any check of their bounds.
  struct Address {
    Register column, uniform, checked;
  };
  Address emitAddress(Operation *op, const View &view, ArrayRef<Index> indices,
                      ArrayRef<Index> guard = {});
  Register emitLoad(const View &source, Address address);
  void emitStore(const View &destination, Address address, Register value);

  std::vector<Index> translate(Indices indices, ArrayRef<Index> symbols = {});
  ArrayRef<Index> getPoint() const { return indexing.getAxes().take_front(shape.size()); }

  SmallVector<int64_t> shape;
  Step step;
  Tape tape;
  IndexEmitter indexing;
  int64_t points, terms;
  DenseMap<Value, Register> registers;
};

std::vector<Index> DomainRunner::translate(Indices indices, ArrayRef<Index> symbols) {
  std::vector<Index> translated;
  for (AffineExpr expr : indices)
    translated.push_back(indexing.translate(expr, symbols));
  return translated;
}

DomainRunner::Address DomainRunner::emitAddress(Operation *op, const View &view,
                                                ArrayRef<Index> indices, ArrayRef<Index> guard) {
  Index offset;
  std::vector<Index> unproved;
  for (auto [index, extent, stride] :
       llvm::zip_equal(indices, view.type.getShape(), view.strides)) {
    offset = offset + index * stride;
    for (const Index &margin : {index, index * -1 + Index::getConstant(extent - 1)})
      if (margin.least < 0 && !llvm::is_contained(guard, margin))
        unproved.push_back(margin);
  }
  auto [column, uniform] = indexing.emitSplit(offset);
  if (unproved.empty())
    return {column, uniform, column};

  auto check = [op, type = view.type](const Columns &columns) {
    const Word *margin = columns.operands[0], *guard = columns.operands[1];
    Word outside = 0;
    for (int64_t i = 0; i < columns.size; ++i)
      outside |= margin[i] & ~guard[i];
    if (outside < 0)
      columns.fault = llvm::formatv("internal error: {0}: {1} is outside the bounds of {2}",
                                    describe(op), op->getName(), Type(type));
  };
  Register guarded = guard.empty() ? tape.emitConstant(0) : indexing.emitAnyNegative(guard);
  return {column, uniform, tape.emit(check, {indexing.emitAnyNegative(unproved), guarded})};
}

Register DomainRunner::emitLoad(const View &source, Address address) {
  auto kernel = withCodec(source.type.getElementType(), []<typename C>(C) { return &load<C>; });
  return tape.emit([=, data = source.data](const Columns &columns) { kernel(columns, data); },
                   {address.column, address.uniform, address.checked});
}

void DomainRunner::emitStore(const View &destination, Address address, Register value) {
  auto kernel =
      withCodec(destination.type.getElementType(), []<typename C>(C) { return &store<C>; });
  tape.emit([=, data = destination.data](const Columns &columns) { kernel(columns, data); },
            {address.column, address.uniform, value, address.checked});
}

Register DomainRunner::emitRead(te::ReadOp op, const View &source) {
  std::vector<Index> symbols;
  for (auto [symbol, extent] : llvm::zip_equal(op.getSymbols(), op.getSymbolExtents()))
    symbols.push_back(Index::getBelow(registers.at(symbol), extent));
  std::vector<Index> guard = translate(op.getGuard(), symbols);
  Address address = emitAddress(op, source, translate(op.getIndices(), symbols), guard);
  if (guard.empty())
    return emitLoad(source, address);

  auto kernel = withCodec(op.getType(), []<typename C>(C) { return &loadGuarded<C>; });
  return tape.emit([=, data = source.data](const Columns &columns) { kernel(columns, data); },
                   {address.column, address.uniform, indexing.emitAnyNegative(guard),
                    registers.at(op.getOtherwise()), address.checked});
}

Register DomainRunner::emitBound(te::BoundOp op) {
  auto admit = [op, extent = op.getExtentAttr().getInt()](const Columns &columns) {
    ArrayRef values(columns.operands[0], columns.size);
    const Word *bad =
        llvm::find_if(values, [&](Word value) { return value < 0 || value >= extent; });
    if (bad != values.end())
      columns.fault = llvm::formatv("{0}: index {1} is outside [0, {2}); check the model's inputs",
                                    describe(op), *bad, extent);
    llvm::copy(values, columns.result);
  };
  return tape.emit(admit, registers.at(op.getValue()));
}

llvm::Expected<Register> DomainRunner::emitOp(Operation *op, ViewLookup getView) {
  if (auto read = dyn_cast<te::ReadOp>(op))
    return emitRead(read, getView(read.getSource()));
  if (auto index = dyn_cast<te::IndexOp>(op))
    return indexing.emitColumn(indexing.translate(index.getExpr()));
  if (auto bound = dyn_cast<te::BoundOp>(op))
    return emitBound(bound);

  Registers operands;
  for (Value operand : op->getOperands())
    operands.push_back(registers.at(operand));
  bool inCombiner = op->getBlock()->getNumArguments() != 0;
  if (inCombiner && isa<arith::AddFOp>(op))
    return emitWideSum(tape, operands[0], operands[1]);
  return emitScalarOp(tape, op, operands);
}

llvm::Expected<DomainRunner::Registers>
DomainRunner::emitBlock(Block &block, ArrayRef<Register> arguments, ViewLookup getView) {
  for (auto [argument, reg] : llvm::zip_equal(block.getArguments(), arguments))
    registers[argument] = reg;
  for (Operation &op : block.without_terminator()) {
    llvm::Expected<Register> result = emitOp(&op, getView);
    if (!result)
      return result.takeError();
    registers[op.getResult(0)] = *result;
  }
  Registers yielded;
  for (Value value : block.getTerminator()->getOperands())
    yielded.push_back(registers.at(value));
  return yielded;
}

llvm::Expected<DomainRunner::Registers> DomainRunner::emitReduction(te::ComputeOp op,
                                                                    ArrayRef<Register> term) {
  Registers states;
  for (Attribute identity : op.getIdentitiesAttr())
    states.push_back(tape.addState(getWord(identity)));
  Registers arguments = states;
  llvm::append_range(arguments, term);
  llvm::Expected<Registers> next = emitBlock(op.getCombiner().front(), arguments, nullptr);
  if (!next)
    return next.takeError();
  tape.endLoop(states, *next);
  for (auto [state, type] : llvm::zip_equal(states, op.getYielded().getTypes()))
    if (isa<FloatType>(type))
      state = emitRounding(tape, state, type);
  return states;
}

llvm::Expected<std::vector<HostTensor>> DomainRunner::compute(te::ComputeOp op,
                                                              ViewLookup getView) {
  // An empty reduction reads nothing, not even what would be hoisted out of its loop.
  llvm::Expected<Registers> values = terms == 0 ? Registers(op.getNumResults(), Tape::kPoint)
                                                : emitBlock(*op.getBody(), {}, getView);
  if (values && op.isReduction())
    values = emitReduction(op, *values);
  if (!values)
    return values.takeError();

  std::vector<HostTensor> results;
  for (auto [type, value] : llvm::zip_equal(op.getResultTypes(), *values)) {
    auto tensorType = cast<RankedTensorType>(type);
    if (llvm::Error error = checkStorable(tensorType.getElementType()))
      return error;
    View result(results.emplace_back(tensorType.clone(shape)));
    if (step)
      result = result.repeat(tensorType.getDimSize(0));
    emitStore(result, emitAddress(op, result, getPoint()), value);
  }
  if (llvm::Error error = tape.run(points, terms))
    return error;
  return results;
}

llvm::Error DomainRunner::scatter(Operation *op, const View &source, const View &destination,
                                  Indices indices) {
  Register value = emitLoad(source, emitAddress(op, source, getPoint()));
  emitStore(destination, emitAddress(op, destination, translate(indices)), value);
  return tape.run(points, terms);
}

} // namespace

llvm::Expected<std::vector<HostTensor>> runCompute(te::ComputeOp op, ViewLookup getView,
                                                   Step step) {
  return DomainRunner(op.getShape(), op.getReductionExtents(), step).compute(op, getView);
}

llvm::Error scatter(Operation *op, const View &source, const View &destination, Indices indices,
                    Step step) {
  return DomainRunner(source.type.getShape(), {}, step).scatter(op, source, destination, indices);
}

} // namespace weft::reference

// The order in which ops run, and the memory that they run in.

#include "weft/Reference/Interpreter.h"

#include "dialects/Plan/Plan.h"
#include "lib/Reference/Compute.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

namespace weft {
namespace {

using reference::View;

/// The tensors and buffers that the reads inside `op` name, once for each read.
SmallVector<Value> getSources(Operation *op) {
  SmallVector<Value> sources;
  op->walk([&](te::ReadOp read) { sources.push_back(read.getSource()); });
  return sources;
}

Error checkInput(size_t port, ArrayRef<HostTensor> inputs, Type expected) {
  if (port >= inputs.size() || !inputs[port])
    return createStringError(formatv("input {0}, a {1}, is missing", port, expected));
  if (inputs[port].getType() != expected)
    return createStringError(
        formatv("input {0} is a {1}, not a {2}", port, Type(inputs[port].getType()), expected));
  return Error::success();
}

//===- Tensors --------------------------------------------------------------------------------===//

/// Evaluates the ops that some tensors depend on, and drops each tensor after its last read.
class TensorEvaluator {
public:
  explicit TensorEvaluator(reference::ViewLookup getBuffer = nullptr) : getBuffer(getBuffer) {}

  void bind(Value value, const HostTensor &tensor) { tensors[value] = tensor; }
  Expected<std::vector<HostTensor>> evaluate(ValueRange roots);

private:
  /// Counts a use of `value`, and schedules its op after those that it reads.
  Error require(Value value);
  Error run(Operation *op);

  reference::ViewLookup getBuffer;
  DenseMap<Value, HostTensor> tensors;
  DenseMap<Value, int64_t> usesLeft;
  SetVector<Operation *> schedule;
};

Error TensorEvaluator::require(Value value) {
  ++usesLeft[value];
  Operation *op = value.getDefiningOp();
  if (tensors.contains(value) || schedule.contains(op) ||
      (getBuffer && isa<MemRefType>(value.getType())))
    return Error::success();
  if (!op)
    return createStringError("the tensor is not a constant: it depends on an input");
  if (!isa<arith::ConstantOp, te::ComputeOp>(op))
    return createStringError(formatv("the interpreter cannot evaluate {0}", op->getName()));
  for (Value source : getSources(op))
    if (Error error = require(source))
      return error;
  schedule.insert(op);
  return Error::success();
}

Error TensorEvaluator::run(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return HostTensor::fromAttribute(constant.getValue()).moveInto(tensors[constant]);

  auto results = reference::runCompute(cast<te::ComputeOp>(op), [&](Value source) {
    return isa<MemRefType>(source.getType()) ? getBuffer(source) : View(tensors.at(source));
  });
  if (!results)
    return results.takeError();
  for (auto [value, tensor] : llvm::zip_equal(op->getResults(), *results))
    if (usesLeft.contains(value))
      bind(value, tensor);
  for (Value source : getSources(op))
    if (--usesLeft[source] == 0)
      tensors.erase(source);
  return Error::success();
}

Expected<std::vector<HostTensor>> TensorEvaluator::evaluate(ValueRange roots) {
  for (Value root : roots)
    if (Error error = require(root))
      return error;
  for (Operation *op : schedule)
    if (Error error = run(op))
      return error;
  std::vector<HostTensor> results;
  for (Value root : roots)
    results.push_back(tensors.at(root));
  return results;
}

//===- Programs -------------------------------------------------------------------------------===//

/// NaN in every floating-point type.
constexpr char kPoison = '\xFF';

class ProgramRunner {
public:
  ProgramRunner(plan::ProgramOp program, StageObserver observer)
      : program(program), observer(observer) {}

  Expected<std::vector<HostTensor>> run(ArrayRef<HostTensor> inputs);

private:
  Error bindPortsAndArena(ArrayRef<HostTensor> inputs);
  /// Gives a weight, or a temporary outside the arena, its memory if it has none yet.
  Error materialize(Value buffer);
  Error runStage(plan::StageOp stage);
  Error observe(plan::StageOp stage);

  MutableArrayRef<char> getBytes(Value buffer);
  View getView(Value buffer);
  HostTensor allocateBytes(int64_t size, char fill);

  plan::ProgramOp program;
  StageObserver observer;
  HostTensor arena;
  /// The memory of each live buffer that is outside the arena.
  DenseMap<Value, HostTensor> memory;
  DenseSet<Value> written;
  std::vector<HostTensor> outputs;
};

std::optional<int64_t> getArenaOffset(Value buffer) {
  auto temporary = buffer.getDefiningOp<plan::TemporaryOp>();
  return temporary ? temporary.getOffsetBytes() : std::nullopt;
}

int64_t getSize(Value buffer) { return plan::getBufferBytes(cast<MemRefType>(buffer.getType())); }

RankedTensorType getTensorType(Value buffer) {
  return cast<RankedTensorType>(plan::getContentsType(buffer.getType()));
}

HostTensor ProgramRunner::allocateBytes(int64_t size, char fill) {
  HostTensor bytes(RankedTensorType::get(size, IntegerType::get(program.getContext(), 8)));
  std::ranges::fill(bytes.getMutableBytes(), fill);
  return bytes;
}

MutableArrayRef<char> ProgramRunner::getBytes(Value buffer) {
  if (std::optional<int64_t> offset = getArenaOffset(buffer))
    return arena.getMutableBytes().slice(*offset, getSize(buffer));
  return memory[buffer].getMutableBytes();
}

View ProgramRunner::getView(Value buffer) {
  if (isa<plan::TemporaryOp, plan::LocalOp>(buffer.getDefiningOp()))
    return {cast<MemRefType>(buffer.getType()), getBytes(buffer).data()};
  return View(memory.at(buffer));
}

Error ProgramRunner::bindPortsAndArena(ArrayRef<HostTensor> inputs) {
  for (auto input : program.getOps<plan::InputOp>()) {
    if (Error error = checkInput(input.getPort(), inputs, getTensorType(input)))
      return error;
    memory[input] = inputs[input.getPort()];
  }
  for (auto output : program.getOps<plan::OutputOp>()) {
    outputs.resize(std::max<size_t>(outputs.size(), output.getPort() + 1));
    memory[output] = outputs[output.getPort()] = HostTensor(getTensorType(output));
    std::ranges::fill(getBytes(output), kPoison);
  }

  int64_t end = 0;
  for (auto temporary : program.getOps<plan::TemporaryOp>())
    if (std::optional<int64_t> offset = getArenaOffset(temporary)) {
      if (*offset < 0 || *offset % plan::kBufferAlignment != 0)
        return createStringError(formatv("internal error: a temporary has offset {0}", *offset));
      end = std::max(end, *offset + getSize(temporary));
    }
  if (int64_t workspace = program.getWorkspaceBytes().value_or(end); end > workspace)
    return createStringError(formatv(
        "internal error: temporaries need {0} bytes of a workspace of {1}", end, workspace));
  arena = allocateBytes(end, kPoison);
  for (auto temporary : program.getOps<plan::TemporaryOp>())
    if (temporary.getZeroed() && getArenaOffset(temporary))
      std::ranges::fill(getBytes(temporary), 0);
  return Error::success();
}

Error ProgramRunner::materialize(Value buffer) {
  if (memory.contains(buffer) || getArenaOffset(buffer))
    return Error::success();
  if (auto weight = buffer.getDefiningOp<plan::WeightOp>())
    return evaluateConstant(weight.getContents()).moveInto(memory[buffer]);
  auto temporary = buffer.getDefiningOp<plan::TemporaryOp>();
  memory[buffer] = allocateBytes(getSize(buffer), temporary && temporary.getZeroed() ? 0 : kPoison);
  return Error::success();
}

Error ProgramRunner::runStage(plan::StageOp stage) {
  // A kernel may write these before it has read anything, so what shares their bytes is lost.
  SmallVector<Value> stored;
  for (plan::StoreOp store : stage.getStores()) {
    if (!isa<plan::TemporaryOp, plan::LocalOp, plan::OutputOp>(store.getBuffer().getDefiningOp()))
      return createStringError("internal error: a stage stores to a read-only buffer");
    if (written.insert(store.getBuffer()).second)
      std::ranges::fill(getBytes(store.getBuffer()), kPoison);
    stored.push_back(store.getValue());
  }
  if (Value partials = stage.getPartials())
    std::ranges::fill(getBytes(partials), kPoison);
  if (Value counters = stage.getCounters())
    if (llvm::any_of(getBytes(counters), [](char byte) { return byte != 0; }))
      return createStringError("internal error: a stage's counters do not start at zero");

  auto getBuffer = [&](Value buffer) { return getView(buffer); };
  auto tensors = TensorEvaluator(getBuffer).evaluate(stored);
  if (!tensors)
    return tensors.takeError();
  for (auto [store, tensor] : llvm::zip(stage.getStores(), *tensors))
    if (Error error =
            reference::scatter(store, View(tensor), getView(store.getBuffer()), store.getIndices()))
      return error;
  // The last block to arrive reads the partials while others already store their results.
  if (Value partials = stage.getPartials())
    std::ranges::fill(getBytes(partials), kPoison);
  return observer ? observe(stage) : Error::success();
}

Error ProgramRunner::observe(plan::StageOp stage) {
  std::vector<HostTensor> stored;
  for (plan::StoreOp store : stage.getStores()) {
    View copy(stored.emplace_back(getTensorType(store.getBuffer())));
    IndexVector inPlace = getAxes(stage.getContext(), copy.type.getRank());
    if (Error error = reference::scatter(store, getView(store.getBuffer()), copy, inPlace))
      return error;
  }
  observer(stage, stored);
  return Error::success();
}

SetVector<Value> getBuffers(plan::StageOp stage) {
  SetVector<Value> buffers;
  stage->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (isa<MemRefType>(operand.getType()))
        buffers.insert(operand);
  });
  return buffers;
}

Expected<std::vector<HostTensor>> ProgramRunner::run(ArrayRef<HostTensor> inputs) {
  if (Error error = bindPortsAndArena(inputs))
    return error;

  std::vector<plan::StageOp> stages;
  DenseMap<Value, plan::StageOp> lastUser;
  program.walk([&](plan::StageOp stage) {
    stages.push_back(stage);
    for (Value buffer : getBuffers(stage))
      lastUser[buffer] = stage;
  });
  for (plan::StageOp stage : stages) {
    SetVector<Value> buffers = getBuffers(stage);
    for (Value buffer : buffers)
      if (Error error = materialize(buffer))
        return error;
    if (Error error = runStage(stage))
      return error;
    for (Value buffer : buffers)
      if (lastUser[buffer] == stage)
        memory.erase(buffer);
  }
  return outputs;
}

} // namespace

Expected<HostTensor> evaluateConstant(Value tensor) {
  auto results = TensorEvaluator().evaluate(tensor);
  if (!results)
    return results.takeError();
  return results->front();
}

Expected<std::vector<HostTensor>> runFunction(func::FuncOp function, ArrayRef<HostTensor> inputs) {
  TensorEvaluator evaluator;
  for (BlockArgument argument : function.getArguments()) {
    if (Error error = checkInput(argument.getArgNumber(), inputs, argument.getType()))
      return error;
    evaluator.bind(argument, inputs[argument.getArgNumber()]);
  }
  return evaluator.evaluate(function.front().getTerminator()->getOperands());
}

Expected<std::vector<HostTensor>> runProgram(plan::ProgramOp program, ArrayRef<HostTensor> inputs,
                                             StageObserver observer) {
  return ProgramRunner(program, observer).run(inputs);
}

std::string describeNodes(Location loc) {
  SmallVector<StringRef> names = getNodeNames(loc);
  if (names.empty())
    return "";
  return formatv("{0} \"{1}\"", names.size() == 1 ? "node" : "nodes", llvm::join(names, "\", \""));
}

} // namespace weft

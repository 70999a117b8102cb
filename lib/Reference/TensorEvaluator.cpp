#include "lib/Reference/TensorEvaluator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace weft::reference {

/// What `op` takes from outside itself, once for each use.
static SmallVector<Value> getSources(Operation *op) {
  SmallVector<Value> sources(op->getOperands());
  op->walk([&](te::ReadOp read) {
    if (!op->isAncestor(read.getSource().getParentBlock()->getParentOp()))
      sources.push_back(read.getSource());
  });
  return sources;
}

View TensorEvaluator::getView(Value value) const {
  if (isOuter(value))
    return getOuter(value);
  View view(tensors.at(value));
  return step ? view.repeat(cast<ShapedType>(value.getType()).getDimSize(0)) : view;
}

Error TensorEvaluator::require(Value value) {
  ++usesLeft[value];
  Operation *op = value.getDefiningOp();
  if (tensors.contains(value) || schedule.contains(op) || isOuter(value))
    return Error::success();
  if (!op)
    return llvm::createStringError("the tensor is not a constant: it depends on an input");
  if (!isa<arith::ConstantOp, te::ComputeOp, te::RecurOp>(op))
    return llvm::createStringError(
        llvm::formatv("the interpreter cannot evaluate {0}", op->getName()));
  for (Value source : getSources(op))
    if (Error error = require(source))
      return error;
  schedule.insert(op);
  return Error::success();
}

Expected<std::vector<HostTensor>> TensorEvaluator::runRecurrence(te::RecurOp op) const {
  std::vector<HostTensor> states, results;
  for (auto [initial, result] : llvm::zip_equal(op.getInitial(), op.getResults())) {
    auto type = cast<RankedTensorType>(result.getType());
    results.emplace_back(type);
    SmallVector<int64_t> oneStep(type.getShape());
    oneStep[0] = 1;
    states.push_back(HostTensor::fromBytes(type.clone(oneStep), tensors.at(initial).getBytes()));
  }
  auto getOutside = [&](Value value) { return getView(value); };
  for (int64_t now : llvm::seq(op.getSteps())) {
    TensorEvaluator body(getOutside, now);
    for (auto [argument, state] : llvm::zip_equal(op.getBody()->getArguments(), states))
      body.bind(argument, state);
    if (Error error = body.evaluate(op.getYielded()).moveInto(states))
      return error;
    for (auto [result, state] : llvm::zip_equal(results, states))
      llvm::copy(state.getBytes(),
                 result.getMutableBytes().drop_front(now * state.getBytes().size()).begin());
  }
  return results;
}

Error TensorEvaluator::run(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return HostTensor::fromAttribute(constant.getValue()).moveInto(tensors[constant]);

  auto compute = dyn_cast<te::ComputeOp>(op);
  auto results = compute ? runCompute(
                               compute, [&](Value source) { return getView(source); }, step)
                         : runRecurrence(cast<te::RecurOp>(op));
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
  for (Value root : roots) {
    block = root.getParentBlock();
    if (Error error = require(root))
      return error;
  }
  for (Operation *op : schedule)
    if (Error error = run(op))
      return error;
  std::vector<HostTensor> results;
  for (Value root : roots)
    results.push_back(tensors.at(root));
  return results;
}

} // namespace weft::reference

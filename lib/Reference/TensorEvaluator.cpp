#include "lib/Reference/TensorEvaluator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "weft/Reference/Interpreter.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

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

// A depth-first search with a stack of its own, since a graph may be any number of ops deep.
Error TensorEvaluator::require(Value root) {
  struct Visit {
    Value value;
    bool hasSources = false;
  };
  SmallVector<Visit> stack = {{root}};
  while (!stack.empty()) {
    auto [value, hasSources] = stack.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (hasSources) {
      schedule.insert(op);
      continue;
    }
    ++usesLeft[value];
    if (tensors.contains(value) || schedule.contains(op) || isOuter(value))
      continue;
    if (!op)
      return llvm::createStringError("the tensor is not a constant: it depends on an input");
    if (!isa<arith::ConstantOp, te::ComputeOp, te::RecurOp>(op))
      return llvm::createStringError(
          llvm::formatv("the interpreter cannot evaluate {0}", op->getName()));
    stack.push_back({value, /*hasSources=*/true});
    SmallVector<Value> sources = getSources(op);
    for (Value source : llvm::reverse(sources))
      stack.push_back({source});
  }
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

Error TensorEvaluator::runSchedule() {
  for (Operation *op : schedule)
    if (Error error = run(op))
      return error;
  return Error::success();
}

Error TensorEvaluator::checkCost() const {
  constexpr double kMostElements = 0x1p27, kMostTerms = 0x1p31;
  constexpr double kElementsPerGiven = 8, kTermsPerGiven = 1024;
  auto count = [](ArrayRef<int64_t> shape) {
    return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
  };
  double given = 0;
  for (Operation *op : schedule) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      given += count(cast<ShapedType>(constant.getType()).getShape());
    auto compute = dyn_cast<te::ComputeOp>(op);
    if (compute && (count(compute.getShape()) > kMostElements + kElementsPerGiven * given ||
                    count(compute.getDomain()) > kMostTerms + kTermsPerGiven * given))
      return llvm::createStringError(llvm::formatv(
          "the constant made by {0} is too large to compute at compile time: it has {1:F0} "
          "elements and takes {2:F0} steps; make it an input of the model, or a stored weight",
          describeNodes(op->getLoc()), count(compute.getShape()), count(compute.getDomain())));
  }
  return Error::success();
}

Expected<HostTensor> TensorEvaluator::evaluateConstant(Value root) {
  if (Error error = require(root))
    return error;
  if (Error error = checkCost())
    return error;
  if (Error error = runSchedule())
    return error;
  return tensors.at(root);
}

Expected<std::vector<HostTensor>> TensorEvaluator::evaluate(ValueRange roots) {
  for (Value root : roots) {
    block = root.getParentBlock();
    if (Error error = require(root))
      return error;
  }
  if (Error error = runSchedule())
    return error;
  std::vector<HostTensor> results;
  for (Value root : roots)
    results.push_back(tensors.at(root));
  return results;
}

} // namespace weft::reference

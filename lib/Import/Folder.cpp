#include "Folder.h"

#include "Limits.h"
#include "dialects/Graph/Graph.h"
#include "dialects/TE/TE.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "weft/Lowering/LowerToTE.h"
#include "weft/Reference/Interpreter.h"

#include <numeric>

using namespace mlir;

namespace weft::importer {

template <typename T>
static T orRefuse(llvm::Expected<T> result) {
  if (!result)
    refuse(llvm::toString(result.takeError()));
  return std::move(*result);
}

static double multiplySizes(ShapeRef shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

void Folder::addResultOf(Operation *op) {
  Value result = op->getResult(0);
  double own = multiplySizes(graph::getShape(result)), most = own;
  for (Value operand : op->getOperands()) {
    if (Value input = findDecidingInput(operand))
      return addVariable(result, input);
    most = std::max(most, mostTerms.lookup(operand));
    if (isa<graph::ReduceOp, graph::ArgReduceOp, graph::PoolOp>(op))
      most = std::max(most, multiplySizes(graph::getShape(operand)));
    else if (isa<graph::MatMulOp, graph::ConvOp, graph::SortOp, graph::ScatterOp>(op))
      most = std::max(most, own * multiplySizes(graph::getShape(operand)));
  }
  mostTerms[result] = most;
}

bool Folder::isCheapConstant(Value value) const {
  constexpr double kMostTerms = 1 << 22;
  // Half of each limit is kept for the values that must be known.
  bool isAffordable = mostTerms.lookup(value) <= kMostTerms && 2 * spentBytes < kMostFoldedBytes &&
                      2 * spentOperations < kMostFoldedOperations;
  return evaluated.contains(value) || (!findDecidingInput(value) && isAffordable);
}

TypedAttr Folder::evaluateOp(Operation *op) {
  OwningOpRef<ModuleOp> scratch = ModuleOp::create(op->getLoc());
  auto inside = OpBuilder::atBlockEnd(scratch->getBody());
  Operation *copy = op->clone();
  for (OpOperand &operand : copy->getOpOperands())
    operand.set(arith::ConstantOp::create(inside, op->getLoc(), evaluated.at(operand.get())));
  inside.insert(copy);
  // This user keeps track of the result while the op is replaced.
  auto user =
      UnrealizedConversionCastOp::create(inside, op->getLoc(), TypeRange(), copy->getResults());
  lowerToTE(*scratch);

  for (te::ComputeOp step : scratch->getOps<te::ComputeOp>()) {
    unsigned width = llvm::divideCeil(step.getYielded()[0].getType().getIntOrFloatBitWidth(), 8);
    spentBytes += multiplySizes(step.getShape()) * width;
    spentOperations += multiplySizes(step.getDomain()) * step.getBody()->getOperations().size();
  }
  if (spentBytes > kMostFoldedBytes || spentOperations > kMostFoldedOperations)
    refuse("it needs the result of ", describeNodes(op->getLoc()), ", of shape ",
           formatList(graph::getShape(op->getResult(0))),
           ", at compile time; Weft's limit for all ", "such values is ", kMostFoldedBytes >> 20,
           " MiB and ", kMostFoldedOperations, " operations");
  return orRefuse(evaluateConstant(user.getOperand(0))).toAttribute();
}

void Folder::refuseVariable(Value value, const Twine &reason) const {
  std::string name = cast<NameLoc>(findDecidingInput(value).getLoc()).getName().str();
  throw Refusal(reason + " depends on the input " + quote(name) +
                    "; fix that input with --constant " + quoteForShell(name + "=FILE"),
                name);
}

HostTensor Folder::evaluate(Value root) {
  if (findDecidingInput(root))
    refuseVariable(root, "it needs a value at compile time that");
  SmallVector<Value> pending = {root};
  while (!pending.empty()) {
    Value value = pending.back();
    if (evaluated.contains(value)) {
      pending.pop_back();
      continue;
    }
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      if (!evaluated.contains(operand))
        pending.push_back(operand);
    if (pending.back() == value)
      evaluated.try_emplace(value, evaluateOp(op));
  }
  return orRefuse(HostTensor::fromAttribute(evaluated.at(root)));
}

} // namespace weft::importer

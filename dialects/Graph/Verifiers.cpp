// The constraints of Graph.td. The importer passes these messages on, so they speak of tensors and
// sizes as a model's author would.

#include "dialects/Graph/Graph.h"

#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace weft::graph {

/// Reports that `op` breaks its constraint `number`.
template <typename... Parts>
static LogicalResult violates(Operation *op, int number, const Parts &...parts) {
  return (op->emitError() << ... << parts)
         << " (" << op->getName().stripDialect() << "." << number << ")";
}

static std::string formatShape(Value tensor) { return formatList(getShape(tensor)); }

static bool holdsFloats(Value tensor) { return isa<FloatType>(getElementType(tensor)); }

static bool isAxis(int64_t axis, Value tensor) { return axis >= 0 && axis < getRank(tensor); }

static LogicalResult verifyOneElementType(Operation *op, int number, ValueRange tensors) {
  Type first = getElementType(tensors.front());
  for (Value tensor : tensors)
    if (getElementType(tensor) != first)
      return violates(op, number, "mixes elements of ", first, " and ", getElementType(tensor));
  return success();
}

static LogicalResult verifyResult(Operation *op, int number, ShapeRef shape, Type element) {
  Value result = op->getResult(0);
  if (getShape(result) != shape || getElementType(result) != element)
    return violates(op, number, "the result must be ", formatList(shape), " of ", element);
  return success();
}

/// The result has `shape`, and the first operand's element type.
static LogicalResult verifyResult(Operation *op, int number, ShapeRef shape) {
  return verifyResult(op, number, shape, getElementType(op->getOperand(0)));
}

static LogicalResult verifyBroadcast(Operation *op, int number) {
  SmallVector<ShapeRef> shapes;
  for (Value operand : op->getOperands())
    shapes.push_back(getShape(operand));
  if (broadcastShapes(shapes) != Shape(getShape(op->getResult(0))))
    return violates(op, number, "the operands do not broadcast to ", formatShape(op->getResult(0)));
  return success();
}

/// Every operand broadcasts to the first.
static LogicalResult verifyParameters(Operation *op, int number) {
  Value input = op->getOperand(0);
  for (Value parameter : op->getOperands())
    if (!broadcastsTo(getShape(parameter), getShape(input)))
      return violates(op, number, "a parameter of shape ", formatShape(parameter),
                      " does not broadcast to the input's ", formatShape(input));
  return success();
}

static LogicalResult verifyAxes(Operation *op, int number, ShapeRef axes) {
  int64_t previous = -1;
  for (int64_t axis : axes) {
    if (axis <= previous || !isAxis(axis, op->getOperand(0)))
      return violates(op, number, formatList(axes), " are not increasing axes of ",
                      formatShape(op->getOperand(0)));
    previous = axis;
  }
  return success();
}

//===- Element by element -------------------------------------------------------------------===//

LogicalResult UnaryOp::verify() {
  using enum UnaryKind;
  if (!llvm::is_contained({Abs, Neg, Sign}, getKind()) &&
      holdsFloats(getInput()) == (getKind() == Not))
    return violates(*this, 2, stringifyEnum(getKind()), " does not take ",
                    getElementType(getInput()));
  return verifyResult(*this, 1, getShape(getInput()));
}

LogicalResult ActivationOp::verify() { return verifyResult(*this, 1, getShape(getInput())); }

LogicalResult BinaryOp::verify() {
  using enum BinaryKind;
  if (failed(verifyOneElementType(*this, 1, {getLhs(), getRhs(), getResult()})))
    return failure();
  if (llvm::is_contained({Mod, And, Or, Xor, Shl, Shr}, getKind()) && holdsFloats(getLhs()))
    return violates(*this, 3, stringifyEnum(getKind()), " takes only integers");
  return verifyBroadcast(*this, 2);
}

LogicalResult CompareOp::verify() {
  return failure(failed(verifyOneElementType(*this, 1, getOperands())) ||
                 failed(verifyBroadcast(*this, 2)));
}

LogicalResult SelectOp::verify() {
  return failure(failed(verifyOneElementType(*this, 1, {getOnTrue(), getOnFalse(), getResult()})) ||
                 failed(verifyBroadcast(*this, 2)));
}

LogicalResult CastOp::verify() {
  return verifyResult(*this, 1, getShape(getInput()), getElementType(getResult()));
}

LogicalResult BitcastOp::verify() {
  Type from = getElementType(getInput()), to = getElementType(getResult());
  if (from.getIntOrFloatBitWidth() != to.getIntOrFloatBitWidth())
    return violates(*this, 1, from, " and ", to, " differ in width");
  return verifyResult(*this, 1, getShape(getInput()), to);
}

LogicalResult ScaleShiftOp::verify() {
  return failure(failed(verifyResult(*this, 1, getShape(getInput()))) ||
                 failed(verifyParameters(*this, 2)));
}

LogicalResult IotaOp::verify() {
  if (getRank(getResult()) != 1 || !getElementType(getResult()).isInteger(64))
    return violates(*this, 1, "the result must be a vector of i64");
  return success();
}

//===- Layout -------------------------------------------------------------------------------===//

LogicalResult ReshapeOp::verify() {
  if (getInput().getType().getNumElements() != getType().getNumElements())
    return violates(*this, 1, "cannot reshape ", formatShape(getInput()), " to ",
                    formatShape(getResult()));
  return verifyOneElementType(*this, 1, {getInput(), getResult()});
}

LogicalResult TransposeOp::verify() {
  Shape sorted(getPermutation());
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq(getRank(getInput()))))
    return violates(*this, 1, formatList(getPermutation()), " does not permute the axes of ",
                    formatShape(getInput()));
  return verifyResult(*this, 2, takeAxes(getShape(getInput()), getPermutation()));
}

LogicalResult BroadcastOp::verify() {
  if (!broadcastsTo(getShape(getInput()), getShape(getResult())))
    return violates(*this, 1, formatShape(getInput()), " does not broadcast to ",
                    formatShape(getResult()));
  return verifyOneElementType(*this, 1, {getInput(), getResult()});
}

LogicalResult SliceOp::verify() {
  ShapeRef input = getShape(getInput()), result = getShape(getResult());
  if (!llvm::all_equal({input.size(), result.size(), getStarts().size(), getSteps().size()}))
    return violates(*this, 1, "needs a start, a step and a size for each axis");
  for (auto [size, start, step, count] : llvm::zip(input, getStarts(), getSteps(), result)) {
    std::optional<int64_t> last = llvm::checkedMulAdd(count - 1, step, start);
    if (count > 0 && (!last || std::min(start, *last) < 0 || std::max(start, *last) >= size))
      return violates(*this, 2, "reaches outside ", formatList(input));
  }
  return verifyOneElementType(*this, 1, {getInput(), getResult()});
}

LogicalResult ConcatOp::verify() {
  int64_t axis = getAxis();
  if (getInputs().empty() || !isAxis(axis, getResult()))
    return violates(*this, 1, "needs an input, and an axis of the result");
  int64_t total = 0;
  for (Value input : getInputs()) {
    if (getRank(input) != getRank(getResult()) ||
        dropAxes(getShape(input), axis) != dropAxes(getShape(getResult()), axis))
      return violates(*this, 2, formatShape(input), " is no part of ", formatShape(getResult()),
                      " along axis ", axis);
    if (failed(verifyOneElementType(*this, 2, {input, getResult()})))
      return failure();
    total += getShape(input)[axis];
  }
  if (total != getShape(getResult())[axis])
    return violates(*this, 3, "the inputs add up to ", total, " along axis ", axis);
  return success();
}

LogicalResult PadOp::verify() {
  if (getRank(getFill()) != 0 || getElementType(getFill()) != getElementType(getInput()))
    return violates(*this, 1, "the fill must be a scalar of ", getElementType(getInput()));
  Shape shape(getShape(getInput()));
  for (ShapeRef amounts : {getLow(), getHigh()}) {
    if (amounts.size() != shape.size() || llvm::any_of(amounts, [](int64_t n) { return n < 0; }))
      return violates(*this, 2, "cannot pad ", formatShape(getInput()), " by ",
                      formatList(amounts));
    for (auto [size, amount] : llvm::zip(shape, amounts))
      size += amount;
  }
  return verifyResult(*this, 3, shape);
}

//===- Indices from data --------------------------------------------------------------------===//

static LogicalResult verifyIndexedAxis(Operation *op, int number, int64_t axis) {
  Value input = op->getOperand(0);
  if (!isAxis(axis, input) || (getShape(input)[axis] == 0 && !isEmpty(getShape(op->getResult(0)))))
    return violates(op, number, formatShape(input), " has nothing to index along axis ", axis);
  return success();
}

LogicalResult GatherOp::verify() {
  if (failed(verifyIndexedAxis(*this, 1, getAxis())))
    return failure();
  Shape shape(getShape(getInput()).take_front(getAxis()));
  llvm::append_range(shape, getShape(getIndices()));
  llvm::append_range(shape, getShape(getInput()).drop_front(getAxis() + 1));
  return verifyResult(*this, 2, shape);
}

LogicalResult GatherElementsOp::verify() {
  if (failed(verifyIndexedAxis(*this, 1, getAxis())))
    return failure();
  ShapeRef input = getShape(getInput()), indices = getShape(getIndices());
  if (input.size() != indices.size() ||
      !llvm::all_of_zip(dropAxes(indices, getAxis()), dropAxes(input, getAxis()),
                        std::less_equal()))
    return violates(*this, 2, "indices of shape ", formatList(indices), " do not fit ",
                    formatList(input));
  return verifyResult(*this, 3, indices);
}

LogicalResult GatherNDOp::verify() {
  ShapeRef input = getShape(getInput()), indices = getShape(getIndices());
  int64_t batch = getBatchRank();
  if (!isAxis(batch, getIndices()) || batch + indices.back() > std::ssize(input) ||
      input.take_front(batch) != indices.take_front(batch))
    return violates(*this, 1, "indices of shape ", formatList(indices), " do not fit ",
                    formatList(input));
  for (int64_t axis : llvm::seq(batch, batch + indices.back()))
    if (failed(verifyIndexedAxis(*this, 2, axis)))
      return failure();
  Shape shape(indices.drop_back());
  llvm::append_range(shape, input.drop_front(batch + indices.back()));
  return verifyResult(*this, 3, shape);
}

//===- Positions from data ------------------------------------------------------------------===//

LogicalResult BoundOp::verify() {
  if (getExtent() < 1 && !isEmpty(getShape(getInput())))
    return violates(*this, 1, "there is nothing to index");
  return verifyResult(*this, 2, getShape(getInput()), IntegerType::get(getContext(), 64));
}

LogicalResult ScatterOp::verify() {
  ShapeRef input = getShape(getInput()), targets = getShape(getTargets());
  if (input.size() != 3 || targets.size() != 2 || targets[0] != input[0] || targets[1] == 0 ||
      getShape(getUpdates()) != ShapeRef({input[0], targets[1], input[2]}))
    return violates(*this, 1, "targets of shape ", formatList(targets), " and updates of shape ",
                    formatShape(getUpdates()), " do not fit ", formatList(input));
  return failure(failed(verifyOneElementType(*this, 2, {getInput(), getUpdates()})) ||
                 failed(verifyResult(*this, 2, input)));
}

LogicalResult SortOp::verify() {
  ShapeRef keys = getShape(getKeys()), result = getShape(getResult());
  if (keys.size() != 2 || result.size() != 2 || result[1] > keys[1])
    return violates(*this, 1, "cannot take ", formatList(result), " from ", formatList(keys));
  return verifyResult(*this, 1, {keys[0], result[1]}, IntegerType::get(getContext(), 64));
}

//===- Contractions and reductions ----------------------------------------------------------===//

static LogicalResult verifyFactors(Operation *op, int number) {
  Value lhs = op->getOperand(0), result = op->getResult(0);
  if (failed(verifyOneElementType(op, number, {lhs, op->getOperand(1)})))
    return failure();
  bool widens =
      isa<Float16Type, BFloat16Type>(getElementType(lhs)) && getElementType(result).isF32();
  return widens ? success() : verifyOneElementType(op, number, {lhs, result});
}

LogicalResult MatMulOp::verify() {
  if (failed(verifyFactors(*this, 1)))
    return failure();
  ShapeRef lhs = getShape(getLhs()), rhs = getShape(getRhs());
  if (lhs.size() < 2 || rhs.size() < 2 || lhs.back() != rhs[rhs.size() - 2])
    return violates(*this, 2, "cannot multiply ", formatList(lhs), " by ", formatList(rhs));
  std::optional<Shape> shape = broadcastShapes({lhs.drop_back(2), rhs.drop_back(2)});
  if (!shape)
    return violates(*this, 3, "the leading axes do not broadcast");
  shape->append({lhs[lhs.size() - 2], rhs.back()});
  return verifyResult(*this, 3, *shape, getElementType(getResult()));
}

static LogicalResult verifyWindow(Operation *op, int number, const Window &window) {
  int64_t spatialRank = getRank(op->getOperand(0)) - 2;
  if (spatialRank < 0 || !window.isValid(spatialRank))
    return violates(op, number, "the window does not suit an input of shape ",
                    formatShape(op->getOperand(0)));
  return success();
}

LogicalResult ConvOp::verify() {
  if (failed(verifyFactors(*this, 1)) ||
      (getBias() && failed(verifyOneElementType(*this, 1, {getResult(), getBias()}))))
    return failure();
  ShapeRef input = getShape(getInput()), weights = getShape(getWeights());
  int64_t groups = getGroups();
  if (input.size() < 2 || input.size() != weights.size() || groups < 1 || input[1] % groups != 0 ||
      input[1] / groups != weights[1] || weights[0] % groups != 0)
    return violates(*this, 2, "weights of shape ", formatList(weights), " with group ", groups,
                    " do not suit an input of shape ", formatList(input));
  if (getBias() && getShape(getBias()) != weights.take_front())
    return violates(*this, 3, "a bias of shape ", formatShape(getBias()), " does not suit ",
                    weights[0], " output channels");
  Window window = getWindow();
  if (failed(verifyWindow(*this, 4, window)))
    return failure();
  Shape shape = {input[0], weights[0]};
  for (auto [axis, size] : llvm::enumerate(input.drop_front(2)))
    shape.push_back(window.getCount(axis, size));
  return verifyResult(*this, 5, shape, getElementType(getResult()));
}

LogicalResult PoolOp::verify() {
  Window window = getWindow();
  if (failed(verifyWindow(*this, 1, window)))
    return failure();
  ShapeRef input = getShape(getInput()), result = getShape(getResult());
  bool fits = input.size() == result.size() && input.take_front(2) == result.take_front(2);
  for (size_t axis = 0; fits && axis < window.sizes.size(); ++axis) {
    int64_t extra = result[axis + 2] - window.getCount(axis, input[axis + 2]);
    fits = extra == 0 || extra == 1;
  }
  if (!fits)
    return violates(*this, 2, "the windows of ", formatList(input), " do not give ",
                    formatList(result));
  if (getKind() != PoolKind::Max && !holdsFloats(getInput()))
    return violates(*this, 3, "a mean takes only floats");
  return verifyOneElementType(*this, 3, {getInput(), getResult()});
}

LogicalResult ReduceOp::verify() {
  return failure(failed(verifyAxes(*this, 1, getAxes())) ||
                 failed(verifyResult(*this, 2, dropAxes(getShape(getInput()), getAxes()))));
}

LogicalResult ArgReduceOp::verify() {
  if (getKind() != ReduceKind::Max && getKind() != ReduceKind::Min)
    return violates(*this, 1, "the kind must be max or min");
  if (!isAxis(getAxis(), getInput()) || getShape(getInput())[getAxis()] == 0)
    return violates(*this, 2, formatShape(getInput()), " has nothing along axis ", getAxis());
  return verifyResult(*this, 3, dropAxes(getShape(getInput()), getAxis()),
                      IntegerType::get(getContext(), 64));
}

LogicalResult ScanOp::verify() {
  if ((getKind() != ReduceKind::Sum && getKind() != ReduceKind::Prod) || getRank(getInput()) != 3)
    return violates(*this, 1, "the kind must be sum or prod, and the input have three axes");
  return verifyResult(*this, 2, getShape(getInput()));
}

LogicalResult SoftmaxOp::verify() {
  return failure(failed(verifyAxes(*this, 1, getAxes())) ||
                 failed(verifyResult(*this, 2, getShape(getInput()))));
}

LogicalResult NormalizeOp::verify() {
  return failure(failed(verifyAxes(*this, 1, getAxes())) || failed(verifyParameters(*this, 2)) ||
                 failed(verifyResult(*this, 3, getShape(getInput()), getElementType(getScale()))));
}

} // namespace weft::graph

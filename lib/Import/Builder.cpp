#include "Builder.h"

#include "Limits.h"
#include "dialects/TE/TE.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace weft::importer {

/// The most elements in a list of sizes or indices. Such a tensor is copied and folded freely.
constexpr int64_t kSmallCount = 256;

static StringRef getNodeName(Location loc) { return cast<NameLoc>(loc).getName(); }

Shape broadcast(ArrayRef<ShapeRef> shapes) {
  if (std::optional<Shape> joint = graph::broadcastShapes(shapes))
    return *joint;
  refuse("the shapes ", llvm::join(llvm::map_to_vector(shapes, formatList), " and "),
         " do not broadcast");
}

Builder::Builder(MLIRContext &context, Block &block)
    : builder(&context), block(block), loc(builder.getUnknownLoc()),
      handler(&context, [this](Diagnostic &diagnostic) { lastDiagnostic = diagnostic.str(); }) {
  builder.setInsertionPointToEnd(&block);
}

void Builder::setName(StringRef name) { loc = NameLoc::get(builder.getStringAttr(name)); }

RankedTensorType Builder::getType(OnnxType type, ShapeRef shape) {
  countElements(shape);
  return RankedTensorType::get(shape, getMlirType(type, builder.getContext()));
}

Tensor Builder::addInput(OnnxType type, ShapeRef shape) {
  Value input = block.addArgument(getType(type, shape), loc);
  // There is only one empty tensor of each type, so its value is known.
  if (!graph::isEmpty(shape))
    folder.addVariable(input, input);
  else
    folder.addConstant(input, HostTensor(getType(type, shape)).toAttribute());
  return {input, type, this};
}

Tensor Builder::admit(Operation *op, OnnxType type) {
  if (failed(verify(op)))
    refuse(lastDiagnostic);
  if (isNeeded &&
      isa<graph::GatherOp, graph::GatherElementsOp, graph::GatherNDOp, graph::BoundOp>(op)) {
    OpOperand &operand = op->getOpOperands().back();
    Tensor indices{operand.get(), *getOnnxType(graph::getElementType(operand.get()))};
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(op);
    // A lookup among constants stays one, since a shape may depend on it.
    if (!isConstant(indices) || !isConstant({op->getOperand(0)}))
      operand.set(select(isNeeded, indices, scalar(indices.type, 0)).value);
  }
  ++opCount;
  folder.addResultOf(op);
  return {op->getResult(0), type, this};
}

void Builder::onlyIf(Tensor condition, function_ref<void()> build) {
  llvm::SaveAndRestore nested(isNeeded,
                              isNeeded ? binary(BinaryKind::And, isNeeded, condition) : condition);
  build();
}

//===- Constants ----------------------------------------------------------------------------===//

Tensor Builder::constant(OnnxType type, TypedAttr elements) {
  Value value = arith::ConstantOp::create(builder, loc, elements);
  folder.addConstant(value, elements);
  return {value, type, this};
}

/// A resource that points at the tensor's own bytes. Every variant of a model gets the same one.
static TypedAttr getResource(RankedTensorType type, const TensorDef &tensor, StringRef name) {
  auto &resources = DenseResourceElementsHandle::getManagerInterface(type.getContext());
  auto *known = resources.getBlobManager().lookup(name);
  if (known && known->getBlob() && known->getBlob()->getData().data() == tensor.bytes.data() &&
      known->getBlob()->getData().size() == tensor.bytes.size())
    return DenseResourceElementsAttr::get(
        type, DenseResourceElementsHandle(known, cast<BuiltinDialect>(resources.getDialect())));
  auto keepAlive = [owner = tensor.owner](void *, size_t, size_t) {};
  return DenseResourceElementsAttr::get(
      type, name,
      AsmResourceBlob(tensor.bytes, getByteWidth(requireType(tensor.typeCode)), keepAlive,
                      /*dataIsMutable=*/false));
}

Tensor Builder::constant(const TensorDef &tensor) {
  OnnxType element = requireType(tensor.typeCode);
  RankedTensorType type = getType(element, tensor.shape);
  if (type.getNumElements() <= kSmallCount)
    return constant(element, tensor.copyToHost(type.getElementType()).toAttribute());
  StringRef name = tensor.name.empty() ? getNodeName(loc) : tensor.name;
  return constant(element, getResource(type, tensor, name));
}

Tensor Builder::constant(OnnxType type, const HostTensor &tensor) {
  return constant(
      type,
      HostTensor::fromBytes(getType(type, tensor.getShape()), tensor.getBytes()).toAttribute());
}

Tensor Builder::constant(ShapeRef shape, ArrayRef<int64_t> elements) {
  return constant(
      OnnxType::Int64,
      HostTensor::fromElements(getType(OnnxType::Int64, shape), elements).toAttribute());
}

Tensor Builder::constant(OnnxType type, ShapeRef shape, ArrayRef<double> elements) {
  // Doubles become signed integers, which would stop at half an unsigned type's range.
  if (isUnsigned(type) && type != OnnxType::Bool) {
    auto held = RankedTensorType::get(shape, builder.getIntegerType(8 * getByteWidth(type), false));
    return constant(type, HostTensor::fromDoubles(held, elements));
  }
  return constant(type, HostTensor::fromDoubles(getType(type, shape), elements).toAttribute());
}

Tensor Builder::scalar(OnnxType type, double value) { return constant(type, {}, value); }

Tensor Builder::iota(int64_t count) { return create<graph::IotaOp>(OnnxType::Int64, count); }

Tensor Builder::sequence(OnnxType type, std::vector<Tensor> elements) {
  if (std::ssize(elements) > kMostUnrolled)
    refuse("a sequence may hold at most ", kMostUnrolled, " tensors");
  return {.type = type, .sequence = &sequences.emplace_back(std::move(elements))};
}

//===- Ops ----------------------------------------------------------------------------------===//

Tensor Builder::unary(UnaryKind kind, Tensor x) {
  return create<graph::UnaryOp>(x.type, x.shape(), kind, x.value);
}

Tensor Builder::activate(graph::ActivationKind kind, Tensor x, float alpha, float beta) {
  return create<graph::ActivationOp>(x.type, x.shape(), kind, x.value, APFloat(alpha),
                                     APFloat(beta));
}

Tensor Builder::binary(BinaryKind kind, Tensor x, Tensor y) {
  return create<graph::BinaryOp>(x.type, broadcast({x.shape(), y.shape()}), kind, x.value, y.value,
                                 isUnsigned(x.type));
}

Tensor Builder::compare(Predicate predicate, Tensor x, Tensor y) {
  return create<graph::CompareOp>(OnnxType::Bool, broadcast({x.shape(), y.shape()}), predicate,
                                  x.value, y.value, isUnsigned(x.type));
}

Tensor Builder::select(Tensor condition, Tensor x, Tensor y) {
  return create<graph::SelectOp>(x.type, broadcast({condition.shape(), x.shape(), y.shape()}),
                                 condition.value, x.value, y.value);
}

Tensor Builder::reduce(ReduceKind kind, Tensor x, ShapeRef axes) {
  return create<graph::ReduceOp>(x.type, graph::dropAxes(x.shape(), axes), kind, x.value, axes,
                                 isUnsigned(x.type));
}

Tensor Builder::softmax(Tensor x, ShapeRef axes, bool log) {
  return create<graph::SoftmaxOp>(x.type, x.shape(), x.value, axes, log);
}

Tensor Builder::matmul(Tensor x, Tensor y, OnnxType type) {
  if (x.rank() < 2 || y.rank() < 2)
    refuse("cannot multiply ", formatList(x.shape()), " by ", formatList(y.shape()));
  Shape shape = broadcast({x.shape().drop_back(2), y.shape().drop_back(2)});
  shape.append({x.shape()[x.rank() - 2], y.shape().back()});
  return create<graph::MatMulOp>(type, shape, x.value, y.value);
}

Tensor Builder::gather(Tensor x, Tensor indices, int64_t axis) {
  Shape shape(x.shape().take_front(axis));
  llvm::append_range(shape, indices.shape());
  llvm::append_range(shape, x.shape().drop_front(axis + 1));
  return create<graph::GatherOp>(x.type, shape, x.value, indices.value, axis);
}

Tensor Builder::gatherElements(Tensor x, Tensor indices, int64_t axis) {
  return create<graph::GatherElementsOp>(x.type, indices.shape(), x.value, indices.value, axis);
}

Tensor Builder::bound(Tensor indices, int64_t extent) {
  return create<graph::BoundOp>(OnnxType::Int64, indices.shape(), indices.value, extent);
}

Tensor Builder::bitcast(Tensor x, OnnxType type) {
  if (isFloat(x.type) == isFloat(type) && (x.type == type || !isFloat(type)))
    return cast(x, type);
  return create<graph::BitcastOp>(type, x.shape(), x.value);
}

Tensor Builder::cast(Tensor x, OnnxType type) {
  if (x.value.getType() == getType(type, x.shape()))
    return {x.value, type, this};
  return create<graph::CastOp>(type, x.shape(), x.value,
                               isUnsigned(isFloat(x.type) ? type : x.type));
}

Tensor Builder::reshape(Tensor x, ShapeRef shape) {
  return x.shape() == shape ? x : create<graph::ReshapeOp>(x.type, shape, x.value);
}

Tensor Builder::lay(Tensor vector, int64_t axis, int64_t rank) {
  Shape shape(rank - axis, 1);
  shape.front() = vector.count();
  return reshape(vector, shape);
}

Tensor Builder::moveAxis(Tensor x, int64_t from, int64_t to) {
  Shape permutation = graph::dropAxes(llvm::to_vector(llvm::seq(x.rank())), from);
  permutation.insert(permutation.begin() + to, from);
  return transpose(x, permutation);
}

Tensor Builder::transpose(Tensor x, ShapeRef permutation) {
  if (llvm::is_sorted(permutation))
    return x;
  return create<graph::TransposeOp>(x.type, graph::takeAxes(x.shape(), permutation), x.value,
                                    permutation);
}

Tensor Builder::expand(Tensor x, ShapeRef shape) {
  return x.shape() == shape ? x : create<graph::BroadcastOp>(x.type, shape, x.value);
}

Tensor Builder::slice(Tensor x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  if (start == 0 && step == 1 && count == x.shape()[axis])
    return x;
  Shape shape(x.shape()), starts(x.rank(), 0), steps(x.rank(), 1);
  shape[axis] = count;
  starts[axis] = start;
  steps[axis] = step;
  return create<graph::SliceOp>(x.type, shape, x.value, starts, steps);
}

Tensor Builder::concat(ArrayRef<Tensor> parts, int64_t axis) {
  Tensor first = parts.front();
  if (parts.size() == 1)
    return first;
  Shape shape(first.shape());
  shape[axis] = 0;
  SmallVector<Value> values;
  for (Tensor part : parts) {
    if (part.rank() != first.rank() ||
        graph::dropAxes(part.shape(), axis) != graph::dropAxes(shape, axis))
      refuse("cannot join ", formatList(first.shape()), " and ", formatList(part.shape()),
             " along axis ", axis);
    shape[axis] += part.shape()[axis];
    values.push_back(part.value);
  }
  return create<graph::ConcatOp>(first.type, shape, values, axis);
}

Tensor Builder::reverse(Tensor x, int64_t axis) {
  int64_t size = x.shape()[axis];
  return size > 1 ? slice(x, axis, size - 1, size, -1) : x;
}

Tensor Builder::pad(Tensor x, Tensor fill, ShapeRef low, ShapeRef high) {
  Shape shape(x.shape());
  for (auto [size, before, after] : llvm::zip_equal(shape, low, high))
    size += before + after;
  if (x.shape() == ShapeRef(shape))
    return x;
  return create<graph::PadOp>(x.type, shape, x.value, fill.value, low, high);
}

Tensor Builder::pad(Tensor x, int64_t axis, int64_t low, int64_t high, double fill) {
  Shape lows(x.rank(), 0), highs(x.rank(), 0);
  lows[axis] = low;
  highs[axis] = high;
  return pad(x, scalar(x.type, fill), lows, highs);
}

SmallVector<Tensor> Builder::recur(int64_t steps, ArrayRef<Tensor> initial,
                                   function_ref<SmallVector<Tensor>(ArrayRef<Tensor>)> step) {
  auto withSteps = [&](Tensor state) {
    Shape shape(state.shape());
    shape.insert(shape.begin(), steps);
    return shape;
  };
  if (steps <= 1 || initial.front().count() == 0)
    return step(llvm::map_to_vector(initial, [&](Tensor x) { return expand(x, withSteps(x)); }));

  auto getValues = [](ArrayRef<Tensor> tensors) {
    return llvm::map_to_vector(tensors, [](Tensor x) { return x.value; });
  };
  auto types =
      llvm::map_to_vector(initial, [&](Tensor x) -> Type { return getType(x.type, withSteps(x)); });
  auto op = te::RecurOp::create(builder, loc, types, getValues(initial));
  Block &body = op.getRegion().emplaceBlock();
  SmallVector<Tensor> states(initial);
  for (auto [state, type] : llvm::zip_equal(states, types))
    state.value = body.addArgument(type, loc);
  SmallVector<Value> after = getValues(step(states));

  // What depends on a state moves into the body, and the rest comes before it. A recurrence is
  // never folded, so one of constants counts as its own input.
  Value decider = op.getResult(0);
  for (Operation &made :
       llvm::make_early_inc_range(llvm::make_range(++op->getIterator(), block.end()))) {
    if (Value input = folder.findDecidingInput(made.getResult(0)))
      decider = input;
    if (llvm::any_of(made.getOperands(), [&](Value v) { return v.getParentBlock() == &body; }))
      made.moveBefore(&body, body.end());
    else
      made.moveBefore(op);
  }
  OpBuilder inside = OpBuilder::atBlockEnd(&body);
  te::YieldOp::create(inside, loc, after);
  for (auto [state, result] : llvm::zip_equal(states, op.getResults())) {
    state.value = result;
    folder.addVariable(result, decider);
  }
  return states;
}

//===- Folding ------------------------------------------------------------------------------===//

/// Sizes, indices and scale factors. Constant expressions of weights are left to the planner.
static bool isWorthFolding(Value value) {
  auto type = cast<ShapedType>(value.getType());
  return type.getNumElements() <= (type.getElementType().isInteger() ? kSmallCount : 1);
}

void Builder::tidy() {
  // Users come first, so a whole expression is replaced by one constant.
  for (Operation &op : llvm::make_early_inc_range(llvm::drop_begin(llvm::reverse(block)))) {
    Tensor result{op.getResult(0)};
    if (!op.use_empty() && !isa<arith::ConstantOp>(op) && isCheapConstant(result) &&
        isWorthFolding(result.value)) {
      TypedAttr elements = about("node " + quote(getNodeName(op.getLoc())),
                                 [&] { return evaluate(result).toAttribute(); });
      builder.setInsertionPointAfter(&op);
      result.value.replaceAllUsesWith(arith::ConstantOp::create(builder, op.getLoc(), elements));
    }
    if (op.use_empty())
      op.erase();
  }
}

} // namespace weft::importer

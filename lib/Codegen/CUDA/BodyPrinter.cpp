#include "lib/Codegen/CUDA/BodyPrinter.h"

#include "lib/Codegen/CUDA/ScalarOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "weft/Planning/Locals.h"

using namespace mlir;

namespace weft::cuda {

/// The offset in a local buffer counts only the slabs that the team holds.
template <typename ReadOrStore>
static Access locate(ReadOrStore op) {
  Access access(op);
  if (auto local = access.buffer.getDefiningOp<plan::LocalOp>()) {
    AffineExpr slab = op.getIndices().front();
    AffineExpr turn = slab.floorDiv(countTeams(op->template getParentOfType<plan::StageOp>()));
    access.offset = IndexSimplifier(access.domain, access.symbolExtents)
                        .simplify(access.offset +
                                  (turn - slab) * local.getType().getStridesAndOffset().first[0]);
  }
  return access;
}

/// The value that `value` merely passes on, if any: a map's result, or a read of that.
static Value getPassedOn(Value value) {
  if (auto map = value.getDefiningOp<te::ComputeOp>()) {
    assert(!map.isReduction() && "a reduction's results are bound before they are read");
    return map.getYielded()[cast<OpResult>(value).getResultNumber()];
  }
  auto read = value.getDefiningOp<te::ReadOp>();
  return read && isa<TensorType>(read.getSourceType()) ? read.getSource() : nullptr;
}

// A chain of ops can be thousands long, so the operands are reached by a list and not by recursion.
Expr BodyPrinter::print(Value root) {
  SmallVector<Value> pending = {root};
  while (!pending.empty()) {
    Value value = pending.back();
    if (values.contains(value)) {
      pending.pop_back();
      continue;
    }
    Operation *op = value.getDefiningOp();
    Value source = getPassedOn(value);
    SmallVector<Value> needed;
    if (source)
      needed = {source};
    else if (!isa<te::ReadOp>(op))
      needed = op->getOperands();
    for (Value operand : llvm::reverse(needed))
      if (!values.contains(operand))
        pending.push_back(operand);
    if (pending.back() == value)
      bind(value, source ? Expr(values.at(source)) : printOp(op));
  }
  return values.at(root);
}

Expr BodyPrinter::printOp(Operation *op) {
  StringRef type = getTypeName(op->getResult(0).getType());
  if (isa<te::TEDialect>(op->getDialect()) && axes.empty()) {
    kernel.fail(op) << "cannot be part of a combiner";
    return {};
  }
  if (auto read = dyn_cast<te::ReadOp>(op))
    return printLoad(read);
  if (auto index = dyn_cast<te::IndexOp>(op)) {
    IndexPrinter indices = getIndexPrinter(index.getParentOp().getDomain(), /*eachLane=*/true);
    return nest.define(type, indices.print(index.getExpr()));
  }
  if (auto bound = dyn_cast<te::BoundOp>(op)) {
    kernel.usesStatus = true;
    Expr extent = literal(static_cast<int64_t>(bound.getExtent()));
    return nest.define(type, call("bound", {print(bound.getValue()), extent, {"status"}}));
  }

  SmallVector<Expr> operands;
  for (Value operand : op->getOperands())
    operands.push_back(print(operand));
  std::optional<Expr> result = printScalarOp(op, operands);
  if (!result) {
    kernel.fail(op) << "giving " << op->getResultTypes() << " is not supported on CUDA";
    return {};
  }
  return isa<arith::ConstantOp>(op) ? *result : nest.define(type, *result);
}

IndexPrinter BodyPrinter::getIndexPrinter(ArrayRef<int64_t> domain, bool eachLane,
                                          ArrayRef<int64_t> symbolExtents, ArrayRef<Expr> symbols) {
  std::optional<unsigned> moving;
  if (eachLane && nest.getWidth() > 1)
    moving = laneAxis;
  return {nest, domain, axes, moving, symbolExtents, symbols};
}

SmallVector<Expr> BodyPrinter::printSymbols(te::ReadOp read) {
  SmallVector<Expr> symbols;
  for (auto [symbol, extent] : llvm::zip_equal(read.getSymbols(), read.getSymbolExtents()))
    symbols.push_back(call(getIndexType(extent), print(symbol)));
  return symbols;
}

BodyPrinter::Source BodyPrinter::printSource(te::ReadOp read, bool eachLane) {
  loads.push_back(read);
  Access access = locate(read);
  IndexPrinter indices =
      getIndexPrinter(access.domain, eachLane, access.symbolExtents, printSymbols(read));
  return {kernel.buffers.at(access.buffer), indices.print(access.offset),
          indices.printGuard(access.guard)};
}

SmallVector<Expr> BodyPrinter::Source::getArguments() const {
  SmallVector<Expr> arguments{binary(buffer, "+", offset)};
  if (guard)
    arguments.push_back(*guard);
  return arguments;
}

Expr BodyPrinter::printLoad(te::ReadOp read) {
  StringRef type = getTypeName(read.getType());
  Lanes lanes = locate(read).getLanes(laneAxis, nest.getWidth());
  if (any_of(printSymbols(read), [](const Expr &symbol) { return symbol.place == Place::Lane; }))
    lanes = Lanes::Scattered;
  Source source = printSource(read, /*eachLane=*/lanes == Lanes::Scattered);

  Expr element;
  if (lanes == Lanes::Contiguous) {
    Expr vector = call("load<" + Twine(nest.getWidth()) + ">", source.getArguments());
    element = subscript(nest.define("auto", vector), nest.getLane());
  } else if (source.guard) {
    element = nest.define(type, subscript(call("load<1>", source.getArguments()), literal(0)));
  } else {
    element = nest.define(type, subscript(source.buffer, source.offset));
  }
  // Where its guard fails, `load` gives zeros.
  if (!source.guard || matchPattern(read.getOtherwise(), m_PosZeroFloat()))
    return element;
  return nest.define(type,
                     choose(read.getType(), *source.guard, element, print(read.getOtherwise())));
}

void BodyPrinter::printStore(plan::StoreOp store, std::optional<Expr> condition) {
  Access access = locate(store);
  Expr value = print(store.getValue()), buffer = kernel.buffers.at(access.buffer);
  bool isVector = access.getLanes(laneAxis, nest.getWidth()) == Lanes::Contiguous;
  Expr offset = getIndexPrinter(access.domain, /*eachLane=*/!isVector).print(access.offset);

  Code code;
  if (isVector) {
    StringRef type = getTypeName(store.getValue().getType().getElementType());
    code.statement(call("store", {binary(buffer, "+", offset), nest.collect(type, value)}));
  } else {
    code.assign(subscript(buffer, offset), value);
  }
  Code &into = isVector ? nest.afterLanes : nest.lanes;
  if (condition)
    into.block("if (" + condition->text + ")", code);
  else
    into.append(code);
}

} // namespace weft::cuda

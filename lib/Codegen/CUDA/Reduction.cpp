#include "lib/Codegen/CUDA/Reduction.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace weft::cuda {

StringRef getElementName(Value tensor) {
  return getTypeName(cast<ShapedType>(tensor.getType()).getElementType());
}

Reduction::Reduction(KernelScope &kernel, Code &code, te::ComputeOp op,
                     std::optional<int64_t> lanes)
    : op(op), combine(kernel.names.make("combine")) {
  // A sum of narrow floats is rounded only at its end.
  auto real = dyn_cast<FloatType>(op.getYielded().front().getType());
  widened = real && real.getWidth() < 32 && op.getSimpleCombiner() == te::Combiner::Add;
  printCombiner(kernel, code);
  for (auto [result, identity] : llvm::zip_equal(op.getResults(), *op.getIdentities())) {
    Expr first = literal(cast<TypedAttr>(identity));
    if (widened)
      first = call("f32", first);
    state.push_back(kernel.names.make("state"));
    code.define("auto", state.back(), lanes ? call("splat<" + Twine(*lanes) + ">", first) : first);
  }
}

void Reduction::printStep(BodyPrinter &body, ArrayRef<Expr> into, ValueRange next) const {
  SmallVector<Expr> arguments(into);
  for (Value yielded : next)
    arguments.push_back(body.print(yielded));
  body.nest.lanes.statement(call(combine.text, arguments));
}

Expr Reduction::getResult(unsigned index, const Expr &finalState) {
  return widened ? call(getElementName(op.getResult(index)), finalState) : finalState;
}

void Reduction::printCombiner(KernelScope &kernel, Code &code) {
  BodyPrinter body(kernel, {}, 0, 1);
  Block &block = op.getCombiner().front();
  unsigned count = op.getNumResults();
  SmallVector<std::string> parameters;
  SmallVector<Expr> names;
  for (BlockArgument argument : block.getArguments()) {
    bool isState = argument.getArgNumber() < count;
    names.push_back({(isState ? "a" : "b") + std::to_string(argument.getArgNumber() % count)});
    StringRef type = widened ? "f32" : getTypeName(argument.getType());
    parameters.push_back((type + (isState ? " &" : " ") + names.back().text).str());
    body.bind(argument, names.back());
  }
  for (auto [name, yielded] : llvm::zip(names, block.getTerminator()->getOperands())) {
    Expr next = widened ? binary(names[0], "+", names[1]) : body.print(yielded);
    // The state may be overwritten before this is assigned.
    if (isa<BlockArgument>(yielded))
      next = body.nest.define("auto", next);
    body.nest.lanes.assign(name, next);
  }
  Code statements = body.nest.outer;
  statements.append(body.nest.getInside());
  code.lambda("auto " + combine.text + " = ", llvm::join(parameters, ", "), statements, ";", "");
}

} // namespace weft::cuda

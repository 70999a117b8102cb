// In a model that is already f16 or bf16, leaves a tensor in f32 if only arithmetic reads it. A
// normalisation that is spelled out as ten operators then squares its values in f32, as one
// operator would, and so does not overflow; and the residual stream behind it stays wide.
//
//   %s = graph.binary mul %d, %d : f16        %s = graph.binary mul %d32, %d32 : f32
//   %v = graph.reduce mean %s : f16     ->    %v = graph.reduce mean %s : f32
//
// A tensor is still rounded if it is an output, or a contraction, a comparison, a step function or
// a cast reads it. All its readers then see the rounded value, so it is stored once.

#include "weft/Lowering/WidenIntermediates.h"

#include "dialects/Graph/Graph.h"
#include "dialects/TE/TE.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace weft::graph;

namespace weft {
namespace {

bool isNarrow(Value tensor) { return isa<Float16Type, BFloat16Type>(getElementType(tensor)); }

bool isView(Operation *op) {
  return isa<ReshapeOp, TransposeOp, BroadcastOp, SliceOp, ConcatOp, PadOp>(op);
}

/// Whether a small change of an operand makes only a small change of the result.
bool isSmoothArithmetic(Operation *op) {
  using enum UnaryKind;
  if (auto unary = dyn_cast<UnaryOp>(op))
    return !llvm::is_contained({Sign, Floor, Ceil, Round}, unary.getKind());
  if (auto binary = dyn_cast<BinaryOp>(op))
    return binary.getKind() != BinaryKind::Rem;
  return isa<ActivationOp, SelectOp, ScaleShiftOp, ReduceOp, ScanOp, SoftmaxOp, NormalizeOp>(op);
}

class Widener {
public:
  Widener(Block &block, ArrayRef<std::string> keptNodes) : block(block) {
    kept.insert_range(keptNodes);
  }

  void run() {
    for (Operation &op : llvm::drop_begin(llvm::reverse(block)))
      if (isNarrow(op.getResult(0)) && llvm::all_of(op.getUsers(), [&](Operation *user) {
            return isSmoothArithmetic(user) || isKept(user) ||
                   (isView(user) && unrounded.contains(user));
          }))
        unrounded.insert(&op);

    for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
      bool readsWide = llvm::any_of(op.getOperands(), [&](Value v) { return wide.contains(v); });
      if (isKept(&op) || (readsWide && (isView(&op) || isSmoothArithmetic(&op))) ||
          (isSmoothArithmetic(&op) && unrounded.contains(&op))) {
        widenOperands(&op);
        widenResult(&op);
      } else if (isa<MatMulOp>(op) && unrounded.contains(&op)) {
        widenResult(&op);
      }
    }
  }

private:
  bool isKept(Operation *op) const {
    return isa<GraphDialect>(op->getDialect()) && !isa<CastOp, BitcastOp>(op) &&
           llvm::any_of(getNodeNames(op->getLoc()), [&](StringRef n) { return kept.contains(n); });
  }

  static RankedTensorType getWideType(Value tensor) {
    return cast<RankedTensorType>(tensor.getType()).clone(Float32Type::get(tensor.getContext()));
  }

  void widenOperands(Operation *op) {
    OpBuilder builder(op);
    for (OpOperand &operand : op->getOpOperands()) {
      Value tensor = operand.get();
      if (!isNarrow(tensor))
        continue;
      // A number stays one, for the rewrites that look at exponents and factors.
      if (APFloat number(0.0); matchPattern(tensor, m_ConstantFloat(&number)))
        operand.set(arith::ConstantOp::create(
            builder, op->getLoc(),
            DenseElementsAttr::get(getWideType(tensor), number.convertToFloat())));
      else if (Value known = wide.lookup(tensor))
        operand.set(known);
      else
        operand.set(CastOp::create(builder, op->getLoc(), getWideType(tensor), tensor, false));
    }
  }

  void widenResult(Operation *op) {
    Value result = op->getResult(0);
    if (!isNarrow(result))
      return;
    OpBuilder builder(op->getNextNode());
    auto rounded = CastOp::create(builder, op->getLoc(), result.getType(), result, false);
    result.setType(getWideType(result));
    result.replaceAllUsesExcept(rounded, rounded);
    if (unrounded.contains(op) || isKept(op))
      wide[rounded] = result;
  }

  Block &block;
  llvm::StringSet<> kept;
  /// The ops none of whose readers needs the result rounded.
  DenseSet<Operation *> unrounded;
  /// For a rounded tensor, the f32 one that arithmetic reads in its place.
  DenseMap<Value, Value> wide;
};

struct WidenIntermediates : PassWrapper<WidenIntermediates, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(WidenIntermediates)

  explicit WidenIntermediates(ArrayRef<std::string> nodes) { keptNodes = nodes; }
  WidenIntermediates(const WidenIntermediates &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "widen-intermediates"; }
  StringRef getDescription() const override { return "Skip roundings between 16-bit arithmetic"; }
  void runOnOperation() override { Widener(getOperation().front(), *keptNodes).run(); }

  ListOption<std::string> keptNodes{*this, "keep-f32", llvm::cl::desc("Nodes to compute in f32")};
};

} // namespace

std::unique_ptr<Pass> createWidenIntermediates(ArrayRef<std::string> keptNodes) {
  return std::make_unique<WidenIntermediates>(keptNodes);
}

} // namespace weft

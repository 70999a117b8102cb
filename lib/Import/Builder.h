// Builds `graph` ops for the importer: each is verified as it is made, and carries its ONNX type.
#pragma once

#include "Folder.h"
#include "dialects/Graph/Graph.h"
#include "mlir/IR/Diagnostics.h"

#include <deque>

namespace weft::importer {

using graph::BinaryKind;
using graph::Predicate;
using graph::ReduceKind;
using graph::UnaryKind;

class Builder;

/// A value of the model. A null one is an optional input that was left out.
struct Tensor {
  explicit operator bool() const { return value || sequence; }
  ShapeRef shape() const { return graph::getShape(value); }
  int64_t rank() const { return graph::getRank(value); }
  int64_t count() const { return mlir::ShapedType::getNumElements(shape()); }

  mlir::Value value;
  OnnxType type = OnnxType::Float32;
  /// For the operators of Arithmetic.h.
  Builder *builder = nullptr;
  /// Set in place of `value` for one of ONNX's sequences, which exist only during import. The
  /// schemas keep a sequence from the operators that do not expect one.
  const std::vector<Tensor> *sequence = nullptr;
};

/// Float32 for a 16-bit float, and otherwise `type`.
inline OnnxType getWideType(OnnxType type) {
  return isFloat(type) && getByteWidth(type) == 2 ? OnnxType::Float32 : type;
}

/// The broadcast of `shapes`, or a refusal.
Shape broadcast(llvm::ArrayRef<ShapeRef> shapes);

class Builder {
public:
  /// Appends to `block`, whose arguments are the model's inputs.
  Builder(mlir::MLIRContext &context, mlir::Block &block);

  /// The location of the ops made from now on.
  void setName(llvm::StringRef name);

  Tensor addInput(OnnxType type, ShapeRef shape);

  template <typename Op, typename... Arguments>
  Tensor create(OnnxType type, ShapeRef shape, const Arguments &...arguments) {
    return admit(Op::create(builder, loc, getType(type, shape), arguments...), type);
  }

  Tensor constant(const TensorDef &tensor);
  Tensor constant(OnnxType type, const HostTensor &tensor);
  Tensor constant(ShapeRef shape, llvm::ArrayRef<int64_t> elements);
  Tensor constant(OnnxType type, ShapeRef shape, llvm::ArrayRef<double> elements);
  Tensor scalar(OnnxType type, double value);
  Tensor iota(int64_t count);
  /// The same, to broadcast along `axis` of a tensor of this rank.
  Tensor iota(int64_t count, int64_t axis, int64_t rank) { return lay(iota(count), axis, rank); }
  Tensor sequence(OnnxType type, std::vector<Tensor> elements);

  Tensor unary(UnaryKind kind, Tensor x);
  Tensor activate(graph::ActivationKind kind, Tensor x, float alpha, float beta);
  Tensor binary(BinaryKind kind, Tensor x, Tensor y);
  Tensor binary(BinaryKind kind, Tensor x, double y) { return binary(kind, x, scalar(x.type, y)); }
  Tensor compare(Predicate predicate, Tensor x, Tensor y);
  Tensor compare(Predicate predicate, Tensor x, double y) {
    return compare(predicate, x, scalar(x.type, y));
  }
  Tensor select(Tensor condition, Tensor x, Tensor y);
  /// `axes` increase.
  Tensor reduce(ReduceKind kind, Tensor x, ShapeRef axes);
  Tensor softmax(Tensor x, ShapeRef axes, bool log = false);
  /// The operands are matrices, whose leading axes broadcast.
  Tensor matmul(Tensor x, Tensor y, OnnxType type);
  Tensor gather(Tensor x, Tensor indices, int64_t axis);
  Tensor gatherElements(Tensor x, Tensor indices, int64_t axis);
  /// `indices` as int64. The run ends with an error if one is not in [0, `extent`).
  Tensor bound(Tensor indices, int64_t extent);

  // These give `x` itself if there is nothing to do.
  Tensor cast(Tensor x, OnnxType type);
  /// An operator that is made of several ops widens first, and so rounds only once.
  Tensor widen(Tensor x) { return cast(x, getWideType(x.type)); }
  Tensor reshape(Tensor x, ShapeRef shape);
  Tensor bitcast(Tensor x, OnnxType type);
  /// Lays a vector along `axis` of a tensor of this rank, to be broadcast along the others.
  Tensor lay(Tensor vector, int64_t axis, int64_t rank);
  /// The other axes keep their order.
  Tensor moveAxis(Tensor x, int64_t from, int64_t to);
  Tensor transpose(Tensor x, ShapeRef permutation);
  Tensor expand(Tensor x, ShapeRef shape);
  Tensor slice(Tensor x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
  Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis);
  Tensor reverse(Tensor x, int64_t axis);
  Tensor pad(Tensor x, Tensor fill, ShapeRef low, ShapeRef high);
  Tensor pad(Tensor x, int64_t axis, int64_t low, int64_t high, double fill = 0);

  /// Gives each state after each of `steps` steps, along a new first axis. `step` makes that from
  /// the states before each step, and must not mix steps.
  llvm::SmallVector<Tensor>
  recur(int64_t steps, llvm::ArrayRef<Tensor> initial,
        llvm::function_ref<llvm::SmallVector<Tensor>(llvm::ArrayRef<Tensor>)> step);

  /// Runs `build` for ops whose results matter only if the scalar `condition` holds. Otherwise none
  /// of them faults.
  void onlyIf(Tensor condition, llvm::function_ref<void()> build);

  /// Whether `x` depends on no input's value.
  bool isConstant(Tensor x) const { return !folder.findDecidingInput(x.value); }
  bool isCheapConstant(Tensor x) const { return folder.isCheapConstant(x.value); }
  HostTensor evaluate(Tensor x) { return folder.evaluate(x.value); }
  std::vector<double> evaluateReals(Tensor x) {
    return evaluate(cast(x, OnnxType::Float64)).toDoubles();
  }
  Shape evaluateInts(Tensor x) {
    return Shape(evaluate(cast(x, OnnxType::Int64)).getElements<int64_t>());
  }

  [[noreturn]] void refuseVariable(Tensor x, const llvm::Twine &reason) const {
    folder.refuseVariable(x.value, reason);
  }

  /// How many ops have been made.
  int64_t getOpCount() const { return opCount; }

  /// Once the block has its terminator: erases the ops that nothing uses, and folds what is left of
  /// arithmetic on shapes.
  void tidy();

private:
  mlir::RankedTensorType getType(OnnxType type, ShapeRef shape);
  Tensor admit(mlir::Operation *op, OnnxType type);
  Tensor constant(OnnxType type, mlir::TypedAttr elements);

  mlir::OpBuilder builder;
  mlir::Block &block;
  mlir::Location loc;
  std::string lastDiagnostic;
  mlir::ScopedDiagnosticHandler handler;
  Folder folder;
  /// The conditions of `onlyIf`, or null.
  Tensor isNeeded;
  std::deque<std::vector<Tensor>> sequences;
  int64_t opCount = 0;
};

} // namespace weft::importer

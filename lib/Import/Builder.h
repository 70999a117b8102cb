// Builds `graph` ops for the importer: each is verified as it is made, and carries its ONNX type.
#pragma once

#include "Model.h"
#include "dialects/Graph/Graph.h"
#include "mlir/IR/Diagnostics.h"

#include <deque>

namespace weft::importer {

using graph::BinaryKind;
using graph::Predicate;
using graph::ReduceKind;
using graph::UnaryKind;

/// A value of the model. A null one is an optional input that was left out.
struct Tensor {
  explicit operator bool() const { return value || sequence; }
  ShapeRef shape() const { return graph::getShape(value); }
  int64_t rank() const { return graph::getRank(value); }
  int64_t count() const { return mlir::ShapedType::getNumElements(shape()); }

  mlir::Value value;
  OnnxType type = OnnxType::Float32;
  /// Set in place of `value` for one of ONNX's sequences, which exist only during import. The
  /// schemas keep a sequence from the operators that do not expect one.
  const std::vector<Tensor> *sequence = nullptr;
};

/// The most iterations of all a model's loops together, and the most tensors in a sequence.
constexpr int64_t kMostUnrolled = 4096;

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
  Tensor scalar(OnnxType type, double value);
  Tensor iota(int64_t count);
  Tensor sequence(OnnxType type, std::vector<Tensor> elements);
  /// Refuses to go beyond `kMostUnrolled`.
  void countIteration();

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

  // These give `x` itself if there is nothing to do.
  Tensor cast(Tensor x, OnnxType type);
  /// An operator that is made of several ops widens first, and so rounds only once.
  Tensor widen(Tensor x) { return cast(x, getWideType(x.type)); }
  Tensor reshape(Tensor x, ShapeRef shape);
  Tensor transpose(Tensor x, ShapeRef permutation);
  Tensor expand(Tensor x, ShapeRef shape);
  Tensor slice(Tensor x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
  Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t axis);

  /// Gives each state after each of `steps` steps, along a new first axis. `step` makes that from
  /// the states before each step, and must not mix steps.
  llvm::SmallVector<Tensor>
  recur(int64_t steps, llvm::ArrayRef<Tensor> initial,
        llvm::function_ref<llvm::SmallVector<Tensor>(llvm::ArrayRef<Tensor>)> step);

  /// Whether `x` depends on no input's value.
  bool isConstant(Tensor x) const { return !decidingInputs.contains(x.value); }
  /// The elements of `x`, or a refusal that names an input it depends on.
  HostTensor evaluate(Tensor x);
  Shape evaluateInts(Tensor x) {
    return Shape(evaluate(cast(x, OnnxType::Int64)).getElements<int64_t>());
  }

  /// Once the block has its terminator: erases the ops that nothing uses, and folds what is left of
  /// arithmetic on shapes.
  void tidy();

private:
  mlir::RankedTensorType getType(OnnxType type, ShapeRef shape);
  Tensor admit(mlir::Operation *op, OnnxType type);
  Tensor constant(OnnxType type, mlir::TypedAttr elements);
  /// `op`'s result, given that of each op that it reads.
  mlir::TypedAttr evaluateOp(mlir::Operation *op);

  mlir::OpBuilder builder;
  mlir::Block &block;
  mlir::Location loc;
  std::string lastDiagnostic;
  mlir::ScopedDiagnosticHandler handler;
  /// For each value that is not constant, one of the inputs that it depends on.
  llvm::DenseMap<mlir::Value, mlir::Value> decidingInputs;
  llvm::DenseMap<mlir::Value, mlir::TypedAttr> evaluated;
  std::deque<std::vector<Tensor>> sequences;
  int64_t iterations = 0;
};

} // namespace weft::importer

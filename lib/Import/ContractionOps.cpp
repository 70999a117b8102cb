// Matrix products, and determinants.

#include "Families.h"
#include "Operators.h"

namespace weft::importer {

Tensor multiplyMatrices(Builder &b, Tensor lhs, Tensor rhs, OnnxType type) {
  if (lhs.rank() == 0 || rhs.rank() == 0)
    refuse("it cannot multiply a scalar");
  // A vector is a matrix of one row or column, and the product loses that axis again.
  Tensor product = b.matmul(lhs.rank() == 1 ? b.reshape(lhs, {1, lhs.count()}) : lhs,
                            rhs.rank() == 1 ? b.reshape(rhs, {rhs.count(), 1}) : rhs, type);
  Shape added;
  if (lhs.rank() == 1)
    added.push_back(product.rank() - 2);
  if (rhs.rank() == 1)
    added.push_back(product.rank() - 1);
  return b.reshape(product, graph::dropAxes(product.shape(), added));
}

Tensor readMatrix(Node &node, size_t index, llvm::StringRef transposed) {
  Tensor x = node.input(index);
  if (x.rank() != 2)
    refuse("it multiplies matrices, but is given the shape ", formatList(x.shape()));
  return node.flag(transposed) ? node.b.transpose(x, {1, 0}) : x;
}

static Tensors importMatMul(Node &node) {
  return {multiplyMatrices(node.b, node.input(0), node.input(1), node.input(0).type)};
}

static Tensor scale(Tensor x, float factor) {
  if (!isFloat(x.type) && factor != 1)
    refuse("alpha and beta must be 1 for integers");
  return factor == 1 ? x : x * factor;
}

static Tensors importGemm(Node &node) {
  Builder &b = node.b;
  Tensor lhs = readMatrix(node, 0, "transA"), rhs = readMatrix(node, 1, "transB");
  Tensor result = scale(b.matmul(lhs, rhs, getWideType(lhs.type)), node.real("alpha", 1));
  Tensor addend = node.inputWithin(2, result.shape());
  if (float beta = node.real("beta", 1); addend && beta != 0)
    result = result + scale(b.widen(addend), beta);
  return {b.cast(result, lhs.type)};
}

static Tensors importFusedMatMul(Node &node) {
  Builder &b = node.b;
  auto read = [&](size_t index, llvm::StringRef transposed, llvm::StringRef rotated) {
    Tensor x = node.input(index);
    if (node.flag(rotated) && x.rank() > 2)
      x = b.moveAxis(x, 0, x.rank() - 2);
    return node.flag(transposed) && x.rank() > 1 ? b.moveAxis(x, x.rank() - 1, x.rank() - 2) : x;
  };
  Tensor lhs = read(0, "transA", "transBatchA"), rhs = read(1, "transB", "transBatchB");
  Tensor product = multiplyMatrices(b, lhs, rhs, getWideType(lhs.type));
  return {b.cast(scale(product, node.real("alpha", 1)), lhs.type)};
}

/// Gaussian elimination with partial pivoting, unrolled. Each step leaves a smaller matrix.
static Tensors importDet(Node &node) {
  constexpr int64_t kLargest = 32;
  Builder &b = node.b;
  Tensor x = node.input(0);
  if (x.rank() < 2 || !llvm::all_equal(x.shape().take_back(2)) || x.shape().back() > kLargest)
    refuse("it takes square matrices of at most ", kLargest, " rows, but is given the shape ",
           formatList(x.shape()));
  int64_t count = countElements(x.shape().drop_back(2));
  Tensor rest = b.reshape(b.widen(x), join({count, x.shape().take_back(2)}));
  Tensor product = b.expand(b.scalar(rest.type, 1), {count, 1, 1});
  for (int64_t size = x.shape().back(); size > 0; --size) {
    Tensor best = findExtreme(b, ReduceKind::Max, apply(UnaryKind::Abs, b.slice(rest, 2, 0, 1)), 1);
    best = restoreAxes(b, best, 1);
    Tensor row = b.gatherElements(rest, b.expand(best, {count, 1, size}), 1);
    Tensor pivot = b.slice(row, 2, 0, 1);
    product = product * where(equal(best, 0), pivot, 0 - pivot);
    rest = b.slice(where(equal(b.iota(size, 1, 3), best), b.slice(rest, 1, 0, 1), rest), 1, 1,
                   size - 1);
    Tensor share = where(equal(pivot, 0), 0, b.slice(rest, 2, 0, 1) / pivot);
    rest = b.slice(rest - share * row, 2, 1, size - 1);
  }
  return {b.cast(b.reshape(product, x.shape().drop_back(2)), x.type)};
}

llvm::ArrayRef<Operator> getContractionOperators() {
  static constexpr Operator kRows[] = {
      {.op = "Det", .since = 11, .import = importDet, .limits = "At most 32 rows."},
      {.op = "Gemm",
       .since = 7,
       .import = importGemm,
       .limits = "`alpha` and `beta` are 1 for integers."},
      {"MatMul", 1, importMatMul},
      foreign("com.microsoft.FusedMatMul", importFusedMatMul, "TT"),
  };
  return kRows;
}

} // namespace weft::importer

// The table of operators. Each family's file holds its rows, beside the functions they point to.
#pragma once

#include "Node.h"

namespace weft::importer {

/// A set of a node's inputs.
template <unsigned... Indices>
constexpr unsigned kInputs = (0U | ... | (1U << Indices));

inline bool isAmong(size_t index, unsigned inputs) {
  return index < 32 && (inputs >> index & 1) != 0;
}

struct Operator {
  llvm::StringLiteral op;
  /// The row holds from this opset until that of the operator's next row.
  int64_t since;
  /// Gives the node's first outputs. A model that uses one that is not given is refused. Null if
  /// ONNX's function for the operator is expanded.
  Tensors (*import)(Node &) = nullptr;
  /// The inputs whose values must be known at compile time.
  unsigned constantInputs = 0;
  /// The inputs whose values do not matter, only their shapes and types.
  unsigned shapeInputs = 0;
  /// For an operator that ONNX has no schema of, a letter for each input: `T` for floats that all
  /// have one type, `F` for any float, `I` for int32 or int64, `Q` for int8 or uint8, `B` for bool
  /// and `A` for anything. Lower case is optional, and what follows `+` repeats.
  const char *signature = nullptr;
  /// For docs/operators.md: what is refused, apart from a variable where a constant must be.
  const char *limits = nullptr;
};

/// The row of an operator that ONNX has no schema of.
constexpr Operator foreign(llvm::StringLiteral op, Tensors (*import)(Node &), const char *signature,
                           const char *limits = nullptr) {
  return {.op = op, .since = 1, .import = import, .signature = signature, .limits = limits};
}

llvm::ArrayRef<Operator> getAttentionOperators();
llvm::ArrayRef<Operator> getConstantOperators();
llvm::ArrayRef<Operator> getContractionOperators();
llvm::ArrayRef<Operator> getControlOperators();
llvm::ArrayRef<Operator> getConvolutionOperators();
llvm::ArrayRef<Operator> getEinsumOperators();
llvm::ArrayRef<Operator> getElementwiseOperators();
llvm::ArrayRef<Operator> getIndexingOperators();
llvm::ArrayRef<Operator> getNormalizationOperators();
llvm::ArrayRef<Operator> getOrderingOperators();
llvm::ArrayRef<Operator> getPoolingOperators();
llvm::ArrayRef<Operator> getQuantizedOperators();
llvm::ArrayRef<Operator> getRecurrentOperators();
llvm::ArrayRef<Operator> getReductionOperators();
llvm::ArrayRef<Operator> getResizeOperators();
llvm::ArrayRef<Operator> getSamplingOperators();
llvm::ArrayRef<Operator> getScatterOperators();
llvm::ArrayRef<Operator> getSequenceOperators();
llvm::ArrayRef<Operator> getShapeOperators();
llvm::ArrayRef<Operator> getSignalOperators();

/// Each operator's rows, oldest first.
using Table = std::map<llvm::StringRef, std::vector<const Operator *>>;
const Table &getTable();

/// Null if the node is not imported directly.
const Operator *findOperator(const NodeDef &node);

} // namespace weft::importer

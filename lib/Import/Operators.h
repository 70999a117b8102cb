// The table of operators. Each family's file holds its rows, beside the functions they point to.
#pragma once

#include "Node.h"

namespace weft::importer {

/// A set of a node's inputs.
template <unsigned... Indices>
constexpr unsigned kInputs = (0U | ... | (1U << Indices));

struct Operator {
  llvm::StringLiteral op;
  /// The row holds from this opset until that of the operator's next row.
  int64_t since;
  /// Gives the node's first outputs. A model that uses one that is not given is refused.
  Tensors (*import)(Node &);
  /// The inputs whose values must be known at compile time.
  unsigned constantInputs = 0;
  /// The inputs whose values do not matter, only their shapes and types.
  unsigned shapeInputs = 0;
};

llvm::ArrayRef<Operator> getConstantOperators();
llvm::ArrayRef<Operator> getContractionOperators();
llvm::ArrayRef<Operator> getControlOperators();
llvm::ArrayRef<Operator> getElementwiseOperators();
llvm::ArrayRef<Operator> getIndexingOperators();
llvm::ArrayRef<Operator> getRecurrentOperators();
llvm::ArrayRef<Operator> getReductionOperators();
llvm::ArrayRef<Operator> getScatterOperators();
llvm::ArrayRef<Operator> getSequenceOperators();
llvm::ArrayRef<Operator> getShapeOperators();

/// Null if the node is not imported directly.
const Operator *findOperator(const NodeDef &node);

} // namespace weft::importer

#include "Operators.h"

namespace weft::importer {

const Table &getTable() {
  static const Table table = [] {
    Table rows;
    for (auto getFamily :
         {getAttentionOperators,   getConstantOperators,    getContractionOperators,
          getControlOperators,     getConvolutionOperators, getEinsumOperators,
          getElementwiseOperators, getIndexingOperators,    getNormalizationOperators,
          getOrderingOperators,    getPoolingOperators,     getQuantizedOperators,
          getRecurrentOperators,   getReductionOperators,   getResizeOperators,
          getSamplingOperators,    getScatterOperators,     getSequenceOperators,
          getShapeOperators,       getSignalOperators})
      for (const Operator &row : getFamily())
        rows[row.op].push_back(&row);
    return rows;
  }();
  return table;
}

const Operator *findOperator(const NodeDef &node) {
  auto rows = getTable().find(node.op);
  if (node.function || rows == getTable().end())
    return nullptr;
  for (const Operator *row : llvm::reverse(rows->second))
    if (row->since <= node.opset)
      return row->import ? row : nullptr;
  return nullptr;
}

} // namespace weft::importer

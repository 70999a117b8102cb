#include "Operators.h"

namespace weft {

using importer::Operator;

/// Each operator's rows, oldest first.
using Table = std::map<llvm::StringRef, std::vector<const Operator *>>;

static const Table &getTable() {
  using namespace importer;
  static const Table table = [] {
    Table rows;
    for (llvm::ArrayRef<Operator> family :
         {getConstantOperators(), getContractionOperators(), getControlOperators(),
          getElementwiseOperators(), getIndexingOperators(), getRecurrentOperators(),
          getReductionOperators(), getScatterOperators(), getSequenceOperators(),
          getShapeOperators()})
      for (const Operator &row : family)
        rows[row.op].push_back(&row);
    return rows;
  }();
  return table;
}

const Operator *importer::findOperator(const NodeDef &node) {
  auto rows = getTable().find(node.op);
  if (node.function || rows == getTable().end())
    return nullptr;
  for (const Operator *row : llvm::reverse(rows->second))
    if (row->since <= node.opset)
      return row;
  return nullptr;
}

std::map<std::string, int64_t> getSupportedOperators() {
  std::map<std::string, int64_t> operators;
  for (const auto &[op, rows] : getTable())
    operators[op.str()] = rows.front()->since;
  return operators;
}

} // namespace weft

#include "Cut.h"

#include "Operators.h"
#include "Survey.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace weft::importer {

std::vector<std::string> findCut(const GraphDef &graph, ArrayRef<std::string> outputs,
                                 ArrayRef<const NodeDef *> blocked) {
  llvm::DenseSet<const NodeDef *> isBlocked(llvm::from_range, blocked);
  llvm::StringSet<> needed = findNeededTensors(graph, outputs), given, computed, lost;
  for (const DeclaredPort &input : graph.inputs)
    if (!graph.initializers.contains(input.name))
      given.insert(input.name);

  llvm::SetVector<StringRef> cut;
  for (const NodeDef &node : graph.nodes) {
    if (!isNeeded(node, needed))
      continue;
    const Operator *row = findOperator(node);
    bool isLost = isBlocked.contains(&node), readsData = false;
    bool filters = row && (node.op == "NonZero" || node.op == "Compress");
    llvm::SmallVector<StringRef> reached;
    size_t index = 0;
    for (StringRef name : llvm::concat<const std::string>(node.inputs, node.captures)) {
      bool decidesShape = filters && isAmong(index, row->constantInputs);
      bool readsValue = !row || !isAmong(index++, row->shapeInputs);
      isLost |= lost.contains(name) || (decidesShape && computed.contains(name));
      readsData |= readsValue && (given.contains(name) || computed.contains(name));
      if (computed.contains(name))
        reached.push_back(name);
    }
    if (isLost)
      cut.insert_range(reached);
    for (const std::string &name : node.outputs)
      if (!name.empty() && (isLost || readsData))
        (isLost ? lost : computed).insert(name);
  }
  for (const std::string &name : outputs)
    if (computed.contains(name))
      cut.insert(name);
  return {cut.begin(), cut.end()};
}

} // namespace weft::importer

std::string weft::formatCut(ArrayRef<std::string> cut) {
  auto flag = [](StringRef names) {
    return (names.starts_with("-") ? "--outputs=" : "--outputs ") + quoteForShell(names);
  };
  if (llvm::none_of(cut, [](StringRef name) { return name.contains(','); }))
    return flag(llvm::join(cut, ","));
  return llvm::join(llvm::map_to_vector(cut, flag), " ");
}

// Writes docs/operators.md from the table of operators.

#include "Operators.h"
#include "llvm/ADT/StringExtras.h"

namespace weft {

using namespace importer;

static std::string describeLimits(llvm::StringRef op, llvm::ArrayRef<const Operator *> rows) {
  std::vector<std::string> constants, sentences;
  for (unsigned index : llvm::seq(32U))
    if (isAmong(index, rows.back()->constantInputs))
      constants.push_back("`" + getInputName(op.str(), index) + "`");
  if (!constants.empty())
    sentences.push_back("Constant: " + llvm::join(constants, ", ") + ".");
  for (const Operator *row : rows)
    if (row->limits)
      sentences.emplace_back(row->limits);
  if (!rows.back()->import)
    sentences.emplace_back("Expanded from ONNX's function.");
  return llvm::join(sentences, " ");
}

std::string describeOperators() {
  std::set<std::string> missing = getStandardOperators();
  std::string standard, foreign;
  for (const auto &[op, rows] : getTable()) {
    bool isStandard = missing.erase(op.str()) != 0;
    (isStandard ? standard : foreign) +=
        "| `" + op.str() + "` | " +
        (isStandard ? std::to_string(rows.front()->since) + " | " : "") + describeLimits(op, rows) +
        " |\n";
  }
  return R"(# Operators

`weft operators` writes this page from the importer's table. [Importing ONNX](import.md) has the
element types, and what Weft does where ONNX leaves a result open.

A *constant* input must follow from weights and shapes, or be fixed with `--constant`.

## ONNX's operators

Each is supported from the opset given up to opset 27.

| Operator | From | Limits |
|---|---|---|
)" + standard +
         R"(
## ONNX Runtime's operators

Its transformer optimiser and its quantiser leave these in a file.

| Operator | Limits |
|---|---|
)" + foreign +
         "\n## Not supported\n\n`" + llvm::join(missing, "`, `") + "`.\n";
}

} // namespace weft

#include "Model.h"

#include "Limits.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InterleavedRange.h"

namespace weft {

std::string DeclaredPort::formatType() const {
  if (!axes)
    return typeName;
  std::vector<std::string> sizes;
  for (const Axis &axis : *axes) {
    if (axis.size)
      sizes.push_back(std::to_string(*axis.size));
    else
      sizes.push_back(axis.symbol.empty() ? "?" : axis.symbol);
  }
  return typeName + llvm::interleaved_array(sizes).str();
}

std::string quoteForShell(llvm::StringRef word) {
  auto isPlain = [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_-=./:,+").contains(c); };
  if (!word.empty() && llvm::all_of(word, isPlain))
    return word.str();
  return "'" + llvm::join(llvm::split(word, '\''), "'\\''") + "'";
}

} // namespace weft

namespace weft::importer {

void checkRank(int64_t rank) {
  if (rank > kMostRank)
    refuse("a tensor has ", rank, " axes, and Weft's limit is ", kMostRank);
}

int64_t countElements(ShapeRef shape) {
  constexpr int64_t kMostElements = int64_t{1} << 40;
  checkRank(std::ssize(shape));
  // Empty axes are skipped, so that no product of some of the sizes can overflow either.
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0)
      refuse("the shape ", formatList(shape), " has a negative size");
    if (size > kMostElements / count)
      refuse("the shape ", formatList(shape), " has too many elements");
    count *= std::max<int64_t>(size, 1);
  }
  return graph::isEmpty(shape) ? 0 : count;
}

OnnxType requireType(int64_t code) {
  if (std::optional<OnnxType> type = getOnnxType(code))
    return *type;
  refuse("the element type ", getTypeName(code),
         " is not supported; Weft has bool, integers of 8 to 64 bits and floats of 16 to 64");
}

HostTensor TensorDef::copyToHost(mlir::Type elementType) const {
  return HostTensor::fromBytes(mlir::RankedTensorType::get(shape, elementType), bytes);
}

} // namespace weft::importer

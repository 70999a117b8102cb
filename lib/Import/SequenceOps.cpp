// Operators on lists of tensors. Lengths and positions are known at compile time, so the lists
// themselves leave nothing in the graph.

#include "Limits.h"
#include "Operators.h"

#include <numeric>

namespace weft::importer {

/// Input `index` as a position from 0 to `last` in the sequence of input 0. The default is `last`.
static int64_t readPosition(Node &node, size_t index, int64_t last) {
  int64_t length = std::ssize(*node.input(0).sequence);
  int64_t given = node.constantInt(index).value_or(last);
  if (given < -length || given > last)
    refuse("there is no position ", given, " in a sequence of ", length, " tensors");
  return given < 0 ? given + length : given;
}

static Tensors importSequenceEmpty(Node &node) {
  int64_t code = node.integer("dtype", llvm::to_underlying(OnnxType::Float32));
  return {node.b.sequence(requireType(code), {})};
}

static Tensors importSequenceConstruct(Node &node) {
  return {node.b.sequence(node.input(0).type, node.inputs().vec())};
}

static Tensors importSequenceLength(Node &node) {
  return {node.b.constant({}, std::ssize(*node.input(0).sequence))};
}

static Tensors importSequenceAt(Node &node) {
  const std::vector<Tensor> &elements = *node.input(0).sequence;
  return {elements[readPosition(node, 1, std::ssize(elements) - 1)]};
}

static Tensors importSequenceInsert(Node &node) {
  Tensor list = node.input(0), x = node.input(1);
  if (x.type != list.type)
    refuse("cannot put ", getName(x.type), " into a sequence of ", getName(list.type));
  std::vector<Tensor> elements = *list.sequence;
  elements.insert(elements.begin() + readPosition(node, 2, std::ssize(elements)), x);
  return {node.b.sequence(list.type, std::move(elements))};
}

static Tensors importSequenceErase(Node &node) {
  std::vector<Tensor> elements = *node.input(0).sequence;
  elements.erase(elements.begin() + readPosition(node, 1, std::ssize(elements) - 1));
  return {node.b.sequence(node.input(0).type, std::move(elements))};
}

static Tensors importConcatFromSequence(Node &node) {
  const std::vector<Tensor> &parts = *node.input(0).sequence;
  if (parts.empty())
    refuse("the sequence is empty");
  if (node.flag("new_axis"))
    return {stack(node.b, parts, node.integer("axis", 0))};
  return {node.b.concat(parts, node.axis(parts.front().rank(), 0))};
}

/// The sizes of the parts. A scalar gives that of each part but the last, which may be smaller.
static Shape readSplit(Node &node, int64_t size) {
  Shape given = node.constantInts(1).value_or(Shape{1});
  if (node.input(1) && node.input(1).rank() == 1) {
    if (llvm::any_of(given, [&](int64_t part) { return part < 0 || part > size; }) ||
        std::accumulate(given.begin(), given.end(), int64_t{0}) != size)
      refuse("cannot split an axis of size ", size, " into parts of ", formatList(given));
    return given;
  }
  int64_t each = given.front();
  if (each < 1 || size / each > kMostUnrolled)
    refuse("cannot split an axis of size ", size, " into at most ", kMostUnrolled, " parts of ",
           each);
  Shape sizes(size / each, each);
  if (size % each != 0)
    sizes.push_back(size % each);
  return sizes;
}

static Tensors importSplitToSequence(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  int64_t axis = node.axis(x.rank(), 0), start = 0;
  bool keepsAxis = node.flag("keepdims", true) || node.input(1);
  std::vector<Tensor> parts;
  for (int64_t size : readSplit(node, x.shape()[axis])) {
    Tensor part = b.slice(x, axis, std::exchange(start, start + size), size);
    parts.push_back(keepsAxis ? part : b.reshape(part, graph::dropAxes(part.shape(), axis)));
  }
  return {b.sequence(x.type, std::move(parts))};
}

llvm::ArrayRef<Operator> getSequenceOperators() {
  static constexpr Operator kRows[] = {
      {"ConcatFromSequence", 11, importConcatFromSequence},
      {"SequenceAt", 11, importSequenceAt, kInputs<1>},
      {"SequenceConstruct", 11, importSequenceConstruct},
      {"SequenceEmpty", 11, importSequenceEmpty},
      {"SequenceErase", 11, importSequenceErase, kInputs<1>},
      {"SequenceInsert", 11, importSequenceInsert, kInputs<2>},
      {.op = "SequenceLength",
       .since = 11,
       .import = importSequenceLength,
       .shapeInputs = kInputs<0>},
      {"SequenceMap", 17},
      {"SplitToSequence", 11, importSplitToSequence, kInputs<1>},
  };
  return kRows;
}

} // namespace weft::importer

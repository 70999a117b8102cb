#include "Node.h"

#include "Scope.h"
#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace weft::importer {

Tensor Node::scalarInput(size_t index) {
  Tensor x = input(index);
  if (x && x.count() != 1)
    refuse("its input ", quote(def.inputs[index]), " must be a scalar, but has the shape ",
           formatList(x.shape()));
  return x ? b.reshape(x, {}) : x;
}

Tensor Node::inputOfRank(size_t index, int64_t rank) {
  Tensor x = input(index);
  if (x && x.rank() != rank)
    refuse("its input ", quote(def.inputs[index]), " must have rank ", rank, ", but has the shape ",
           formatList(x.shape()));
  return x;
}

Tensor Node::inputOfShape(size_t index, ShapeRef shape) {
  Tensor x = input(index);
  if (x && x.shape() != shape)
    refuse("its input ", quote(def.inputs[index]), " must have the shape ", formatList(shape),
           ", but has ", formatList(x.shape()));
  return x;
}

Tensor Node::inputWithin(size_t index, ShapeRef shape) {
  Tensor x = input(index);
  if (x && !graph::broadcastsTo(x.shape(), shape))
    refuse("its input ", quote(def.inputs[index]), ", of shape ", formatList(x.shape()),
           ", does not broadcast to ", formatList(shape));
  return x;
}

std::optional<int64_t> Node::constantInt(size_t index) {
  return input(index) ? std::optional(b.evaluateInts(scalarInput(index)).front()) : std::nullopt;
}

std::optional<Shape> Node::constantInts(size_t index) {
  Tensor x = input(index);
  if (!x)
    return std::nullopt;
  if (x.rank() > 1)
    refuse("its input ", quote(def.inputs[index]), " must be a list, but has the shape ",
           formatList(x.shape()));
  return b.evaluateInts(x);
}

std::optional<Shape> Node::movedInts(StringRef name, size_t index, int64_t since) {
  return opset() < since ? attribute<Shape>(name) : constantInts(index);
}

int64_t Node::integer(StringRef name, int64_t fallback) {
  return attribute<int64_t>(name).value_or(fallback);
}

float Node::real(StringRef name, float fallback) {
  return attribute<float>(name).value_or(fallback);
}

bool Node::flag(StringRef name, bool fallback) {
  int64_t value = integer(name, fallback);
  if (value != 0 && value != 1)
    refuse(name, " is ", value, ", but must be 0 or 1");
  return value == 1;
}

size_t Node::choice(StringRef name, llvm::ArrayRef<StringRef> choices) {
  std::string value = attribute<std::string>(name).value_or(choices.front().str());
  const StringRef *found = llvm::find(choices, value);
  if (found == choices.end())
    refuse(name, " is ", quote(value), ", but must be one of ", llvm::join(choices, ", "));
  return found - choices.begin();
}

int64_t Node::axis(int64_t rank, int64_t fallback) {
  return normalizeAxis(integer("axis", fallback), rank);
}

void Node::checkAllUnderstood() const {
  for (const auto &[name, value] : def.attributes)
    if (!understood.contains(name))
      refuse("its attribute ", name, " is not supported");
}

Tensors Node::inlineGraph(StringRef name, llvm::ArrayRef<Tensor> arguments) {
  return scope.importSubgraph(def, **attribute<std::shared_ptr<const GraphDef>>(name), arguments);
}

Tensors Node::inlineIteration(StringRef name, llvm::ArrayRef<Tensor> arguments) {
  return scope.importIteration(def, **attribute<std::shared_ptr<const GraphDef>>(name), arguments);
}

OnnxType readStashType(Node &node) {
  OnnxType stash = requireType(node.integer("stash_type", llvm::to_underlying(OnnxType::Float32)));
  if (!isFloat(stash) || (stash == OnnxType::Float64 && node.input(0).type != stash))
    refuse("a stash_type of ", getName(stash), " is not supported; use float32");
  return stash;
}

bool isTrue(Builder &b, Tensor condition) {
  if (!condition.value || condition.type != OnnxType::Bool || condition.count() != 1)
    refuse("its condition must be one bool");
  return b.evaluate(condition).getBytes().front() != 0;
}

Tensor stack(Builder &b, llvm::ArrayRef<Tensor> parts, int64_t axis) {
  Tensor first = parts.front();
  axis = normalizeAxis(axis, first.rank() + 1);
  Shape shape(first.shape());
  shape.insert(shape.begin() + axis, 1);
  Tensors slabs;
  for (Tensor part : parts) {
    if (part.shape() != first.shape() || part.type != first.type)
      refuse("cannot stack ", getName(first.type), formatList(first.shape()), " and ",
             getName(part.type), formatList(part.shape()));
    slabs.push_back(b.reshape(part, shape));
  }
  return b.concat(slabs, axis);
}

Tensor restoreAxes(Builder &b, Tensor reduced, ShapeRef axes) {
  Shape shape(reduced.shape());
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  return b.reshape(reduced, shape);
}

Tensor pick(Builder &b, Tensor x, int64_t axis, int64_t index) {
  return b.reshape(b.slice(x, axis, index, 1), graph::dropAxes(x.shape(), axis));
}

Tensor foldAround(Builder &b, Tensor x, int64_t axis) {
  ShapeRef shape = x.shape();
  return b.reshape(x, {countElements(shape.take_front(axis)), shape[axis],
                       countElements(shape.drop_front(axis + 1))});
}

Shape join(std::initializer_list<ShapeRef> parts) {
  Shape shape;
  for (ShapeRef part : parts)
    llvm::append_range(shape, part);
  return shape;
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    refuse("there is no axis ", axis, " in a tensor of rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Shape normalizeAxes(ShapeRef axes, int64_t rank) {
  checkRank(rank);
  Shape normal;
  for (int64_t axis : axes) {
    if (llvm::is_contained(normal, normalizeAxis(axis, rank)))
      refuse(formatList(axes), " names an axis twice");
    normal.push_back(normalizeAxis(axis, rank));
  }
  return normal;
}

} // namespace weft::importer

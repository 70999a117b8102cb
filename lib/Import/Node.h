// What an operator's importer sees: one node, whose inputs have been imported.
#pragma once

#include "Arithmetic.h"
#include "llvm/ADT/StringSet.h"

namespace weft::importer {

using Tensors = llvm::SmallVector<Tensor>;

class Scope;

/// The node has passed its schema or signature, so its required inputs and attributes are there,
/// and have the types that the schema allows. Their shapes and values may be anything.
class Node {
public:
  Node(Builder &b, const NodeDef &def, llvm::ArrayRef<Tensor> inputs, Scope &scope)
      : b(b), def(def), given(inputs), scope(scope) {}

  int64_t opset() const { return def.opset; }
  int64_t outputCount() const { return std::ssize(def.outputs); }
  bool hasOutput(int64_t index) const {
    return index < outputCount() && !def.outputs[index].empty();
  }

  /// Null if the input is optional and left out.
  Tensor input(size_t index) const { return index < given.size() ? given[index] : Tensor(); }
  /// The inputs of a variadic operator.
  llvm::ArrayRef<Tensor> inputs() const { return given; }
  /// An input that must hold one element, as a tensor of rank 0.
  Tensor scalarInput(size_t index);
  /// An input that must have this rank, if it is there.
  Tensor inputOfRank(size_t index, int64_t rank);
  /// An input that must have this shape, if it is there.
  Tensor inputOfShape(size_t index, ShapeRef shape);
  /// An input that must broadcast to this shape, if it is there.
  Tensor inputWithin(size_t index, ShapeRef shape);
  /// An input of one integer that must be known at compile time.
  std::optional<int64_t> constantInt(size_t index);
  /// The elements of an integer input that must be known at compile time.
  std::optional<Shape> constantInts(size_t index);
  /// A list that is the attribute `name` before opset `since`, and input `index` from then on.
  std::optional<Shape> movedInts(llvm::StringRef name, size_t index, int64_t since);

  template <typename T>
  std::optional<T> attribute(llvm::StringRef name) {
    ignore(name);
    auto found = def.attributes.find(name);
    if (found == def.attributes.end())
      return std::nullopt;
    if (const T *value = std::get_if<T>(&found->second))
      return *value;
    refuse("its attribute ", name, " has the wrong type");
  }
  int64_t integer(llvm::StringRef name, int64_t fallback);
  float real(llvm::StringRef name, float fallback);
  bool flag(llvm::StringRef name, bool fallback = false);
  /// The position in `choices` of a string attribute, which defaults to the first.
  size_t choice(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> choices);
  /// The attribute `axis`, counted from the front.
  int64_t axis(int64_t rank, int64_t fallback);
  /// Accepts an attribute that cannot change the result.
  void ignore(llvm::StringRef name) { understood.insert(name); }
  /// Refuses any attribute that was neither read nor ignored.
  void checkAllUnderstood() const;

  /// Imports the graph that an attribute holds, in place, and gives its outputs.
  Tensors inlineGraph(llvm::StringRef name, llvm::ArrayRef<Tensor> arguments = {});
  /// The same for one iteration of a loop, which counts towards the limits on unrolling.
  Tensors inlineIteration(llvm::StringRef name, llvm::ArrayRef<Tensor> arguments);

  Builder &b;

private:
  const NodeDef &def;
  llvm::ArrayRef<Tensor> given;
  Scope &scope;
  llvm::StringSet<> understood;
};

/// The attribute `stash_type`. Refuses one that is more precise than what Weft computes in.
OnnxType readStashType(Node &node);

/// A condition that must be known at compile time.
bool isTrue(Builder &b, Tensor condition);

/// Joins tensors of one shape along a new axis, which may count from the back.
Tensor stack(Builder &b, llvm::ArrayRef<Tensor> parts, int64_t axis);

/// Gives `reduced` the axes that it has lost, with size 1.
Tensor restoreAxes(Builder &b, Tensor reduced, ShapeRef axes);

/// Element `index` of `axis`, without that axis.
Tensor pick(Builder &b, Tensor x, int64_t axis, int64_t index);

/// `x` as [before, along, after] `axis`.
Tensor foldAround(Builder &b, Tensor x, int64_t axis);

/// The sizes of all the parts, one after another.
Shape join(std::initializer_list<ShapeRef> parts);

/// Counts an axis from the front.
int64_t normalizeAxis(int64_t axis, int64_t rank);

/// Counts each axis from the front, and refuses one that is repeated. The order is kept.
Shape normalizeAxes(ShapeRef axes, int64_t rank);

/// The axes from `first` to the last.
inline Shape getAxesFrom(int64_t first, int64_t rank) {
  return llvm::to_vector(llvm::seq(first, rank));
}

} // namespace weft::importer

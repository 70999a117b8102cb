// An ONNX model as plain data. Only the files that include Proto.h see ONNX's own headers, which
// take ten seconds to compile.
#pragma once

#include "Refusal.h"
#include "dialects/Graph/Shapes.h"
#include "weft/Import/Import.h"
#include "llvm/ADT/StringMap.h"

#include <set>
#include <variant>

namespace onnx {
class FunctionProto;
class NodeProto;
} // namespace onnx

namespace weft::importer {

using graph::formatList;
using graph::Shape;
using graph::ShapeRef;

/// Refuses too many axes.
void checkRank(int64_t rank);

/// Refuses that, a negative size, or more elements than any machine holds.
int64_t countElements(ShapeRef shape);

/// The name of any of ONNX's element types, even one that Weft lacks.
std::string getTypeName(int64_t code);

/// The type with ONNX's number `code`, or a refusal.
OnnxType requireType(int64_t code);

struct TensorDef {
  std::string name;
  int32_t typeCode = 0;
  Shape shape;
  /// Row-major and aligned. Empty if Weft lacks the type.
  llvm::ArrayRef<char> bytes;
  std::shared_ptr<const void> owner;

  HostTensor copyToHost(mlir::Type elementType) const;
};

struct GraphDef;

/// `std::monostate` stands for the kinds that no supported operator has.
using AttributeDef =
    std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>,
                 std::vector<std::string>, TensorDef, std::shared_ptr<const GraphDef>>;

struct NodeDef {
  /// With its domain in front, unless that is the default: "com.microsoft.Gelu".
  std::string op;
  /// The first output's name, if the node has none.
  std::string name;
  /// The version of its domain that is in force, or 0 if the model imports none.
  int64_t opset = 0;
  /// An empty name is an input or output that is left out.
  std::vector<std::string> inputs, outputs;
  /// The tensors that its subgraphs take from around them.
  std::vector<std::string> captures;
  std::map<std::string, AttributeDef, std::less<>> attributes;
  /// The model's own definition of `op`, if it has one.
  const onnx::FunctionProto *function = nullptr;
  const onnx::NodeProto *proto = nullptr;
};

struct GraphDef {
  std::vector<DeclaredPort> inputs, outputs;
  llvm::StringMap<TensorDef> initializers;
  /// Each comes after the nodes that it reads.
  std::vector<NodeDef> nodes;
  /// Holds the nodes' protos.
  std::shared_ptr<const void> owner;
};

struct Source;

struct Model {
  std::string producer, name;
  int64_t opset = 0;
  GraphDef graph;
  std::vector<std::string> files;
  std::shared_ptr<const Source> source;
};

// Load.cpp

Model loadModel(llvm::StringRef path);
Model parseModel(llvm::StringRef text);

// Order.cpp

/// Fills in the nodes' captures, and sorts the nodes. Refuses a cycle, or a name defined twice.
void orderNodes(GraphDef &graph);

// Schemas.cpp

/// What is known of a node's input.
struct InputType {
  OnnxType element;
  std::optional<Shape> shape;
  bool isSequence = false;
};
using InputTypes = llvm::ArrayRef<std::optional<InputType>>;

/// Refuses a node whose inputs, outputs or attributes are not those that ONNX specifies.
void checkAgainstSchema(const NodeDef &node, InputTypes inputs);

/// The same for an operator that ONNX does not specify. See `Operator::signature`.
void checkAgainstSignature(const NodeDef &node, llvm::StringRef signature, InputTypes inputs);

/// ONNX's operators, in any opset that Weft reads.
std::set<std::string> getStandardOperators();

/// What the newest schema of one of them calls an input.
std::string getInputName(const std::string &op, unsigned index);

/// Whether the model or ONNX defines the node's operator by a function.
bool hasFunctionBody(const NodeDef &node);

/// That function's body, with the node's attributes filled in.
GraphDef expandFunction(const Model &model, const NodeDef &node, InputTypes inputs);

} // namespace weft::importer

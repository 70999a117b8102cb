// ONNX in, the `graph` dialect out. See docs/import.md.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "weft/Import/OnnxType.h"
#include "weft/Reference/HostTensor.h"
#include "llvm/Support/Error.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace mlir {
class Pass;
} // namespace mlir

namespace weft {

namespace importer {
struct Model;
} // namespace importer

/// An input or output as the file declares it.
struct DeclaredPort {
  /// A size is fixed, or symbolic, or (with neither) left open.
  struct Axis {
    std::optional<int64_t> size;
    std::string symbol;
  };

  std::string name;
  /// Absent if the file gives no type, or one that Weft lacks.
  std::optional<OnnxType> type;
  /// For people: "float32", "string", "sequence", or "?" if the file gives none.
  std::string typeName;
  /// Absent if the file gives no rank.
  std::optional<std::vector<Axis>> axes;
  /// Whether this input's value decides a shape, so that it must be given as a constant.
  bool decidesShape = false;

  /// "float32[batch, 3, ?, 224]".
  std::string formatType() const;
};

struct UnsupportedOperator {
  /// "Einsum", or "com.microsoft.Attention" outside the default domain.
  std::string op;
  std::vector<std::string> nodes;
};

/// What can be said of a model without fixing its sizes.
struct ModelDescription {
  std::string name;
  std::string producer;
  int64_t opset = 0;
  int64_t nodeCount = 0;
  int64_t weightBytes = 0;
  /// An initializer that is listed as an input is a weight, and is not here.
  std::vector<DeclaredPort> inputs;
  std::vector<DeclaredPort> outputs;
  /// The inputs' symbolic sizes, in order of appearance.
  std::vector<std::string> symbols;
  std::vector<UnsupportedOperator> unsupported;
  /// The tensors to give `--outputs`, to leave those operators out. Empty if that leaves nothing.
  std::vector<std::string> cut;
};

/// An input or output of an imported model.
struct Port {
  std::string name;
  OnnxType type;
  std::vector<int64_t> shape;
  /// The symbolic name of each axis, or "" if it has none.
  std::vector<std::string> symbols;
};

/// `@main`'s arguments and results, in order. Inputs fixed by `constants` are left out, and so are
/// those that a cut made by `outputs` does not need.
struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct ImportOptions {
  /// `--shape`: an input's whole shape. It also fixes the symbols on that input's axes.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// `--dim`: the value of a symbolic size.
  std::map<std::string, int64_t> dims;
  /// `--constant`: an input's value.
  std::map<std::string, HostTensor> constants;
  /// `--outputs`: the tensors to compute, or empty for the model's own outputs. An entry that names
  /// no tensor is split at its commas.
  std::vector<std::string> outputs;
  /// Values of inputs, each of which becomes a constant only if it turns out to decide a shape.
  std::map<std::string, HostTensor> offered;
};

struct ImportedModel {
  /// Holds `func.func @main`, made of `graph` ops and `arith.constant`.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Signature signature;
};

/// A loaded model. Every error is a finished message for the user.
class OnnxModel {
public:
  /// Reads a binary model, or ONNX's text syntax if `path` ends in ".onnxtxt".
  static llvm::Expected<OnnxModel> load(llvm::StringRef path);

  /// Reads ONNX's text syntax.
  static llvm::Expected<OnnxModel> parse(llvm::StringRef text);

  ModelDescription describe() const;

  /// The model's file, and those of its external data.
  llvm::ArrayRef<std::string> getFiles() const;

  /// Imports one variant, and loads the dialects that it needs. Weights are not copied: every
  /// variant points at the same bytes, and `context` keeps them alive. A context takes one
  /// import at a time.
  llvm::Expected<ImportedModel> import(mlir::MLIRContext &context,
                                       const ImportOptions &options = {}) const;

private:
  explicit OnnxModel(std::shared_ptr<const importer::Model> model) : model(std::move(model)) {}

  std::shared_ptr<const importer::Model> model;
};

/// `word` as one argument of a command that the user may paste.
std::string quoteForShell(llvm::StringRef word);

/// "--outputs a,b", likewise.
std::string formatCut(llvm::ArrayRef<std::string> cut);

/// The operators that are supported, and their limits, as a page of Markdown.
std::string describeOperators();

/// `--import-onnx`, which fills a module from a model's file. It is for tests of the importer.
std::unique_ptr<mlir::Pass> createImportOnnx();

/// Reads a `TensorProto` file, such as `input_0.pb` of ONNX's test layout. Unsigned elements have
/// an unsigned type, such as `ui8`; see `getOnnxType`.
llvm::Expected<HostTensor> readTensorProto(llvm::StringRef path, mlir::MLIRContext &context);

/// The contents of a `TensorProto` file. `type` must be as wide as the tensor's elements.
std::string serializeTensorProto(llvm::StringRef name, OnnxType type, const HostTensor &tensor);

} // namespace weft

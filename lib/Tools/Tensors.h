// Tensors as users hold them: named, signed or unsigned, and in files.
#pragma once

#include "weft/Import/Import.h"

namespace weft::tools {

struct Tensor {
  std::string name;
  /// Unsigned elements have an unsigned type.
  HostTensor value;
  /// Where it was read from, if anywhere.
  std::string file;

  OnnxType getType() const { return *getOnnxType(value.getElementType()); }
};

/// The element type of a `Tensor` of `type`.
mlir::Type getElementType(OnnxType type, mlir::MLIRContext &context);

/// "float32[1, 3]". A negative extent is "?".
std::string formatType(OnnxType type, llvm::ArrayRef<int64_t> shape);
std::string formatType(const Tensor &tensor);

/// "'a', 'b'", or "none".
std::string formatNames(llvm::ArrayRef<std::string> names);

template <typename Range>
std::vector<std::string> getNames(const Range &named) {
  std::vector<std::string> names;
  names.reserve(std::size(named));
  for (const auto &item : named)
    names.push_back(item.name);
  return names;
}

/// Null if none has that name.
const Tensor *findTensor(llvm::ArrayRef<Tensor> tensors, llvm::StringRef name);

/// Splits `NAME=FILE`. Either may hold an equals sign, so it takes the first that a file follows.
std::pair<llvm::StringRef, llvm::StringRef> splitNamedFile(llvm::StringRef argument);

/// Reads the `NAME=FILE` arguments of `flag`. A file is a `TensorProto` if it ends in ".pb", and
/// otherwise NumPy's.
std::vector<Tensor> readNamedTensors(llvm::StringRef flag, llvm::ArrayRef<std::string> arguments,
                                     mlir::MLIRContext &context);

/// The path of "input" or "output" `index` in ONNX's test layout.
std::string getDataPath(llvm::StringRef folder, llvm::StringRef kind, size_t index);

/// Reads KIND_0.pb, KIND_1.pb and so on, with the names that they hold.
std::vector<Tensor> readDataFolder(llvm::StringRef folder, llvm::StringRef kind,
                                   mlir::MLIRContext &context);

/// The tensor for each of `names`: the one of that name if all are there, or else, if they are as
/// many, the one in that position.
std::optional<std::vector<Tensor>> matchTensors(llvm::ArrayRef<Tensor> tensors,
                                                llvm::ArrayRef<std::string> names);

} // namespace weft::tools

#include "lib/Tools/Tensors.h"

#include "lib/Tools/Failure.h"
#include "lib/Tools/Npy.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <onnx/onnx_pb.h>

#include <fstream>

using namespace mlir;

namespace weft::tools {

Type getElementType(OnnxType type, MLIRContext &context) {
  if (isUnsigned(type) && type != OnnxType::Bool)
    return IntegerType::get(&context, 8 * getByteWidth(type), IntegerType::Unsigned);
  return getMlirType(type, &context);
}

std::string formatType(OnnxType type, ArrayRef<int64_t> shape) {
  auto formatExtent = [](int64_t extent) { return extent < 0 ? "?" : std::to_string(extent); };
  return llvm::formatv("{0}[{1}]", getName(type),
                       llvm::join(llvm::map_range(shape, formatExtent), ", "));
}

std::string formatType(const Tensor &tensor) {
  return formatType(tensor.getType(), tensor.value.getShape());
}

std::string formatNames(ArrayRef<std::string> names) {
  return names.empty() ? "none" : "'" + llvm::join(names, "', '") + "'";
}

const Tensor *findTensor(ArrayRef<Tensor> tensors, StringRef name) {
  const Tensor *found = std::ranges::find(tensors, name, &Tensor::name);
  return found == tensors.end() ? nullptr : found;
}

std::pair<StringRef, StringRef> splitNamedFile(StringRef argument) {
  for (size_t at = argument.find('='); at != StringRef::npos; at = argument.find('=', at + 1))
    if (llvm::sys::fs::exists(argument.drop_front(at + 1)))
      return {argument.take_front(at), argument.drop_front(at + 1)};
  return argument.split('=');
}

std::vector<Tensor> readNamedTensors(StringRef flag, ArrayRef<std::string> arguments,
                                     MLIRContext &context) {
  std::vector<Tensor> tensors;
  for (StringRef argument : arguments) {
    auto [name, file] = splitNamedFile(argument);
    if (name.empty() || file.empty())
      fail<UsageError>("{0} {1}: expected NAME=FILE", flag, argument);
    if (findTensor(tensors, name))
      fail<UsageError>("{0} gives '{1}' twice", flag, name);
    HostTensor value =
        file.ends_with(".pb") ? take(readTensorProto(file, context)) : readNpy(file, context);
    tensors.push_back({name.str(), value, file.str()});
  }
  return tensors;
}

std::string getDataPath(StringRef folder, StringRef kind, size_t index) {
  SmallString<128> path = folder;
  llvm::sys::path::append(path, kind + "_" + Twine(index) + ".pb");
  return path.str().str();
}

static std::string readTensorName(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  onnx::TensorProto proto;
  return proto.ParseFromIstream(&file) ? proto.name() : "";
}

std::vector<Tensor> readDataFolder(StringRef folder, StringRef kind, MLIRContext &context) {
  if (!llvm::sys::fs::is_directory(folder))
    fail(
        "--data {0}: there is no such folder; give one that holds input_0.pb, input_1.pb and so on",
        folder);
  std::vector<Tensor> tensors;
  while (true) {
    std::string path = getDataPath(folder, kind, tensors.size());
    if (!llvm::sys::fs::exists(path))
      return tensors;
    tensors.push_back({readTensorName(path), take(readTensorProto(path, context)), path});
  }
}

std::optional<std::vector<Tensor>> matchTensors(ArrayRef<Tensor> tensors,
                                                ArrayRef<std::string> names) {
  bool byName = llvm::all_of(names, [&](StringRef name) { return findTensor(tensors, name); });
  if (!byName && tensors.size() != names.size())
    return std::nullopt;
  std::vector<Tensor> matched;
  for (auto [position, name] : llvm::enumerate(names))
    matched.emplace_back(byName ? *findTensor(tensors, name) : tensors[position]).name = name;
  return matched;
}

} // namespace weft::tools

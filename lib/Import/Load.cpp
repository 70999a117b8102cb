// Reads model and tensor files, and says what a file is when it is neither.

#include "Census.h"
#include "Proto.h"

#include "onnx/defs/parser.h"

using llvm::StringRef;

namespace weft::importer {

static std::unique_ptr<llvm::MemoryBuffer> readFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (file.getError() == std::errc::is_a_directory)
    refuse("this is a directory; name the file inside it");
  if (!file)
    refuse(file.getError().message(), "; check the path");
  if ((*file)->getBufferSize() == 0)
    refuse("the file is empty; download or export it again");
  if ((*file)->getBuffer().starts_with("version https://git-lfs"))
    refuse("this is a Git LFS pointer, not the file itself; run `git lfs pull`");
  return std::move(*file);
}

static bool parseBinary(google::protobuf::MessageLite &message, StringRef bytes) {
  return bytes.size() <= INT_MAX &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

/// Why `bytes` are not a binary model.
static StringRef diagnose(StringRef bytes) {
  // A model starts with its IR version, which is field 1.
  constexpr char kIrVersionTag = 0x08;
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\x80\x02"))
    return "this is a zip archive or a PyTorch checkpoint, not an ONNX model; export the model "
           "with torch.onnx.export";
  if (bytes.substr(8).starts_with("{\""))
    return "this is a safetensors file, which has weights but no graph; load them into their "
           "model and export it to ONNX";
  if (bytes.starts_with("\x89WEFT"))
    return "this is a compiled bundle, not an ONNX model; give its name the extension .weft";
  if (bytes.starts_with("GGUF"))
    return "this is a GGUF file, not an ONNX model; export the original model to ONNX";
  if (bytes.take_front(4096).contains("ir_version"))
    return "this looks like ONNX's text syntax; give the file the extension .onnxtxt";
  if (bytes.ltrim().starts_with("<"))
    return "this is a web page or XML, not an ONNX model; download the file itself";
  if (bytes.front() != kIrVersionTag)
    return "this is not an ONNX model; give a .onnx or .onnxtxt file";
  if (bytes.size() > INT_MAX)
    return "an ONNX file holds at most 2 GB; export the model with external data";
  return "the file is truncated or damaged; download or export it again";
}

static void parseText(onnx::ModelProto &proto, StringRef bytes) {
  bytes.consume_front("\xEF\xBB\xBF"); // A byte order mark, which some editors add.
  if (bytes.contains('\0'))
    refuse("this is not UTF-8 text; save it as UTF-8 or, if it is a binary model, name it .onnx");
  checkSizeOfText(bytes);
  std::string text = bytes.str(), problem;
  try {
    onnx::OnnxParser parser(text.c_str());
    onnx::Common::Status status = parser.Parse(proto);
    if (status.IsOK())
      return;
    problem = status.ErrorMessage();
  } catch (const std::exception &error) {
    problem = std::string("a literal cannot be read (") + error.what() + ")";
  }
  refuse("this is not valid ONNX text: ", problem);
}

static Model convertModel(const std::shared_ptr<Source> &source) {
  const onnx::ModelProto &proto = source->proto;
  for (const onnx::FunctionProto &function : proto.functions())
    source->functions[{getDomain(function.domain()), function.name(), function.overload()}] =
        &function;
  Opsets opsets = getOpsets(proto.opset_import());
  if (opsets.empty())
    refuse("the model names no opset, so it may be truncated; download or export it again");
  checkExpandedSize(*source);
  return {.producer =
              StringRef(proto.producer_name() + " " + proto.producer_version()).trim().str(),
          .name = proto.graph().name(),
          .opset = opsets[""],
          .graph = convertGraph(proto.graph(), source, *source, opsets),
          .files = {source->files.begin(), source->files.end()},
          .source = source};
}

static Model readModel(StringRef path, StringRef bytes) {
  auto source = std::make_shared<Source>();
  source->path = path.str();
  source->files.insert(path.str());
  if (path.ends_with(".onnxtxt")) {
    parseText(source->proto, bytes);
    return convertModel(source);
  }
  checkSizeOfBinary(bytes);
  if (!parseBinary(source->proto, bytes) || !source->proto.has_graph())
    refuse(diagnose(bytes));
  return convertModel(source);
}

Model loadModel(StringRef path) {
  return about(path, [&] { return readModel(path, readFile(path)->getBuffer()); });
}

Model parseModel(StringRef text) {
  if (text.trim().empty())
    refuse("the text is empty");
  auto source = std::make_shared<Source>();
  parseText(source->proto, text);
  return convertModel(source);
}

static HostTensor loadTensor(StringRef path, mlir::MLIRContext &context) {
  onnx::TensorProto proto;
  if (!parseBinary(proto, readFile(path)->getBuffer()) || !proto.has_data_type())
    refuse("this is not an ONNX TensorProto, or it is truncated; write one with onnx.save_tensor");
  OnnxType type = requireType(proto.data_type());
  mlir::Type element = getMlirType(type, &context);
  if (isUnsigned(type) && type != OnnxType::Bool)
    element = mlir::IntegerType::get(&context, element.getIntOrFloatBitWidth(),
                                     mlir::IntegerType::Unsigned);
  std::set<std::string> opened;
  ExternalFiles files(path.str(), opened);
  return convertTensor(proto, nullptr, files).copyToHost(element);
}

} // namespace weft::importer

namespace weft {

llvm::Expected<HostTensor> readTensorProto(StringRef path, mlir::MLIRContext &context) {
  using namespace importer;
  return catchRefusal([&] { return about(path, [&] { return loadTensor(path, context); }); });
}

std::string serializeTensorProto(StringRef name, OnnxType type, const HostTensor &tensor) {
  onnx::TensorProto proto;
  proto.set_name(name.str());
  proto.set_data_type(llvm::to_underlying(type));
  proto.mutable_dims()->Assign(tensor.getShape().begin(), tensor.getShape().end());
  proto.mutable_raw_data()->assign(tensor.getBytes().begin(), tensor.getBytes().end());
  return proto.SerializeAsString();
}

} // namespace weft

#include "Proto.h"

#include "llvm/ADT/StringExtras.h"

#include <bit>

namespace fs = std::filesystem;

namespace weft::importer {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is used in place");

std::string getTypeName(int64_t code) {
  if (std::optional<OnnxType> type = getOnnxType(code))
    return getName(*type).str();
  if (code < 0 || code > onnx::TensorProto::DataType_MAX)
    return "number " + std::to_string(code);
  return llvm::StringRef(onnx::TensorProto::DataType_Name(static_cast<int>(code))).lower();
}

//===- Tensors ------------------------------------------------------------------------------===//

static void holdCopy(TensorDef &tensor, std::vector<char> bytes) {
  auto owner = std::make_shared<std::vector<char>>(std::move(bytes));
  tensor.bytes = *owner;
  tensor.owner = std::move(owner);
}

// A model that is a symbolic link has two folders. In a Hugging Face cache, for one, the model and
// its data are links in one folder to files in another.
ExternalFiles::ExternalFiles(const fs::path &referrer, std::set<std::string> &opened)
    : opened(opened) {
  if (referrer.empty())
    return;
  std::error_code error;
  folders = {fs::canonical(fs::absolute(referrer, error).parent_path(), error),
             fs::canonical(referrer, error).parent_path()};
  std::erase(folders, fs::path());
}

fs::path ExternalFiles::locate(const std::string &location) const {
  auto isInside = [](const fs::path &relative) {
    return !relative.empty() && relative.is_relative() && *relative.begin() != "..";
  };
  auto refuseOutside = [&] {
    refuse("its external data ", quote(location),
           " is outside the model's folder; put the data beside the model");
  };
  if (folders.empty() || location.find('\0') != std::string::npos ||
      !isInside(fs::path(location).lexically_normal()))
    refuseOutside();
  for (const fs::path &folder : folders) {
    std::error_code error;
    fs::path file = fs::canonical(folder / location, error);
    if (error || !fs::is_regular_file(file, error))
      continue;
    if (llvm::none_of(folders, [&](auto &root) { return isInside(file.lexically_relative(root)); }))
      refuseOutside();
    // Not `file`: whoever watches it must notice when a link is pointed elsewhere.
    return folder / location;
  }
  refuse("its external data ", quote(location), " is missing; copy that file into ",
         folders.front().string(), ", beside the model");
}

void ExternalFiles::attach(TensorDef &tensor, const onnx::TensorProto &proto, size_t sizeBytes) {
  std::string location;
  size_t offset = 0, length = sizeBytes;
  for (const onnx::StringStringEntryProto &entry : proto.external_data()) {
    if (entry.key() == "location")
      location = entry.value();
    else if ((entry.key() == "offset" && !llvm::to_integer(entry.value(), offset, 10)) ||
             (entry.key() == "length" && !llvm::to_integer(entry.value(), length, 10)))
      refuse("its external data has the ", entry.key(), " ", quote(entry.value()));
  }
  if (length != sizeBytes)
    refuse("its external data has ", length, " bytes, but its shape needs ", sizeBytes);

  std::shared_ptr<llvm::MemoryBuffer> &file = mapped[location];
  if (!file) {
    auto buffer = llvm::MemoryBuffer::getFile(locate(location).string(), /*IsText=*/false,
                                              /*RequiresNullTerminator=*/false);
    if (!buffer)
      refuse("cannot read its external data ", quote(location), ": ", buffer.getError().message());
    file = std::move(*buffer);
    opened.insert(file->getBufferIdentifier().str());
  }
  llvm::StringRef contents = file->getBuffer();
  if (contents.starts_with("version https://git-lfs"))
    refuse("its external data ", quote(location), " is a Git LFS pointer; run `git lfs pull`");
  if (offset > contents.size() || length > contents.size() - offset)
    refuse("its external data ", quote(location), " is truncated: it has ", contents.size(),
           " bytes, and this tensor needs ", length, " from offset ", offset,
           "; download or export it again");
  tensor.bytes = {contents.data() + offset, length};
  tensor.owner = file;
}

/// The low `width` bytes of each value. Narrow types are stored in fields of wider ones.
template <typename T>
static std::vector<char> pack(const google::protobuf::RepeatedField<T> &values, size_t width) {
  std::vector<char> bytes(values.size() * width);
  for (auto [index, value] : llvm::enumerate(values))
    std::memcpy(&bytes[index * width], &value, width);
  return bytes;
}

static std::vector<char> packTypedField(const onnx::TensorProto &proto, OnnxType type) {
  size_t width = getByteWidth(type);
  switch (type) {
  case OnnxType::Float32:
    return pack(proto.float_data(), width);
  case OnnxType::Float64:
    return pack(proto.double_data(), width);
  case OnnxType::Int64:
    return pack(proto.int64_data(), width);
  case OnnxType::UInt32:
  case OnnxType::UInt64:
    return pack(proto.uint64_data(), width);
  default:
    return pack(proto.int32_data(), width);
  }
}

TensorDef convertTensor(const onnx::TensorProto &proto, std::shared_ptr<const void> owner,
                        ExternalFiles &files) {
  TensorDef tensor{.name = proto.name(),
                   .typeCode = proto.data_type(),
                   .shape = Shape(proto.dims().begin(), proto.dims().end()),
                   .owner = std::move(owner)};
  std::optional<OnnxType> type = getOnnxType(proto.data_type());
  if (!type)
    return tensor;
  size_t width = getByteWidth(*type), sizeBytes = countElements(tensor.shape) * width;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    files.attach(tensor, proto, sizeBytes);
  else if (proto.has_raw_data())
    tensor.bytes = {proto.raw_data().data(), proto.raw_data().size()};
  else
    holdCopy(tensor, packTypedField(proto, *type));
  if (tensor.bytes.size() != sizeBytes)
    refuse("it has ", tensor.bytes.size(), " bytes, but ", getName(*type), formatList(tensor.shape),
           " needs ", sizeBytes);

  if (*type == OnnxType::Bool) {
    std::vector<char> flags = tensor.bytes;
    llvm::transform(flags, flags.begin(), [](char flag) { return flag != 0; });
    holdCopy(tensor, std::move(flags));
  } else if (!llvm::isAddrAligned(llvm::Align(width), tensor.bytes.data())) {
    holdCopy(tensor, tensor.bytes);
  }
  return tensor;
}

//===- Graphs -------------------------------------------------------------------------------===//

Opsets getOpsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> &imports) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto &entry : imports)
    opsets[getDomain(entry.domain())] = entry.version();
  return opsets;
}

const onnx::FunctionProto *Source::findFunction(const onnx::NodeProto &node) const {
  auto found = functions.find({getDomain(node.domain()), node.op_type(), node.overload()});
  return found == functions.end() ? nullptr : found->second;
}

static DeclaredPort convertPort(const onnx::ValueInfoProto &proto) {
  DeclaredPort port{.name = proto.name(), .typeName = "?"};
  const onnx::TypeProto &type = proto.type();
  if (type.has_sequence_type())
    port.typeName = "sequence";
  else if (type.has_map_type())
    port.typeName = "map";
  else if (type.has_optional_type())
    port.typeName = "optional";
  else if (type.has_sparse_tensor_type())
    port.typeName = "sparse tensor";
  if (int32_t code = type.tensor_type().elem_type()) {
    port.type = getOnnxType(code);
    port.typeName = getTypeName(code);
  }
  if (!type.tensor_type().has_shape())
    return port;
  port.axes.emplace();
  // Some exporters write -1 or "?" for every size that they leave open.
  for (const onnx::TensorShapeProto::Dimension &dimension : type.tensor_type().shape().dim()) {
    DeclaredPort::Axis &axis = port.axes->emplace_back();
    if (dimension.has_dim_value() && dimension.dim_value() >= 0)
      axis.size = dimension.dim_value();
    else if (dimension.dim_param() != "?")
      axis.symbol = dimension.dim_param();
  }
  return port;
}

namespace {

struct GraphConverter {
  GraphDef convert(const onnx::GraphProto &proto);
  NodeDef convert(const onnx::NodeProto &proto);
  AttributeDef convert(const onnx::AttributeProto &proto);

  std::shared_ptr<const void> owner;
  const Source &source;
  const Opsets &opsets;
  ExternalFiles files;
};

} // namespace

AttributeDef GraphConverter::convert(const onnx::AttributeProto &proto) {
  switch (proto.type()) {
  case onnx::AttributeProto::INT:
    return proto.i();
  case onnx::AttributeProto::FLOAT:
    return proto.f();
  case onnx::AttributeProto::STRING:
    return proto.s();
  case onnx::AttributeProto::INTS:
    return Shape(proto.ints().begin(), proto.ints().end());
  case onnx::AttributeProto::FLOATS:
    return std::vector<float>(proto.floats().begin(), proto.floats().end());
  case onnx::AttributeProto::STRINGS:
    return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
  case onnx::AttributeProto::TENSOR:
    return convertTensor(proto.t(), owner, files);
  case onnx::AttributeProto::GRAPH:
    return std::make_shared<const GraphDef>(convert(proto.g()));
  default:
    return std::monostate();
  }
}

NodeDef GraphConverter::convert(const onnx::NodeProto &proto) {
  std::string domain = getDomain(proto.domain());
  NodeDef node{.op = domain.empty() ? proto.op_type() : domain + "." + proto.op_type(),
               .name = proto.name(),
               .inputs = {proto.input().begin(), proto.input().end()},
               .outputs = {proto.output().begin(), proto.output().end()},
               .function = source.findFunction(proto),
               .proto = &proto};
  for (const std::string &output : node.outputs)
    if (node.name.empty())
      node.name = output;
  if (auto opset = opsets.find(domain); opset != opsets.end())
    node.opset = opset->second;
  for (const onnx::AttributeProto &attribute : proto.attribute())
    node.attributes[attribute.name()] =
        about(node.op + " " + quote(node.name), [&] { return convert(attribute); });
  return node;
}

GraphDef GraphConverter::convert(const onnx::GraphProto &proto) {
  if (!proto.sparse_initializer().empty())
    refuse("sparse weights are not supported; export the model with dense ones");
  GraphDef graph{.owner = owner};
  llvm::transform(proto.input(), std::back_inserter(graph.inputs), convertPort);
  llvm::transform(proto.output(), std::back_inserter(graph.outputs), convertPort);
  for (const onnx::TensorProto &initializer : proto.initializer()) {
    TensorDef tensor = about("weight " + quote(initializer.name()),
                             [&] { return convertTensor(initializer, owner, files); });
    if (!graph.initializers.try_emplace(initializer.name(), std::move(tensor)).second)
      refuse("the weight ", quote(initializer.name()), " is defined twice");
  }
  for (const onnx::NodeProto &node : proto.node())
    graph.nodes.push_back(convert(node));
  orderNodes(graph);
  return graph;
}

GraphDef convertGraph(const onnx::GraphProto &proto, std::shared_ptr<const void> owner,
                      const Source &source, const Opsets &opsets) {
  return GraphConverter{std::move(owner), source, opsets, ExternalFiles(source.path, source.files)}
      .convert(proto);
}

} // namespace weft::importer

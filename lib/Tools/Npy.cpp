#include "lib/Tools/Npy.h"

#include "lib/Tools/Failure.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
namespace endian = llvm::support::endian;

namespace weft::tools {
namespace {

constexpr StringLiteral kMagic = "\x93NUMPY";

struct TypeCode {
  StringLiteral code;
  OnnxType type;
};

constexpr TypeCode kTypeCodes[] = {
    {"b1", OnnxType::Bool},    {"i1", OnnxType::Int8},    {"i2", OnnxType::Int16},
    {"i4", OnnxType::Int32},   {"i8", OnnxType::Int64},   {"u1", OnnxType::UInt8},
    {"u2", OnnxType::UInt16},  {"u4", OnnxType::UInt32},  {"u8", OnnxType::UInt64},
    {"f2", OnnxType::Float16}, {"f4", OnnxType::Float32}, {"f8", OnnxType::Float64},
    {"V2", OnnxType::BFloat16}};

struct Header {
  OnnxType type;
  bool bigEndian, fortranOrder;
  SmallVector<int64_t> shape;
};

[[noreturn]] void failDamaged(StringRef path) {
  fail("{0}: the .npy header is truncated or damaged; save the array again with numpy.save", path);
}

/// Removes everything before the elements from `bytes`, and returns the header's dictionary.
StringRef consumeHeader(StringRef path, StringRef &bytes) {
  if (bytes.starts_with("PK"))
    fail("{0} is an archive, such as .npz or .pt; save one array with numpy.save", path);
  if (!bytes.consume_front(kMagic))
    fail(
        "{0} is not a .npy file; save the array with numpy.save, or as a TensorProto in a .pb file",
        path);
  if (bytes.size() < 6)
    failDamaged(path);
  int version = static_cast<uint8_t>(bytes[0]);
  if (version < 1 || version > 3)
    fail("{0} has .npy version {1}, and Weft reads 1 to 3; save it again with numpy.save", path,
         version);
  size_t length =
      version == 1 ? endian::read16le(bytes.data() + 2) : endian::read32le(bytes.data() + 2);
  bytes = bytes.drop_front(version == 1 ? 4 : 6);
  if (bytes.size() < length)
    failDamaged(path);
  StringRef dictionary = bytes.take_front(length);
  bytes = bytes.drop_front(length);
  return dictionary;
}

Header parseHeader(StringRef path, StringRef dictionary) {
  // The text of `key`'s value: the first group of `pattern`.
  auto getValue = [&](const std::string &key, const std::string &pattern) {
    SmallVector<StringRef> groups;
    if (!llvm::Regex("['\"]" + key + "['\"] *: *" + pattern).match(dictionary, &groups))
      failDamaged(path);
    return groups[1];
  };
  StringRef descr = getValue("descr", "['\"]?([^'\"]*)");
  const TypeCode *code = std::ranges::find(kTypeCodes, descr.ltrim("<>|="), &TypeCode::code);
  if (code == std::end(kTypeCodes))
    fail("{0} holds {1}, which Weft cannot compute with; convert it to numbers with astype", path,
         descr.starts_with("[") ? "records" : "elements of type '" + descr.str() + "'");

  Header header{code->type, descr.starts_with(">"),
                getValue("fortran_order", "(True|False)") == "True"};
  for (StringRef text : llvm::split(getValue("shape", "\\(([^)]*)\\)"), ',')) {
    // Python 2 wrote long integers with a suffix.
    text = text.trim(" L");
    if (!text.empty() &&
        (text.getAsInteger(10, header.shape.emplace_back()) || header.shape.back() < 0))
      failDamaged(path);
  }
  return header;
}

/// Copies the elements of a tensor in Fortran order, where the first axis moves fastest.
void copyFromFortran(StringRef source, HostTensor &tensor, int64_t width) {
  ArrayRef<int64_t> shape = tensor.getShape();
  for (int64_t position = 0, count = tensor.getNumElements(); position < count; ++position) {
    int64_t rest = position, rowMajor = 0;
    for (int64_t extent : shape) {
      rowMajor = rowMajor * extent + rest % extent;
      rest /= extent;
    }
    llvm::copy(source.substr(position * width, width), &tensor.getMutableBytes()[rowMajor * width]);
  }
}

} // namespace

HostTensor readNpy(StringRef path, MLIRContext &context) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    fail("cannot read {0}: {1}", path, file.getError().message());
  StringRef bytes = (*file)->getBuffer();
  Header header = parseHeader(path, consumeHeader(path, bytes));

  int64_t width = getByteWidth(header.type);
  uint64_t needed = width;
  for (uint64_t extent : header.shape)
    needed = llvm::SaturatingMultiply(needed, extent);
  if (bytes.size() < needed)
    fail("{0} is truncated: {1} needs {2} bytes, and it holds {3}; save the array again", path,
         formatType(header.type, header.shape), needed, bytes.size());

  HostTensor tensor(RankedTensorType::get(header.shape, getElementType(header.type, context)));
  MutableArrayRef<char> elements = tensor.getMutableBytes();
  if (header.fortranOrder)
    copyFromFortran(bytes, tensor, width);
  else
    llvm::copy(bytes.take_front(needed), elements.begin());
  if (header.bigEndian)
    for (char *element = elements.begin(); element != elements.end(); element += width)
      std::reverse(element, element + width);
  if (header.type == OnnxType::Bool)
    llvm::transform(elements, elements.begin(), [](char flag) { return flag != 0; });
  return tensor;
}

std::string serializeNpy(const Tensor &tensor) {
  ArrayRef<int64_t> shape = tensor.value.getShape();
  std::string dictionary =
      llvm::formatv("{{'descr': '{0}{1}', 'fortran_order': False, 'shape': ({2}{3}), }",
                    getByteWidth(tensor.getType()) == 1 ? "|" : "<",
                    std::ranges::find(kTypeCodes, tensor.getType(), &TypeCode::type)->code,
                    llvm::iterator_range(shape), shape.size() == 1 ? "," : "");

  // Version 1.0 has a 16-bit length. A newline ends the header, at a multiple of 64 bytes.
  std::string contents = kMagic.str() + std::string{1, 0, 0, 0} + dictionary;
  contents.resize(llvm::alignTo(contents.size() + 1, 64), ' ');
  contents.back() = '\n';
  endian::write16le(&contents[kMagic.size() + 2], contents.size() - kMagic.size() - 4);
  return contents.append(tensor.value.getBytes().begin(), tensor.value.getBytes().end());
}

} // namespace weft::tools

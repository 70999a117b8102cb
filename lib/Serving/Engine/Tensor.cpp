#include "lib/Serving/Engine/Tensor.h"

#include "lib/Serving/Engine/Elements.h"
#include "lib/Serving/Support/Failure.h"
#include "lib/Serving/Support/Text.h"

#include <random>

namespace weft::serving {
namespace {

struct Datatype {
  weft_type type;
  std::string_view name;
};

constexpr Datatype kDatatypes[] = {
    {WEFT_TYPE_BOOL, "BOOL"},  {WEFT_TYPE_U8, "UINT8"},   {WEFT_TYPE_U16, "UINT16"},
    {WEFT_TYPE_U32, "UINT32"}, {WEFT_TYPE_U64, "UINT64"}, {WEFT_TYPE_I8, "INT8"},
    {WEFT_TYPE_I16, "INT16"},  {WEFT_TYPE_I32, "INT32"},  {WEFT_TYPE_I64, "INT64"},
    {WEFT_TYPE_F16, "FP16"},   {WEFT_TYPE_F32, "FP32"},   {WEFT_TYPE_F64, "FP64"},
    {WEFT_TYPE_BF16, "BF16"}};

} // namespace

std::string_view getDatatype(weft_type type) {
  return std::ranges::find(kDatatypes, type, &Datatype::type)->name;
}

weft_type parseDatatype(std::string_view datatype, std::string_view input) {
  const auto *found = std::ranges::find(kDatatypes, datatype, &Datatype::name);
  if (found == std::end(kDatatypes))
    fail("input '{:.200}': the datatype '{:.20}' is not one of {}", input, datatype,
         join(kDatatypes, ", ", &Datatype::name));
  return found->type;
}

size_t countBytes(weft_type type, std::span<const int64_t> shape) {
  size_t bytes = weft_type_bytes(type);
  for (int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes))
      fail("no tensor can have the shape {}", formatShape(shape));
  return bytes;
}

std::string formatShape(std::span<const int64_t> shape) {
  constexpr size_t kMostAxes = 32;
  return shape.size() > kMostAxes ? "[" + join(shape.first(kMostAxes)) + ", ...]"
                                  : "[" + join(shape) + "]";
}

Tensor drawTensor(std::string name, weft_type type, Extents shape, Filling filling) {
  Tensor tensor{std::move(name), type, std::move(shape)};
  size_t bytes = countBytes(type, tensor.shape);
  std::mt19937 random(filling.seed);
  std::uniform_real_distribution<double> range(filling.leastFloat, filling.mostFloat);
  visitElementType(type, [&]<typename Element>(Element) {
    while (tensor.bytes.size() < bytes)
      if constexpr (std::integral<Element>)
        appendElement(tensor.bytes, Element(filling.integer));
      else
        appendElement(tensor.bytes, Element(range(random)));
  });
  return tensor;
}

} // namespace weft::serving

#pragma once

#include "weft/weft.h"

#include <span>
#include <string>
#include <vector>

namespace weft::serving {

using Extents = std::vector<int64_t>;

/// Dense, row-major and little-endian.
struct Tensor {
  std::string name;
  weft_type type{};
  Extents shape;
  std::string bytes;
};

/// The protocol's name for a type, such as "FP32".
std::string_view getDatatype(weft_type type);
/// The reverse, for the input that is named in any refusal.
weft_type parseDatatype(std::string_view datatype, std::string_view input);

/// Refuses a negative extent, and a product that overflows.
size_t countBytes(weft_type type, std::span<const int64_t> shape);

/// "[1, 384]".
std::string formatShape(std::span<const int64_t> shape);

/// What to fill a tensor with. An integer of 1 is usually valid as an index, a mask or a length.
struct Filling {
  double leastFloat = 0, mostFloat = 1;
  int integer = 1;
  size_t seed = 0;
};

Tensor drawTensor(std::string name, weft_type type, Extents shape, Filling filling = {});

} // namespace weft::serving

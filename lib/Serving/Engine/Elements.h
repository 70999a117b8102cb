// A tensor's bytes as C++ values.
#pragma once

#include "weft/weft.h"

#include <cstring>
#include <string>

namespace weft::serving {

/// Calls `visit` with a zero of the type that stands for `type`.
void visitElementType(weft_type type, auto visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the types differ.
  // clang-format off
  switch (type) {
  case WEFT_TYPE_BOOL: return visit(bool());
  case WEFT_TYPE_U8:   return visit(uint8_t());
  case WEFT_TYPE_U16:  return visit(uint16_t());
  case WEFT_TYPE_U32:  return visit(uint32_t());
  case WEFT_TYPE_U64:  return visit(uint64_t());
  case WEFT_TYPE_I8:   return visit(int8_t());
  case WEFT_TYPE_I16:  return visit(int16_t());
  case WEFT_TYPE_I32:  return visit(int32_t());
  case WEFT_TYPE_I64:  return visit(int64_t());
  case WEFT_TYPE_F16:  return visit(static_cast<_Float16>(0));
  case WEFT_TYPE_BF16: return visit(static_cast<__bf16>(0));
  case WEFT_TYPE_F32:  return visit(float());
  case WEFT_TYPE_F64:  return visit(double());
  }
  // clang-format on
  // NOLINTEND(bugprone-branch-clone)
}

template <typename Element>
void appendElement(std::string &bytes, Element element) {
  bytes.append(reinterpret_cast<const char *>(&element), sizeof element);
}

template <typename Element>
Element readElement(const std::string &bytes, size_t index) {
  Element element;
  std::memcpy(&element, bytes.data() + index * sizeof element, sizeof element);
  return element;
}

} // namespace weft::serving

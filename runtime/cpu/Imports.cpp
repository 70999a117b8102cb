#include "cpu/Imports.h"

#include <cmath>
#include <cstring>

namespace weft::runtime::cpu {
namespace {

struct Import {
  /// Given the signature, this picks the C function out of C++'s overloads.
  template <typename Signature>
  static Import of(std::string_view name, Signature *function) {
    return {name, reinterpret_cast<const void *>(function)};
  }

  std::string_view name;
  const void *address;
};

template <typename T>
using Unary = T(T);
template <typename T>
using Binary = T(T, T);
template <typename T>
using Ternary = T(T, T, T);
template <typename T>
using Scaling = T(T, int);
template <typename T>
using TwoResults = void(T, T *, T *);

template <typename To, typename From>
To convert(From value) {
  return static_cast<To>(value);
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a template.
#define WEFT_MATH(Kind, name)                                                                      \
  Import::of<Kind<double>>(#name, name), Import::of<Kind<float>>(#name "f", name##f)
// NOLINTEND(bugprone-macro-parentheses)

const void *findImport(std::string_view name) {
  static const Import kImports[] = {
      Import::of("memcpy", std::memcpy),
      Import::of("memmove", std::memmove),
      Import::of("memset", std::memset),
      Import::of("__extendhfsf2", convert<float, _Float16>),
      Import::of("__truncsfhf2", convert<_Float16, float>),
      Import::of("__truncdfhf2", convert<_Float16, double>),
      WEFT_MATH(Unary, acos),
      WEFT_MATH(Unary, acosh),
      WEFT_MATH(Unary, asin),
      WEFT_MATH(Unary, asinh),
      WEFT_MATH(Unary, atan),
      WEFT_MATH(Unary, atanh),
      WEFT_MATH(Unary, cbrt),
      WEFT_MATH(Unary, ceil),
      WEFT_MATH(Unary, cos),
      WEFT_MATH(Unary, cosh),
      WEFT_MATH(Unary, erf),
      WEFT_MATH(Unary, exp),
      WEFT_MATH(Unary, exp10),
      WEFT_MATH(Unary, exp2),
      WEFT_MATH(Unary, expm1),
      WEFT_MATH(Unary, floor),
      WEFT_MATH(Unary, log),
      WEFT_MATH(Unary, log1p),
      WEFT_MATH(Unary, nearbyint),
      WEFT_MATH(Unary, rint),
      WEFT_MATH(Unary, sin),
      WEFT_MATH(Unary, sinh),
      WEFT_MATH(Unary, sqrt),
      WEFT_MATH(Unary, tan),
      WEFT_MATH(Unary, tanh),
      WEFT_MATH(Unary, trunc),
      WEFT_MATH(Binary, fmod),
      WEFT_MATH(Binary, pow),
      WEFT_MATH(Ternary, fma),
      WEFT_MATH(Scaling, ldexp),
      WEFT_MATH(TwoResults, sincos),
  };
  for (const Import &import : kImports)
    if (import.name == name)
      return import.address;
  return nullptr;
}

} // namespace weft::runtime::cpu

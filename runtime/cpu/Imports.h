// The functions that an image may call.

#ifndef WEFT_RUNTIME_CPU_IMPORTS_H
#define WEFT_RUNTIME_CPU_IMPORTS_H

#include <string_view>

namespace weft::runtime::cpu {

/// The address of the function that the C library or LLVM calls `name`, or null.
const void *findImport(std::string_view name);

} // namespace weft::runtime::cpu

#endif

// Links one object file into an image that can run wherever it is copied to.
#pragma once

#include "weft/Driver/BundleWriter.h"

namespace weft::cpu {

/// `object` is position-independent ELF for x86-64, with no data that it writes to.
llvm::Expected<bundle::Image> link(llvm::StringRef object, llvm::StringRef entry);

} // namespace weft::cpu

// Counts a model's nodes and nesting before it is parsed. Parsing takes a hundred times the memory
// of an empty node, and a stack frame for each level.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace weft::importer {

struct Source;

// Each refuses a model that is over a limit, and leaves other faults to the parser.
void checkSizeOfBinary(llvm::StringRef bytes);
void checkSizeOfText(llvm::StringRef text);

/// The same once the model's functions are expanded, which can double the nodes at each level.
void checkExpandedSize(const Source &source);

} // namespace weft::importer

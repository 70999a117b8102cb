// Turns a plan for a processor into what a bundle holds: machine code and calls.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Driver/BundleWriter.h"
#include "weft/Driver/Compiler.h"

namespace weft {

/// Compiles each distinct kernel once, writes its code, and returns the calls that run the program.
llvm::Expected<std::vector<bundle::Call>>
writeCalls(plan::ProgramOp program, llvm::ArrayRef<bundle::WeightId> weights,
           const Processor &processor, const CompileOptions &options, bundle::Writer &writer);

/// The text of each distinct kernel, at the level `Vector`, `LLVM` or `Assembly`.
std::string printCalls(plan::ProgramOp program, const Processor &processor, Level level);

} // namespace weft

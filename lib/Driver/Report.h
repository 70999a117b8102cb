// What `weft compile --report` says of a plan. See docs/report.md.
#pragma once

#include "Launches.h"
#include "weft/Driver/Compiler.h"

namespace weft {

/// A variant that has been compiled to machine code.
struct CompiledVariant {
  plan::ProgramOp program;
  llvm::ArrayRef<Kernel> kernels;
  const Signature &signature;
  const VariantReport &summary;
  const Target &target;
  const CompileOptions &options;
};

StageReport summarizeStage(plan::StageOp stage);

/// One HTML file that needs no other.
std::string drawReport(const CompiledVariant &variant, llvm::StringRef title);

} // namespace weft

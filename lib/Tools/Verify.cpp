// `weft verify`.

#include "lib/Tools/Departure.h"
#include "lib/Tools/Failure.h"
#include "lib/Tools/Job.h"
#include "lib/Tools/Output.h"
#include "weft/Driver/Compiler.h"

#include <cmath>

using namespace llvm;

namespace weft::tools {

static bool isFinite(const Tensor &tensor) {
  return all_of(tensor.value.toDoubles(), [](double x) { return std::isfinite(x); });
}

void VerifyCommand::execute() const {
  Job job(flags, Job::WithoutFiles::DrawInputs);
  std::optional<std::vector<Tensor>> files = job.readExpected(flags);
  if (!files && !job.onnx)
    fail("there is nothing to compare a bundle with; give --data DIR with output_0.pb, or verify "
         "the ONNX model against the reference interpreter");

  // Comparing the interpreter with itself would prove nothing, so it then runs the compiled plan.
  bool interpretsPlan = !files && !job.bundle;
  std::vector<Tensor> actual =
      interpretsPlan
          ? job.interpret(take(lowerTo(Level::Plan, *job.onnx, job.context, job.options)),
                          job.inputs)
          : job.run();
  std::vector<Tensor> expected = files ? *files : job.runReference();
  Precision precision = job.bundle || interpretsPlan ? job.options.precision : Precision::F32;
  mlir::ModuleOp lowered = job.onnx ? *job.getReference().module : nullptr;
  Tolerance tolerance{rtol.value_or(getDefaultTolerance(job.signature, precision, lowered)), atol};

  outs() << "comparing " << (interpretsPlan ? "the compiled plan " : "") << "with "
         << (files ? "the outputs in " + flags.data : "the reference interpreter");
  if (flags.data.empty() && flags.inputs.empty())
    outs() << ", on inputs from seed " << flags.seed;
  outs() << '\n';
  size_t mismatches = 0;
  for (auto [found, wanted] : zip_equal(actual, expected)) {
    Comparison comparison = compare(found, wanted, tolerance);
    mismatches += !comparison.matches();
    outs() << formatv("{0,-8} {1}: {2}: {3}\n", comparison.matches() ? "ok" : "MISMATCH",
                      found.name, formatType(found), comparison.summary);
  }
  outs().flush();
  if (mismatches > 0)
    fail("mismatch in {0} of {1}; {2}", mismatches, formatCount(actual.size(), "output"),
         explainMismatch(job, expected, tolerance));
  if (!files && !all_of(actual, isFinite))
    if (std::optional<std::string> overflow = explainOverflow(job, tolerance))
      fail("the model overflows its own 16-bit types; {0}", *overflow);
}

} // namespace weft::tools

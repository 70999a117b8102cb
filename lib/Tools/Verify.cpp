// `weft verify`.

#include "dialects/Plan/Plan.h"
#include "lib/Tools/Compare.h"
#include "lib/Tools/Failure.h"
#include "lib/Tools/Job.h"
#include "lib/Tools/Output.h"
#include "weft/Driver/Compiler.h"

using namespace llvm;

namespace weft::tools {
namespace {

ImportedModel lowerToPlan(Job &job, const CompileOptions &options) {
  return take(lowerTo(Level::Plan, *job.onnx, job.context, options));
}

/// Compares what each stage stores on the device with what the interpreter gives for the same plan.
std::optional<std::string> findDepartingStage(Job &job, Tolerance tolerance) {
  CompileOptions exposing = job.options;
  exposing.exposeStages = true;
  std::vector<Tensor> onDevice = job.compile(exposing).run(job.inputs, job.context);
  ImportedModel lowered = lowerToPlan(job, exposing);
  std::vector<Tensor> interpreted = job.interpret(lowered);

  // The further outputs are in the order of the stages, and each has one store.
  auto program = cast<plan::ProgramOp>(lowered.module->getBody()->front());
  for (auto output : program.getOps<plan::OutputOp>()) {
    if (output.getPort() < job.signature.outputs.size())
      continue;
    const Tensor &actual = onDevice.at(output.getPort());
    Comparison comparison = compare(actual, interpreted.at(output.getPort()), tolerance);
    if (!comparison.matches)
      return formatv("the first stage that departs is in kernel {0}, for {1}:\n  {2}: {3}",
                     output->user_begin()->getParentOfType<plan::KernelOp>().getSymName(),
                     describeNodes(output.getLoc()), formatType(actual), comparison.summary);
  }
  return std::nullopt;
}

/// Says where a mismatch begins: in a kernel, in the compiler's rewrites, or before either.
std::string explainMismatch(Job &job, ArrayRef<Tensor> expected, Tolerance tolerance) {
  if (!job.onnx)
    return "verify the ONNX model to find the first stage that departs";
  if (job.bundle)
    if (std::optional<std::string> departure = findDepartingStage(job, tolerance))
      return *departure;

  bool fromFiles = !expected.front().file.empty();
  auto matches = [&](const Tensor &a, const Tensor &e) { return compare(a, e, tolerance).matches; };
  if (fromFiles && (!job.bundle || !all_of_zip(job.runReference(), expected, matches)))
    return "the reference interpreter disagrees with the files, so check that they belong to this "
           "model";
  return "no stage departs from the plan, so the cause is rounding or a rewrite; try --precision "
         "f32, then --fusion none";
}

} // namespace

void VerifyCommand::execute() const {
  Job job(flags, Job::WithoutFiles::DrawInputs);
  std::optional<std::vector<Tensor>> files = job.readExpected(flags);
  if (!files && !job.onnx)
    fail("there is nothing to compare a bundle with; give --data DIR with output_0.pb, or verify "
         "the ONNX model against the reference interpreter");

  // Comparing the interpreter with itself would prove nothing, so it then runs the compiled plan.
  bool interpretsPlan = !files && !job.bundle;
  std::vector<Tensor> actual =
      interpretsPlan ? job.interpret(lowerToPlan(job, job.options)) : job.run();
  std::vector<Tensor> expected = files ? *files : job.runReference();
  Precision precision = job.bundle || interpretsPlan ? job.options.precision : Precision::F32;
  Tolerance tolerance{rtol.value_or(getDefaultTolerance(job.signature, precision)), atol};

  outs() << "comparing " << (interpretsPlan ? "the compiled plan " : "") << "with "
         << (files ? "the outputs in " + flags.data : "the reference interpreter");
  if (flags.data.empty() && flags.inputs.empty())
    outs() << ", on inputs from seed " << flags.seed;
  outs() << '\n';
  size_t mismatches = 0;
  for (auto [found, wanted] : zip_equal(actual, expected)) {
    Comparison comparison = compare(found, wanted, tolerance);
    mismatches += !comparison.matches;
    outs() << formatv("{0,-8} {1}: {2}: {3}\n", comparison.matches ? "ok" : "MISMATCH", found.name,
                      formatType(found), comparison.summary);
  }
  if (mismatches == 0)
    return;
  outs().flush();
  fail("mismatch in {0} of {1}; {2}", mismatches, formatCount(actual.size(), "output"),
       explainMismatch(job, expected, tolerance));
}

} // namespace weft::tools

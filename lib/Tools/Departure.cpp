// Every stage's results are made outputs, and computed three ways: on the device, by interpreting
// the same plan, and by interpreting it with f32 for each narrower float. The first two differ
// where a kernel is wrong, and the last two where a narrow type overflows or drifts.

#include "lib/Tools/Departure.h"

#include "dialects/Plan/Plan.h"
#include "lib/Tools/Failure.h"
#include "weft/Driver/Compiler.h"
#include "weft/Planning/WidenFloats.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using llvm::formatv;

namespace weft::tools {
namespace {

struct Departure {
  std::string describe(StringRef how) const {
    return formatv("the first stage that {0} is in kernel {1}, for {2}:\n  {3}: {4}", how,
                   store->getParentOfType<plan::KernelOp>().getSymName(),
                   describeNodes(store->getParentOp()->getLoc()), formatType(actual),
                   comparison.summary);
  }

  bool isNotFinite() const { return comparison.mismatch == Mismatch::NotFinite; }

  /// Later stages have higher ones.
  size_t port;
  /// To the stage's output.
  plan::StoreOp store;
  Tensor actual;
  Comparison comparison;
};

Tensor widen(Tensor tensor) {
  if (RankedTensorType type = tensor.value.getType();
      isFloat(tensor.getType()) && type.getElementTypeBitWidth() == 16)
    tensor.value = HostTensor::fromDoubles(type.clone(Float32Type::get(type.getContext())),
                                           tensor.value.toDoubles());
  return tensor;
}

class Stages {
public:
  Stages(Job &job, Tolerance tolerance) : job(job), options(job.options), tolerance(tolerance) {
    options.exposeStages = true;
    lowered = take(lowerTo(Level::Plan, *job.onnx, job.context, options));
    interpreted = job.interpret(lowered, job.inputs);
  }

  std::optional<Departure> findFaultyKernel() {
    return findFirst(job.compile(options).run(job.inputs, job.context), interpreted);
  }

  std::optional<Departure> findLossOfPrecision() { return findFirst(interpreted, interpretWide()); }

  /// Only if it changes which of the model's outputs are finite.
  std::optional<Departure> findOverflow() {
    std::vector<Tensor> wide = interpretWide();
    for (size_t port : llvm::seq(job.signature.outputs.size()))
      if (compare(widen(interpreted[port]), wide[port], tolerance).mismatch == Mismatch::NotFinite)
        return findFirst(interpreted, wide);
    return std::nullopt;
  }

private:
  std::vector<Tensor> interpretWide() {
    ImportedModel wide{lowered.module->clone(), lowered.signature};
    widenFloats(getProgram(wide));
    for (Port &port : wide.signature.outputs)
      if (isFloat(port.type) && getByteWidth(port.type) == 2)
        port.type = OnnxType::Float32;
    std::vector<Tensor> inputs = job.inputs;
    llvm::transform(inputs, inputs.begin(), widen);
    return job.interpret(wide, inputs);
  }

  static plan::ProgramOp getProgram(const ImportedModel &model) {
    return cast<plan::ProgramOp>(model.module.get().getBody()->front());
  }

  /// Inside a model a channel may cancel to nearly nothing, so one alone counts only if no stage
  /// departs as a whole.
  std::optional<Departure> findFirst(ArrayRef<Tensor> actual, ArrayRef<Tensor> expected) const {
    std::optional<Departure> inChannel;
    // The further outputs are in the order of the stages, and each has one store.
    for (auto output : getProgram(lowered).getOps<plan::OutputOp>()) {
      size_t port = output.getPort();
      if (port < job.signature.outputs.size())
        continue;
      Departure departure{port, cast<plan::StoreOp>(*output->user_begin()), actual[port],
                          compare(widen(actual[port]), widen(expected[port]), tolerance)};
      if (departure.comparison.mismatch > Mismatch::Channel)
        return departure;
      if (!departure.comparison.matches() && !inChannel)
        inChannel = departure;
    }
    return inChannel;
  }

  Job &job;
  CompileOptions options;
  Tolerance tolerance;
  ImportedModel lowered;
  std::vector<Tensor> interpreted;
};

/// The nodes for whose sake something is narrow in `departure`'s stage: its own sums, and, if the
/// result itself is narrow, whatever reads that.
std::vector<std::string> findNarrowNodes(Departure departure) {
  SetVector<StringRef> names;
  // An op is located at the views that it took over, and then at its own node.
  auto add = [&](Operation *op) {
    names.insert_range(ArrayRef<StringRef>(getNodeNames(op->getLoc())).take_back());
  };
  Operation *stage = departure.store->getParentOp();
  stage->walk([&](te::ComputeOp op) {
    if (op.isReduction())
      add(op);
  });
  if (getByteWidth(departure.actual.getType()) == 2)
    stage->walk([&](plan::StoreOp store) {
      if (store.getValue() == departure.store.getValue())
        for (Operation *user : store.getBuffer().getUsers())
          if (isa<te::ReadOp>(user))
            add(user->getParentOp());
    });
  std::vector<std::string> sorted(names.begin(), names.end());
  llvm::sort(sorted);
  return sorted;
}

std::string describeLoss(const Departure &loss) {
  std::vector<std::string> nodes = findNarrowNodes(loss);
  return loss.describe(loss.isNotFinite() ? "overflows" : "drifts") +
         (nodes.empty() ? "" : "\ntry --keep-f32 " + quoteForShell(llvm::join(nodes, ",")));
}

} // namespace

std::optional<std::string> explainOverflow(Job &job, Tolerance tolerance) {
  Stages stages(job, tolerance);
  std::optional<Departure> loss = stages.findOverflow();
  return loss ? std::optional(describeLoss(*loss)) : std::nullopt;
}

std::string explainMismatch(Job &job, ArrayRef<Tensor> expected, Tolerance tolerance) {
  if (!job.onnx)
    return "verify the ONNX model to find the first stage that departs";
  bool fromFiles = !expected.front().file.empty();
  if (job.bundle || !fromFiles) {
    Stages stages(job, tolerance);
    std::optional<Departure> fault = job.bundle ? stages.findFaultyKernel() : std::nullopt;
    std::optional<Departure> loss = stages.findLossOfPrecision();
    // After an overflow, the order of a sum decides what is infinite and what is NaN.
    if (loss && (!fault || (loss->isNotFinite() && loss->port <= fault->port)))
      return describeLoss(*loss);
    if (fault)
      return fault->describe("departs");
  }

  auto matches = [&](const Tensor &a, const Tensor &e) {
    return compare(a, e, tolerance).matches();
  };
  if (fromFiles && (!job.bundle || !llvm::all_of_zip(job.runReference(), expected, matches)))
    return "the reference interpreter disagrees with the files, so check that they belong to this "
           "model";
  return "no stage departs from the plan, overflows or drifts, so the cause is the order of a sum "
         "or a rewrite; try --fusion none";
}

} // namespace weft::tools

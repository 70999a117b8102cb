#include "Trial.h"

#include "Seeds.h"
#include "dialects/Plan/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "test/unit/Host.h"
#include "weft/Reference/Interpreter.h"
#include "llvm/ADT/ScopeExit.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace weft {
namespace {

using test::take;

std::vector<HostTensor> interpret(Operation *op, ArrayRef<HostTensor> inputs) {
  if (isa<ModuleOp>(op))
    op = &op->getRegion(0).front().front();
  if (auto function = dyn_cast<func::FuncOp>(op))
    return take(runFunction(function, inputs));
  return take(runProgram(cast<plan::ProgramOp>(op), inputs));
}

struct CheckAfterEachPass : PassInstrumentation {
  explicit CheckAfterEachPass(const Trial &trial) : trial(trial) {}

  void runAfterPass(Pass *pass, Operation *op) override {
    lowered |= pass->getArgument() == "lower-to-te";
    if (!lowered || pass->getArgument().empty())
      return;
    // Many passes find nothing to do.
    if (OperationFingerPrint now(op); std::exchange(checked, now) != now)
      trial.expectRight(interpret(op, trial.inputs), pass->getArgument());
  }

  const Trial &trial;
  bool lowered = false;
  std::optional<OperationFingerPrint> checked;
};

} // namespace

Trial::Trial(std::string source, unsigned seed)
    : text(std::move(source)), random(seed), model(take(OnnxModel::parse(text))) {
  ImportedModel reference = take(lowerForReference(model, context, {}));
  signature = reference.signature;
  for (const Port &port : signature.inputs) {
    auto type = RankedTensorType::get(port.shape, Float32Type::get(&context));
    std::vector<double> values(type.getNumElements());
    std::ranges::generate(values, [&] { return random() % 4001 / 1000.0 - 2; });
    inputs.push_back(HostTensor::fromDoubles(type, values));
  }
  expected = interpret(*reference.module, inputs);
}

void Trial::expectRight(ArrayRef<HostTensor> outputs, StringRef where) const {
  constexpr double kTolerances[] = {1e-5, 5e-3, 5e-3, 4e-2};
  for (auto [port, want, got] : llvm::zip_equal(signature.outputs, expected, outputs)) {
    double error = 0, norm = 0;
    for (auto [a, b] : llvm::zip_equal(want.toDoubles(), got.toDoubles())) {
      error += (a - b) * (a - b);
      norm += a * a + 0.01;
    }
    EXPECT_LE(std::sqrt(error / norm), kTolerances[static_cast<int>(options.precision)])
        << port.name << ", " << where.str() << ", in " << getName(options.precision).str();
  }
}

OwningOpRef<ModuleOp> Trial::expectRightAfterEachPass() {
  ImportedModel imported = take(model.import(context));
  PassManager pm(&context);
  pm.addInstrumentation(std::make_unique<CheckAfterEachPass>(*this));
  BackEnd backEnd = options.targets.empty() ? BackEnd::CPU : BackEnd::CUDA;
  addOptimizationPasses(pm, options, backEnd);
  addStagingPasses(pm, options, backEnd);
  if (backEnd == BackEnd::CPU)
    addSchedulingPasses(pm, options, *options.processors.front());
  else
    addSchedulingPasses(pm, options, *options.targets.front());
  if (failed(pm.run(*imported.module)))
    throw std::runtime_error("a pass failed");
  return std::move(imported.module);
}

std::vector<HostTensor> Trial::run(const char *device, ArrayRef<size_t> threadCounts) {
  test::ScratchBundle bundle;
  take(compile(model, context, options, bundle.path));
  auto types = llvm::map_to_vector(expected, std::mem_fn(&HostTensor::getType));
  return bundle.run(device, inputs, types, threadCounts);
}

void Trial::drawProcessor() {
  processor = test::onThisMachine(getProcessors()[random() % getProcessors().size()]);
  if (random() % 2 == 0) {
    processor.l1Bytes = 256 << random() % 4;
    processor.l2Bytes = 2048 << random() % 5;
    processor.taskCycles = 4 << random() % 8;
  }
  options.processors = {&processor};
  options.fusion = random() % 2 == 0 ? Fusion::Reuse : Fusion::Auto;
  options.precision = Precision::F32;
}

void forEachTrial(unsigned usualCount, function_ref<std::string(unsigned)> makeModel,
                  function_ref<void(Trial &, unsigned)> test) {
  const testing::TestResult &result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  forEachSeed(usualCount, [&](unsigned seed) {
    int earlierFailures = result.total_part_count();
    auto showGraph = llvm::make_scope_exit([&] {
      if (result.total_part_count() > earlierFailures || std::uncaught_exceptions() > 0)
        llvm::errs() << makeModel(seed);
    });
    Trial trial(makeModel(seed), seed);
    test(trial, seed);
  });
}

} // namespace weft

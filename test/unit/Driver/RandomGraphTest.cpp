// Random graphs must keep their values through every pass, and on the emulator.

#include "RandomGraph.h"
#include "RandomRecurrence.h"
#include "Seeds.h"
#include "dialects/Plan/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "weft/Analysis/Spread.h"
#include "weft/Driver/Compiler.h"
#include "weft/Driver/Pipeline.h"
#include "weft/Reference/Interpreter.h"
#include "weft/weft.h"
#include "llvm/ADT/ScopeExit.h"

#include <gtest/gtest.h>
#include <random>

using namespace mlir;
using namespace weft;

namespace {

template <typename T>
T unwrap(llvm::Expected<T> result) {
  if (!result)
    throw std::runtime_error(toString(result.takeError()));
  return std::move(*result);
}

void check(weft_status status) {
  if (status != WEFT_OK)
    throw std::runtime_error(weft_last_error());
}

std::vector<HostTensor> interpret(Operation *op, ArrayRef<HostTensor> inputs) {
  if (isa<ModuleOp>(op))
    op = &op->getRegion(0).front().front();
  if (auto function = dyn_cast<func::FuncOp>(op))
    return unwrap(runFunction(function, inputs));
  return unwrap(runProgram(cast<plan::ProgramOp>(op), inputs));
}

std::string makeModel(unsigned seed) {
  constexpr unsigned kRecurrentOneIn = 8;
  return seed % kRecurrentOneIn == 0 ? makeRandomRecurrence(seed) : makeRandomGraph(seed);
}

/// A graph, the options to compile it with, and what it should give.
struct Trial {
  explicit Trial(unsigned seed) : text(makeModel(seed)), model(unwrap(OnnxModel::parse(text))) {
    std::mt19937 random(seed);
    options.precision = static_cast<Precision>(random() % 4);
    options.fusion = static_cast<Fusion>(random() % 6);
    options.targets = {&getTargets()[random() % getTargets().size()]};
    // A tuning record may pick any option, not only the cost model's favourite.
    if (seed % 3 == 0)
      options.advisor = [random](const Question &question) mutable {
        return random() % question.options.size();
      };

    ImportedModel reference = unwrap(lowerForReference(model, context, {}));
    signature = reference.signature;
    for (const Port &port : signature.inputs) {
      auto type = RankedTensorType::get(port.shape, Float32Type::get(&context));
      std::vector<double> values(type.getNumElements());
      std::ranges::generate(values, [&] { return random() % 4001 / 1000.0 - 2; });
      inputs.push_back(HostTensor::fromDoubles(type, values));
    }
    expected = interpret(*reference.module, inputs);
  }

  /// The error is relative to the expected norm, or to that of all 0.1s where sums cancel.
  void expectRight(ArrayRef<HostTensor> outputs, StringRef where) const {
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

  std::string text;
  OnnxModel model;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  CompileOptions options;
  Signature signature;
  std::vector<HostTensor> inputs, expected;
};

void forEachTrial(unsigned usualCount, function_ref<void(Trial &)> test) {
  const testing::TestResult &result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  forEachSeed(usualCount, [&](unsigned seed) {
    int earlierFailures = result.total_part_count();
    auto showGraph = llvm::make_scope_exit([&] {
      if (result.total_part_count() > earlierFailures || std::uncaught_exceptions() > 0)
        llvm::errs() << makeModel(seed);
    });
    Trial trial(seed);
    test(trial);
  });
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

TEST(RandomGraphs, KeepTheirValuesThroughEveryPass) {
  forEachTrial(300, [](Trial &trial) {
    ImportedModel imported = unwrap(trial.model.import(trial.context));
    PassManager pm(&trial.context);
    pm.addInstrumentation(std::make_unique<CheckAfterEachPass>(trial));
    addOptimizationPasses(pm, trial.options);
    addStagingPasses(pm, trial.options);
    addSchedulingPasses(pm, trial.options, *trial.options.targets.front());
    ASSERT_TRUE(succeeded(pm.run(*imported.module)));
    // The reports count tiles for themselves, and must agree with the planner.
    imported.module->walk([](plan::StageOp stage) {
      plan::WarpgroupsAttr groups = stage.getWarpgroups();
      if (!stage.getPlacement() && !(groups && groups.getPersistent()))
        EXPECT_EQ(Spread(stage).tiles, cast<plan::KernelOp>(stage->getParentOp()).getBlocks());
    });
  });
}

weft_tensor describe(const HostTensor &tensor) {
  return {.struct_size = sizeof(weft_tensor),
          .type = WEFT_TYPE_F32,
          .memory = WEFT_MEMORY_HOST,
          .shape = {tensor.getShape().size(), tensor.getShape().data()},
          .data = const_cast<char *>(tensor.getBytes().data())};
}

TEST(RandomGraphs, RunRightOnTheEmulator) {
  forEachTrial(16, [](Trial &trial) {
    std::string path = testing::TempDir() + "random-" + std::to_string(getpid()) + ".weft";
    unwrap(compile(trial.model, trial.context, trial.options, path));
    weft_model *model = nullptr;
    weft_context *context = nullptr;
    auto cleanUp = llvm::make_scope_exit([&] {
      weft_context_free(context);
      weft_model_free(model);
      std::remove(path.c_str());
    });
    weft_model_options options{.struct_size = sizeof(options), .device = "emulator"};
    check(weft_model_open(path.c_str(), &options, &model));
    check(weft_context_create(model, nullptr, &context));

    for (auto [port, input] : llvm::zip_equal(trial.signature.inputs, trial.inputs)) {
      weft_tensor tensor = describe(input);
      check(weft_bind_input(context, port.name.c_str(), &tensor));
    }
    std::vector<HostTensor> outputs;
    for (auto [port, expected] : llvm::zip_equal(trial.signature.outputs, trial.expected)) {
      weft_tensor tensor = describe(outputs.emplace_back(expected.getType()));
      check(weft_bind_output(context, port.name.c_str(), &tensor));
    }
    // The second run finds the workspace as the first left it.
    for (const char *run : {"first run", "second run"}) {
      check(weft_run(context));
      trial.expectRight(outputs, run);
    }
  });
}

} // namespace

// Runs a bundle through the C API, on tensors in the host's memory.
#pragma once

#include "weft/Planning/Processor.h"
#include "weft/Reference/HostTensor.h"
#include "weft/weft.h"
#include "llvm/ADT/ScopeExit.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace weft::test {

template <typename T>
T take(llvm::Expected<T> value) {
  if (!value)
    throw std::runtime_error(llvm::toString(value.takeError()));
  return std::move(*value);
}

inline void check(weft_status status) {
  if (status != WEFT_OK)
    throw std::runtime_error(weft_last_error());
}

/// `processor`, with this machine's instructions in place of any that it lacks. LLVM then splits
/// the vectors.
inline Processor onThisMachine(Processor processor) {
  weft_device_info info{.struct_size = sizeof(info)};
  check(weft_device_describe("cpu", &info));
  llvm::ArrayRef<Processor> all = getProcessors();
  const Processor *host = std::ranges::find(all, info.instruction_set, &Processor::instructionSet);
  if (host->lanes < processor.lanes)
    processor.instructionSet = host->instructionSet;
  return processor;
}

/// A place for a bundle, which is removed afterwards.
struct ScratchBundle {
  ScratchBundle() = default;
  ScratchBundle(const ScratchBundle &) = delete;
  ~ScratchBundle() { std::remove(path.c_str()); }

  /// Runs it twice in a context with each number of threads, since a second run finds the workspace
  /// as the first left it. Fails the test unless every run gives the same bits.
  std::vector<HostTensor> run(const char *device, llvm::ArrayRef<HostTensor> inputs,
                              llvm::ArrayRef<mlir::RankedTensorType> outputTypes,
                              llvm::ArrayRef<size_t> threadCounts) const {
    weft_model *model = nullptr;
    auto freeModel = llvm::make_scope_exit([&] { weft_model_free(model); });
    weft_model_options options{.struct_size = sizeof(options), .device = device};
    check(weft_model_open(path.c_str(), &options, &model));

    std::vector<HostTensor> first;
    for (size_t threads : threadCounts) {
      weft_context *context = nullptr;
      auto freeContext = llvm::make_scope_exit([&] { weft_context_free(context); });
      weft_context_options settings{.struct_size = sizeof(settings), .threads = threads};
      check(weft_context_create(model, &settings, &context));
      for (int turn = 0; turn < 2; ++turn) {
        std::vector<HostTensor> outputs(outputTypes.begin(), outputTypes.end());
        runOnce(model, context, inputs, outputs);
        if (first.empty())
          first = outputs;
        for (auto [output, earlier] : llvm::zip_equal(outputs, first))
          EXPECT_TRUE(output.getBytes() == earlier.getBytes()) << "with " << threads << " threads";
      }
    }
    return first;
  }

  const std::string path = testing::TempDir() + "scratch-" + std::to_string(getpid()) + ".weft";

private:
  static void runOnce(const weft_model *model, weft_context *context,
                      llvm::ArrayRef<HostTensor> inputs, llvm::ArrayRef<HostTensor> outputs) {
    auto describe = [](const HostTensor &tensor, const weft_port_info &port) -> weft_tensor {
      return {.struct_size = sizeof(weft_tensor),
              .type = port.type,
              .memory = WEFT_MEMORY_HOST,
              .shape = {tensor.getShape().size(), tensor.getShape().data()},
              .data = const_cast<char *>(tensor.getBytes().data())};
    };
    const weft_bundle_info &bundle = *weft_model_describe(model)->bundle;
    for (auto [index, input] : llvm::enumerate(inputs)) {
      weft_tensor tensor = describe(input, *bundle.inputs[index]);
      check(weft_bind_input(context, bundle.inputs[index]->name, &tensor));
    }
    for (auto [index, output] : llvm::enumerate(outputs)) {
      weft_tensor tensor = describe(output, *bundle.outputs[index]);
      check(weft_bind_output(context, bundle.outputs[index]->name, &tensor));
    }
    check(weft_run(context));
  }
};

} // namespace weft::test

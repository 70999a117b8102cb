// Runs a plan's kernels on the emulator or the CPU, and the same plan in the reference interpreter.
#pragma once

#include "dialects/Plan/Plan.h"
#include "weft/Codegen/CUDA/Compiler.h"
#include "weft/Planning/Processor.h"
#include "weft/Reference/HostTensor.h"
#include "weft/emulator.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>
#include <random>

namespace weft::test {

/// Replaces each `$name` in `text`. Longer names must come before their prefixes.
std::string fill(std::string text,
                 std::initializer_list<std::pair<llvm::StringRef, std::string>> values);

template <typename T>
std::string str(const T &value) {
  return llvm::formatv("{0}", value);
}

struct Outcome {
  std::vector<HostTensor> actual, expected;
  /// The status word, and whether the interpreter reported a fault.
  uint32_t status = 0;
  bool referenceFaulted = false;
  weft_emulator_stats stats{};
};

class KernelTest : public testing::Test {
protected:
  KernelTest();

  /// Runs a `plan.program`. Inputs that are not given are random: floats in [-1, 1], integers in
  /// [0, 8). Fails the test if a kernel warns, spills, faults, has a bank conflict, or gives other
  /// bits when it runs again with its warps and blocks in another order.
  Outcome run(const std::string &program, std::vector<HostTensor> inputs = {});

  /// Each element must be within `tolerance * (|expected| + floor)`. Infinities and NaNs must
  /// match, and integers be equal.
  static void expectClose(const Outcome &outcome, double tolerance, double floor = 1);

  HostTensor makeTensor(llvm::StringRef type, llvm::ArrayRef<double> values);

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  /// `--gtest_random_seed` draws other cases.
  std::mt19937 random;
  const Target *target = findTarget("sm_80");
  /// If set, `run` takes flattened stages that are in no kernel yet, and runs them on the CPU.
  const Processor *processor = nullptr;
};

/// Schedules `program`'s stages for `processor`, and gives its outputs.
std::vector<HostTensor> runOnCpu(plan::ProgramOp program, llvm::ArrayRef<HostTensor> inputs,
                                 const Processor &processor);

} // namespace weft::test

// Builds small bundles for the CPU. An image is only a jump to a C++ function of the test, so any
// x86-64 runs it, whatever its variant claims to need, and ThreadSanitizer sees inside its kernel.

#ifndef WEFT_TEST_UNIT_RUNTIME_CPUFIXTURE_H
#define WEFT_TEST_UNIT_RUNTIME_CPUFIXTURE_H

#include "Fixture.h"

namespace weft::test {

using bundle::Call;
using Kernel = void (*)(void *const *arguments, int64_t tick, int64_t task, void *scratch);

inline float *getFloats(void *address) { return static_cast<float *>(address); }

class CpuFixture : public Fixture {
protected:
  /// Traps, and then the entry: `movabs $kernel, %rax; jmp *%rax`.
  static bundle::Image makeImage(Kernel kernel) {
    std::string address(reinterpret_cast<const char *>(&kernel), sizeof kernel);
    return {.code = "\xCC\xCC\xCC\xCC\x48\xB8" + address + "\xFF\xE0", .entry = 4};
  }

  Call makeCall(uint32_t tasks, std::vector<Argument> arguments, Kernel kernel) {
    return {.name = "call",
            .module = writer->addModule(makeImage(kernel)),
            .tasks = tasks,
            .arguments = std::move(arguments)};
  }

  static Variant makeCpuVariant(std::vector<Shape> inputs, std::vector<Shape> outputs,
                                std::vector<Call> calls, uint64_t workspaceBytes = 0) {
    return {.target = "cpu-sse2",
            .precision = "f32",
            .inputShapes = std::move(inputs),
            .outputShapes = std::move(outputs),
            .workspaceBytes = workspaceBytes,
            .instructionSet = "x86-64",
            .calls = std::move(calls)};
  }

  /// As `makeSum`, in two calls with a task for each element.
  Variant makeCpuSum(int64_t n = 4) {
    Kernel add = [](void *const *arguments, int64_t, int64_t task, void *) {
      getFloats(arguments[2])[task] = getFloats(arguments[0])[task] + getFloats(arguments[1])[task];
    };
    Argument weight = Argument::weight(addWeight({0, 10, 20, 30, 40, 50, 60, 70, 80}), 4);
    Argument partial = Argument::workspace(256);
    Variant variant =
        makeCpuVariant({{n}, {n}}, {{n}},
                       {makeCall(n, {Argument::input(0), weight, partial}, add),
                        makeCall(n, {partial, Argument::input(1), Argument::output(0)}, add)},
                       256 + n * sizeof(float));
    variant.dims = {{"n", n}};
    return variant;
  }

  weft_status tryCreate(size_t threads) {
    weft_context_options options{sizeof options, threads};
    weft_context *created = nullptr;
    weft_status status = weft_context_create(model.get(), &options, &created);
    context.reset(created);
    return status;
  }

  /// Commits the bundle, and sets `model` and `context`.
  void loadOnCpu(const Signature &signature, const std::vector<Variant> &variants,
                 size_t threads = 3) {
    commit(signature, variants);
    check(tryLoad("cpu"));
    check(tryCreate(threads));
  }

  /// Runs a model of kBinary with x for both inputs.
  Floats runSum(Floats x) {
    Floats y(x.size());
    bind("x", x);
    bind("z", x);
    bind("y", y);
    check(weft_run(context.get()));
    return y;
  }
};

} // namespace weft::test

#endif

#include "Fixture.h"

#include <nvrtc.h>

#include <fstream>
#include <iterator>
#include <map>
#include <stdexcept>

namespace weft::test {

std::string outcome(CUresult result) {
  if (result == CUDA_SUCCESS)
    return "";
  const char *name = nullptr;
  EXPECT_EQ(cuGetErrorName(result, &name), CUDA_SUCCESS) << result;
  return std::string(name ? name : "?") + ": " + weft_emulator_last_fault();
}

void check(CUresult result) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(outcome(result));
}

std::string readFile(const std::string &name) {
  std::ifstream file(WEFT_TEST_DIR "/unit/Emulator/" + name);
  if (!file)
    throw std::runtime_error("cannot read " + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

const std::string &compile(const std::string &name, const std::string &target) {
  static std::map<std::pair<std::string, std::string>, std::string> cache;
  std::string &ptx = cache[{name, target}];
  if (!ptx.empty())
    return ptx;

  nvrtcProgram program = nullptr;
  std::string source = readFile("kernels/" + name);
  nvrtcCreateProgram(&program, source.c_str(), name.c_str(), 0, nullptr, nullptr);
  std::string architecture = "-arch=compute_" + target;
  const char *options[] = {architecture.c_str(), "-std=c++20", "-I" WEFT_CUDA_INCLUDE_DIR,
                           "-I" WEFT_TEST_DIR "/unit/Emulator/kernels"};
  bool compiled = nvrtcCompileProgram(program, std::size(options), options) == NVRTC_SUCCESS;
  size_t bytes = 0;
  (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &bytes);
  std::string text(bytes, '\0');
  (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, text.data());
  nvrtcDestroyProgram(&program);
  if (!compiled)
    throw std::runtime_error(text);
  return ptx = text;
}

CUfunction loadPtx(const std::string &ptx, const std::string &kernel) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(cuModuleLoadData(&module, ptx.c_str()));
  check(cuModuleGetFunction(&function, module, kernel.c_str()));
  return function;
}

weft_emulator_stats stats() {
  weft_emulator_stats totals;
  weft_emulator_get_stats(&totals);
  return totals;
}

EmulatorTest::EmulatorTest(std::string file, std::string target)
    : file(std::move(file)), target(std::move(target)) {
  check(cuInit(0));
  restart();
}

EmulatorTest::~EmulatorTest() { cuDevicePrimaryCtxRelease(device); }

void EmulatorTest::restart(uint64_t seed, Device newDevice) {
  if (device >= 0)
    check(cuDevicePrimaryCtxRelease(device));
  device = newDevice;
  CUcontext context = nullptr;
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  weft_emulator_set_seed(seed);
  weft_emulator_reset_stats();
}

} // namespace weft::test

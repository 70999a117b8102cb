#include "weft/Codegen/CUDA/Compiler.h"

#include "lib/Codegen/CUDA/KernelCache.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Parallel.h"
#include "llvm/Support/Regex.h"

#include <mutex>
#include <nvrtc.h>

using namespace llvm;

namespace weft::cuda {

ArrayRef<DeviceHeader> getDeviceHeaders() {
  static constexpr DeviceHeader kHeaders[] = {
#include "DeviceHeaders.inc"
  };
  return kHeaders;
}

static std::vector<std::string> getFlags(const Target &target) {
  return {
      "--gpu-architecture=sm_" + std::to_string(target.architecture) +
          (target.hasWarpgroups() ? "a" : ""),
      "--std=c++20", "--device-as-default-execution-space",
      // Leaves out the declarations of textures and the device runtime, which are slow to parse.
      "--minimal",
      // NVRTC's own cache would load the driver, and on a hit would omit ptxas's report.
      "--no-cache",
      // A model may divide by a constant zero, and means infinity by it.
      "--diag-suppress=39", "--ptxas-options=--verbose"};
}

static std::string getOutput(nvrtcProgram program, nvrtcResult (*getSize)(nvrtcProgram, size_t *),
                             nvrtcResult (*get)(nvrtcProgram, char *), bool isText) {
  size_t size = 0;
  if (getSize(program, &size) != NVRTC_SUCCESS)
    return "";
  std::string output(size, '\0');
  if (get(program, output.data()) != NVRTC_SUCCESS)
    return "";
  return isText ? StringRef(output).rtrim('\0').str() : output;
}

/// Takes the counts from ptxas's report. Whatever else the log says is a warning.
static void readLog(StringRef log, CompiledKernel &kernel) {
  Regex registers("Used ([0-9]+) registers"), spills("([0-9]+) bytes spill stores");
  // Numbered remarks, such as C7510, are labelled as information, but report lost speed.
  Regex routine("^ptxas info *: [^(]");
  for (StringRef line : split(log, '\n')) {
    SmallVector<StringRef> groups;
    if (registers.match(line, &groups))
      kernel.registers = std::stoll(groups[1].str());
    else if (spills.match(line, &groups))
      kernel.spillBytes += std::stoll(groups[1].str());
    else if (!line.trim().empty() && !routine.match(line))
      kernel.warnings += line.str() + "\n";
  }
}

static Expected<CompiledKernel> runNVRTC(StringRef source, ArrayRef<std::string> flags) {
  SmallVector<const char *> names, texts, arguments;
  for (const DeviceHeader &header : getDeviceHeaders()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  for (const std::string &flag : flags)
    arguments.push_back(flag.c_str());

  nvrtcProgram program = nullptr;
  auto destroy = make_scope_exit([&] { nvrtcDestroyProgram(&program); });
  nvrtcResult result = nvrtcCreateProgram(&program, source.str().c_str(), "kernel.cu", names.size(),
                                          texts.data(), names.data());
  if (result == NVRTC_SUCCESS)
    result = nvrtcCompileProgram(program, arguments.size(), arguments.data());
  std::string log = getOutput(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog, true);
  CompiledKernel kernel{.cubin = getOutput(program, nvrtcGetCUBINSize, nvrtcGetCUBIN, false),
                        .ptx = getOutput(program, nvrtcGetPTXSize, nvrtcGetPTX, true)};
  if (result != NVRTC_SUCCESS || kernel.cubin.empty() || kernel.ptx.empty())
    return createStringError(Twine("NVRTC could not compile a kernel (") +
                             nvrtcGetErrorString(result) + "):\n" + log + "\nIts source is:\n" +
                             source);
  readLog(log, kernel);
  return kernel;
}

/// Everything but the source that decides what NVRTC makes.
static std::vector<std::string> getCacheContext(ArrayRef<std::string> flags) {
  int major = 0, minor = 0;
  nvrtcVersion(&major, &minor);
  std::vector<std::string> context = {std::to_string(major), std::to_string(minor)};
  append_range(context, flags);
  for (const DeviceHeader &header : getDeviceHeaders())
    append_values(context, std::string(header.name), std::string(header.text));
  return context;
}

Expected<CompiledKernels> compileKernels(ArrayRef<std::string> sources, const Target &target,
                                         const CompileOptions &options) {
  StringMap<std::shared_ptr<const CompiledKernel>> bySource;
  SmallVector<StringRef> distinct;
  for (const std::string &source : sources)
    if (bySource.try_emplace(source).second)
      distinct.push_back(source);

  std::vector<std::string> flags = getFlags(target);
  KernelCache cache(options.cacheDirectory, getCacheContext(flags));
  CompiledKernels result;
  std::vector<std::string> errors(distinct.size());
  std::mutex mutex;
  if (options.onProgress)
    options.onProgress(0, distinct.size());
  parallelFor(0, distinct.size(), [&](size_t i) {
    std::optional<CompiledKernel> kernel = cache.find(distinct[i]);
    bool wasCached = kernel.has_value();
    if (!wasCached) {
      if (Error error = runNVRTC(distinct[i], flags).moveInto(kernel)) {
        errors[i] = toString(std::move(error));
        return;
      }
      cache.insert(distinct[i], *kernel);
    }
    std::scoped_lock lock(mutex);
    bySource[distinct[i]] = std::make_shared<CompiledKernel>(std::move(*kernel));
    ++(wasCached ? result.cached : result.compiled);
    if (options.onProgress)
      options.onProgress(result.cached + result.compiled, distinct.size());
  });

  for (const std::string &error : errors)
    if (!error.empty())
      return createStringError(Twine(error));
  for (const std::string &source : sources)
    result.kernels.push_back(bySource.at(source));
  return result;
}

} // namespace weft::cuda

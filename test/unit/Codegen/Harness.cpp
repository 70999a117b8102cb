#include "test/unit/Codegen/Harness.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Parser/Parser.h"
#include "weft/Codegen/CUDA/Printer.h"
#include "weft/Reference/Interpreter.h"
#include "llvm/ADT/MapVector.h"

#include <cuda.h>

using namespace mlir;

namespace weft::test {
namespace {

void check(CUresult result) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(weft_emulator_last_fault());
}

template <typename T>
T take(llvm::Expected<T> value) {
  if (!value)
    throw std::runtime_error(llvm::toString(value.takeError()));
  return std::move(*value);
}

CUtensorMap encode(const cuda::TensorMap &map, CUdeviceptr buffer) {
  const Box &tensor = map.tensor;
  int64_t bytes = map.getElementBytes();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes device addresses so.
  auto *base = reinterpret_cast<void *>(buffer + tensor.offset * bytes);
  SmallVector<cuuint64_t> extents(tensor.extents.begin(), tensor.extents.end()), strides;
  for (int64_t stride : llvm::drop_begin(tensor.strides))
    strides.push_back(stride * bytes);
  SmallVector<cuuint32_t> steps(extents.size(), 1);
  llvm::copy(tensor.steps, steps.begin() + 1);
  auto swizzle = static_cast<CUtensorMapSwizzle>(llvm::Log2_64(map.width * bytes / 16));

  CUtensorMap encoded;
  if (tensor.taps.empty()) {
    auto box = llvm::to_vector_of<cuuint32_t>(map.getBoxExtents());
    check(cuTensorMapEncodeTiled(&encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, extents.size(), base,
                                 extents.data(), strides.data(), box.data(), steps.data(), {},
                                 swizzle, {}, {}));
  } else {
    auto lower = llvm::to_vector_of<int>(tensor.lowerCorner);
    auto upper = llvm::to_vector_of<int>(tensor.upperCorner);
    check(cuTensorMapEncodeIm2col(&encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, extents.size(), base,
                                  extents.data(), strides.data(), lower.data(), upper.data(),
                                  map.width, map.lines, steps.data(), {}, swizzle, {}, {}));
  }
  return encoded;
}

/// An emulated H100, which runs every target's code. Each buffer is an allocation of its own, so
/// that the emulator sees any access past its end.
class Device {
public:
  Device() {
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
  }
  ~Device() {
    for (CUdeviceptr allocation : allocations)
      cuMemFree(allocation);
    cuDevicePrimaryCtxRelease(0);
  }

  CUdeviceptr allocate(size_t bytes, const void *contents) {
    CUdeviceptr &pointer = allocations.emplace_back();
    check(cuMemAlloc(&pointer, std::max<size_t>(bytes, 1)));
    if (contents)
      check(cuMemcpyHtoD(pointer, contents, bytes));
    return pointer;
  }

  void launch(plan::KernelOp kernel, const std::string &ptx, const cuda::KernelSource &source,
              MutableArrayRef<CUtensorMap> maps, MutableArrayRef<CUdeviceptr> buffers) {
    CUmodule module;
    CUfunction function;
    check(cuModuleLoadData(&module, ptx.c_str()));
    check(cuModuleGetFunction(&function, module, source.entry.c_str()));
    check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             kernel.getSharedBytes()));
    SmallVector<void *> pointers(llvm::make_pointer_range(maps));
    llvm::append_range(pointers, llvm::make_pointer_range(buffers));
    std::vector<CUtensorMap> packed(maps.begin(), maps.end());
    packed.resize(maps.size() + 1 + buffers.size() * sizeof(CUdeviceptr) / sizeof(CUtensorMap));
    std::memcpy(&packed[maps.size()], buffers.data(), buffers.size() * sizeof(CUdeviceptr));
    if (source.packsArguments)
      pointers = {packed.data()};
    if (kernel.isCooperative())
      check(cuLaunchCooperativeKernel(function, kernel.getBlocks(), 1, 1, kernel.getThreads(), 1, 1,
                                      kernel.getSharedBytes(), nullptr, pointers.data()));
    else
      check(cuLaunchKernel(function, kernel.getBlocks(), 1, 1, kernel.getThreads(), 1, 1,
                           kernel.getSharedBytes(), nullptr, pointers.data(), nullptr));
    check(cuStreamSynchronize(nullptr));
    check(cuModuleUnload(module));
  }

private:
  CUcontext context;
  std::vector<CUdeviceptr> allocations;
};

RankedTensorType getTensorType(Value buffer) {
  return cast<RankedTensorType>(plan::getContentsType(buffer.getType()));
}

CUdeviceptr upload(Device &device, Value buffer, ArrayRef<HostTensor> inputs) {
  HostTensor contents;
  if (auto input = buffer.getDefiningOp<plan::InputOp>())
    contents = inputs[input.getPort()];
  if (auto weight = buffer.getDefiningOp<plan::WeightOp>())
    contents = take(evaluateConstant(weight.getContents()));
  if (auto temporary = buffer.getDefiningOp<plan::TemporaryOp>();
      temporary && temporary.getZeroed())
    contents = HostTensor(getTensorType(buffer));
  return device.allocate(plan::getBufferBytes(cast<MemRefType>(buffer.getType())),
                         contents ? contents.getBytes().data() : nullptr);
}

/// Fills in what the emulator gives.
void emulate(plan::ProgramOp program, ArrayRef<HostTensor> inputs, const Target &target,
             Outcome &outcome) {
  auto kernels = llvm::to_vector(program.getOps<plan::KernelOp>());
  std::vector<cuda::KernelSource> sources;
  std::vector<std::string> codes;
  for (plan::KernelOp kernel : kernels) {
    FailureOr<cuda::KernelSource> source = cuda::printKernel(kernel);
    if (failed(source))
      throw std::runtime_error("a kernel could not be printed");
    codes.push_back(sources.emplace_back(*source).code);
  }
  auto compiled = take(cuda::compileKernels(codes, target, {WEFT_KERNEL_CACHE})).kernels;
  for (const auto &kernel : compiled) {
    EXPECT_EQ(kernel->warnings, "");
    EXPECT_EQ(kernel->spillBytes, 0);
  }

  Device device;
  CUdeviceptr status = device.allocate(sizeof outcome.status, &outcome.status);
  DenseMap<Value, CUdeviceptr> buffers;
  for (Operation &op : *program.getBody())
    if (op.getNumResults() == 1 && isa<MemRefType>(op.getResult(0).getType()))
      buffers[op.getResult(0)] = upload(device, op.getResult(0), inputs);

  // The counters of a join wrap around within four runs.
  int runs = llvm::any_of(kernels, std::mem_fn(&plan::KernelOp::isCooperative)) ? 5 : 2;
  for (int seed = 1; seed <= runs; ++seed) {
    weft_emulator_set_seed(seed);
    weft_emulator_reset_stats();
    for (auto [kernel, source, binary] : llvm::zip_equal(kernels, sources, compiled)) {
      auto arguments =
          llvm::map_to_vector(kernel.getBuffers(), [&](Value b) { return buffers[b]; });
      if (source.takesStatus)
        arguments.push_back(status);
      auto maps = llvm::map_to_vector<0>(source.tensorMaps, [&](const cuda::TensorMap &map) {
        return encode(map, buffers[map.tensor.buffer]);
      });
      device.launch(kernel, binary->ptx, source, maps, arguments);
    }
    for (auto [index, output] : llvm::enumerate(program.getOps<plan::OutputOp>())) {
      HostTensor result(getTensorType(output));
      check(
          cuMemcpyDtoH(result.getMutableBytes().data(), buffers[output], result.getBytes().size()));
      if (seed == 1)
        outcome.actual.push_back(result);
      EXPECT_TRUE(result.getBytes() == outcome.actual[index].getBytes()) << "runs differ";
    }
  }
  check(cuMemcpyDtoH(&outcome.status, status, sizeof outcome.status));
  weft_emulator_get_stats(&outcome.stats);
  // The templates lay out their own tiles, but a local buffer's layout is the plan's.
  if (program.getOps<plan::LocalOp>().empty())
    EXPECT_EQ(outcome.stats.shared_conflicts, 0U);
}

} // namespace

std::string fill(std::string text,
                 std::initializer_list<std::pair<StringRef, std::string>> values) {
  for (const auto &[name, value] : values)
    for (size_t at; (at = text.find("$" + name.str())) != std::string::npos;)
      text.replace(at, name.size() + 1, value);
  return text;
}

KernelTest::KernelTest() : random(GTEST_FLAG_GET(random_seed)) {
  context.loadDialect<plan::PlanDialect>();
}

HostTensor KernelTest::makeTensor(StringRef type, ArrayRef<double> values) {
  return HostTensor::fromDoubles(cast<RankedTensorType>(parseType(type, &context)), values);
}

Outcome KernelTest::run(const std::string &text, std::vector<HostTensor> inputs) {
  OwningOpRef<Operation *> parsed = parseSourceString(text, &context);
  if (!parsed)
    throw std::runtime_error("the plan does not parse:\n" + text);
  auto program = cast<plan::ProgramOp>(*parsed);
  for (plan::InputOp input : program.getOps<plan::InputOp>()) {
    if (input.getPort() < inputs.size())
      continue;
    RankedTensorType type = getTensorType(input);
    std::vector<double> values(type.getNumElements());
    // The last bit is set, so that only a tiny value can be a tie between two tf32s.
    for (double &value : values)
      value = isa<FloatType>(type.getElementType()) ? std::ldexp(random() % (1 << 24) | 1, -23) - 1
                                                    : random() % 8;
    inputs.push_back(HostTensor::fromDoubles(type, values));
  }

  Outcome outcome;
  if (processor)
    outcome.actual = runOnCpu(*OwningOpRef(program.clone()), inputs, *processor);
  else
    emulate(program, inputs, *target, outcome);
  if (auto expected = runProgram(program, inputs)) {
    outcome.expected = *expected;
  } else {
    outcome.referenceFaulted = true;
    EXPECT_NE(outcome.status, 0U) << llvm::toString(expected.takeError());
    llvm::consumeError(expected.takeError());
  }
  return outcome;
}

void KernelTest::expectClose(const Outcome &outcome, double tolerance, double floor) {
  EXPECT_EQ(outcome.status, 0U);
  ASSERT_EQ(outcome.actual.size(), outcome.expected.size());
  for (auto [port, actual, expected] : llvm::enumerate(outcome.actual, outcome.expected)) {
    bool isFloat = isa<FloatType>(actual.getElementType());
    std::vector<double> got = actual.toDoubles(), wanted = expected.toDoubles();
    for (auto [index, a, b] : llvm::enumerate(got, wanted)) {
      bool isClose =
          isFloat && std::isfinite(b) && std::abs(a - b) <= tolerance * (std::abs(b) + floor);
      if (a != b && !isClose && !(std::isnan(a) && std::isnan(b))) {
        ADD_FAILURE() << "output " << port << "[" << index << "] is " << a << ", not " << b;
        break;
      }
    }
    // Doubles do not tell all 64-bit integers apart.
    EXPECT_TRUE(isFloat || actual.getBytes() == expected.getBytes()) << "output " << port;
  }
}

} // namespace weft::test

#include "Calls.h"

#include "Launches.h"
#include "mlir/IR/Threading.h"
#include "weft/Analysis/Intensity.h"
#include "weft/Analysis/Spread.h"
#include "weft/Codegen/CPU/Compiler.h"
#include "weft/Codegen/CPU/Kernel.h"
#include "llvm/ADT/StringExtras.h"

#include <mutex>

using namespace mlir;

namespace weft {
namespace {

/// All that a kernel's code depends on. Its buffers count by their types and their order alone.
std::string describe(plan::KernelOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  DenseMap<Value, size_t> numbers;
  auto number = [&](Value value) {
    stream << numbers.try_emplace(value, numbers.size()).first->second << ':'
           << value.getType().getAsOpaquePointer() << ' ';
  };
  stream << kernel.getBlocks() << ' ' << kernel.getSharedBytes() << ' ';
  kernel.getBody()->walk([&](Operation *op) {
    // Types and attributes are unique within a context, so their addresses stand for them.
    stream << op->getName() << op->getAttrDictionary().getAsOpaquePointer() << ' ';
    for (Value operand : op->getOperands()) {
      number(operand);
      if (auto local = operand.getDefiningOp<plan::LocalOp>())
        stream << '@' << local.getOffsetBytes() << ' ';
    }
    llvm::for_each(op->getResults(), number);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), number);
  });
  return text;
}

/// The kernels of a program, sorted into those that have the same code, as a model's layers do.
struct Kinds {
  explicit Kinds(plan::ProgramOp program) {
    cpu::prepare(*program.getContext());
    llvm::StringMap<size_t> known;
    for (auto kernel : program.getOps<plan::KernelOp>()) {
      auto [entry, isNew] = known.try_emplace(describe(kernel), examples.size());
      if (isNew)
        examples.push_back(kernel);
      kindOf[kernel] = entry->second;
    }
  }

  SmallVector<plan::KernelOp> examples;
  DenseMap<Operation *, size_t> kindOf;
};

struct Code {
  bundle::Image image;
  int64_t scratchBytes = 0;
};

llvm::Expected<std::vector<Code>> compileAll(ArrayRef<plan::KernelOp> kernels,
                                             const Processor &processor,
                                             const CompileOptions &options, MLIRContext *context) {
  std::vector<Code> codes(kernels.size());
  llvm::Error errors = llvm::Error::success();
  std::mutex mutex;
  size_t done = 0;
  parallelFor(context, 0, kernels.size(), [&](size_t index) {
    cpu::KernelModule built = cpu::buildKernel(kernels[index]);
    llvm::Expected<bundle::Image> image = cpu::compileToImage(*built.module, processor);
    std::scoped_lock lock(mutex);
    if (image)
      codes[index] = {std::move(*image), built.scratchBytes};
    else
      errors = llvm::joinErrors(std::move(errors), image.takeError());
    if (options.onProgress)
      options.onProgress(("Compiling kernels for " + processor.name).str(), ++done, kernels.size());
  });
  if (errors)
    return errors;
  return codes;
}

} // namespace

llvm::Expected<std::vector<bundle::Call>>
writeCalls(plan::ProgramOp program, ArrayRef<bundle::WeightId> weights, const Processor &processor,
           const CompileOptions &options, bundle::Writer &writer) {
  Kinds kinds(program);
  auto codes = compileAll(kinds.examples, processor, options, program.getContext());
  if (!codes)
    return codes.takeError();
  auto modules =
      llvm::map_to_vector(*codes, [&](const Code &code) { return writer.addModule(code.image); });

  DenseMap<Value, bundle::Argument> arguments = locateBuffers(program, weights);
  std::vector<bundle::Call> calls;
  for (auto kernel : program.getOps<plan::KernelOp>()) {
    size_t kind = kinds.kindOf.at(kernel);
    bundle::Call &call = calls.emplace_back();
    call.name = kernel.getSymName();
    for (StringRef node : getNodeNames(kernel.getLoc()))
      call.nodes.push_back(node.str());
    call.module = modules[kind];
    call.ticks = countLaunches(kernel);
    call.tasks = kernel.getBlocks();
    call.scratchBytes = (*codes)[kind].scratchBytes;
    for (Value buffer : kernel.getBuffers())
      call.arguments.push_back(arguments.at(buffer));
    call.arguments.push_back(bundle::Argument::status());
    for (plan::StageOp stage : kernel.getStages()) {
      Intensity intensity(stage);
      call.operations += intensity.operations;
      call.bytes += intensity.readBytes + intensity.writtenBytes;
    }
  }
  return calls;
}

std::string printCalls(plan::ProgramOp program, const Processor &processor, Level level) {
  StringRef comment = level == Level::Vector ? "//" : level == Level::LLVM ? ";" : "#";
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (plan::KernelOp kernel : Kinds(program).examples) {
    stream << comment << ' ' << kernel.getSymName() << '\n';
    OwningOpRef<ModuleOp> module = cpu::buildKernel(kernel).module;
    if (level == Level::Vector)
      stream << *module << '\n';
    else
      stream << (level == Level::LLVM ? cpu::compileToLLVM : cpu::compileToAssembly)(*module,
                                                                                     processor);
    stream << '\n';
  }
  return text;
}

} // namespace weft

// The loops arrive tiled, unrolled and vectorised, so LLVM is asked only to tidy them, to select
// instructions and to allocate registers. Its full pipeline takes several times as long.

#include "weft/Codegen/CPU/Compiler.h"

#include "Linker.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "weft/Codegen/CPU/Kernel.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"

#include <mutex>

using namespace mlir;

namespace weft::cpu {
namespace {

void convertToLLVMDialect(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    llvm::reportFatalInternalError("a kernel has an op that does not lower to LLVM");
}

class Compilation {
public:
  Compilation(ModuleOp source, const Processor &processor) {
    llvm::Triple triple(processor.triple);
    std::string error;
    const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
    assert(target && "`prepare` registers every processor's");
    machine.reset(target->createTargetMachine(triple, processor.instructionSet, "", {},
                                              llvm::Reloc::PIC_, llvm::CodeModel::Small));

    convertToLLVMDialect(source);
    module = translateModuleToLLVMIR(source, context, kEntryName);
    module->setTargetTriple(triple);
    module->setDataLayout(machine->createDataLayout());
    llvm::Function *entry = module->getFunction(kEntryName);
    entry->setDoesNotThrow();
    // Or else LLVM would split 512-bit vectors, to spare the clock of the first cores that had
    // them.
    entry->addFnAttr("prefer-vector-width", std::to_string(processor.lanes * 32));
    tidy();
  }

  std::string print() const {
    std::string text;
    llvm::raw_string_ostream(text) << *module;
    return text;
  }

  std::string emit(llvm::CodeGenFileType type) {
    SmallString<0> bytes;
    llvm::raw_svector_ostream stream(bytes);
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, stream, nullptr, type);
    passes.run(*module);
    return bytes.str().str();
  }

private:
  void tidy() {
    llvm::legacy::PassManager passes;
    passes.add(llvm::createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
    passes.add(llvm::createEarlyCSEPass());
    passes.add(llvm::createInstSimplifyLegacyPass());
    passes.add(llvm::createDeadCodeEliminationPass());
    passes.add(llvm::createLICMPass());
    passes.run(*module);
  }

  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> module;
};

} // namespace

void prepare(MLIRContext &context) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    // That pass would hoist the constants of an epilogue into the registers that the sums need.
    llvm::cl::getRegisteredOptions()["disable-machine-licm"]->addOccurrence(0, "", "true");
  });
  DialectRegistry registry;
  getDependentDialects(registry);
  registry.insert<cf::ControlFlowDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
}

llvm::Expected<bundle::Image> compileToImage(ModuleOp module, const Processor &processor) {
  return link(Compilation(module, processor).emit(llvm::CodeGenFileType::ObjectFile), kEntryName);
}

std::string compileToLLVM(ModuleOp module, const Processor &processor) {
  return Compilation(module, processor).print();
}

std::string compileToAssembly(ModuleOp module, const Processor &processor) {
  return Compilation(module, processor).emit(llvm::CodeGenFileType::AssemblyFile);
}

} // namespace weft::cpu

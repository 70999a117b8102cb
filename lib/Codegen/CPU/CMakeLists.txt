weft_library(WeftCPU WeftAnalysis WeftPlanning)
target_link_libraries(WeftCPU PRIVATE
  LLVMFrontendOpenMP
  LLVMObject
  LLVMScalarOpts
  LLVMX86CodeGen
  MLIRArithToLLVM
  MLIRBuiltinToLLVMIRTranslation
  MLIRControlFlowToLLVM
  MLIRLLVMToLLVMIRTranslation
  MLIRMathToLLVM
  MLIRSCFToControlFlow
  MLIRTargetLLVMIRExport
  MLIRUBToLLVM
  MLIRVectorToLLVM
)

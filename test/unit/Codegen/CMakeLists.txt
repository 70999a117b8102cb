weft_unit_test(CodegenTest WeftDriver WeftBundleWriter MLIRParser weft_emulator weft_runtime)
target_include_directories(CodegenTest SYSTEM PRIVATE ${WEFT_CUDA_INCLUDE_DIR})
target_compile_definitions(CodegenTest PRIVATE WEFT_KERNEL_CACHE="${PROJECT_BINARY_DIR}/test/kernel-cache")
weft_reuse_mlir_headers(CodegenTest)

weft_unit_test(driver-test WeftDriver weft_runtime)
add_dependencies(driver-test weft_emulator)
weft_reuse_mlir_headers(driver-test)

weft_unit_test(analysis-test WeftAnalysis MLIRParser)
weft_reuse_mlir_headers(analysis-test)

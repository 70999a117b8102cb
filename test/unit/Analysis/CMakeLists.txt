weft_unit_test(analysis-test WeftAnalysis MLIRParser)

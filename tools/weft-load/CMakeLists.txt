weft_program(weft-load WeftLoadGenerator)

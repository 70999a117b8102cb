weft_unit_test(tuning-test WeftTuning)

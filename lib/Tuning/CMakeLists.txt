weft_library(WeftTuning)

weft_program(weft-serve WeftServer)
add_dependencies(weft-serve weft_emulator)

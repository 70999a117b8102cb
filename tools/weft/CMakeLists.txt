weft_program(weft WeftTools)
add_executable(Weft::weft ALIAS weft)
# It is opened at run time, as a driver is.
add_dependencies(weft weft_emulator)

add_subdirectory(constants)

find_program(WEFT_PYTHON python3 REQUIRED)
add_test(NAME bench-scripts COMMAND ${WEFT_PYTHON} -B -m unittest
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

set(programs weft weft-constants weft-digits weft-load weft-serve)
list(TRANSFORM programs REPLACE .+ $<TARGET_FILE:\\0>)
add_custom_target(gpu-kit
  COMMAND ${CMAKE_COMMAND}
    -D "PROGRAMS=${programs}"
    -D EMULATOR=$<TARGET_FILE:weft_emulator>
    -D SOURCE=${PROJECT_SOURCE_DIR}
    -D ARCHIVE=${PROJECT_BINARY_DIR}/gpu-kit.tar.xz
    -D CMAKE_STRIP=${CMAKE_STRIP}
    -D CMAKE_OBJDUMP=${CMAKE_OBJDUMP}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/pack.cmake
  COMMENT "Packing the GPU kit"
  VERBATIM USES_TERMINAL)

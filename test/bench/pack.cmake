# Packs PROGRAMS, the EMULATOR, their libraries and the tests of SOURCE into ARCHIVE.
cmake_minimum_required(VERSION 4.3)
include(${SOURCE}/tools/package/Binaries.cmake)

math(EXPR limit_bytes "48 * 1024 * 1024")
set(stage ${ARCHIVE}.stage)
set(kit ${stage}/gpu-kit)
file(REMOVE_RECURSE ${stage} ${ARCHIVE})

# The machine that runs the kit has NVRTC of its own.
weft_find_libraries(libraries EXECUTABLES ${PROGRAMS} EXCLUDE "^libnvrtc")
weft_ship_binaries(${kit}/bin "$ORIGIN/../lib" ${PROGRAMS})
weft_ship_binaries(${kit}/lib "" ${EMULATOR} ${libraries})

file(GLOB_RECURSE tests RELATIVE ${SOURCE}
  ${SOURCE}/test/*.onnxtxt ${SOURCE}/test/bench/*.py ${SOURCE}/test/models/digits/*)
# These models are there to be refused, or need their own test's options.
list(FILTER tests EXCLUDE REGEX "^test/Import/|/Inputs/|/CPU/")
# These make the docs, measure a processor and test the scripts.
list(FILTER tests EXCLUDE REGEX "^test/bench/(chart|performance|serve|cpu/.*|test_.*)\\.py")
foreach(path IN LISTS tests ITEMS
        test/models/budget_range.py test/models/limits.py test/models/onnx_layout.py
        test/models/seeded.py test/Serving/harness.py docs/gpu-kit.md)
  configure_file(${SOURCE}/${path} ${kit}/${path} COPYONLY)
endforeach()
file(COPY ${SOURCE}/runtime/python/weft DESTINATION ${kit}/lib/python PATTERN __pycache__ EXCLUDE)
file(COPY_FILE ${SOURCE}/test/bench/run.sh ${kit}/run)

execute_process(COMMAND git describe --always --dirty WORKING_DIRECTORY ${SOURCE}
                OUTPUT_FILE ${kit}/REVISION)

file(ARCHIVE_CREATE OUTPUT ${stage}/packed PATHS gpu-kit WORKING_DIRECTORY ${stage}
     FORMAT gnutar COMPRESSION XZ)
file(SIZE ${stage}/packed bytes)
math(EXPR kibibytes "${bytes} / 1024")
if(bytes GREATER limit_bytes)
  message(FATAL_ERROR "The GPU kit is ${kibibytes} KiB, over its 48 MiB. Its files are in ${kit}.")
endif()
file(RENAME ${stage}/packed ${ARCHIVE})
file(REMOVE_RECURSE ${stage})
message(STATUS "Wrote ${ARCHIVE} (${kibibytes} KiB)")

find_library(WEFT_NVRTC nvrtc REQUIRED)

# The static runtime, so that tests can watch its table of driver calls.
weft_unit_test(runtime-test weft_runtime_static WeftBundleWriter WeftBundleFormat weft_emulator
  ${WEFT_NVRTC})
target_include_directories(runtime-test PRIVATE ${PROJECT_SOURCE_DIR}/runtime)

# The tests that use the CPU's threads again, under ThreadSanitizer. The sources compiled here take
# the place of the static library's, which still supplies cuda/.
set(runtime ${PROJECT_SOURCE_DIR}/runtime)
file(GLOB instrumented CONFIGURE_DEPENDS ${runtime}/*.cpp ${runtime}/cpu/*.cpp)
add_executable(runtime-tsan-test CpuContextTest.cpp Fixture.cpp ThreadPoolTest.cpp ${instrumented})
target_include_directories(runtime-tsan-test PRIVATE ${runtime})
target_include_directories(runtime-tsan-test SYSTEM PRIVATE ${WEFT_CUDA_INCLUDE_DIR})
target_compile_definitions(runtime-tsan-test PRIVATE WEFT_TEST_DIR="${PROJECT_SOURCE_DIR}/test")
target_compile_options(runtime-tsan-test PRIVATE -fsanitize=thread -O1 -gline-tables-only)
target_link_options(runtime-tsan-test PRIVATE -fsanitize=thread)
target_link_libraries(runtime-tsan-test PRIVATE
  GTest::gmock_main weft_runtime_static WeftBundleWriter WeftBundleFormat ${WEFT_NVRTC})
# clang-tidy sees each of its files in another target.
set_target_properties(runtime-tsan-test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME runtime-tsan-test COMMAND runtime-tsan-test --gtest_brief=1)
set_tests_properties(runtime-tsan-test PROPERTIES ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)

# The shared runtime, from strict C.
add_executable(runtime-c-test FromC.c)
target_link_libraries(runtime-c-test PRIVATE weft_runtime)
target_compile_options(runtime-c-test PRIVATE -pedantic -Wstrict-prototypes)
set_target_properties(runtime-c-test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
add_dependencies(runtime-c-test weft_emulator)
add_test(NAME runtime-c-test COMMAND runtime-c-test ${CMAKE_CURRENT_SOURCE_DIR}/format-1.weft)

add_test(NAME runtime-exports COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:weft_runtime>
  -DNM=${CMAKE_NM} -DREADELF=${CMAKE_READELF} -P ${CMAKE_CURRENT_SOURCE_DIR}/CheckExports.cmake)

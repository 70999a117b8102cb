# The server as its users meet it: a process, reached by tritonclient, weft-load and raw sockets.

function(compile_for_serving name model)
  add_test(NAME serving-compile-${name} COMMAND weft compile ${model} -o ${name}.weft ${ARGN})
  set_tests_properties(serving-compile-${name} PROPERTIES FIXTURES_SETUP serving-bundles
    ENVIRONMENT WEFT_CACHE_DIR=${PROJECT_BINARY_DIR}/test/kernel-cache)
endfunction()
set(inputs ${CMAKE_CURRENT_SOURCE_DIR}/Inputs)
compile_for_serving(rows ${inputs}/rows.onnxtxt --target portable,cpu-sse2
  --dim batch=1,4,8 --dim seq=4,16 --pad seq:values=7,hidden=1)
compile_for_serving(twice ${inputs}/twice.onnxtxt --target cpu-sse2 --dim batch=1,8)
compile_for_serving(types ${PROJECT_SOURCE_DIR}/test/Examples/Inputs/types.onnxtxt --target cpu-sse2)

add_library(stand-in-driver SHARED StandInDriver.cpp)
target_include_directories(stand-in-driver SYSTEM PRIVATE ${WEFT_CUDA_INCLUDE_DIR})
target_link_libraries(stand-in-driver PRIVATE weft_emulator)
set_target_properties(stand-in-driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY driver)
add_custom_command(TARGET stand-in-driver POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 driver/libnvidia-ml.so.1)

# The server and the scheduler's tests again, under ThreadSanitizer. Only slow-serving-tsan builds
# them, and clang-tidy sees each of their files in another target.
file(GLOB instrumented CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/Serving/*/*.cpp)
list(FILTER instrumented EXCLUDE REGEX "/lib/Serving/(Load|Batching|Support)/")
add_library(WeftServerTsan STATIC EXCLUDE_FROM_ALL ${instrumented})
target_compile_options(WeftServerTsan PUBLIC -fsanitize=thread -O1 -gline-tables-only
  "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/WithoutAbseilTsan.h")
target_link_options(WeftServerTsan PUBLIC -fsanitize=thread)
target_link_libraries(WeftServerTsan PUBLIC WeftBatching WeftServerDependencies weft_runtime_static)
add_library(ShowGrpcToTsan OBJECT ShowGrpcToTsan.cpp)
target_link_libraries(ShowGrpcToTsan PRIVATE WeftServingMessages)
add_executable(weft-serve-tsan EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/tools/weft-serve/weft-serve.cpp $<TARGET_OBJECTS:ShowGrpcToTsan>)
add_executable(scheduler-tsan-test EXCLUDE_FROM_ALL ../unit/Serving/SchedulerTest.cpp)
target_link_libraries(weft-serve-tsan PRIVATE WeftServerTsan)
target_link_options(weft-serve-tsan PRIVATE LINKER:--wrap=grpc_call_start_batch)
target_link_libraries(scheduler-tsan-test PRIVATE WeftServerTsan GTest::gmock_main)
set_target_properties(WeftServerTsan weft-serve-tsan scheduler-tsan-test PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF)

# weft_serving_test(NAME MODULES MODULE... [ENVIRONMENT NAME=VALUE...]). A name that begins with
# slow- runs only under `./dev test -C Slow`.
function(weft_serving_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "MODULES;ENVIRONMENT")
  if(name MATCHES ^slow-)
    set(tier CONFIGURATIONS Slow)
  endif()
  add_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${arg_MODULES} ${tier})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${arg_ENVIRONMENT}")
  if(NOT name STREQUAL serving-clients)
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED "serving-bundles;serving-clients")
  endif()
endfunction()

weft_serving_test(serving-clients MODULES install)
set_tests_properties(serving-clients PROPERTIES FIXTURES_SETUP serving-clients)
set(modules test_protocol test_repository test_batching test_faults test_load)
foreach(module IN LISTS modules)
  string(REPLACE test_ serving- name ${module})
  weft_serving_test(${name} MODULES ${module})
endforeach()
weft_serving_test(slow-serving-mixed MODULES test_load.MixedTest ENVIRONMENT REQUESTS=200000)
weft_serving_test(slow-serving-replicas MODULES test_replicas)

add_test(NAME slow-serving-tsan-build CONFIGURATIONS Slow
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --parallel 2
          --target weft-serve-tsan scheduler-tsan-test)
set_tests_properties(slow-serving-tsan-build PROPERTIES FIXTURES_SETUP serving-tsan RUN_SERIAL ON)
# What the prebuilt libraries do with their own memory cannot be checked.
set(tsan TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1)
weft_serving_test(slow-serving-tsan MODULES ${modules} ENVIRONMENT WEFT_SERVE=weft-serve-tsan ${tsan})
add_test(NAME slow-scheduler-tsan CONFIGURATIONS Slow COMMAND scheduler-tsan-test --gtest_brief=1)
set_property(TEST slow-serving-tsan slow-scheduler-tsan APPEND PROPERTY FIXTURES_REQUIRED serving-tsan)

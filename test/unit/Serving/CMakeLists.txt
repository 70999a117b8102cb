weft_unit_test(serving-test WeftEngine)
add_dependencies(serving-test weft_emulator)
target_compile_definitions(serving-test PRIVATE WEFT_BUNDLE_DIR="${PROJECT_BINARY_DIR}/test/Serving")
# Their time goes into compiling, not running.
set_source_files_properties(LayoutTest.cpp SchedulerTest.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_tests_properties(serving-test PROPERTIES FIXTURES_REQUIRED serving-bundles)

add_test(NAME slow-batching-simulation CONFIGURATIONS Slow
  COMMAND serving-test --gtest_also_run_disabled_tests --gtest_filter=*.DISABLED_*)

find_package(GTest REQUIRED)
find_program(WEFT_LIT lit REQUIRED)
find_program(WEFT_FILECHECK FileCheck PATH_SUFFIXES libexec/llvm REQUIRED)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${WEFT_LIT} --verbose --succinct ${CMAKE_CURRENT_BINARY_DIR})

# weft_unit_test(NAME DEPENDENCY...): a GoogleTest program of this folder's sources.
function(weft_unit_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE GTest::gmock_main ${ARGN})
  target_compile_definitions(${name} PRIVATE WEFT_TEST_DIR="${PROJECT_SOURCE_DIR}/test")
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

add_subdirectory(bench)
add_subdirectory(conformance)
add_subdirectory(fuzz)
add_subdirectory(Examples)
add_subdirectory(Install)
add_subdirectory(Serving)

file(GLOB suites CONFIGURE_DEPENDS unit/*/CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

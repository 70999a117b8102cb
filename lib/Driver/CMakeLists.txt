add_library(WeftBundleWriter STATIC BundleWriter.cpp)
target_include_directories(WeftBundleWriter PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(WeftBundleWriter PUBLIC LLVMSupport PRIVATE WeftBundleFormat WeftSupport)

add_library(WeftDriver STATIC
            Budget.cpp Calls.cpp Compiler.cpp Launches.cpp Padding.cpp Pipeline.cpp Report.cpp
            ReportReasons.cpp Staging.cpp)
target_link_libraries(WeftDriver PUBLIC WeftImport WeftPlanning PRIVATE WeftBundleWriter WeftCPU WeftCUDA)
target_include_directories(WeftDriver PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
weft_reuse_mlir_headers(WeftDriver)

# The report's page, style and scripts become one string literal. Editing one configures again.
foreach(name IN ITEMS page.html page.css
                      common.js overview.js graph.js memory.js timeline.js details.js main.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Report/${name})
  cmake_path(GET name EXTENSION extension)
  file(READ Report/${name} text)
  string(APPEND report${extension} "${text}")
endforeach()
string(CONFIGURE "${report.html}" page @ONLY)
file(CONFIGURE OUTPUT ReportPage.inc CONTENT "R\"page(@page@)page\"" @ONLY)

find_package(CLI11 REQUIRED CONFIG)

add_executable(weft-conformance Conformance.cpp)
target_link_libraries(weft-conformance PRIVATE WeftImport CLI11::CLI11)
add_dependencies(weft-conformance weft)

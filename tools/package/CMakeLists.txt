# What `./dev install` and `./dev package` ship. docs/install.md lists it. The folders are fixed,
# because the programs, the emulator and the Python module find each other by relative paths.

include(CMakePackageConfigHelpers)
include(WeftAddModel.cmake)

add_custom_target(installables)
add_dependencies(installables weft weft-serve weft-load weft_emulator weft_runtime weft_runtime_sealed)

install(TARGETS weft EXPORT WeftCompiler DESTINATION bin)
install(TARGETS weft-serve weft-load DESTINATION bin)
install(TARGETS weft_runtime weft_runtime_sealed EXPORT WeftRuntime
  DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS weft_emulator DESTINATION lib)
set(runtime ${PROJECT_SOURCE_DIR}/runtime)
install(DIRECTORY ${runtime}/include/weft ${runtime}/emulator/include/weft DESTINATION include)
install(DIRECTORY ${runtime}/python/weft DESTINATION lib/python PATTERN __pycache__ EXCLUDE)

install(CODE "
  set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
  set(CMAKE_STRIP [[${CMAKE_STRIP}]])
  set(PROGRAMS [[$<TARGET_FILE:weft>;$<TARGET_FILE:weft-serve>;$<TARGET_FILE:weft-load>]])
  set(TOOLCHAIN [[${WEFT_TOOLCHAIN_DIR}]])")
install(SCRIPT InstallBinaries.cmake SCRIPT InstallLicenses.cmake)

set(package lib/cmake/Weft)
write_basic_package_version_file(WeftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT WeftCompiler NAMESPACE Weft:: DESTINATION ${package})
install(EXPORT WeftRuntime NAMESPACE Weft:: DESTINATION ${package})
install(FILES WeftConfig.cmake WeftAddModel.cmake ${CMAKE_CURRENT_BINARY_DIR}/WeftConfigVersion.cmake
  DESTINATION ${package})

configure_file(weft.pc.in weft.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weft.pc DESTINATION lib/pkgconfig)

# gzip takes seconds where xz takes minutes, and unlike zstd it is wherever tar is.
set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME weft-${PROJECT_VERSION}-linux-x86_64)
include(CPack)

find_package(flatbuffers REQUIRED CONFIG)
find_package(Threads REQUIRED)
find_path(WEFT_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# What the bundle's writer and reader share. It is headers only.
set(schema_header ${CMAKE_CURRENT_BINARY_DIR}/generated/Bundle_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND flatbuffers::flatc --cpp --cpp-std c++17 -o generated ${CMAKE_CURRENT_SOURCE_DIR}/Bundle.fbs
  DEPENDS Bundle.fbs)
add_custom_target(WeftBundleSchema DEPENDS ${schema_header})
add_library(WeftBundleFormat INTERFACE)
add_dependencies(WeftBundleFormat WeftBundleSchema)
target_include_directories(WeftBundleFormat SYSTEM INTERFACE
  ${CMAKE_CURRENT_BINARY_DIR}/generated ${WEFT_XXHASH_INCLUDE_DIR}
  $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(WeftBundleFormat INTERFACE XXH_INLINE_ALL WEFT_VERSION="${PROJECT_VERSION}")

file(GLOB sources CONFIGURE_DEPENDS *.cpp cpu/*.cpp cuda/*.cpp)
set_source_files_properties(ChecksumAvx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
add_library(WeftRuntimeObjects OBJECT ${sources})
target_include_directories(WeftRuntimeObjects PUBLIC . include)
target_include_directories(WeftRuntimeObjects SYSTEM PUBLIC ${WEFT_CUDA_INCLUDE_DIR})
target_link_libraries(WeftRuntimeObjects PRIVATE WeftBundleFormat)
set_target_properties(WeftRuntimeObjects PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

add_library(weft_runtime SHARED $<TARGET_OBJECTS:WeftRuntimeObjects>)
add_library(weft_runtime_static STATIC $<TARGET_OBJECTS:WeftRuntimeObjects>)
foreach(library IN ITEMS weft_runtime weft_runtime_static)
  target_include_directories(${library} INTERFACE include)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME weft_runtime ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()

# The toolchain's C++ library is newer than a user's, so the shared runtime carries its own, hidden.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
target_link_options(weft_runtime PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--version-script=${exports},--no-undefined,--as-needed)
set_target_properties(weft_runtime PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports})

add_subdirectory(emulator)

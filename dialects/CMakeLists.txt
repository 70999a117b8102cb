find_package(MLIR REQUIRED CONFIG GLOBAL)

# MLIR's archives ask for libLLVM.so, which is 183 MB. The parts that Weft uses need only Support.
get_directory_property(targets IMPORTED_TARGETS)
list(FILTER targets INCLUDE REGEX ^MLIR)
foreach(target IN LISTS targets)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(TRANSFORM libraries REPLACE "^(\\$<LINK_ONLY:)?LLVM>?$" LLVMSupport)
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()

add_library(WeftMLIR INTERFACE)
target_include_directories(WeftMLIR INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(WeftMLIR SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(WeftMLIR INTERFACE MLIRIR MLIRPass MLIRArithDialect MLIRMathDialect MLIRFuncDialect)
set_property(GLOBAL PROPERTY WEFT_MLIR_INCLUDE_DIRS ${MLIR_INCLUDE_DIRS})

# Parsing these takes most of a typical file's time, so they are precompiled once.
set(headers <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h>
            <mlir/Dialect/Math/IR/Math.h> <mlir/IR/Matchers.h> <mlir/Pass/Pass.h>)
file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
add_library(WeftMLIRHeaders OBJECT ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp)
target_link_libraries(WeftMLIRHeaders PRIVATE WeftMLIR)
target_precompile_headers(WeftMLIRHeaders PRIVATE ${headers})
# The result holds paths and times. So that checkouts share a cache, ccache hashes this instead.
file(SHA256 ${PROJECT_SOURCE_DIR}/environment.yml toolchain)
file(CONFIGURE OUTPUT CMakeFiles/WeftMLIRHeaders.dir/cmake_pch.hxx.pch.sum
     CONTENT "${toolchain} ${headers}")

function(weft_reuse_mlir_headers target)
  target_precompile_headers(${target} REUSE_FROM WeftMLIRHeaders)
  # A program's -fPIE would not match them.
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()

# weft_library(NAME DEPENDENCY...): a static library of this folder's sources.
function(weft_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC WeftMLIR ${ARGN})
  weft_reuse_mlir_headers(${name})
endfunction()

# weft_tablegen(LIBRARY SOURCE.td SUFFIX FLAG...): generates SOURCE + SUFFIX, which is included by
# the same path as SOURCE.td would be.
function(weft_tablegen library source suffix)
  cmake_path(ABSOLUTE_PATH source NORMALIZE)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
  string(REGEX REPLACE "^include/|\\.td$" "" stem ${relative})
  set(output ${PROJECT_BINARY_DIR}/generated/${stem}${suffix})
  cmake_path(GET output PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  get_property(includes GLOBAL PROPERTY WEFT_MLIR_INCLUDE_DIRS)
  list(TRANSFORM includes PREPEND -I)
  add_custom_command(
    OUTPUT ${output}
    COMMAND mlir-tblgen ${ARGN} ${includes} -I. ${relative} -o ${output} -d ${output}.d
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DEPENDS ${source}
    DEPFILE ${output}.d)
  target_sources(${library} PRIVATE ${output})
endfunction()

# weft_dialect(NAME PREFIX DEPENDENCY...): the library WeftNAME, from this folder and its NAME.td.
function(weft_dialect name prefix)
  weft_library(Weft${name} ${ARGN})
  foreach(pair IN ITEMS "h;decls" "cpp;defs")
    list(POP_FRONT pair extension kind)
    weft_tablegen(Weft${name} ${name}.td Dialect.${extension}.inc -gen-dialect-${kind} -dialect=${prefix})
    weft_tablegen(Weft${name} ${name}.td Ops.${extension}.inc -gen-op-${kind})
    weft_tablegen(Weft${name} ${name}.td Enums.${extension}.inc -gen-enum-${kind})
    weft_tablegen(Weft${name} ${name}.td Attrs.${extension}.inc -gen-attrdef-${kind} -attrdefs-dialect=${prefix})
  endforeach()
endfunction()

add_subdirectory(Graph)
add_subdirectory(TE)
add_subdirectory(Plan)

# weft_program(NAME LIBRARY): a program that is installed. There it has its own libraries. As
# DT_RPATH and not DT_RUNPATH, they come before any older ones on the user's LD_LIBRARY_PATH.
function(weft_program name library)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${library})
  set_target_properties(${name} PROPERTIES
    INSTALL_RPATH "$ORIGIN/../lib/weft" BUILD_WITH_INSTALL_RPATH ON)
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
endfunction()

add_subdirectory(weft-opt)
add_subdirectory(weft)
add_subdirectory(weft-serve)
add_subdirectory(weft-load)
add_subdirectory(package)

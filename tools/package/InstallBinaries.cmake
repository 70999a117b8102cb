# Frees the installed binaries from the toolchain. The PROGRAMS' libraries get a folder of their
# own, so that in a prefix such as /usr/local they cannot shadow the user's.
cmake_policy(VERSION 4.3)
include(${CMAKE_CURRENT_LIST_DIR}/Binaries.cmake)

set(prefix $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
weft_ship_binaries(${prefix}/bin "$ORIGIN/../lib/weft"
  ${prefix}/bin/weft ${prefix}/bin/weft-serve ${prefix}/bin/weft-load)
weft_ship_binaries(${prefix}/lib ""
  ${prefix}/lib/libweft_runtime.so.1 ${prefix}/lib/libweft_emulator.so)

weft_find_libraries(libraries EXECUTABLES ${PROGRAMS})
set(nvrtc ${libraries})
list(FILTER nvrtc INCLUDE REGEX "/libnvrtc[^/]*$")
list(REMOVE_ITEM libraries ${nvrtc})

message(STATUS "Installing: ${prefix}/lib/weft")
weft_ship_binaries(${prefix}/lib/weft "" ${libraries})
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_PREFIX}/lib/weft/${name})
endforeach()

# NVRTC opens its builtins at run time, by a name such as libnvrtc-builtins.so.13.0. Both are
# NVIDIA's, and are passed on unchanged.
cmake_path(GET nvrtc PARENT_PATH folder)
file(GLOB builtins ${folder}/libnvrtc-builtins.so.*)
list(FILTER builtins INCLUDE REGEX "\\.so\\.[0-9]+\\.[0-9]+$")
foreach(library IN LISTS nvrtc builtins)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} contents)
  file(INSTALL DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/weft TYPE FILE RENAME ${name} MESSAGE_NEVER
       FILES ${contents})
endforeach()

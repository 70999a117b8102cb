# Installs the licences of the TOOLCHAIN's packages that are linked into Weft or shipped with it.

set(runtime_packages cuda-nvtx-dev flatbuffers libgcc libstdcxx xxhash)
set(compiler_packages
  cli11 cuda-nvrtc indicators libabseil libonnx libprotobuf libzlib llvmdev mlir
  nlohmann_json zstd)
set(server_packages
  c-ares libboost-headers libgrpc libre2-11 openssl prometheus-cpp simdjson)

set(licenses ${CMAKE_INSTALL_PREFIX}/share/weft/licenses)
set(index "Weft contains these works of others. Each folder here has one's licence.\n")
foreach(part IN ITEMS runtime compiler server)
  string(APPEND index "\nIn the ${part}:\n")
  foreach(package IN LISTS ${part}_packages)
    file(GLOB record ${TOOLCHAIN}/conda-meta/${package}-[0-9]*.json)
    file(READ "${record}" record)
    string(JSON version GET "${record}" version)
    string(JSON license GET "${record}" license)
    string(APPEND index "  ${package} ${version}: ${license}\n")

    # conda leaves the texts in its cache of packages.
    string(JSON unpacked GET "${record}" extracted_package_dir)
    file(GLOB_RECURSE texts ${unpacked}/info/licenses/* ${unpacked}/share/licenses/*)
    if(texts)
      file(INSTALL ${texts} DESTINATION ${licenses}/${package} MESSAGE_NEVER)
    else()
      list(APPEND lost ${package})
    endif()
  endforeach()
endforeach()

message(STATUS "Installing: $ENV{DESTDIR}${licenses}")
file(WRITE $ENV{DESTDIR}${licenses}/README "${index}")
list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${licenses}/README)
if(lost)
  list(JOIN lost ", " lost)
  message(WARNING "conda's cache no longer has the licence texts of ${lost}, so they are only "
                  "named. Before you pass this copy on, remove the toolchain and install again.")
endif()

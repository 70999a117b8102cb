# Serving needs the runtime, and nothing of the compiler.
find_package(CLI11 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
find_package(simdjson REQUIRED CONFIG)
find_package(prometheus-cpp REQUIRED CONFIG)
find_package(Protobuf REQUIRED CONFIG)
find_package(gRPC REQUIRED CONFIG)
find_path(WEFT_BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(config lib/Serving/Repository/ModelConfig)
set(protocol lib/Serving/Protocol/Inference)
set(messages ${generated}/${config}.pb.cc ${generated}/${protocol}.pb.cc)
set(service ${generated}/${protocol}.grpc.pb.cc)
add_custom_command(
  OUTPUT ${messages} ${service}
  COMMAND protobuf::protoc --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${config}.proto ${protocol}.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/${config}.proto ${PROJECT_SOURCE_DIR}/${protocol}.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  VERBATIM)
# gRPC's stubs take most of a minute to optimise, and hold no loop.
set_source_files_properties(${service} PROPERTIES COMPILE_OPTIONS -O0)
add_library(WeftServingMessages STATIC ${messages} ${service})
target_include_directories(WeftServingMessages SYSTEM PUBLIC ${generated})
# Abseil's headers match its prebuilt library only so.
target_compile_definitions(WeftServingMessages PUBLIC NDEBUG)
target_compile_options(WeftServingMessages PRIVATE -w)
target_link_libraries(WeftServingMessages PUBLIC protobuf::libprotobuf gRPC::grpc++)

# weft_serving_library(NAME FOLDERS FOLDER... [LINKS DEPENDENCY...])
function(weft_serving_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LINKS")
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${name} SYSTEM PRIVATE ${WEFT_BOOST_INCLUDE_DIR})
  target_link_libraries(${name} PUBLIC ${arg_LINKS} PRIVATE nlohmann_json::nlohmann_json)
endfunction()

weft_serving_library(WeftBatching FOLDERS Support Batching)
weft_serving_library(WeftEngine FOLDERS Engine LINKS WeftBatching weft_runtime_static)
add_library(WeftServerDependencies INTERFACE)
target_compile_definitions(WeftServerDependencies INTERFACE XXH_INLINE_ALL)
target_link_libraries(WeftServerDependencies INTERFACE
  WeftServingMessages CLI11::CLI11 prometheus-cpp::core simdjson::simdjson)
weft_serving_library(WeftServer FOLDERS Repository Protocol LINKS WeftEngine WeftServerDependencies)
weft_serving_library(WeftLoadGenerator FOLDERS Load LINKS WeftEngine WeftServingMessages CLI11::CLI11)

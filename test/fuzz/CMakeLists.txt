# Every build compiles these. Only the preset `fuzz` links them, with libFuzzer's main.
function(weft_fuzzer name source)
  if(WEFT_FUZZ)
    add_executable(fuzz-${name} ${source})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT ${source})
  endif()
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
endfunction()

find_package(ONNX REQUIRED CONFIG)
weft_fuzzer(model FuzzModel.cpp WeftImport ONNX::onnx_proto protobuf::libprotobuf)
weft_fuzzer(tensor FuzzTensor.cpp WeftImport ONNX::onnx_proto protobuf::libprotobuf)
weft_fuzzer(bundle FuzzBundle.cpp weft_runtime_static WeftBundleFormat)
weft_fuzzer(request FuzzRequest.cpp WeftEngine WeftServerDependencies)

if(WEFT_FUZZ)
  set(protocol ../../lib/Serving/Protocol)
  target_sources(fuzz-request PRIVATE ${protocol}/GrpcCodec.cpp ${protocol}/JsonCodec.cpp)
  # All of WeftTools would bring the whole compiler with it.
  target_sources(fuzz-tensor PRIVATE ../../lib/Tools/Npy.cpp ../../lib/Tools/Tensors.cpp)
endif()

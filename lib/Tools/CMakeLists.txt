find_package(CLI11 REQUIRED CONFIG)
find_package(indicators REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)

weft_library(WeftTools WeftDriver WeftEngine WeftReference WeftSupport WeftTuning weft_runtime_static)
target_link_libraries(WeftTools PRIVATE
  CLI11::CLI11 indicators::indicators LLVMObject ONNX::onnx_proto protobuf::libprotobuf
  ${CMAKE_DL_LIBS})
target_include_directories(WeftTools PRIVATE ${PROJECT_SOURCE_DIR}/runtime/emulator/include)

find_package(ONNX REQUIRED CONFIG)

weft_unit_test(ImportTest WeftImport WeftTransforms ONNX::onnx_proto protobuf::libprotobuf)
weft_reuse_mlir_headers(ImportTest)

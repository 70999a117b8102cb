// A .npy or .pb file is refused, or gives a tensor that survives being written and read again.

#include "Fuzzer.h"
#include "lib/Tools/Failure.h"
#include "lib/Tools/Npy.h"

using namespace weft;
using namespace weft::tools;

static Tensor read(std::string_view bytes, bool isNumPy, mlir::MLIRContext &context) {
  InputFile file(isNumPy ? "x.npy" : "x.pb", bytes);
  return readNamedTensors("-i", "x=" + file.getPath(), context).front();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view bytes(reinterpret_cast<const char *>(data), size);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  bool isNumPy = bytes.starts_with('\x93');
  Tensor tensor;
  try {
    tensor = read(bytes, isNumPy, context);
  } catch (const Refusal &) {
    return 0;
  }
  Tensor again = read(isNumPy ? serializeNpy(tensor)
                              : serializeTensorProto("x", tensor.getType(), tensor.value),
                      isNumPy, context);
  if (again.value.getType() != tensor.value.getType() ||
      again.value.getBytes() != tensor.value.getBytes() ||
      std::ssize(tensor.value.toDoubles()) != tensor.value.getNumElements())
    std::abort();
  return 0;
}

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "weft/Import/Import.h"
#include "weft/Lowering/LowerToTE.h"
#include "weft/Reference/Interpreter.h"

#include <gmock/gmock.h>

namespace weft {

using Values = std::vector<double>;

/// Fails the test, with the error's message, if there is no value.
template <typename T>
T take(llvm::Expected<T> result) {
  if (!result)
    throw std::runtime_error(llvm::toString(result.takeError()));
  return std::move(*result);
}

template <typename T>
std::string getError(llvm::Expected<T> result) {
  return result ? "no error" : llvm::toString(result.takeError());
}

class ImportFixture : public testing::Test {
protected:
  /// `graph` is in ONNX's text syntax, from its inputs on.
  static llvm::Expected<OnnxModel> parse(const std::string &graph, int opset = 21) {
    return OnnxModel::parse("<ir_version: 10, opset_import: [\"\" : " + std::to_string(opset) +
                            ", \"com.microsoft\" : 1]> test " + graph);
  }

  /// Lowers and runs an imported model, and gives its outputs' elements end to end.
  static Values run(mlir::ModuleOp module, const std::vector<Values> &inputs) {
    EXPECT_TRUE(mlir::succeeded(mlir::verify(module)));
    lowerToTE(module);
    EXPECT_TRUE(mlir::succeeded(mlir::verify(module)));
    auto main = module.lookupSymbol<mlir::func::FuncOp>("main");
    std::vector<HostTensor> tensors;
    for (auto [type, values] : llvm::zip_equal(main.getArgumentTypes(), inputs))
      tensors.push_back(HostTensor::fromDoubles(llvm::cast<mlir::RankedTensorType>(type), values));
    Values outputs;
    for (const HostTensor &output : take(runFunction(main, tensors)))
      llvm::append_range(outputs, output.toDoubles());
    return outputs;
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

} // namespace weft

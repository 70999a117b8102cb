#include "lib/Driver/Calls.h"
#include "lib/Driver/Launches.h"
#include "mlir/Pass/PassManager.h"
#include "test/unit/Codegen/Harness.h"
#include "test/unit/Host.h"
#include "weft/Planning/Passes.h"

using namespace mlir;

namespace weft::test {
namespace {

template <typename PortOp>
void describePorts(plan::ProgramOp program, std::vector<bundle::Port> &ports,
                   std::vector<bundle::Shape> &shapes) {
  for (PortOp port : program.getOps<PortOp>()) {
    auto type = static_cast<bundle::ElementType>(*getOnnxType(port.getType().getElementType()));
    ports.push_back({port->getName().stripDialect().str() + str(ports.size()), type});
    shapes.push_back(port.getType().getShape().vec());
  }
}

} // namespace

std::vector<HostTensor> runOnCpu(plan::ProgramOp program, ArrayRef<HostTensor> inputs,
                                 const Processor &model) {
  Processor processor = onThisMachine(model);
  auto pm = PassManager::on<plan::ProgramOp>(program.getContext());
  pm.addPass(createShapeSweeps());
  pm.addPass(createFormCalls(processor, Fusion::Auto));
  pm.addPass(createPlanMemory({.inTurn = true}));
  if (failed(pm.run(program)))
    throw std::runtime_error("the stages could not be scheduled");

  ScratchBundle bundle;
  auto writer = take(bundle::Writer::create(bundle.path));
  auto weights = take(writeWeights(program, *writer, {}));
  bundle::Variant variant{.target = processor.name.str(),
                          .precision = "f32",
                          .workspaceBytes = *program.getWorkspaceBytes(),
                          .instructionSet = processor.instructionSet.str(),
                          .calls = take(writeCalls(program, weights, processor, {}, *writer))};
  bundle::Signature signature;
  describePorts<plan::InputOp>(program, signature.inputs, variant.inputShapes);
  describePorts<plan::OutputOp>(program, signature.outputs, variant.outputShapes);
  writer->addVariant(std::move(variant));
  llvm::cantFail(writer->commit(signature));

  auto types = llvm::map_to_vector(program.getOps<plan::OutputOp>(), [](plan::OutputOp output) {
    return cast<RankedTensorType>(plan::getContentsType(output.getType()));
  });
  return bundle.run("cpu", inputs, types, {1, 2});
}

} // namespace weft::test

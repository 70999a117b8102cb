// Runs any of Weft's passes on textual IR.

#include "dialects/Graph/Graph.h"
#include "dialects/Plan/Plan.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "weft/Analysis/Passes.h"
#include "weft/Codegen/CUDA/Printer.h"
#include "weft/Import/Import.h"
#include "weft/Lowering/LowerToTE.h"
#include "weft/Lowering/SimplifyGraph.h"
#include "weft/Lowering/WidenIntermediates.h"
#include "weft/Planning/Passes.h"
#include "weft/Planning/Resources.h"
#include "weft/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<mlir::arith::ArithDialect, mlir::func::FuncDialect, mlir::math::MathDialect>();
  registry.insert<weft::graph::GraphDialect, weft::te::TEDialect, weft::plan::PlanDialect>();

  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  weft::registerAnalysisPasses();
  mlir::registerPass(weft::createImportOnnx);
  mlir::registerPass(weft::createLowerToTE);
  mlir::registerPass(weft::createSimplifyGraph);
  mlir::registerPass([] { return weft::createWidenIntermediates({}); });
  weft::registerTransformsPasses();
  weft::registerPlanningPasses();
  weft::registerPrintResourcesPass();
  weft::cuda::registerPrintCUDAPass();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Weft's pass driver\n", registry));
}

// Prints the stages of device/contraction.cuh, warpgroup_contraction.cuh and matvec.cuh.

#include "lib/Codegen/CUDA/Stages.h"
#include "weft/Analysis/Contraction.h"
#include "weft/Planning/MatVecModel.h"

using namespace mlir;

namespace weft::cuda {
namespace {

enum Axis : unsigned { Batch, M, N, K };

void printEpilogue(KernelScope &kernel, Code &code, plan::StageOp stage, Value sums,
                   int64_t width) {
  BodyPrinter body(kernel, {{"b"}, {"m"}, {"n"}}, N, width);
  body.bind(sums, subscript({"sums"}, body.nest.getLane()));
  for (plan::StoreOp store : stage.getStores())
    body.printStore(store);
  Code atPoint = body.nest.outer;
  atPoint.lambda("return ", getVecName("f32", width) + " sums", body.nest.getInside(), ";");
  code.lambda("auto epilogue = ", "u32 b, u32 m, u32 n", atPoint, ";");
}

std::optional<Contraction> matchProduct(KernelScope &kernel, plan::StageOp stage) {
  std::optional<Contraction> product = Contraction::match(*stage.getComputes().begin());
  if (!product)
    kernel.fail(stage)
        << "is scheduled as a contraction, but does not start with a sum of products";
  return product;
}

bool holds(Value buffer, Type element, int64_t count) {
  auto type = cast<MemRefType>(buffer.getType());
  return type.getElementType() == element && type.getNumElements() >= count;
}

} // namespace

Code printContraction(KernelScope &kernel, plan::StageOp stage, plan::ContractionAttr schedule) {
  std::optional<Contraction> product = matchProduct(kernel, stage);
  if (!product)
    return {};
  SmallVector<int64_t> domain = stage.getDomain();

  Code code;
  plan::WarpgroupsAttr groups = schedule.getWarpgroups();
  printOperand(kernel, code, "lhs", product->lhs, M, schedule.getLhs(),
               {schedule.getTileM(), schedule.getTileK()});
  printOperand(kernel, code, "rhs", product->rhs, N, schedule.getRhs(),
               {schedule.getTileN(), schedule.getTileK(), groups ? groups.getMulticast() : 1});
  printEpilogue(kernel, code, stage, product->op.getResult(0), schedule.getVector());

  SmallVector<Expr> arguments = {{"lhs"}, {"rhs"}, {"epilogue"}};
  if (stage.getPartials()) {
    int64_t tiles = domain[Batch] * llvm::divideCeilSigned(domain[M], schedule.getTileM()) *
                    llvm::divideCeilSigned(domain[N], schedule.getTileN());
    int64_t partials = tiles * schedule.getSplitK() * schedule.getTileM() * schedule.getTileN();
    Builder types(stage.getContext());
    if (!holds(stage.getPartials(), types.getF32Type(), partials) ||
        !holds(stage.getCounters(), types.getI32Type(), tiles))
      kernel.fail(stage) << "needs " << partials << " f32 partials and " << tiles
                         << " i32 counters";
    arguments.push_back(braces("SplitK", {kernel.buffers.at(stage.getPartials()),
                                          kernel.buffers.at(stage.getCounters())}));
  }

  code.constant("kShape", "ContractionShape",
                {{"batch", domain[Batch]},
                 {"m", domain[M]},
                 {"n", domain[N]},
                 {"k", domain[K]},
                 {"tileM", schedule.getTileM()},
                 {"tileN", schedule.getTileN()},
                 {"tileK", schedule.getTileK()},
                 {"warpsM", schedule.getWarpsM()},
                 {"warpsN", schedule.getWarpsN()},
                 {"slots", schedule.getSlots()},
                 {"splitK", schedule.getSplitK()},
                 {"vector", schedule.getVector()}});
  std::string parameters = getTypeName(product->lhs.getType()).str() + ", kShape";
  if (groups) {
    printWarpgroups(code, groups);
    parameters += ", kGroups";
  }
  code.define("auto", {"stage"}, call("contraction<" + parameters + ">", arguments));
  return code;
}

Code printMatVec(KernelScope &kernel, plan::StageOp stage, plan::MatVecAttr schedule) {
  std::optional<Contraction> product = matchProduct(kernel, stage);
  if (!product)
    return {};
  SmallVector<int64_t> domain = stage.getDomain();
  if (domain[M] > kMostMatVecRows || product->lhs.getType().isTF32())
    kernel.fail(stage) << "has tf32 operands or more than " << kMostMatVecRows
                       << " rows; schedule it as a contraction";

  Code code;
  printOperand(kernel, code, "lhs", getUnwidened(product->lhs), M, schedule.getLhs(),
               {domain[M], schedule.getTileK()});
  printOperand(kernel, code, "rhs", getUnwidened(product->rhs), N, schedule.getRhs(),
               {schedule.getTileN(), schedule.getTileK()});
  printEpilogue(kernel, code, stage, product->op.getResult(0), 1);
  code.constant("kShape", "MatVecShape",
                {{"batch", domain[Batch]},
                 {"m", domain[M]},
                 {"n", domain[N]},
                 {"k", domain[K]},
                 {"tileN", schedule.getTileN()},
                 {"tileK", schedule.getTileK()},
                 {"warps", schedule.getWarps()},
                 {"slots", schedule.getSlots()}});
  code.define("auto", {"stage"}, call("matvec<kShape>", {{"lhs"}, {"rhs"}, {"epilogue"}}));
  return code;
}

} // namespace weft::cuda

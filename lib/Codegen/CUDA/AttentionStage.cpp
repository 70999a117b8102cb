// Prints the operands, the map of the scores and the epilogue that device/attention.cuh takes.

#include "lib/Codegen/CUDA/Stages.h"
#include "weft/Analysis/Attention.h"

using namespace mlir;

namespace weft::cuda {
namespace {

void printScoreMap(KernelScope &kernel, Code &code, Attention attention, int64_t width) {
  BodyPrinter body(kernel, {{"b"}, {"m"}, {"key"}}, Attention::N, width);
  body.bind(attention.products.op.getResult(0), subscript({"products"}, body.nest.getLane()));
  Expr score = body.print(attention.scores.getResult(0));
  body.nest.afterLanes.returns(body.nest.collect("f32", score));
  Code atPoint = body.nest.outer;
  atPoint.lambda("return ", getVecName("f32", width) + " products", body.nest.getInside(), ";");
  code.lambda("auto scoreMap = ", "u32 b, u32 m, u32 key", atPoint, ";");
}

void printEpilogue(KernelScope &kernel, Code &code, plan::StageOp stage, te::ComputeOp online,
                   int64_t width) {
  BodyPrinter body(kernel, {{"b"}, {"m"}, {"n"}}, Attention::N, width);
  body.bind(online.getResult(0), {"greatest", Place::Inner});
  body.bind(online.getResult(1), {"total", Place::Inner});
  body.bind(online.getResult(2), subscript({"weighted"}, body.nest.getLane()));
  for (plan::StoreOp store : stage.getStores())
    body.printStore(store);
  Code atPoint = body.nest.outer;
  atPoint.lambda("return ", "f32 greatest, f32 total, " + getVecName("f32", width) + " weighted",
                 body.nest.getInside(), ";");
  code.lambda("auto epilogue = ", "u32 b, u32 m, u32 n", atPoint, ";");
}

} // namespace

Code printAttention(KernelScope &kernel, plan::StageOp stage, plan::AttentionAttr schedule) {
  std::optional<Attention> attention = Attention::match(*stage.getBody());
  if (!attention || llvm::any_of(llvm::drop_begin(stage.getComputes(), 3),
                                 [](te::ComputeOp op) { return op.isReduction(); })) {
    kernel.fail(stage) << "is scheduled as an attention, but is not products, scores, an online "
                          "softmax and maps";
    return {};
  }
  SmallVector<int64_t> domain = attention->online.getDomain();
  const Contraction &products = attention->products;
  Type type = attention->values.getType();
  int64_t scoreVector = plan::getElementBytes(type) == 2 && domain[Attention::K] % 2 == 0 ? 2 : 1;

  Code code;
  auto getTileSide = [](int64_t extent) {
    constexpr int64_t kNarrowest = 16;
    return std::max<int64_t>(llvm::PowerOf2Ceil(extent), kNarrowest);
  };
  int64_t tileDepth = getTileSide(products.getExtent(products.k));
  printOperand(kernel, code, "queries", products.lhs, Attention::M, schedule.getQueries(),
               {schedule.getTileM(), tileDepth});
  printOperand(kernel, code, "keys", products.rhs, Attention::N, schedule.getKeys(),
               {schedule.getTileKeys(), tileDepth});
  printOperand(kernel, code, "values", attention->values, Attention::N, schedule.getValues(),
               {getTileSide(domain[Attention::N]), schedule.getTileKeys()});
  printScoreMap(kernel, code, *attention, scoreVector);
  printEpilogue(kernel, code, stage, attention->online, schedule.getVector());

  code.constant("kShape", "AttentionShape",
                {{"batch", domain[Attention::Batch]},
                 {"m", domain[Attention::M]},
                 {"n", domain[Attention::N]},
                 {"keys", domain[Attention::K]},
                 {"depth", products.getExtent(products.k)},
                 {"tileM", schedule.getTileM()},
                 {"tileKeys", schedule.getTileKeys()},
                 {"warps", schedule.getWarps()},
                 {"slots", schedule.getSlots()},
                 {"scoreVector", scoreVector},
                 {"vector", schedule.getVector()}});
  if (schedule.getWarpgroups())
    printWarpgroups(code, schedule.getWarpgroups());
  StringRef shapes = schedule.getWarpgroups() ? "kShape, kGroups" : "kShape";
  code.define("auto", {"stage"},
              call("attention<" + getTypeName(type) + ", " + shapes + ">",
                   {{"queries"}, {"keys"}, {"values"}, {"scoreMap"}, {"epilogue"}}));
  return code;
}

} // namespace weft::cuda

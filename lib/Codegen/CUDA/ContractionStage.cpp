// Prints the two operands and the epilogue that device/contraction.cuh and device/matvec.cuh take.

#include "lib/Codegen/CUDA/Stages.h"
#include "weft/Analysis/Contraction.h"
#include "weft/Planning/MatVecModel.h"

#include <numeric>

using namespace mlir;

namespace weft::cuda {
namespace {

enum Axis : unsigned { Batch, M, N, K };
constexpr int64_t kChunkBytes = 16;

const Expr kAxes[] = {{"b"}, {"m"}, {"n"}, {"k", Place::Inner}};

/// Whether threads that differ in row read closer together than threads a chunk of K apart.
bool isCoalescedAcrossRows(ArrayRef<te::ReadOp> loads, unsigned row, int64_t perChunk) {
  return llvm::any_of(loads, [&](te::ReadOp read) {
    Access access(read);
    int64_t down = access.getStride(row), along = access.getStride(K);
    return down != 0 && down / perChunk < along;
  });
}

void printEpilogue(KernelScope &kernel, Code &code, plan::StageOp stage, Value sums,
                   int64_t width) {
  BodyPrinter body(kernel, ArrayRef(kAxes).drop_back(), N, width);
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

void printOperand(KernelScope &kernel, Code &code, StringRef name, Value operand, unsigned row,
                  plan::OperandPath path) {
  auto product = operand.getParentRegion()->getParentOfType<te::ComputeOp>();
  SmallVector<int64_t> domain = product.getDomain();
  int64_t perChunk = kChunkBytes / plan::getElementBytes(operand.getType());
  bool computed = path == plan::OperandPath::Computed;
  if (Axis other = row == M ? N : M; domain[other] > 1 && getAxesUsed(operand)[other])
    kernel.fail(product) << "has an " << name << " that depends on the other operand's axis";

  BodyPrinter body(kernel, kAxes, K, computed ? std::gcd(domain[K], perChunk) : 1);
  StringRef element = getTypeName(operand.getType()), pathName;
  if (computed) {
    body.nest.afterLanes.returns(body.nest.collect(element, body.print(operand)));
    // Threads that went down fewer than eight rows would share banks.
    bool goesDown = domain[row] >= 8 && isCoalescedAcrossRows(body.getLoads(), row, perChunk);
    pathName = goesDown ? "ComputedAcrossRows" : "Computed";
  } else {
    unsigned along = path == plan::OperandPath::AlongK ? K : row;
    te::ReadOp read = getPlainRead(operand);
    if (!read || domain[along] % perChunk != 0 ||
        Access(read).getLanes(along, perChunk) != Lanes::Contiguous) {
      kernel.fail(product) << "has an " << name << " that cannot be copied 16 bytes at a time "
                           << stringifyEnum(path) << "; schedule it as computed";
      return;
    }
    body.nest.afterLanes.returns(braces("Source", body.printSource(read).getArguments()));
    element = getTypeName(read.getType());
    pathName = along == K ? "AlongK" : "AlongMN";
  }

  bool isConstant = llvm::all_of(body.getLoads(), [](te::ReadOp read) {
    return read.getSource().getDefiningOp<plan::WeightOp>();
  });
  Code atRow = body.nest.outer;
  atRow.lambda("return ", "u32 k", body.nest.getInside(), ";");
  code.lambda("auto " + name + " = " + (isConstant ? "constant<" : "activation<") + element +
                  ", Path::" + pathName + ">(",
              "u32 b, u32 " + kAxes[row].text, atRow, ");");
}

Code printContraction(KernelScope &kernel, plan::StageOp stage, plan::ContractionAttr schedule) {
  std::optional<Contraction> product = matchProduct(kernel, stage);
  if (!product)
    return {};
  SmallVector<int64_t> domain = stage.getDomain();

  Code code;
  printOperand(kernel, code, "lhs", product->lhs, M, schedule.getLhs());
  printOperand(kernel, code, "rhs", product->rhs, N, schedule.getRhs());
  printEpilogue(kernel, code, stage, product->op.getResult(0), schedule.getVector());

  SmallVector<Expr> arguments = {{"lhs"}, {"rhs"}, {"epilogue"}};
  if (schedule.getSplitK() > 1) {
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
  StringRef type = getTypeName(product->lhs.getType());
  code.define("auto", {"stage"}, call("contraction<" + type + ", kShape>", arguments));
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
  printOperand(kernel, code, "lhs", getUnwidened(product->lhs), M, schedule.getLhs());
  printOperand(kernel, code, "rhs", getUnwidened(product->rhs), N, schedule.getRhs());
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

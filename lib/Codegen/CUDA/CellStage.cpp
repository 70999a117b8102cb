// Prints the two closures that device/cell.cuh takes: one copies a unit's weights to shared memory,
// and one takes a step. A step is a sweep for each length of reduction, and then the maps.

#include "lib/Codegen/CUDA/Reduction.h"
#include "lib/Codegen/CUDA/Stages.h"
#include "weft/Planning/CellModel.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace weft::cuda {
namespace {

constexpr unsigned kTermAxis = 3;
const Expr kAxes[] = {{"t"}, {"unit.row"}, {"unit.index"}, {"k", Place::Inner}};

/// The reductions of one length, or with no length, the maps.
struct Sweep {
  std::optional<int64_t> terms;
  SmallVector<te::ComputeOp> ops;
};

class CellPrinter {
public:
  CellPrinter(KernelScope &kernel, plan::StageOp stage, plan::CellAttr schedule)
      : kernel(kernel), stage(stage), schedule(schedule), held(stage, schedule) {
    for (te::ComputeOp op : stage.getComputes())
      if (op.isReduction())
        reductions[op.getReductionExtents().front()].push_back(op);
      else
        maps.ops.push_back(op);
  }

  Code print() {
    Code hold, advance, code;
    for (auto &[terms, ops] : reductions) {
      printHolding(hold, {terms, ops});
      printReductions(advance, {terms, ops});
    }
    printHolding(hold, maps);
    printMaps(advance);

    SmallVector<int64_t> domain = stage.getDomain();
    code.constant("kShape", "CellShape",
                  {{"steps", domain[0]},
                   {"rows", domain[1]},
                   {"units", domain[2]},
                   {"tileRows", schedule.getTileRows()},
                   {"tileUnits", schedule.getTileUnits()},
                   {"threads", cast<plan::KernelOp>(stage->getParentOp()).getThreads()},
                   {"threadsPerUnit", schedule.getThreadsPerUnit()},
                   {"vector", schedule.getVector()},
                   {"heldBytes", held.bytes}});
    code.lambda("auto hold = ", "auto unit", hold, ";");
    code.lambda("auto advance = ", "auto unit, u32 t", advance, ";");
    code.define("auto", {"stage"}, call("cell<kShape>", {{"hold"}, {"advance"}}));
    return code;
  }

private:
  BodyPrinter makeBody(const Sweep &sweep) {
    return {kernel, kAxes, kTermAxis, sweep.terms ? schedule.getVector() : 1};
  }

  /// Calls `visit(read, type, address)` for each held read of `sweep`.
  void forEachHeld(const Sweep &sweep,
                   function_ref<void(te::ReadOp, const std::string &, const Expr &)> visit) {
    for (auto [read, offset] : held.offsetsBytes) {
      if (!is_contained(sweep.ops, read.getParentOp()))
        continue;
      std::string type =
          getVecName(getTypeName(read.getType()), sweep.terms ? schedule.getVector() : 1);
      SmallVector<Expr> place = {literal(offset)};
      if (sweep.terms)
        place.push_back({"piece", Place::Inner});
      visit(read, type, call("unit.template locate<" + type + ">", place));
    }
  }

  void recallHeld(BodyPrinter &body, const Sweep &sweep) {
    forEachHeld(sweep, [&](te::ReadOp read, const std::string &type, const Expr &address) {
      Expr vector = body.nest.define("auto", call("loadShared<" + type + ">", address));
      body.bind(read, subscript(vector, body.nest.getLane()));
    });
  }

  static void append(Code &code, const BodyPrinter &body, const Sweep &sweep) {
    code.append(body.nest.outer);
    if (sweep.terms)
      code.lambda("unit.template sweep<" + Twine(*sweep.terms) + ">(", "u32 piece, u32 k",
                  body.nest.getInside(), ");", "&");
    else
      code.append(body.nest.getInside());
  }

  void printHolding(Code &code, const Sweep &sweep) {
    BodyPrinter body = makeBody(sweep);
    forEachHeld(sweep, [&](te::ReadOp read, const std::string &, const Expr &address) {
      Expr vector = body.nest.collect(getTypeName(read.getType()), body.print(read));
      body.nest.afterLanes.statement(call("storeShared", {address, vector}));
    });
    if (body.getLoads().empty())
      return;
    if (sweep.terms)
      return append(code, body, sweep);
    Code once;
    append(once, body, sweep);
    code.block("if (unit.stores())", once);
  }

  void printReductions(Code &code, const Sweep &sweep) {
    BodyPrinter body = makeBody(sweep);
    recallHeld(body, sweep);
    SmallVector<Reduction, 0> sums;
    for (te::ComputeOp op : sweep.ops) {
      if (any_of(op.getReads(),
                 [](te::ReadOp read) { return isa<TensorType>(read.getSourceType()); })) {
        kernel.fail(op) << "reduces over a tensor of its own recurrent stage";
        return;
      }
      Reduction &reduction = sums.emplace_back(kernel, code, op, std::nullopt);
      reduction.printStep(body, reduction.state);
    }
    append(code, body, sweep);
    for (Reduction &reduction : sums) {
      SmallVector<Expr> arguments{reduction.combine};
      arguments.append(reduction.state);
      code.statement(call("unit.reduce", arguments));
      for (auto [index, state] : llvm::enumerate(reduction.state))
        results.emplace_back(reduction.op.getResult(index), reduction.getResult(index, state));
    }
  }

  void printMaps(Code &code) {
    BodyPrinter body = makeBody(maps);
    recallHeld(body, maps);
    for (const auto &[tensor, expr] : results)
      body.bind(tensor, expr);
    for (plan::StoreOp store : stage.getStores())
      body.printStore(store, Expr{"unit.stores()"});
    append(code, body, maps);
  }

  KernelScope &kernel;
  plan::StageOp stage;
  plan::CellAttr schedule;
  HeldWeights held;
  llvm::MapVector<int64_t, SmallVector<te::ComputeOp>> reductions;
  Sweep maps;
  SmallVector<std::pair<Value, Expr>> results;
};

} // namespace

Code printCell(KernelScope &kernel, plan::StageOp stage, plan::CellAttr schedule) {
  return CellPrinter(kernel, stage, schedule).print();
}

} // namespace weft::cuda

// Prints the bodies that device/rows.cuh and device/points.cuh take.
//
// Both are a series of *sweeps*: runs of ops that are evaluated together, point by point. A sweep
// ends where the domain changes, or where an op needs the result of a reduction in it. Softmax is
// three sweeps along its row; a mean and a mean of squares are one.

#include "lib/Codegen/CUDA/Reduction.h"
#include "lib/Codegen/CUDA/Stages.h"
#include "weft/Planning/ContractionModel.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace weft::cuda {
namespace {

/// A serial reduction this short, such as a pooling window, is unrolled whole.
constexpr int64_t kMaxUnrolledExtent = 16;

struct Sweep {
  /// Of its ops' domain: 1 or 2.
  size_t rank;
  SmallVector<te::ComputeOp> maps, reductions;
  SmallVector<plan::StoreOp> stores;

  bool contains(Operation *op) const {
    auto holdsIt = [&](Operation *member) { return member->isAncestor(op); };
    return any_of(maps, holdsIt) || any_of(reductions, holdsIt) || any_of(stores, holdsIt);
  }

  /// The results of its maps that later sweeps read.
  SmallVector<Value> getOutliving() const {
    SmallVector<Value> results;
    for (te::ComputeOp map : maps)
      for (Value result : map.getResults())
        if (!all_of(result.getUsers(), [&](Operation *user) { return contains(user); }))
          results.push_back(result);
    return results;
  }
};

SmallVector<Sweep, 0> getSweeps(plan::StageOp stage) {
  SmallVector<Sweep, 0> sweeps;
  for (te::ComputeOp op : stage.getComputes()) {
    size_t rank = op.getDomain().size();
    auto isUnfinished = [&](te::ReadOp read) {
      return is_contained(sweeps.back().reductions,
                          read.getSource().getDefiningOp<te::ComputeOp>());
    };
    if (sweeps.empty() || sweeps.back().rank != rank || any_of(op.getReads(), isUnfinished))
      sweeps.push_back({rank});
    (op.isReduction() ? sweeps.back().reductions : sweeps.back().maps).push_back(op);
  }

  // A map is stored where it is computed, and a reduction at the end.
  Sweep last{1};
  for (plan::StoreOp store : stage.getStores()) {
    auto producer = store.getValue().getDefiningOp<te::ComputeOp>();
    auto *sweep = find_if(sweeps, [&](Sweep &s) { return is_contained(s.maps, producer); });
    (sweep == sweeps.end() ? last : *sweep).stores.push_back(store);
  }
  if (!last.stores.empty())
    sweeps.push_back(last);
  return sweeps;
}

/// The tensors of earlier sweeps, as expressions that are right in any later one.
using Earlier = llvm::MapVector<Value, Expr>;

void bindAll(BodyPrinter &body, const Earlier &earlier) {
  for (const auto &[tensor, expr] : earlier)
    body.bind(tensor, expr);
}

} // namespace

Code printRows(KernelScope &kernel, plan::StageOp stage, plan::RowsAttr schedule) {
  SmallVector<int64_t> domain = stage.getDomain();
  int64_t width = schedule.getVector(), reduced = 0;
  int64_t pieces = llvm::divideCeilSigned(domain[1], schedule.getThreadsPerRow() * width);
  const Expr axes[] = {{"row.index"}, {"n", Place::Inner}};
  bool holds = false;

  Code code;
  Earlier earlier;
  for (const Sweep &sweep : getSweeps(stage)) {
    bool alongRow = sweep.rank == 2;
    BodyPrinter body(kernel, axes, 1, alongRow ? width : 1);
    bindAll(body, earlier);

    SmallVector<Reduction, 0> reductions;
    for (te::ComputeOp op : sweep.reductions) {
      Reduction &reduction = reductions.emplace_back(kernel, code, op, std::nullopt);
      reduction.printStep(body, reduction.state);
    }
    for (Value tensor : sweep.getOutliving()) {
      earlier[tensor] = body.print(tensor);
      if (!alongRow)
        continue;
      holds = true;
      Expr held = kernel.names.make("held");
      code.declare(getVecName(getVecName(getElementName(tensor), width), pieces), held);
      earlier[tensor] = subscript(subscript(held, {"piece"}), body.nest.getLane());
      body.nest.lanes.assign(earlier[tensor], body.print(tensor));
    }
    for (plan::StoreOp store : sweep.stores)
      body.printStore(store, Expr{alongRow ? "row.storesColumns" : "row.storesRow"});

    code.append(body.nest.outer);
    if (alongRow)
      code.lambda("row.sweep(", "u32 piece, u32 n", body.nest.getInside(), ");", "&");
    else
      code.append(body.nest.getInside());
    for (Reduction &reduction : reductions) {
      SmallVector<Expr> arguments{reduction.combine};
      arguments.append(reduction.state);
      code.statement(call("row.reduce", arguments));
      reduced += reduction.state.size();
      for (auto [index, state] : llvm::enumerate(reduction.state))
        earlier[reduction.op.getResult(index)] = reduction.getResult(index, state);
    }
  }
  if (holds && pieces * width > kMaxRowElementsPerThread)
    kernel.fail(stage) << "would hold " << pieces * width << " columns in each thread, and "
                       << kMaxRowElementsPerThread << " is the most";

  Code result;
  printShape(result, stage, "RowsShape",
             {{"rows", domain[0]},
              {"columns", domain[1]},
              {"threadsPerRow", schedule.getThreadsPerRow()},
              {"rowsPerBlock", schedule.getRowsPerBlock()},
              {"vector", width},
              {"reduced", reduced},
              {"holds", holds}});
  result.lambda("auto stage = rows<kShape>(", "auto row", code, ");");
  return result;
}

Code printPoints(KernelScope &kernel, plan::StageOp stage, plan::PointsAttr schedule) {
  SmallVector<int64_t> domain = stage.getDomain();
  int64_t width = schedule.getVector();
  const Expr axes[] = {{"p"}, {"k", Place::Inner}};
  if (int64_t perSlab = domain[0] / stage.getSlabs(); perSlab % width != 0)
    kernel.fail(stage) << "has slabs of " << perSlab << " points, which its vector does not divide";

  Code code;
  Earlier earlier;
  for (const Sweep &sweep : getSweeps(stage)) {
    BodyPrinter body(kernel, axes, 0, width);
    bindAll(body, earlier);
    Expr lane = body.nest.getLane();

    for (te::ComputeOp op : sweep.reductions) {
      Reduction reduction(kernel, code, op, width);
      SmallVector<Expr> states;
      for (auto [index, state] : llvm::enumerate(reduction.state)) {
        states.push_back(subscript(state, lane));
        earlier[op.getResult(index)] = reduction.getResult(index, states.back());
      }
      reduction.printStep(body, states);
    }
    for (Value tensor : sweep.getOutliving())
      earlier[tensor] =
          subscript(body.nest.collect(getElementName(tensor), body.print(tensor)), lane);
    for (plan::StoreOp store : sweep.stores)
      body.printStore(store);

    // An empty reduction has no point at which even its outer statements could be evaluated.
    if (sweep.rank == 2 && domain[1] == 0)
      continue;
    code.append(body.nest.outer);
    if (sweep.rank == 2)
      code.loop(getIndexType(domain[1]), axes[1], domain[1],
                domain[1] <= kMaxUnrolledExtent ? domain[1] : 4, body.nest.getInside());
    else
      code.append(body.nest.getInside());
  }

  Code result;
  printShape(result, stage, "PointsShape",
             {{"points", domain[0]}, {"threads", schedule.getThreads()}, {"vector", width}});
  result.lambda("auto stage = points<kShape>(", getIndexType(domain[0]) + " p", code, ");");
  return result;
}

} // namespace weft::cuda

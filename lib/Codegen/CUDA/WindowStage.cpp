// Prints the walk and the epilogue that device/window.cuh takes.
//
// The walk is a loop over the rows of the window. One row is unrolled, for every position of a run,
// and reads whose indices then simplify alike become one. With 3 taps and a run of 4:
//
//   x[4q], x[4q + 1], x[4q + 2],  x[4q + 1], x[4q + 2], x[4q + 3],  ...     12 reads
//   x[4q], x[4q + 1], ..., x[4q + 5]                                         6 reads

#include "lib/Codegen/CUDA/Reduction.h"
#include "lib/Codegen/CUDA/Stages.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OwningOpRef.h"
#include "weft/Analysis/Window.h"
#include "weft/Planning/WindowModel.h"
#include "weft/Transforms/Bodies.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace weft::cuda {
namespace {

using enum Window::Axis;

constexpr int64_t kChunkBytes = 16;

/// A map over [lines, starts, channels, rows] that yields what `head` does, for each tap of a row
/// and, within that, each position of a run.
OwningOpRef<te::ComputeOp> unrollRow(te::ComputeOp head, int64_t run, int64_t rowTaps) {
  SmallVector<int64_t> shape = head.getDomain();
  int64_t unit = shape[Positions] % run == 0 ? run : 1;
  shape[Positions] = (shape[Positions] - run) / unit + 1;
  shape[Taps] /= rowTaps;
  SmallVector<Type> types;
  for (size_t i : llvm::seq<size_t>(rowTaps * run * head.getNumResults()))
    types.push_back(
        RankedTensorType::get(shape, head.getYielded()[i % head.getNumResults()].getType()));

  OpBuilder builder(head);
  auto row = te::ComputeOp::create(builder, head.getLoc(), types, ArrayRef<int64_t>(), ArrayAttr());
  builder.createBlock(&row.getElement());
  IndexVector axes = getAxes(head.getContext(), shape.size()), point = axes;
  SmallVector<Value> yielded;
  for (int64_t tap : llvm::seq(rowTaps)) {
    for (int64_t position : llvm::seq(run)) {
      point[Positions] = axes[Positions] * unit + position;
      point[Taps] = axes[Taps] * rowTaps + tap;
      yielded.append(cloneBodyAt(builder, head, point));
    }
  }
  te::YieldOp::create(builder, head.getLoc(), yielded);
  simplifyBody(row);
  return row;
}

/// Makes one load of each aligned run of scalars that `row` reads: a group's input channels, or
/// the neighbouring inputs of a row-major image.
void printNeighbours(BodyPrinter &body, te::ComputeOp row) {
  using Key = std::tuple<Value, AffineExpr, Attribute, Value>;
  auto getKey = [](te::ReadOp read, AffineExpr offset) {
    return Key(read.getSource(), offset, read.getGuardMapAttr(), read.getOtherwise());
  };
  llvm::MapVector<Key, te::ReadOp> scalars;
  for (te::ReadOp read : row.getReads())
    if (Access access(read); read.getSymbols().empty() &&
                             access.getLanes(Channels, body.nest.getWidth()) == Lanes::Uniform)
      scalars[getKey(read, access.offset)] = read;

  IndexSimplifier simplifier(row.getDomain());
  DenseSet<Operation *> done;
  for (int64_t width = kChunkBytes; width > 1; width /= 2) {
    for (auto [key, first] : scalars) {
      AffineExpr offset = std::get<AffineExpr>(key);
      if (width * plan::getElementBytes(first.getType()) > kChunkBytes || done.contains(first) ||
          !simplifier.isMultipleOf(offset, width))
        continue;
      auto reads = llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
        return scalars.lookup(getKey(first, simplifier.simplify(offset + i)));
      });
      if (llvm::is_contained(reads, te::ReadOp()))
        continue;
      BodyPrinter::Source source = body.printSource(first);
      Expr vector =
          body.nest.define("auto", call("load<" + Twine(width) + ">", source.getArguments()));
      for (auto [i, read] : llvm::enumerate(reads)) {
        Expr element = subscript(vector, literal(static_cast<int64_t>(i)));
        // Where its guard fails, `load` gives zeros.
        if (source.guard && !matchPattern(read.getOtherwise(), m_PosZeroFloat()))
          element = body.nest.define(
              getTypeName(read.getType()),
              choose(read.getType(), *source.guard, element, body.print(read.getOtherwise())));
        body.bind(read, element);
        done.insert(read);
      }
    }
  }
}

void printWalk(KernelScope &kernel, Code &walk, Reduction &reduction, plan::WindowAttr schedule) {
  int64_t run = schedule.getRun(), vector = schedule.getVector();
  int64_t taps = reduction.op.getDomain()[Taps], rowTaps = countRowTaps(reduction.op);
  OwningOpRef<te::ComputeOp> row = unrollRow(reduction.op, run, rowTaps);

  const Expr axes[] = {{"line"}, {"start"}, {"c"}, {"row", Place::Inner}};
  BodyPrinter body(kernel, axes, Channels, vector);
  printNeighbours(body, *row);
  size_t count = reduction.state.size();
  for (int64_t fold : llvm::seq(rowTaps * run)) {
    Expr index = literal(fold % run * vector);
    if (vector > 1)
      index = binary(index, "+", body.nest.getLane());
    auto states = llvm::map_to_vector(reduction.state,
                                      [&](const Expr &state) { return subscript(state, index); });
    reduction.printStep(body, states, row->getYielded().slice(fold * count, count));
  }

  int64_t rows = taps / rowTaps;
  walk.append(body.nest.outer);
  walk.loop("u32", axes[Taps], rows, unrollsRows(taps, run, vector) ? rows : 1,
            body.nest.getInside());
  walk.statement(call("finish", reduction.state));
}

void printEpilogue(KernelScope &kernel, Code &code, plan::StageOp stage, Reduction &reduction,
                   Window::Axis laneAxis, int64_t width) {
  const Expr axes[] = {{"line"}, {"p"}, {"c"}};
  BodyPrinter body(kernel, axes, laneAxis, width);
  SmallVector<std::string> parameters;
  for (auto [index, state] : llvm::enumerate(reduction.state)) {
    parameters.push_back("auto " + state.text);
    body.bind(reduction.op.getResult(index),
              reduction.getResult(index, subscript(state, body.nest.getLane())));
  }
  for (plan::StoreOp store : stage.getStores())
    body.printStore(store);
  Code atPoint = body.nest.outer;
  atPoint.lambda("return ", llvm::join(parameters, ", "), body.nest.getInside(), ";");
  code.lambda("auto epilogue = ", "u32 line, u32 p, u32 c", atPoint, ";");
}

} // namespace

Code printWindow(KernelScope &kernel, plan::StageOp stage, plan::WindowAttr schedule) {
  te::ComputeOp head = *stage.getComputes().begin();
  SmallVector<int64_t> domain = head.getDomain();
  int64_t run = schedule.getRun(), vector = schedule.getVector();
  if (run < 1 || run > domain[Positions] ||
      !llvm::isInt<32>(ShapedType::getNumElements(head.getShape()))) {
    kernel.fail(stage) << "needs a run of 1 to " << domain[Positions]
                       << " positions, and fewer than 2^31 windows";
    return {};
  }

  Code code, walk;
  Reduction reduction(kernel, walk, head, run * vector);
  printWalk(kernel, walk, reduction, schedule);
  code.lambda("auto walk = ", "u32 line, u32 start, u32 c, auto finish", walk, ";");
  bool alongPositions = storesAlongPositions(stage, run);
  printEpilogue(kernel, code, stage, reduction, alongPositions ? Positions : Channels,
                alongPositions ? run : vector);

  printShape(code, stage, "WindowShape",
             {{"lines", domain[Lines]},
              {"positions", domain[Positions]},
              {"channels", domain[Channels]},
              {"threads", schedule.getThreads()},
              {"run", run},
              {"vector", vector},
              {"storesAlongPositions", alongPositions}});
  code.define("auto", {"stage"}, call("window<kShape>", {{"walk"}, {"epilogue"}}));
  return code;
}

} // namespace weft::cuda

// Operators that pick elements by position: slices, padding and gathers.

#include "Families.h"
#include "Operators.h"

#include <numeric>

namespace weft::importer {

//===- Slices -------------------------------------------------------------------------------===//

static Tensors importSlice(Node &node) {
  Tensor x = node.input(0);
  Shape starts = *node.movedInts("starts", 1, 10), ends = *node.movedInts("ends", 2, 10);
  Shape axes = node.movedInts("axes", 3, 10).value_or(getAxesFrom(0, std::ssize(starts)));
  Shape steps = node.constantInts(4).value_or(Shape(starts.size(), 1));
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}))
    refuse("its starts, ends, axes and steps differ in length");

  Shape shape(x.shape()), firsts(x.rank(), 0), strides(x.rank(), 1);
  for (auto [axis, start, end, step] :
       llvm::zip_equal(normalizeAxes(axes, x.rank()), starts, ends, steps)) {
    int64_t size = shape[axis];
    if (step == 0)
      refuse("a step is 0");
    if (size == 0)
      continue;
    auto place = [&](int64_t index, int64_t least, int64_t most) {
      return std::clamp(index < 0 ? index + size : index, least, most);
    };
    // Any step longer than the axis takes one element, and INT64_MIN could not be negated.
    strides[axis] = std::clamp(step, -size, size);
    firsts[axis] = place(start, 0, step > 0 ? size : size - 1);
    int64_t stop = step > 0 ? place(end, 0, size) : place(end, -1, size - 1);
    shape[axis] = std::max<int64_t>(llvm::divideCeilSigned(stop - firsts[axis], strides[axis]), 0);
  }
  return {node.b.create<graph::SliceOp>(x.type, shape, x.value, firsts, strides)};
}

static Tensors importSplit(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.axis(x.rank(), 0), size = x.shape()[axis], count = node.outputCount();
  if (node.integer("num_outputs", count) != count)
    refuse("num_outputs does not match its ", count, " outputs");
  std::optional<Shape> sizes = node.movedInts("split", 1, 13);
  if (!sizes) {
    // From opset 18 on, the last part may be smaller.
    int64_t each = llvm::divideCeilSigned(size, count);
    sizes.emplace(count, each);
    if (node.opset() >= 18)
      sizes->back() = size - each * (count - 1);
  }
  bool inRange = llvm::all_of(*sizes, [&](int64_t part) { return part >= 0 && part <= size; });
  if (std::ssize(*sizes) != count || !inRange ||
      std::accumulate(sizes->begin(), sizes->end(), int64_t{0}) != size)
    refuse("cannot split an axis of size ", size, " into ", count, " parts of ",
           formatList(*sizes));
  Tensors parts;
  int64_t start = 0;
  for (int64_t part : *sizes)
    parts.push_back(node.b.slice(x, axis, std::exchange(start, start + part), part));
  return parts;
}

static Tensors importTrilu(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  if (x.rank() < 2)
    refuse("its input must hold matrices, but has the shape ", formatList(x.shape()));
  int64_t rows = x.shape()[x.rank() - 2];
  Tensor row = b.reshape(b.iota(rows), {rows, 1});
  Tensor diagonal = b.binary(BinaryKind::Sub, b.iota(x.shape().back()), row);
  Tensor k = node.input(1) ? node.scalarInput(1) : b.scalar(OnnxType::Int64, 0);
  Tensor kept = b.compare(node.flag("upper", true) ? Predicate::Ge : Predicate::Le, diagonal, k);
  return {b.select(kept, x, b.scalar(x.type, 0))};
}

//===- Padding ------------------------------------------------------------------------------===//

namespace {

/// In the order of `importPad`'s choices.
enum class PadMode { Constant, Edge, Reflect, Wrap };

/// Elements of an axis, evenly spaced.
struct Run {
  int64_t start, count, step;
};

} // namespace

/// The elements that a padded axis has from `position` on, as far as they are evenly spaced.
/// Position 0 is the first element of the unpadded axis.
static Run getRun(PadMode mode, int64_t position, int64_t size) {
  if (mode == PadMode::Edge || size == 1) {
    if (position < 0)
      return {0, -position, 0};
    return position < size ? Run{position, size - position, 1} : Run{size - 1, INT64_MAX, 0};
  }
  // Reflecting a b c gives a b c b, over and over.
  int64_t period = mode == PadMode::Wrap ? size : 2 * (size - 1);
  int64_t phase = llvm::mod(position, period);
  return phase < size ? Run{phase, size - phase, 1} : Run{period - phase, period - phase, -1};
}

/// Pads one axis with its own elements, as a concatenation of slices.
static Tensor padByCopying(Builder &b, Tensor x, PadMode mode, int64_t axis, int64_t low,
                           int64_t high) {
  constexpr size_t kMostRuns = 64;
  int64_t size = x.shape()[axis];
  if (low == 0 && high == 0)
    return x;
  if (size == 0)
    refuse("axis ", axis, " is empty, so there is nothing to pad it with");
  Tensors runs;
  for (int64_t position = -low; position < size + high;) {
    if (runs.size() == kMostRuns)
      refuse("the padding of axis ", axis, " is too many times its size");
    Run run = getRun(mode, position, size);
    int64_t count = std::min(run.count, size + high - position);
    runs.push_back(b.slice(x, axis, run.start, count, run.step));
    position += count;
  }
  return b.concat(runs, axis);
}

static Tensors importPad(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  auto mode = static_cast<PadMode>(node.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  Shape pads = *node.movedInts("pads", 1, 11);
  Shape axes = normalizeAxes(node.constantInts(3).value_or(getAxesFrom(0, x.rank())), x.rank());
  if (pads.size() != 2 * axes.size() || !llvm::all_of(pads, llvm::isInt<32>))
    refuse("the pads ", formatList(pads), " do not suit the shape ", formatList(x.shape()));

  Shape low(x.rank(), 0), high(x.rank(), 0);
  for (auto [index, axis] : llvm::enumerate(axes)) {
    int64_t before = pads[index], after = pads[index + axes.size()];
    low[axis] = std::max<int64_t>(before, 0);
    high[axis] = std::max<int64_t>(after, 0);
    // A negative amount crops.
    int64_t kept = x.shape()[axis] + (before - low[axis]) + (after - high[axis]);
    if (kept < 0)
      refuse("the pads ", formatList(pads), " crop more than axis ", axis, " has");
    x = b.slice(x, axis, low[axis] - before, kept);
  }

  float value = node.real("value", 0);
  if (mode != PadMode::Constant) {
    for (int64_t axis : axes)
      x = padByCopying(b, x, mode, axis, low[axis], high[axis]);
    return {x};
  }
  return {b.pad(x, node.input(2) ? node.scalarInput(2) : b.scalar(x.type, value), low, high)};
}

//===- Gathers ------------------------------------------------------------------------------===//

/// `indices` as a run, if they are evenly spaced and inside an axis of this size.
static std::optional<Run> asRun(Shape indices, int64_t size) {
  for (int64_t &index : indices) {
    if (index < -size || index >= size)
      return std::nullopt;
    index = llvm::mod(index, size);
  }
  int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  for (auto [index, next] : llvm::zip(indices, llvm::drop_begin(indices)))
    if (next - index != step)
      return std::nullopt;
  return Run{indices.front(), std::ssize(indices), step};
}

Tensor take(Builder &b, Tensor x, int64_t axis, ShapeRef indices) {
  int64_t size = x.shape()[axis], count = std::ssize(indices);
  if (std::optional<Run> run = count == 0 ? Run{0, 0, 1} : asRun(Shape(indices), size))
    return b.slice(x, axis, run->start, run->count, run->step);
  int64_t repeats = count / size;
  if (count % size != 0 ||
      llvm::any_of(llvm::seq(count), [&](int64_t at) { return indices[at] != at / repeats; }))
    return b.gather(x, b.constant(count, indices), axis);
  ShapeRef before = x.shape().take_front(axis), after = x.shape().drop_front(axis + 1);
  Tensor copies = b.expand(restoreAxes(b, x, axis + 1), join({before, size, repeats, after}));
  return b.reshape(copies, join({before, count, after}));
}

static Tensors importGather(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0), indices = node.input(1);
  int64_t axis = node.axis(x.rank(), 0), size = x.shape()[axis];
  if (indices.count() > 0 && b.isCheapConstant(indices)) {
    // `x[2]` and `x[[1, 3, 5]]` are slices, which fuse better than reads at indices from data.
    Shape values = b.evaluateInts(indices);
    if (std::optional<Run> run = asRun(values, size))
      return {b.reshape(
          b.slice(x, axis, run->start, run->count, run->step),
          join({x.shape().take_front(axis), indices.shape(), x.shape().drop_front(axis + 1)}))};
    if (values.size() == 1)
      refuse("index ", values.front(), " is outside axis ", axis, " of ", formatList(x.shape()));
  }
  return {b.gather(x, indices, axis)};
}

static Tensors importGatherElements(Node &node) {
  Tensor x = node.input(0);
  return {node.b.gatherElements(x, node.input(1), node.axis(x.rank(), 0))};
}

/// The row-major positions in `shape` that constant coordinates name, if they are a run.
static std::optional<Run> asRun(Builder &b, Tensor coordinates, ShapeRef shape) {
  if (coordinates.count() == 0 || !b.isCheapConstant(coordinates))
    return std::nullopt;
  Shape positions(coordinates.count() / std::ssize(shape), 0);
  for (auto [at, index] : llvm::enumerate(b.evaluateInts(coordinates))) {
    int64_t size = shape[at % shape.size()], &position = positions[at / shape.size()];
    if (index < -size || index >= size)
      return std::nullopt;
    position = position * size + llvm::mod(index, size);
  }
  return asRun(positions, countElements(shape));
}

static Tensors importGatherND(Node &node) {
  Tensor x = node.input(0), indices = node.input(1);
  int64_t batch = node.integer("batch_dims", 0);
  if (batch < 0 || batch >= indices.rank() || batch + indices.shape().back() > x.rank())
    refuse("indices of shape ", formatList(indices.shape()), " with batch_dims ", batch,
           " do not fit ", formatList(x.shape()));
  Shape shape(indices.shape().drop_back());
  llvm::append_range(shape, x.shape().drop_front(batch + indices.shape().back()));
  Builder &b = node.b;
  ShapeRef indexed = x.shape().take_front(indices.shape().back());
  if (std::optional<Run> run = batch == 0 ? asRun(b, indices, indexed) : std::nullopt) {
    int64_t count = countElements(indexed);
    Tensor rows = b.reshape(x, {count, x.count() / count});
    return {b.reshape(b.slice(rows, 0, run->start, run->count, run->step), shape)};
  }
  return {b.create<graph::GatherNDOp>(x.type, shape, x.value, indices.value, batch)};
}

static Tensors importReverseSequence(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  int64_t time = node.integer("time_axis", 0), batch = node.integer("batch_axis", 1);
  if (x.rank() < 2 || std::min(time, batch) != 0 || std::max(time, batch) != 1)
    refuse("time_axis and batch_axis must be the first two axes of ", formatList(x.shape()));
  int64_t steps = x.shape()[time];
  Tensor lengths =
      b.lay(b.bound(node.inputOfShape(1, x.shape()[batch]), steps + 1), batch, x.rank());
  Tensor step = b.iota(steps, time, x.rank());
  Tensor source = where(step < lengths, lengths - 1 - step, step);
  return {b.gatherElements(x, b.expand(source, x.shape()), time)};
}

//===- Shapes that follow from a constant's values ------------------------------------------===//

/// The row-major positions of the elements that are not zero.
static Shape findNonZero(Builder &b, Tensor x) {
  if (!b.isConstant(x))
    b.refuseVariable(x, "the shape of its result");
  HostTensor flags = b.evaluate(b.cast(x, OnnxType::Bool));
  Shape positions;
  for (auto [position, flag] : llvm::enumerate(flags.getBytes()))
    if (flag)
      positions.push_back(static_cast<int64_t>(position));
  return positions;
}

static Tensors importNonZero(Node &node) {
  Builder &b = node.b;
  Tensor x = node.input(0);
  Shape positions = findNonZero(b, x), strides;
  for (int64_t axis : llvm::seq(x.rank()))
    strides.push_back(std::max<int64_t>(countElements(x.shape().drop_front(axis + 1)), 1));
  return {b.constant(std::ssize(positions), positions) / b.constant({x.rank(), 1}, strides) %
          b.constant({x.rank(), 1}, x.shape())};
}

static Tensors importCompress(Node &node) {
  Tensor x = node.input(0);
  if (!node.attribute<int64_t>("axis"))
    x = node.b.reshape(x, x.count());
  int64_t axis = node.axis(x.rank(), 0);
  Shape kept = findNonZero(node.b, node.inputOfRank(1, 1));
  if (!kept.empty() && kept.back() >= x.shape()[axis])
    refuse("index ", kept.back(), " is outside axis ", axis, " of ", formatList(x.shape()));
  return {take(node.b, x, axis, kept)};
}

llvm::ArrayRef<Operator> getIndexingOperators() {
  static constexpr Operator kRows[] = {
      {"CenterCropPad", 18, nullptr, kInputs<1>},
      {"Compress", 9, importCompress, kInputs<1>},
      {"Gather", 1, importGather},
      {"GatherElements", 11, importGatherElements},
      {"GatherND", 11, importGatherND},
      {"NonZero", 9, importNonZero, kInputs<0>},
      {.op = "Pad",
       .since = 2,
       .import = importPad,
       .constantInputs = kInputs<1, 3>,
       .limits = "Outside constant mode, the padding may be at most about 60 times the axis."},
      {"ReverseSequence", 10, importReverseSequence},
      {"Slice", 1, importSlice, kInputs<1, 2, 3, 4>},
      {"Split", 2, importSplit, kInputs<1>},
      {"Trilu", 14, importTrilu},
  };
  return kRows;
}

} // namespace weft::importer

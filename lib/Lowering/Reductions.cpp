// Contractions, poolings, reductions, and the normalisations that are built of them.

#include "Lowerings.h"

#include "dialects/TE/Combiners.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace weft::lowering {

using graph::Predicate;
using graph::ReduceKind;
using te::Combiner;

static double countOf(ShapeRef extents) {
  return static_cast<double>(ShapedType::getNumElements(extents));
}

//===- Contractions -------------------------------------------------------------------------===//

Value lower(Emitter &emit, graph::MatMulOp op) {
  int64_t rank = getRank(op), depth = getShape(op.getLhs()).back();
  return emit.round(emit.reduce(getShape(op), depth, Combiner::Add, [&](Body &b) {
    auto factor = [&](Value matrix, AffineExpr row, AffineExpr column) {
      IndexVector indices = b.axes(getRank(matrix) - 2, rank - getRank(matrix));
      for (auto [index, size, joint] :
           llvm::zip(indices, getShape(matrix), getShape(op).take_back(getRank(matrix))))
        if (size != joint)
          index = b.index(0);
      indices.append({row, column});
      return b.widen(b.read(matrix, indices));
    };
    AffineExpr m = b.axis(rank - 2), n = b.axis(rank - 1), k = b.axis(rank);
    Value lhs = factor(op.getLhs(), m, k);
    return b.mul(lhs, factor(op.getRhs(), k, n));
  }));
}

namespace {

/// Where a tap of a window falls in the input, and the guard that keeps it out of the padding.
struct Tap {
  /// The result's last axes count the windows, and the axes from `firstTap` on count their taps.
  Tap(Body &b, const graph::Window &window, ShapeRef inputSizes, ShapeRef counts,
      unsigned firstTap) {
    unsigned first = b.axes().size() - counts.size();
    for (auto [axis, size, count] : llvm::enumerate(inputSizes, counts)) {
      int64_t stride = window.strides[axis], low = window.low[axis];
      AffineExpr position =
          b.axis(first + axis) * stride + b.axis(firstTap + axis) * window.dilations[axis] - low;
      positions.push_back(position);
      if (low > 0)
        guard.push_back(position);
      if ((count - 1) * stride + window.getSpan(axis) - low > size)
        guard.push_back(size - 1 - position);
    }
  }

  Value read(Body &b, Value input, AffineExpr channel, TypedAttr padding) const {
    IndexVector indices = {b.axis(0), channel};
    indices.append(positions);
    if (guard.empty())
      return b.read(input, indices);
    return b.readIf(input, indices, guard, b.constant(padding));
  }

  IndexVector positions, guard;
};

} // namespace

Value lower(Emitter &emit, graph::ConvOp op) {
  Value input = op.getInput();
  ShapeRef weights = getShape(op.getWeights()), counts = getShape(op).drop_front(2);
  bool isGrouped = op.getGroups() > 1;
  int64_t outputsPerGroup = weights[0] / op.getGroups();

  // With the output channel split in two, the group is a batch axis and the rest is N.
  Shape shape(getShape(op));
  if (isGrouped) {
    shape[1] = outputsPerGroup;
    shape.insert(shape.begin() + 1, op.getGroups());
  }
  Value sums = emit.reduce(shape, weights.drop_front(), Combiner::Add, [&](Body &b) {
    AffineExpr channel = b.axis(shape.size());
    Tap tap(b, op.getWindow(), getShape(input).drop_front(2), counts, shape.size() + 1);
    Value x = tap.read(b, input, isGrouped ? b.axis(1) * weights[1] + channel : channel,
                       emit.builder.getZeroAttr(getElementType(input)));
    x = b.widen(x);
    IndexVector at = {isGrouped ? b.axis(1) * outputsPerGroup + b.axis(2) : b.axis(1)};
    at.append(b.axes(weights.size() - 1, shape.size()));
    return b.mul(x, b.widen(b.read(op.getWeights(), at)));
  });
  if (isGrouped)
    sums = emit.map(getShape(op), [&, grouped = sums](Body &b) {
      IndexVector at = {b.axis(0), b.axis(1).floorDiv(outputsPerGroup),
                        b.axis(1) % outputsPerGroup};
      at.append(b.axes(counts.size(), 2));
      return b.read(grouped, at);
    });
  if (!op.getBias())
    return emit.round(sums);
  return emit.result([&](Body &b) {
    Value sum = b.read(sums, b.axes());
    return b.add(sum, b.widen(b.read(op.getBias(), b.axis(1))));
  });
}

//===- Plain reductions ---------------------------------------------------------------------===//

/// The op's result: the greatest or least of the elements.
static Value reduceToExtreme(Emitter &emit, ShapeRef extents, Combiner combiner, Formula element) {
  ShapeRef shape = emit.type.getShape();
  if (!emit.isUnsigned)
    return emit.round(emit.reduce(shape, extents, combiner, element));
  Value flipped =
      emit.reduce(shape, extents, combiner, [&](Body &b) { return b.flipTopBit(element(b)); });
  return emit.result([&](Body &b) { return b.flipTopBit(b.read(flipped, b.axes())); });
}

/// How many taps of each window count towards its mean: a constant, or else a tensor.
static OpFoldResult countTaps(Emitter &emit, graph::PoolOp op) {
  graph::Window window = op.getWindow();
  Shape counted(getShape(op.getInput()).drop_front(2));
  if (op.getKind() == graph::PoolKind::PaddedMean)
    for (auto [size, low, high] : llvm::zip_equal(counted, window.low, window.high))
      size += std::exchange(low, 0) + high;

  Type type = getArithmeticType(emit.type.getElementType());
  ShapeRef counts = getShape(op).drop_front(2);
  Body outside(emit.builder, emit.loc, counts.size(), /*isUnsigned=*/false);
  IndexVector guard = Tap(outside, window, counted, counts, counts.size()).guard;
  if (guard.empty())
    return FloatAttr::get(type, countOf(window.sizes));
  Value one = emit.map({}, [&](Body &b) { return b.constant(type, 1); });
  return emit.reduce(counts, window.sizes, Combiner::Add,
                     [&](Body &b) { return b.readIf(one, {}, guard, b.constant(type, 0)); });
}

Value lower(Emitter &emit, graph::PoolOp op) {
  Value input = op.getInput();
  Type type = getElementType(input);
  auto readTap = [&](Body &b, TypedAttr padding) {
    Tap tap(b, op.getWindow(), getShape(input).drop_front(2), getShape(op).drop_front(2),
            getRank(op));
    return b.widen(tap.read(b, input, b.axis(1), padding));
  };
  TypedAttr zero = emit.builder.getZeroAttr(type);
  if (op.getKind() == graph::PoolKind::Max) {
    TypedAttr least = emit.isUnsigned ? zero : te::getIdentity(Combiner::Max, type);
    return reduceToExtreme(emit, op.getSizes(), Combiner::Max,
                           [&](Body &b) { return readTap(b, least); });
  }
  Value sums = emit.reduce(getShape(op), op.getSizes(), Combiner::Add,
                           [&](Body &b) { return readTap(b, zero); });
  OpFoldResult taps = countTaps(emit, op);
  return emit.result([&](Body &b) {
    Value sum = b.read(sums, b.axes());
    return b.div(sum, isa<Value>(taps) ? b.load(cast<Value>(taps))
                                       : b.constant(cast<TypedAttr>(cast<Attribute>(taps))));
  });
}

namespace {

/// A tensor seen as rows: a row is all that lies along `axes`.
struct Rows {
  Rows(Value tensor, ShapeRef axes)
      : axes(axes), shape(graph::dropAxes(getShape(tensor), axes)),
        extents(graph::takeAxes(getShape(tensor), axes)) {}

  /// Within a reduction of the rows: the element of a tensor of the whole shape.
  Value readElement(Body &b, Value tensor) const {
    IndexVector indices = b.axes();
    for (auto [position, axis] : llvm::enumerate(axes))
      indices.insert(indices.begin() + axis, b.axis(shape.size() + position));
    return b.widen(b.read(tensor, indices));
  }

  /// Within a map over the whole shape: what `perRow` holds for this element's row.
  Value readRow(Body &b, Value perRow) const {
    IndexVector indices = b.axes();
    for (int64_t axis : llvm::reverse(axes))
      indices.erase(indices.begin() + axis);
    return b.read(perRow, indices);
  }

  Value reduce(Emitter &emit, Combiner combiner, Value tensor) const {
    return emit.reduce(shape, extents, combiner, [&](Body &b) { return readElement(b, tensor); });
  }

  /// Within a map over the rows: a row's sum, divided by its length.
  Value readMean(Body &b, Value sums) const {
    Value sum = b.read(sums, b.axes());
    return b.div(sum, b.like(sum, countOf(extents)));
  }

  Shape axes, shape, extents;
};

} // namespace

Value lower(Emitter &emit, graph::ReduceOp op) {
  Value input = op.getInput();
  Rows rows(input, op.getAxes());
  auto element = [&](Body &b) { return rows.readElement(b, input); };
  switch (op.getKind()) {
  case ReduceKind::Sum:
    return emit.round(rows.reduce(emit, Combiner::Add, input));
  case ReduceKind::Prod:
    return emit.round(rows.reduce(emit, Combiner::Mul, input));
  case ReduceKind::Mean: {
    Value sums = rows.reduce(emit, Combiner::Add, input);
    return emit.result([&](Body &b) { return rows.readMean(b, sums); });
  }
  case ReduceKind::Max:
    return reduceToExtreme(emit, rows.extents, Combiner::Max, element);
  case ReduceKind::Min:
    return reduceToExtreme(emit, rows.extents, Combiner::Min, element);
  }
  llvm_unreachable("unknown kind");
}

/// Whether the candidate (y, j) displaces (x, i). This is a total order, as a combiner needs.
static Value displaces(Body &b, graph::ArgReduceOp op, Value x, Value i, Value y, Value j) {
  Value isBetter = b.compare(op.getKind() == ReduceKind::Max ? Predicate::Gt : Predicate::Lt, y, x);
  Value isTied = b.compare(Predicate::Eq, y, x);
  if (isa<FloatType>(x.getType())) {
    Value yIsNaN = b.compare(Predicate::Ne, y, y);
    isBetter = b.either(isBetter, b.both(yIsNaN, b.compare(Predicate::Eq, x, x)));
    isTied = b.either(isTied, b.both(yIsNaN, b.compare(Predicate::Ne, x, x)));
  }
  Value winsTie = b.compare(op.getLast() ? Predicate::Gt : Predicate::Lt, j, i);
  return b.either(isBetter, b.both(isTied, winsTie));
}

Value lower(Emitter &emit, graph::ArgReduceOp op) {
  Rows rows(op.getInput(), op.getAxis());
  OpBuilder builder = emit.builder;
  Type key = getArithmeticType(getElementType(op.getInput())), position = builder.getI64Type();
  Attribute worst =
      te::getIdentity(op.getKind() == ReduceKind::Max ? Combiner::Max : Combiner::Min, key);
  Attribute nowhere = builder.getI64IntegerAttr(op.getLast() ? -1 : rows.extents.front());
  auto reduction = te::ComputeOp::create(builder, emit.loc, {emit.type.clone(key), emit.type},
                                         rows.extents, builder.getArrayAttr({worst, nowhere}));
  Body b(builder, emit.loc, rows.shape.size(), /*isUnsigned=*/false);

  builder.createBlock(&reduction.getElement());
  Value element = rows.readElement(b, op.getInput());
  if (emit.isUnsigned)
    element = b.flipTopBit(element);
  te::YieldOp::create(builder, emit.loc,
                      ValueRange{element, b.create<te::IndexOp>(b.axis(rows.shape.size()))});

  Block *combiner =
      builder.createBlock(&reduction.getCombiner(), {}, {key, position, key, position},
                          SmallVector<Location>(4, emit.loc));
  ValueRange first = combiner->getArguments().take_front(2);
  ValueRange second = combiner->getArguments().take_back(2);
  Value swap = displaces(b, op, first[0], first[1], second[0], second[1]);
  te::YieldOp::create(
      builder, emit.loc,
      ValueRange{b.select(swap, second[0], first[0]), b.select(swap, second[1], first[1])});
  return reduction.getResult(1);
}

//===- Normalisations -----------------------------------------------------------------------===//

Value lower(Emitter &emit, graph::SoftmaxOp op) {
  Value input = op.getInput();
  Rows rows(input, op.getAxes());
  Value greatest = rows.reduce(emit, Combiner::Max, input);
  auto shifted = [&](Body &b) {
    Value x = b.widen(b.read(input, b.axes()));
    return b.sub(x, rows.readRow(b, greatest));
  };
  Value powers = emit.map(getShape(op), [&](Body &b) { return b.create<math::ExpOp>(shifted(b)); });
  Value sums = rows.reduce(emit, Combiner::Add, powers);
  if (!op.getLog())
    return emit.result([&](Body &b) {
      Value power = b.read(powers, b.axes());
      return b.div(power, rows.readRow(b, sums));
    });
  Value logs =
      emit.map(rows.shape, [&](Body &b) { return b.create<math::LogOp>(b.read(sums, b.axes())); });
  return emit.result([&](Body &b) {
    Value x = shifted(b);
    return b.sub(x, rows.readRow(b, logs));
  });
}

// The variance is the mean of squared deviations. E[x^2] - E[x]^2 would save a pass, but in f32 it
// is already 1% off when the mean is 300 times the spread.
Value lower(Emitter &emit, graph::NormalizeOp op) {
  Value input = op.getInput();
  Rows rows(input, op.getAxes());
  Value means;
  if (op.getCentered()) {
    Value sums = rows.reduce(emit, Combiner::Add, input);
    means = emit.map(rows.shape, [&](Body &b) { return rows.readMean(b, sums); });
  }
  Value squares = emit.reduce(rows.shape, rows.extents, Combiner::Add, [&](Body &b) {
    Value deviation = rows.readElement(b, input);
    if (means)
      deviation = b.sub(deviation, b.read(means, b.axes()));
    return b.mul(deviation, deviation);
  });
  Value factors = emit.map(rows.shape, [&](Body &b) {
    Value variance = rows.readMean(b, squares);
    return b.create<math::RsqrtOp>(
        b.add(variance, b.like(variance, op.getEpsilon().convertToDouble())));
  });
  return emit.result([&](Body &b) {
    Value y = b.widen(b.read(input, b.axes()));
    if (means)
      y = b.sub(y, rows.readRow(b, means));
    y = b.mul(y, rows.readRow(b, factors));
    y = b.mul(y, b.convert(b.load(op.getScale()), y.getType()));
    return op.getShift() ? b.add(y, b.convert(b.load(op.getShift()), y.getType())) : y;
  });
}

} // namespace weft::lowering

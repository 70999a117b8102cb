// Running sums and products. An element reduces the earlier ones of its block, and takes what came
// before the block from a scan of the blocks' totals. With blocks of 32, a million elements take
// four levels.

#include "Lowerings.h"

#include "dialects/TE/Combiners.h"

using namespace mlir;

namespace weft::lowering {

static Value scan(Emitter &emit, Value input, te::Combiner combiner) {
  constexpr int64_t kBlock = 32, kLongestAlone = 128;
  ShapeRef shape = getShape(input);
  int64_t block = shape[1] <= kLongestAlone ? shape[1] : kBlock;
  auto readOrSkip = [&](Body &b, Value tensor, AffineExpr position, AffineExpr guard) {
    Value identity = b.constant(te::getIdentity(combiner, getElementType(tensor)));
    return b.widen(b.readIf(tensor, {b.axis(0), position, b.axis(2)}, guard, identity));
  };
  Value within = emit.reduce(shape, block, combiner, [&](Body &b) {
    return readOrSkip(b, input, b.axis(1).floorDiv(block) * block + b.axis(3),
                      b.axis(1) % block - b.axis(3));
  });
  if (block == shape[1])
    return within;

  // Nothing comes after the last block, so it needs no total.
  Value totals =
      emit.reduce({shape[0], (shape[1] - 1) / block, shape[2]}, block, combiner, [&](Body &b) {
        return b.widen(b.read(input, {b.axis(0), b.axis(1) * block + b.axis(3), b.axis(2)}));
      });
  Value running = scan(emit, totals, combiner);
  return emit.map(shape, [&](Body &b) {
    Value before = readOrSkip(b, running, b.axis(1).floorDiv(block) - 1, b.axis(1) - block);
    return b.combine(combiner, before, b.read(within, b.axes()));
  });
}

Value lower(Emitter &emit, graph::ScanOp op) {
  bool isSum = op.getKind() == graph::ReduceKind::Sum;
  return emit.round(scan(emit, op.getInput(), isSum ? te::Combiner::Add : te::Combiner::Mul));
}

} // namespace weft::lowering

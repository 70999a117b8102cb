#include "Multiplier.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace weft::cpu {

/// Keeps a load where it is. LLVM would gather its neighbours from later terms, or hold its value
/// for a later row, and spill sums to make room.
static Value pin(Value value) {
  if (auto load = value.getDefiningOp<LLVM::LoadOp>())
    load.setVolatile_(true);
  return value;
}

Values Multiplier::multiply(Nest &nest) const {
  SmallVector<Span> vectors = cutIntoVectors(nest.getAll(columns), lanes);
  AffineExpr lane = nest.getLane();

  auto addTerm = [&](AffineExpr term, Values &tile) {
    Values right = llvm::map_to_vector(vectors, [&](const Span &vector) {
      return pin(rhs(term, vector.start + lane, vector.count));
    });
    Value *sum = tile.begin();
    for (int64_t row : llvm::seq(rows)) {
      Value left = pin(lhs(nest.getAffineConstantExpr(row), term, 1));
      for (Value vector : right) {
        *sum = nest.multiplyAdd(left, vector, *sum);
        ++sum;
      }
    }
  };
  auto addTurn = [&](const Span &turn, Values tile) {
    for (int64_t term : llvm::seq(turn.count)) {
      if (eachTurn && term % kTermsPerTurn == 0)
        eachTurn((turn.start + term).floorDiv(kTermsPerTurn));
      addTerm(turn.start + term, tile);
    }
    return tile;
  };

  Values tile;
  for (int64_t i : llvm::seq(rows * std::ssize(vectors)))
    tile.push_back(nest.spread(nest.f32(0), vectors[i % vectors.size()].count));
  // A turn should have enough multiply-adds to hide the steps of its pointers.
  constexpr int64_t kMostUnrolled = 128;
  int64_t perTurn = run * std::ssize(tile) <= kMostUnrolled ? run : kTermsPerTurn;
  tile = nest.walk(nest.getAll(terms), run, tile, [&](const Span &piece, Values before) {
    return nest.walk(piece, perTurn, std::move(before), addTurn);
  });
  if (!earlier)
    return tile;
  for (auto [i, sum] : llvm::enumerate(tile)) {
    const Span &vector = vectors[i % vectors.size()];
    AffineExpr row = nest.getAffineConstantExpr(i / vectors.size());
    sum = nest.apply<arith::AddFOp>(sum, earlier(row, vector.start + lane, vector.count));
  }
  return tile;
}

void Multiplier::store(Nest &nest, ArrayRef<Value> tile, const Buffer &sums, AffineExpr firstRow,
                       AffineExpr firstColumn) const {
  for (int64_t row : llvm::seq(rows))
    for (const Span &vector : cutIntoVectors(nest.getAll(columns), lanes))
      sums.store(nest, firstRow + row, firstColumn + vector.start + nest.getLane(), vector.count,
                 tile.consume_front());
}

static void packSquare(Nest &nest, const Matrix &source, const Span &rows, const Span &columns,
                       int64_t lanes, const Buffer &target) {
  Value zero = nest.f32(0);
  Values square(lanes, nest.spread(zero, lanes));
  for (int64_t column : llvm::seq(columns.count))
    square[column] =
        nest.widen(source(rows.start + nest.getLane(), columns.start + column, rows.count),
                   rows.count, lanes, zero);
  square = nest.transpose(square);
  for (int64_t row : llvm::seq(rows.count))
    target.store(nest, rows.start + row, columns.start + nest.getLane(), lanes, square[row]);
}

void pack(Nest &nest, const Matrix &source, bool isTransposed, int64_t rows, int64_t columns,
          int64_t lanes, const Buffer &target) {
  nest.walk(nest.getAll(rows), isTransposed ? lanes : 1, [&](const Span &down) {
    nest.walk(nest.getAll(columns), lanes, [&](const Span &across) {
      if (isTransposed)
        return packSquare(nest, source, down, across, lanes, target);
      AffineExpr column = across.start + nest.getLane();
      target.store(nest, down.start, column, across.count,
                   source(down.start, column, across.count));
    });
  });
}

} // namespace weft::cpu

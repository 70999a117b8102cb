// The innermost loop of every product: a tile of sums that stays in registers.
//
// Each term takes a vector from the right for each few columns, and a scalar from the left for each
// row. So 6 rows of 4 vectors do 24 multiply-adds for 10 loads.
#pragma once

#include "Memory.h"
#include "weft/Planning/Processor.h"

namespace weft::cpu {

/// Gives the elements of a matrix at (`row`, `column`), either of which may have the lane in it.
using Matrix = std::function<Value(AffineExpr row, AffineExpr column, int64_t lanes)>;

/// A matrix of f32 in row-major order.
struct Buffer {
  Value load(Nest &nest, AffineExpr row, AffineExpr column, int64_t lanes,
             Indices guard = {}) const {
    return cpu::load(nest, array, row * pitch + column, lanes, guard);
  }
  void store(Nest &nest, AffineExpr row, AffineExpr column, int64_t lanes, Value value) const {
    cpu::store(nest, array, row * pitch + column, lanes, value);
  }

  Array array;
  int64_t pitch = 0;
};

/// Rows and columns are counted from the corner of the tile, and terms from the first to be added.
struct Multiplier {
  int64_t rows, columns, lanes, terms;
  /// The operands move evenly for so many terms at a time, which get a loop of their own.
  int64_t run;
  Matrix lhs, rhs;
  /// The sums of earlier blocks, if any. They are added last, so that a long sum has two levels and
  /// its rounding errors do not pile up.
  Matrix earlier;
  /// If present, it is built once for each `kTermsPerTurn` terms, and given their number.
  std::function<void(AffineExpr turn)> eachTurn;

  /// Adds the terms in order. Gives the tile row by row.
  Values multiply(Nest &nest) const;
  /// Stores `tile` with its corner at `row` and `column` of `sums`.
  void store(Nest &nest, llvm::ArrayRef<Value> tile, const Buffer &sums, AffineExpr row,
             AffineExpr column) const;
  void build(Nest &nest, const Buffer &sums, AffineExpr row, AffineExpr column) const {
    store(nest, multiply(nest), sums, row, column);
  }
};

/// Copies so many `rows` and `columns` of `source` to `target`. It takes vectors along the source's
/// rows, or if it `isTransposed` down its columns, and turns those in registers. `target` has room
/// for whole vectors.
void pack(Nest &nest, const Matrix &source, bool isTransposed, int64_t rows, int64_t columns,
          int64_t lanes, const Buffer &target);

} // namespace weft::cpu

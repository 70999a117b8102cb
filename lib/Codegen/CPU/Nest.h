// Builds loops, and the index arithmetic within them.
//
// An index stays an affine expression for as long as it can. Its dimensions are the variables in
// scope, outermost first, and its one symbol is the lane. Each has a known range, so the simplifier
// can tell that a vector lies together in memory, or that a guard holds throughout a loop:
//
//   (d0 * 16 + lane) mod 64     is     (d0 mod 4) * 16 + lane
#pragma once

#include "Arithmetic.h"
#include "weft/Analysis/IndexSimplifier.h"

namespace weft::cpu {

using mlir::AffineExpr;

/// Consecutive points of an axis.
struct Span {
  AffineExpr start;
  int64_t count;
  /// How far `start` is into the span that this is a piece of.
  AffineExpr offset;
  /// The last tile of an axis may be cut short. If it is, this span has `lastCount` points when
  /// `tile` is `lastTile`.
  AffineExpr tile;
  int64_t lastTile = 0, lastCount = 0;
};

/// The span of the tile with this `number`, when tiles of `size` cover `extent`.
Span getTile(AffineExpr number, int64_t size, int64_t extent);

/// A span cut into vectors of `lanes`, of which the last may be shorter.
llvm::SmallVector<Span> cutIntoVectors(const Span &span, int64_t lanes);

class Nest : public Arithmetic {
public:
  using Arithmetic::Arithmetic;

  AffineExpr getLane() { return getAffineSymbolExpr(0); }
  /// The points from 0 to before `count`.
  Span getAll(int64_t count);
  /// Names the i64 `value`, which lies in [0, `extent`), until the enclosing block ends.
  AffineExpr bind(Value value, int64_t extent);

  IndexSimplifier getSimplifier(int64_t lanes = 1) const { return IndexSimplifier(extents, lanes); }
  /// Whether a simplified `index` may differ between lanes.
  bool variesByLane(AffineExpr index) const;
  /// The i64 that a simplified `index` comes to.
  Value compute(AffineExpr index, int64_t lanes = 1);
  /// Whether none of the simplified `conditions` is negative.
  Value check(Indices conditions, int64_t lanes = 1);
  /// `base`, moved on by a simplified `offset` of elements.
  Value advance(Value base, Type element, AffineExpr offset, int64_t lanes = 1);

  /// A loop's body takes what the last turn gave, and gives what the next takes.
  template <typename Counter>
  using Turn = llvm::function_ref<Values(Counter, Values)>;

  Values loop(int64_t count, Values state, Turn<AffineExpr> body);
  void loop(int64_t count, llvm::function_ref<void(AffineExpr)> body);

  /// Goes through `span` in pieces of `step` points, and then a shorter one if any are left. That
  /// builds `body` twice. A span that may be cut short must otherwise be whole steps.
  Values walk(const Span &span, int64_t step, Values state, Turn<const Span &> body);
  void walk(const Span &span, int64_t step, llvm::function_ref<void(const Span &)> body);

  /// Builds `body` to run where none of `conditions` is negative, and elsewhere keeps `state`.
  Values when(Indices conditions, Values state, llvm::function_ref<Values()> body);
  void when(Indices conditions, llvm::function_ref<void()> body);
  void when(Value condition, llvm::function_ref<void()> body);

  /// Builds `count` strands of code, none of which reads what another stores, and deals out their
  /// ops in turn. A core looks too few instructions ahead to overlap long strands for itself.
  void interleave(int64_t count, llvm::function_ref<void(int64_t strand)> build);

private:
  class Scope;

  Values loop(Value count, int64_t mostCount, const Values &state, Turn<AffineExpr> body);
  Values branch(Value condition, const Values &state, llvm::function_ref<Values()> body);
  Value computeAnew(AffineExpr index, int64_t lanes);
  /// Builds a value once for all the blocks that the current one holds.
  using Key = std::tuple<Value, AffineExpr, int64_t>;
  Value remember(const Key &key, llvm::function_ref<Value()> build);

  Values variables;
  llvm::SmallVector<int64_t> extents;
  llvm::SmallVector<llvm::DenseMap<Key, Value>> known{1};
};

} // namespace weft::cpu

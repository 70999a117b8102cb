// A merge sort in which every element of every step is found alone, by reads.
//
// Short runs are sorted by counting, for each key, those that precede it. Then runs merge in pairs,
// and each is cut to the length that is wanted: the top 50 of 50,000 never hold a run of 51.
// Only positions move; a key is looked up when it is compared.

#include "Lowerings.h"

#include "dialects/TE/Combiners.h"

using namespace mlir;

namespace weft::lowering {
namespace {

using graph::Predicate;

/// Every tensor here is [row, run, place in the run].
class Sorter {
public:
  Sorter(Emitter &emit, Value keys, int64_t count)
      : emit(emit), keys(keys), rows(getShape(keys)[0]), size(getShape(keys)[1]), count(count) {}

  Value sortRuns();
  Value mergePairs(Value runs);

private:
  struct Entry {
    Value key, position;
  };

  /// Positions from `size` on fill up the last run. They have this key, and so come last.
  Value getLastKey(Body &b) const {
    return b.constant(te::getIdentity(te::Combiner::Min, getElementType(keys)));
  }

  static Value precedes(Body &b, Entry x, Entry y) {
    Value isLess = b.compare(Predicate::Lt, x.key, y.key);
    Value isTied = b.compare(Predicate::Eq, x.key, y.key);
    return b.either(isLess, b.both(isTied, b.compare(Predicate::Lt, x.position, y.position)));
  }

  Entry readEntry(Body &b, Value runs, AffineExpr run, Value place) const;

  Emitter &emit;
  Value keys;
  int64_t rows, size, count;
};

Value Sorter::sortRuns() {
  constexpr int64_t kRun = 128, kLongestAlone = 256;
  int64_t length = size <= kLongestAlone ? size : kRun, runs = llvm::divideCeil(size, length);
  Value ranks = emit.reduce({rows, runs, length}, length, te::Combiner::Add, [&](Body &b) {
    auto getEntry = [&](AffineExpr place) -> Entry {
      AffineExpr position = b.axis(1) * length + place;
      return {b.readIf(keys, {b.axis(0), position}, size - 1 - position, getLastKey(b)),
              b.valueOf(place)};
    };
    Entry own = getEntry(b.axis(2));
    return b.convert(precedes(b, getEntry(b.axis(3)), own), emit.builder.getI32Type());
  });
  return emit.reduce(
      {rows, runs, std::min(length, count)}, length, te::Combiner::Add, [&](Body &b) {
        Value place = b.valueOf(b.axis(2));
        Value rank = b.convert(b.read(ranks, {b.axis(0), b.axis(1), b.axis(3)}), place.getType());
        Value isHere = b.compare(Predicate::Eq, rank, place);
        Value position = b.valueOf(b.axis(1) * length + b.axis(3));
        return b.select(isHere, position, b.integer(0));
      });
}

/// Past the end of a run, or of the runs, there are fillers.
Sorter::Entry Sorter::readEntry(Body &b, Value runs, AffineExpr run, Value place) const {
  ShapeRef shape = getShape(runs);
  Value index = b.clampIndex(place, shape[2]), filler = b.integer(size);
  Value stored = b.create<te::ReadOp>(runs, IndexVector{b.axis(0), run, b.symbol(0)}, index,
                                      IndexVector{shape[1] - 1 - run}, filler);
  Value position = b.select(b.compare(Predicate::Lt, place, b.integer(shape[2])), stored, filler);
  Value key = b.read(keys, {b.axis(0), b.symbol(0)}, b.clampIndex(position, size));
  Value isReal = b.compare(Predicate::Lt, position, filler);
  return {b.select(isReal, key, getLastKey(b)), position};
}

// Of the elements before place p of the merged run, some number a are the first run's, and p - a
// the second's. It is the greatest a for which first[a - 1] precedes second[p - a].
Value Sorter::mergePairs(Value runs) {
  int64_t length = getShape(runs)[2], pairs = llvm::divideCeil(getShape(runs)[1], 2);
  return emit.map({rows, pairs, std::min(2 * length, count)}, [&](Body &b) {
    Value place = b.valueOf(b.axis(2)), taken = b.integer(0);
    auto first = [&](Value at) { return readEntry(b, runs, b.axis(1) * 2, at); };
    auto second = [&](Value at) { return readEntry(b, runs, b.axis(1) * 2 + 1, at); };
    for (int64_t step = llvm::bit_floor<uint64_t>(length); step > 0; step /= 2) {
      Value more = b.add(taken, b.integer(step));
      Entry last = first(b.sub(more, b.integer(1)));
      Value fits = precedes(b, last, second(b.sub(place, more)));
      taken = b.select(b.both(fits, b.compare(Predicate::Le, more, place)), more, taken);
    }
    Entry x = first(taken), y = second(b.sub(place, taken));
    return b.select(precedes(b, x, y), x.position, y.position);
  });
}

} // namespace

Value sortRows(Emitter &emit, Value keys, int64_t count) {
  Sorter sorter(emit, keys, count);
  Value runs = sorter.sortRuns();
  while (getShape(runs)[1] > 1)
    runs = sorter.mergePairs(runs);
  return emit.map({getShape(keys)[0], count},
                  [&](Body &b) { return b.read(runs, {b.axis(0), b.index(0), b.axis(1)}); });
}

Value lower(Emitter &emit, graph::SortOp op) {
  return sortRows(emit, op.getKeys(), getShape(op)[1]);
}

} // namespace weft::lowering

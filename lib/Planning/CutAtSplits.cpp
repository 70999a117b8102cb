// Cuts a stage into a stage for each part in which its readers take it, if one of them only maps
// its part. That map could not be an epilogue of the whole, but can be one of the part.
//
//   h = x @ w;  q = relu(h[:, :64]);  ... h[:, 64:] ...
//     ->  a = x @ w[:, :64];  b = x @ w[:, 64:];  q = relu(a);  ... b ...
//
// --dissolve-concats then moves the map into its part, and --stack-siblings joins the parts again.
// Only parallel axes are cut, so no arithmetic is repeated.

#include "StageEdits.h"
#include "weft/Analysis/Attention.h"
#include "weft/Planning/Passes.h"
#include "weft/Transforms/Bodies.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_CUTATSPLITS
#include "weft/Planning/Passes.h.inc"

namespace {

struct Reader {
  te::ReadOp read;
  /// The position among the stage's stores of the one that it reads, and the element that it takes.
  size_t store;
  IndexVector element;
};

/// A stretch of the axis that is cut, and the reads that lie in it.
struct Part {
  int64_t begin, end;
  SmallVector<Reader, 1> readers;
};

/// The shortest stretches of `axis` such that each read lies in one.
SmallVector<Part> findParts(ArrayRef<Reader> readers, unsigned axis, int64_t extent) {
  SmallVector<Part> singles, parts;
  for (Reader reader : readers) {
    auto [min, max] =
        IndexSimplifier(reader.read.getParentOp().getDomain(), reader.read.getSymbolExtents())
            .getRange(reader.element[axis]);
    singles.push_back({std::clamp<int64_t>(min, 0, extent - 1),
                       std::clamp<int64_t>(max + 1, 1, extent),
                       {reader}});
  }
  llvm::stable_sort(singles, [](const Part &a, const Part &b) { return a.begin < b.begin; });
  for (const Part &single : singles) {
    if (parts.empty() || parts.back().end <= single.begin)
      parts.push_back({single.begin, single.end, {}});
    parts.back().end = std::max(parts.back().end, single.end);
    parts.back().readers.append(single.readers);
  }
  return parts;
}

/// Whether `read` is in a stage of maps that could run on `points` of `producer`'s: it does not
/// broadcast, and everything else that it reads is ready before `producer`.
bool isEpilogue(te::ReadOp read, plan::StageOp producer, int64_t points) {
  auto stage = read->getParentOfType<plan::StageOp>();
  auto isLate = [&](Operation *user) {
    return isa<plan::StoreOp>(user) && !user->getParentOp()->isBeforeInBlock(producer);
  };
  return isMaps(stage) &&
         (!read.getGuard().empty() || ShapedType::getNumElements(stage.getDomain()) == points) &&
         llvm::all_of(stage.getLoads(), [&](te::ReadOp other) {
           return other == read || llvm::none_of(other.getSource().getUsers(), isLate);
         });
}

void buildPart(plan::StageOp stage, unsigned axis, const Part &part) {
  OpBuilder builder(stage);
  plan::StageOp copy = clonePart(stage, axis, part.begin, part.end).release();
  SmallVector<Value> buffers;
  for (plan::StoreOp store : copy.getStores()) {
    ShapedType type = store.getValue().getType();
    buffers.push_back(plan::TemporaryOp::create(
        builder, store.getLoc(), MemRefType::get(type.getShape(), type.getElementType()),
        /*zeroed=*/false, IntegerAttr()));
    store.getBufferMutable().set(buffers.back());
    store.setIndexMapAttr(getIndicesAttr(
        stage.getContext(),
        IndexSimplifier(type.getShape()).simplify(getAxes(stage.getContext(), type.getRank()))));
  }
  builder.insert(copy);
  for (Reader reader : part.readers) {
    reader.element[axis] = reader.element[axis] - part.begin;
    redirect(reader.read, buffers[reader.store], reader.element);
  }
}

void cutAtSplit(plan::StageOp stage) {
  if (stage.getRecurrent() || Attention::match(*stage.getBody()) ||
      !llvm::all_of(stage.getStores(), isRelocatable))
    return;
  SmallVector<Reader> readers;
  for (auto [position, store] : llvm::enumerate(stage.getStores()))
    for (te::ReadOp read : getReads(store.getBuffer()))
      readers.push_back({read, position, getElementRead(read, store)});

  SmallVector<int64_t> domain = stage.getDomain();
  for (unsigned axis : llvm::seq<unsigned>(getParallelRank(stage))) {
    // Neighbours that gain no epilogue stay together.
    SmallVector<Part> parts;
    bool gained = true;
    for (const Part &part : findParts(readers, axis, domain[axis])) {
      bool gains = llvm::any_of(part.readers, [&](Reader reader) {
        int64_t slice = reader.read.getSourceType().getNumElements() / domain[axis];
        return isEpilogue(reader.read, stage, slice * (part.end - part.begin));
      });
      if (std::exchange(gained, gains) || gains)
        parts.push_back({part.begin, part.end, {}});
      parts.back().end = part.end;
      parts.back().readers.append(part.readers);
    }
    if (parts.size() < 2)
      continue;
    for (const Part &part : parts)
      buildPart(stage, axis, part);
    return stage.erase();
  }
}

struct CutAtSplitsPass : impl::CutAtSplitsBase<CutAtSplitsPass> {
  void runOnOperation() override {
    for (auto stage : llvm::make_early_inc_range(getOperation().getOps<plan::StageOp>()))
      cutAtSplit(stage);
    eraseUnused(getOperation());
  }
};

} // namespace
} // namespace weft

// Makes the stages that compute the parts of a concatenation store them in place.
//
// A stage of maps is cut wherever it turns from reading one thing to reading another. A piece that
// takes just what one stage stores, point for point, then moves into that stage, its *host*:
//
//   a = x @ u;  b = x @ v;  y = relu(concat(a, b))
//     ->  y[:, :64] = relu(x @ u);  y[:, 64:] = relu(x @ v)
//
// The other pieces, such as a copy of an input, stay stages. It is done only if `y` is then ready a
// step sooner. Every reader of a buffer still comes after all of its writers.

#include "StageEdits.h"
#include "weft/Planning/Passes.h"
#include "weft/Transforms/Bodies.h"

#include <set>

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_DISSOLVECONCATS
#include "weft/Planning/Passes.h.inc"

namespace {

/// A tensor may be part of any number of concatenations, and each lengthens its host's epilogue.
constexpr int64_t kMostStores = 8;

struct Piece {
  int64_t begin, end;
  /// In no block. If it has a host, it has the host's axes, and reads the host's tensors.
  OwningOpRef<plan::StageOp> ops;
  plan::StageOp host;
};

/// Moves the ops of `piece` to the end of its host. A copy becomes a store of what it copies.
void moveIntoHost(Piece &piece) {
  Block *body = piece.host.getBody();
  plan::StoreOp firstStore = *piece.host.getStores().begin();
  for (te::ComputeOp op : llvm::make_early_inc_range(piece.ops->getComputes())) {
    op->moveBefore(firstStore);
    for (Value result : op.getResults())
      if (Value original = lookThroughCopy(result); original != result)
        result.replaceAllUsesWith(original);
  }
  body->getOperations().splice(body->end(), piece.ops->getBody()->getOperations());
  piece.host->setLoc(Builder(piece.host).getFusedLoc({piece.host.getLoc(), piece.ops->getLoc()}));
  hoistBuffers(piece.host);
}

class Dissolver {
public:
  void visit(plan::StageOp stage) {
    if (!isMaps(stage) || !isMovable(stage) || !dissolve(stage))
      record(stage, getDepth(stage));
  }

private:
  void record(plan::StageOp stage, int64_t depth) {
    depths[stage] = depth;
    for (plan::StoreOp store : stage.getStores())
      stores[store.getBuffer()].push_back(store);
  }

  static plan::StageOp getStage(plan::StoreOp store) {
    return store->getParentOfType<plan::StageOp>();
  }

  ArrayRef<plan::StoreOp> getStores(te::ReadOp read) const {
    auto found = stores.find(read.getSource());
    return found == stores.end() ? ArrayRef<plan::StoreOp>() : found->second;
  }

  /// The longest run of stages before `stage`.
  int64_t getDepth(plan::StageOp stage) const {
    int64_t depth = 0;
    for (te::ReadOp read : stage.getLoads())
      for (plan::StoreOp store : getStores(read))
        depth = std::max(depth, depths.at(getStage(store)) + 1);
    return depth;
  }

  bool dissolve(plan::StageOp stage) {
    int64_t depth = getDepth(stage);
    if (depth == 0)
      return false;
    for (unsigned axis : llvm::seq<unsigned>(stage.getDomain().size())) {
      std::set<int64_t> cuts = findCuts(stage, axis);
      if (cuts.size() == 2 && axis > 0) // The first axis has tried the stage as one piece.
        continue;
      std::vector<Piece> pieces = cutIntoPieces(stage, axis, cuts);
      if (llvm::any_of(pieces,
                       [&](Piece &piece) { return !piece.host && getDepth(*piece.ops) == depth; }))
        continue;
      for (Piece &piece : pieces)
        place(piece, stage);
      stage.erase();
      return true;
    }
    return false;
  }

  void place(Piece &piece, plan::StageOp stage) {
    if (!piece.host) {
      OpBuilder(stage).insert(*piece.ops);
      plan::StageOp own = piece.ops.release();
      return record(own, getDepth(own));
    }
    for (plan::StoreOp store : piece.ops->getStores())
      stores[store.getBuffer()].push_back(store);
    moveIntoHost(piece);
  }

  /// The ends of `axis`, and the places along it where a guard changes, or a read passes from one
  /// stage's part to another's. Any cuts would be right, so each condition is taken to change once.
  std::set<int64_t> findCuts(plan::StageOp stage, unsigned axis) const {
    int64_t extent = stage.getDomain()[axis];
    std::set<int64_t> cuts = {0, extent};
    auto cutAt = [&](AffineExpr condition) {
      if (!condition.isFunctionOfDim(axis))
        return;
      SmallVector<int64_t> point(axis + 1);
      auto isAsAtFirst = [&](int64_t position) {
        point[axis] = position;
        return (evaluateAt(condition, point) >= 0) == (evaluateAt(condition) >= 0);
      };
      auto positions = llvm::seq(extent);
      cuts.insert(llvm::partition_point(positions, isAsAtFirst) - positions.begin());
    };
    for (te::ReadOp read : stage.getLoads()) {
      llvm::for_each(read.getGuard(), cutAt);
      for (plan::StoreOp store : getStores(read))
        if (!fillsBuffer(store))
          llvm::for_each(Bounds(store).localize(read.getIndices()), cutAt);
    }
    return cuts;
  }

  /// Neighbours that find no host stay one piece.
  std::vector<Piece> cutIntoPieces(plan::StageOp stage, unsigned axis,
                                   const std::set<int64_t> &cuts) const {
    std::vector<Piece> pieces;
    DenseMap<Operation *, int64_t> addedStores;
    for (auto [begin, end] : llvm::zip(cuts, llvm::drop_begin(cuts))) {
      Piece piece = findHost(*clonePart(stage, axis, begin, end));
      if (piece.host) {
        int64_t &added = addedStores[piece.host];
        added += llvm::range_size(stage.getStores());
        if (added + std::ssize(llvm::to_vector(piece.host.getStores())) > kMostStores)
          piece = {};
      }
      if (piece.host || pieces.empty() || pieces.back().host) {
        piece.begin = begin;
        pieces.push_back(std::move(piece));
      }
      pieces.back().end = end;
    }
    for (Piece &piece : pieces)
      if (!piece.host)
        piece.ops = clonePart(stage, axis, piece.begin, piece.end);
    return pieces;
  }

  /// Only the last stage that `ops` reads from can be its host.
  Piece findHost(plan::StageOp ops) const {
    te::ReadOp anchor;
    plan::StoreOp last;
    for (te::ReadOp read : ops.getLoads())
      for (plan::StoreOp store : getStores(read))
        if (mayRead(read, store) && (!last || getStage(last)->isBeforeInBlock(getStage(store))))
          std::tie(anchor, last) = std::pair(read, store);
    if (!last || getStage(last).getRecurrent() || !anchor.getSymbols().empty())
      return {};

    Bounds box(last);
    std::optional<IndexVector> inverse =
        IndexSimplifier(ops.getDomain())
            .invert(box.localize(anchor.getIndices()), box.sizes, ops.getContext());
    ShapedType type = last.getValue().getType();
    if (!inverse || type.getNumElements() != ShapedType::getNumElements(box.sizes))
      return {};
    Piece piece{.ops = cloneOnDomain(ops, type.getShape(),
                                     substitute(*inverse, box.localize(last.getIndices()))),
                .host = getStage(last)};
    if (!llvm::all_of(piece.ops->getLoads(),
                      [&](te::ReadOp read) { return connect(read, piece.host); }))
      return {};
    return piece;
  }

  /// Whether `host` has what `read` takes without waiting any longer. If it is one of the host's
  /// own tensors, `read` then takes that.
  bool connect(te::ReadOp read, plan::StageOp host) const {
    SmallVector<int64_t> domain = read.getParentOp().getDomain();
    IndexSimplifier simplifier(domain);
    for (plan::StoreOp store : host.getStores()) {
      ShapedType type = store.getValue().getType();
      if (store.getBuffer() == read.getSource() && read.getGuard().empty() &&
          type.getRank() <= std::ssize(domain) &&
          llvm::equal(simplifier.simplify(store.getIndices()), read.getIndices())) {
        redirect(read, store.getValue(), getAxes(read.getContext(), type.getRank()));
        return true;
      }
    }
    return llvm::all_of(getStores(read), [&](plan::StoreOp store) {
      plan::StageOp writer = getStage(store);
      return writer->isBeforeInBlock(host) && depths.at(writer) < depths.at(host);
    });
  }

  /// Of the stages visited so far.
  DenseMap<Operation *, int64_t> depths;
  DenseMap<Value, SmallVector<plan::StoreOp, 1>> stores;
};

struct DissolveConcatsPass : impl::DissolveConcatsBase<DissolveConcatsPass> {
  void runOnOperation() override {
    Dissolver dissolver;
    for (auto stage : llvm::to_vector(getOperation().getOps<plan::StageOp>()))
      dissolver.visit(stage);
    eraseUnused(getOperation());
  }
};

} // namespace
} // namespace weft

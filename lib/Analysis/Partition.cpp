#include "weft/Analysis/Partition.h"

#include "weft/Analysis/Access.h"
#include "weft/Analysis/Attention.h"

using namespace mlir;

namespace weft {
namespace {

using Kind = StageGroup::Kind;

bool isTiled(te::ComputeOp op) {
  std::optional<Contraction> contraction = Contraction::match(op);
  return contraction && contraction->isWorthTiling();
}

StageGroup startStage(te::ComputeOp op) {
  Kind kind = !op.isReduction() ? Kind::Maps : isTiled(op) ? Kind::Contraction : Kind::Rows;
  SmallVector<int64_t> domain = op.getDomain();
  size_t rank = op.getShape().size();
  StageGroup stage{kind, domain, rank, {{op, getAxes(op.getContext(), domain.size()), rank}}};
  if (std::optional<Attention> attention = Attention::match(op)) {
    stage.kind = Kind::Attention;
    stage.prelude = {attention->products.op, attention->scores};
  }
  return stage;
}

bool hasShortRows(const StageGroup &stage) {
  return stage.kind == Kind::Rows &&
         ShapedType::getNumElements(ArrayRef(stage.domain).drop_front(stage.parallelRank)) <=
             kMostResidentColumns;
}

/// A longer stage saves next to nothing, and NVRTC's time grows faster than its length.
bool isFull(const StageGroup &stage) {
  constexpr size_t kMostOps = 2048;
  size_t count = 0;
  for (StageMember member : stage.members)
    count += member.op.getBody()->getOperations().size();
  return count > kMostOps;
}

const StageMember *findProducer(const StageGroup &stage, te::ReadOp read) {
  const auto *member = llvm::find_if(stage.members, [&](const StageMember &candidate) {
    return candidate.op == read.getSource().getDefiningOp();
  });
  return member == stage.members.end() ? nullptr : member;
}

Indices getResultPlace(const StageMember &member) {
  return Indices(member.place).take_front(te::ComputeOp(member.op).getShape().size());
}

/// Where the stage touches `read`'s source: as a member's result, or else as their input.
SmallVector<IndexVector> findAnchors(const StageGroup &stage, te::ReadOp read) {
  if (const StageMember *producer = findProducer(stage, read))
    return {IndexVector(getResultPlace(*producer))};
  SmallVector<IndexVector> anchors;
  for (StageMember member : stage.members)
    for (te::ReadOp other : member.op.getReads())
      if (other.getSource() == read.getSource() && other.getSymbols().empty())
        anchors.push_back(substitute(other.getIndices(), member.place));
  return anchors;
}

/// Whether `place` visits each point of `shape` once as the stage's axes `first` to `last` run.
bool covers(const StageGroup &stage, size_t first, size_t last, Indices place,
            ArrayRef<int64_t> shape, MLIRContext *context) {
  SmallVector<int64_t> extents = stage.domain;
  for (size_t axis : llvm::seq(extents.size())) {
    if (axis >= first && axis < last)
      continue;
    if (llvm::any_of(place, [&](AffineExpr expr) { return expr.isFunctionOfDim(axis); }))
      return false;
    extents[axis] = 1;
  }
  return IndexSimplifier(extents).invert(place, shape, context).has_value();
}

/// Whether `member` would compute all of its op, from values that are at hand.
bool fits(const StageGroup &stage, StageMember member) {
  te::ComputeOp op = member.op;
  size_t span = op.isReduction() ? stage.domain.size() : member.rank;
  Indices reduced = Indices(member.place).drop_front(op.getShape().size());
  if (!covers(stage, 0, member.rank, getResultPlace(member), op.getShape(), op.getContext()) ||
      !covers(stage, member.rank, span, reduced, op.getReductionExtents(), op.getContext()))
    return false;

  IndexSimplifier simplifier(stage.domain);
  return llvm::all_of(op.getReads(), [&](te::ReadOp read) {
    const StageMember *producer = findProducer(stage, read);
    return !producer ||
           (producer->rank <= span && read.getGuard().empty() && read.getSymbols().empty() &&
            simplifier.simplify(substitute(read.getIndices(), member.place)) ==
                simplifier.simplify(getResultPlace(*producer)));
  });
}

bool addMember(StageGroup &stage, te::ComputeOp op, size_t rank) {
  for (te::ReadOp read : op.getReads()) {
    std::optional<IndexVector> inverse = invertRead(read);
    if (!inverse)
      continue;
    for (const IndexVector &anchor : findAnchors(stage, read)) {
      StageMember member{op, IndexSimplifier(stage.domain).simplify(substitute(*inverse, anchor)),
                         rank};
      if (fits(stage, member)) {
        stage.members.push_back(member);
        return true;
      }
    }
  }
  return false;
}

/// Makes a stage of maps the first pass over the rows that `op` reduces.
bool adoptRows(StageGroup &maps, te::ComputeOp op) {
  StageGroup rows = startStage(op);
  if (!hasShortRows(rows))
    return false;
  StageMember reduction = rows.members.pop_back_val();
  for (te::ReadOp read : op.getReads()) {
    const StageMember *producer = findProducer(maps, read);
    if (!producer || !invertRead(read))
      continue;
    std::optional<IndexVector> inverse =
        IndexSimplifier(maps.domain)
            .invert(producer->place, read.getSourceType().getShape(), op.getContext());
    if (!inverse)
      return false;
    IndexVector point = substitute(*inverse, read.getIndices());
    for (const StageMember &member : maps.members)
      rows.members.push_back(
          {member.op, IndexSimplifier(rows.domain).simplify(substitute(member.place, point)),
           rows.domain.size()});
    if (!fits(rows, reduction))
      return false;
    rows.members.push_back(reduction);
    maps = rows;
    return true;
  }
  return false;
}

bool join(StageGroup &stage, te::ComputeOp op) {
  if (!op.isReduction())
    return addMember(stage, op, stage.parallelRank) ||
           (hasShortRows(stage) && addMember(stage, op, stage.domain.size()));
  if (stage.kind == Kind::Contraction || stage.kind == Kind::Attention || isTiled(op))
    return false;
  if (stage.kind == Kind::Maps)
    return adoptRows(stage, op);
  return addMember(stage, op, stage.parallelRank);
}

/// Orders `ops` by the longest chain of reductions that leads to each. Where two branches meet, the
/// longer one then comes last and takes the map that joins them, and the shorter runs beside it.
SmallVector<te::ComputeOp> sortByDepth(ArrayRef<te::ComputeOp> ops) {
  DenseMap<Operation *, int64_t> depths;
  for (te::ComputeOp op : ops) {
    int64_t depth = 0;
    for (te::ReadOp read : op.getReads())
      depth = std::max(depth, depths.lookup(read.getSource().getDefiningOp()));
    depths[op] = depth + op.isReduction();
  }
  SmallVector<te::ComputeOp> sorted(ops);
  llvm::stable_sort(sorted, [&](Operation *a, Operation *b) { return depths[a] < depths[b]; });
  return sorted;
}

} // namespace

std::vector<StageGroup> partitionIntoStages(ArrayRef<te::ComputeOp> ops, bool fuse) {
  std::vector<StageGroup> stages;
  DenseMap<Operation *, size_t> stageOf;
  DenseSet<Operation *> preludes;
  for (te::ComputeOp op : ops)
    if (std::optional<Attention> attention = Attention::match(op))
      preludes.insert_range(ArrayRef<Operation *>{attention->products.op, attention->scores});

  for (te::ComputeOp op : sortByDepth(ops)) {
    if (preludes.contains(op))
      continue;
    // Only the last of its producers' stages will do: everything else that it reads is ready by
    // then.
    std::optional<size_t> last;
    for (te::ReadOp read : op.getReads())
      if (auto found = stageOf.find(read.getSource().getDefiningOp()); found != stageOf.end())
        last = std::max(last.value_or(0), found->second);

    if (!fuse || !last || Attention::match(op) || isFull(stages[*last]) ||
        !join(stages[*last], op)) {
      last = stages.size();
      stages.push_back(startStage(op));
    }
    stageOf[op] = *last;
  }
  return stages;
}

} // namespace weft

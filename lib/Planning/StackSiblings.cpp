// Horizontal fusion: independent stages that do alike become one, with one weight and one result.
//
//   q = x @ u;  k = x @ v     ->  qk = x @ [u v]
//
// Stages are *siblings* if the same stage is the last that each waits for. None can then depend on
// another, and the earliest one's place will do for all. Stacking makes their readers siblings in
// turn, so parallel branches become one grouped stage for each layer.

#include "Stacking.h"
#include "StageEdits.h"
#include "StageQueries.h"
#include "mlir/IR/TypeUtilities.h"
#include "weft/Planning/Passes.h"
#include "llvm/ADT/SetVector.h"

#include <map>

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_STACKSIBLINGS
#include "weft/Planning/Passes.h.inc"

namespace {

/// Numbers and uniqued objects, to be compared for equality.
class Signature {
public:
  void add(int64_t number) { words.push_back(number); }
  template <typename Uniqued>
    requires requires(Uniqued object) { object.getAsOpaquePointer(); }
  void add(Uniqued object) {
    add(reinterpret_cast<intptr_t>(object.getAsOpaquePointer()));
  }

  /// What `ops` do, but for which weights they read and where in a buffer they start.
  void addOps(ArrayRef<te::ComputeOp> ops) {
    for (te::ComputeOp op : ops) {
      add(std::ssize(op.getShape()));
      op->walk([&](Operation *inner) { addOp(inner); });
    }
  }

  bool operator<(const Signature &other) const { return words < other.words; }

private:
  void addOp(Operation *op) {
    add(op->getName());
    auto read = dyn_cast<te::ReadOp>(op);
    bool isLoad = read && isa<MemRefType>(read.getSourceType());
    for (Value operand : op->getOperands().drop_front(isLoad ? 1 : 0))
      add(getNumber(operand));
    for (Value result : op->getResults()) {
      add(getNumber(result));
      add(getElementTypeOrSelf(result));
    }
    if (!read)
      return add(op->getAttrDictionary());
    if (!isLoad || isWeight(read.getSource()))
      return;
    add(read.getSource());
    IndexSimplifier simplifier(read.getParentOp().getDomain(), read.getSymbolExtents());
    for (AffineExpr index : llvm::concat<const AffineExpr>(read.getIndices(), read.getGuard()))
      add(simplifier.simplify(index - evaluateAt(index)));
  }

  int64_t getNumber(Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value))
      return -1 - static_cast<int64_t>(argument.getArgNumber());
    return numbers.try_emplace(value, numbers.size()).first->second;
  }

  std::vector<int64_t> words;
  DenseMap<Value, int64_t> numbers;
};

/// The axis along which the tensor must be contiguous, or -1. A tf32 operand can be copied only
/// along its K, and a stacked buffer has one layout.
int64_t findRequiredAxis(plan::StoreOp store) {
  int64_t rank = store.getValue().getType().getRank(), required = rank;
  for (te::ReadOp read : getReads(store.getBuffer())) {
    te::ComputeOp reader = read.getParentOp();
    if (llvm::none_of(read->getUsers(), [](Operation *user) {
          return user->getNumResults() == 1 && user->getResult(0).getType().isTF32();
        }))
      continue;
    IndexVector element = getElementRead(read, store);
    for (size_t summed : llvm::seq(reader.getShape().size(), reader.getDomain().size()))
      for (int64_t axis : llvm::seq(rank))
        if (element[axis].isFunctionOfDim(summed))
          required = std::min(required, axis);
  }
  return required == rank ? -1 : required;
}

Signature describeOps(plan::StageOp stage) {
  Signature signature;
  signature.addOps(llvm::to_vector(stage.getComputes()));
  return signature;
}

/// What stages must agree in to be stacked.
Signature describeKind(plan::StageOp stage) {
  // Counts of channels may differ while every part still starts on a whole vector.
  constexpr int64_t kWidestVector = 8;
  SmallVector<int64_t> domain = stage.getDomain();
  std::optional<unsigned> channelAxis = findChannelAxis(stage);
  if (channelAxis && domain[*channelAxis] % kWidestVector == 0)
    domain[*channelAxis] = 0;

  Signature signature;
  signature.add(DenseI64ArrayAttr::get(stage.getContext(), domain));
  signature.add(channelAxis.value_or(domain.size()));
  signature.addOps(isMaps(stage) ? llvm::to_vector(stage.getComputes()) : getHead(stage));
  for (plan::StoreOp store : stage.getStores()) {
    signature.add(store.getValue().getType().getRank());
    signature.add(getElementTypeOrSelf(store.getValue()));
    if (isRelocatable(store))
      signature.add(findRequiredAxis(store));
    else
      signature.add(Value(store.getBuffer()));
  }
  return signature;
}

using Group = SmallVector<plan::StageOp>;

/// The stages with equal signatures, in order of first appearance.
SmallVector<Group> groupBy(ArrayRef<plan::StageOp> stages, Signature (*describe)(plan::StageOp)) {
  std::map<Signature, size_t> positions;
  SmallVector<Group> groups;
  for (plan::StageOp stage : stages) {
    auto [position, isNew] = positions.try_emplace(describe(stage), groups.size());
    if (isNew)
      groups.emplace_back();
    groups[position->second].push_back(stage);
  }
  return groups;
}

/// Where `stage` starts in the buffers that it shares with its siblings.
SmallVector<int64_t> getOrigin(plan::StageOp stage) {
  SmallVector<int64_t> origin;
  auto add = [&](Indices indices) {
    for (AffineExpr index : indices)
      origin.push_back(evaluateAt(index));
  };
  for (te::ReadOp read : (*stage.getComputes().begin()).getReads())
    if (!isWeight(read.getSource()))
      add(read.getIndices());
  for (plan::StoreOp store : stage.getStores())
    if (!isRelocatable(store))
      add(store.getIndices());
  return origin;
}

bool stack(ArrayRef<plan::StageOp> group) {
  auto sorted = llvm::map_to_vector(
      group, [](plan::StageOp stage) { return std::pair(getOrigin(stage), stage); });
  llvm::stable_sort(sorted, llvm::less_first());
  return group.size() > 1 && stackStages(llvm::to_vector(llvm::make_second_range(sorted)));
}

/// Tries all the stages of a kind together, and failing that, those whose tails agree.
void stackAlike(Group siblings) {
  llvm::erase_if(siblings, [](plan::StageOp stage) {
    return !isMovable(stage) || Attention::match(*stage.getBody());
  });
  if (siblings.size() < 2)
    return;
  llvm::sort(siblings, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (const Group &kind : groupBy(siblings, describeKind)) {
    SmallVector<Group> byTail = groupBy(kind, describeOps);
    Group all;
    for (const Group &group : byTail)
      all.append(group);
    if (!stack(all) && byTail.size() > 1)
      llvm::for_each(byTail, stack);
  }
}

struct StackSiblingsPass : impl::StackSiblingsBase<StackSiblingsPass> {
  void runOnOperation() override {
    plan::ProgramOp program = getOperation();
    DenseSet<Operation *> passed;
    auto isReady = [&](plan::StageOp stage) {
      return llvm::all_of(stage.getLoads(), [&](te::ReadOp read) {
        return llvm::all_of(read.getSource().getUsers(), [&](Operation *user) {
          return !isa<plan::StoreOp>(user) || passed.contains(user->getParentOp());
        });
      });
    };
    stackAlike(llvm::filter_to_vector(program.getOps<plan::StageOp>(), isReady));
    // Stacking changes only what lies after `stage`.
    for (auto stage : program.getOps<plan::StageOp>()) {
      passed.insert(stage);
      SetVector<plan::StageOp> readers;
      for (plan::StoreOp store : stage.getStores())
        for (te::ReadOp read : getReads(store.getBuffer()))
          readers.insert(read->getParentOfType<plan::StageOp>());
      stackAlike(llvm::filter_to_vector(readers, isReady));
    }
    eraseUnused(program);
  }
};

} // namespace
} // namespace weft

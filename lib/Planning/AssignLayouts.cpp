// Chooses, for each temporary, the axis along which it is contiguous. The other axes keep their
// order. Only the buffers' types change: reads and stores go on using logical indices.
//
//   memref<1x64x56x56xf16>  ->  memref<1x64x56x56xf16, strided<[200704, 1, 3584, 64]>>
//
// Contractions choose first, because an operand that cannot be copied in vectors costs the most.
// That alone makes convolutions channels-last. Every other temporary follows the stage that
// writes it.

#include "StageQueries.h"
#include "weft/Planning/Passes.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "weft/Planning/Passes.h.inc"

namespace {

SmallVector<int64_t> getStrides(ArrayRef<int64_t> shape, size_t contiguousAxis) {
  SmallVector<int64_t> strides(shape.size(), 1);
  int64_t stride = shape[contiguousAxis];
  for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
    if (axis == contiguousAxis)
      continue;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

class LayoutAssignment {
public:
  void run(plan::ProgramOp program) {
    for (auto temporary : program.getOps<plan::TemporaryOp>())
      if (temporary.getType().getRank() > 1)
        open.insert(temporary);
    // A recurrence's buffers stay row-major, so that each step's part lies together.
    for (auto stage : program.getOps<plan::StageOp>())
      if (stage.getRecurrent())
        for (const Access &access : getAccesses(stage))
          open.erase(access.buffer);
    for (auto temporary : program.getOps<plan::TemporaryOp>())
      assignBest(temporary,
                 [&](ArrayRef<int64_t> strides) { return rateForOperands(temporary, strides); });
    for (auto stage : program.getOps<plan::StageOp>())
      follow(stage);
  }

private:
  /// Gives an open `buffer` the layout that `rate` likes best, unless it rates them all 0.
  void assignBest(Value buffer, function_ref<int(ArrayRef<int64_t> strides)> rate) {
    if (!open.contains(buffer))
      return;
    auto type = cast<MemRefType>(buffer.getType());
    int bestRating = 0;
    size_t bestAxis = 0, lastAxis = type.getRank() - 1;
    for (size_t axis : llvm::reverse(llvm::seq(lastAxis + 1))) {
      if (int rating = rate(getStrides(type.getShape(), axis)); rating > bestRating) {
        bestRating = rating;
        bestAxis = axis;
      }
    }
    if (bestRating == 0)
      return;
    open.erase(buffer);
    if (bestAxis != lastAxis)
      buffer.setType(MemRefType::Builder(type).setLayout(
          StridedLayoutAttr::get(type.getContext(), 0, getStrides(type.getShape(), bestAxis))));
  }

  /// Copies along K suit every operand type, and those along M or N all but tf32.
  static int rateForOperands(Value buffer, ArrayRef<int64_t> strides) {
    int rating = 0;
    for (Operation *user : buffer.getUsers()) {
      auto stage = user->getParentOfType<plan::StageOp>();
      if (std::optional<Attention> attention = Attention::match(*stage.getBody());
          attention && getPlainRead(attention->values) == user)
        rating +=
            rateForValues(Access(cast<te::ReadOp>(user), strides), attention->values.getType());
      std::optional<Contraction> product = getTiledContraction(stage);
      if (product && getPlainRead(getUnwidened(product->rhs)) == user)
        product->transpose();
      if (!product || getPlainRead(getUnwidened(product->lhs)) != user)
        continue;
      Access access(cast<te::ReadOp>(user), strides);
      auto isCopied = [&](unsigned axis) { return isCopiedAlong(access, axis); };
      if (llvm::any_of(product->k, isCopied))
        rating += 3;
      else if (!product->lhs.getType().isTF32() && llvm::any_of(product->m, isCopied))
        rating += 2;
    }
    return rating;
  }

  /// An attention's values are best laid out as its queries and keys are, head by head.
  static int rateForValues(const Access &access, Type type) {
    if (!type.isTF32() && isCopiedAlong(access, Attention::N))
      return 3;
    return isCopiedAlong(access, Attention::K) ? 2 : 0;
  }

  /// The axis along which a window's input moves least. In a grouped convolution it is a group's
  /// outputs, which share their inputs.
  static unsigned findChannels(Window window) {
    Access input(window.read);
    ArrayRef<int64_t> shape = window.read.getParentOp().getShape();
    unsigned least = window.axes.back();
    for (unsigned axis : llvm::seq<unsigned>(shape.size()))
      if (shape[axis] > 1 && input.getStride(axis) <= input.getStride(least))
        least = axis;
    return least;
  }

  /// The axis of `stage` along which its settled buffers are contiguous.
  std::optional<unsigned> findLeadingAxis(plan::StageOp stage) const {
    if (Attention::match(*stage.getBody()))
      return Attention::N;
    std::optional<Contraction> product = getTiledContraction(stage);
    std::optional<Window> window = getWalkedWindow(stage);
    ArrayRef<int64_t> shape = (*stage.getComputes().begin()).getShape();
    size_t rank = product || window ? shape.size() : stage.getDomain().size();
    int64_t points = ShapedType::getNumElements(shape);
    for (const Access &access : getAccesses(stage)) {
      // A contraction's operands reach it through shared memory, and what is broadcast stays in
      // cache, so neither has a say.
      if (open.contains(access.buffer) || isWeight(access.buffer) ||
          (product && access.domain.size() > rank) ||
          cast<MemRefType>(access.buffer.getType()).getNumElements() < points)
        continue;
      for (unsigned axis : llvm::seq<unsigned>(rank))
        if (access.getStride(axis) == 1)
          return axis;
    }
    if (window)
      return findChannels(*window);
    if (!product)
      return std::nullopt;
    if (!product->isWorthTiling())
      return *llvm::find_if(llvm::reverse(product->n),
                            [&](unsigned axis) { return shape[axis] > 1; });
    // The weights' own axis holds the channels.
    te::ReadOp lhs = getPlainRead(product->lhs);
    return lhs && isWeight(lhs.getSource()) ? product->m.back() : product->n.back();
  }

  void follow(plan::StageOp stage) {
    std::optional<unsigned> axis = findLeadingAxis(stage);
    for (plan::StoreOp store : stage.getStores()) {
      assignBest(store.getBuffer(), [&](ArrayRef<int64_t> strides) {
        return axis && Access(store, strides).getStride(*axis) == 1;
      });
      open.erase(store.getBuffer());
    }
  }

  /// The temporaries whose layout is still to be chosen.
  DenseSet<Value> open;
};

struct AssignLayoutsPass : impl::AssignLayoutsBase<AssignLayoutsPass> {
  void runOnOperation() override { LayoutAssignment().run(getOperation()); }
};

} // namespace
} // namespace weft

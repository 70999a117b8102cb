// Addresses that lie 4 KB apart compete for the same few places in a core's first cache. The rows
// of a register tile, or the taps of a window, would then evict each other. So a temporary's
// shortest stride that is a multiple of 1 KB grows by a cache line:
//
//   memref<14x14x1024xf32>  ->  memref<14x14x1024xf32, strided<[14560, 1040, 1]>>
//
// The longer strides stay multiples of that one, so that their axes can still merge with it.

#include "weft/Planning/Passes.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_STAGGERROWS
#include "weft/Planning/Passes.h.inc"

namespace {

constexpr int64_t kAwkwardBytes = 1024, kLineBytes = 64;

void stagger(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  int64_t elementBytes = plan::getElementBytes(type.getElementType()), pitch = 0;
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  for (auto [extent, stride] : llvm::zip_equal(type.getShape(), strides))
    if (extent > 1 && stride * elementBytes % kAwkwardBytes == 0 && (pitch == 0 || stride < pitch))
      pitch = stride;
  if (pitch == 0)
    return;
  for (int64_t &stride : strides)
    stride += stride / pitch * (kLineBytes / elementBytes);
  buffer.setType(
      MemRefType::Builder(type).setLayout(StridedLayoutAttr::get(type.getContext(), 0, strides)));
}

struct StaggerRowsPass : impl::StaggerRowsBase<StaggerRowsPass> {
  void runOnOperation() override {
    for (plan::TemporaryOp buffer : getOperation().getOps<plan::TemporaryOp>())
      if (buffer.getType().getNumElements() > 0)
        stagger(buffer);
  }
};

} // namespace
} // namespace weft

#include "Task.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace weft::cpu {

Array Task::allocate(Type element, int64_t elements) {
  constexpr int64_t kLineBytes = 64;
  int64_t start = llvm::alignTo(scratchInUse, kLineBytes);
  scratchInUse = start + elements * plan::getElementBytes(element);
  scratchBytes = std::max(scratchBytes, scratchInUse);
  return {advance(scratch, getI8Type(), getAffineConstantExpr(start)), element};
}

void Task::reportFault(Value happened) {
  when(any(happened), [&] {
    create<LLVM::StoreOp>(constant(getI32IntegerAttr(1)), status, sizeof(uint32_t),
                          /*isVolatile=*/false, /*isNonTemporal=*/false,
                          /*isInvariantGroup=*/false, LLVM::AtomicOrdering::monotonic);
  });
}

const Access &Task::getAccess(Operation *readOrStore) {
  if (auto read = dyn_cast<te::ReadOp>(readOrStore))
    return accesses.try_emplace(read, read).first->second;
  return accesses.try_emplace(readOrStore, cast<plan::StoreOp>(readOrStore)).first->second;
}

} // namespace weft::cpu

// The function of one kernel, while it is being built: its loops, and the memory that it can reach.
#pragma once

#include "Memory.h"
#include "weft/Analysis/Access.h"

#include <map>

namespace weft::cpu {

class Task : public Nest {
public:
  using Nest::Nest;

  /// Room for so many elements in the thread's scratch memory, at the start of a cache line.
  Array allocate(Type element, int64_t elements);
  /// Lets the next stage have the scratch memory after the first `bytes`.
  void releaseScratchAfter(int64_t bytes) { scratchInUse = bytes; }

  /// Reports, if `happened` holds in any lane, that an index taken from data is out of range.
  void reportFault(Value happened);

  /// Where a read or store falls in its buffer.
  const Access &getAccess(mlir::Operation *readOrStore);

  /// The plan's buffers.
  llvm::DenseMap<Value, Array> arrays;
  Value scratch, status;
  int64_t scratchBytes = 0;

private:
  int64_t scratchInUse = 0;
  std::map<mlir::Operation *, Access> accesses;
};

} // namespace weft::cpu

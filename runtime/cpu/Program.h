// A variant's calls, with one context's addresses in their arguments.

#ifndef WEFT_RUNTIME_CPU_PROGRAM_H
#define WEFT_RUNTIME_CPU_PROGRAM_H

#include "cpu/Model.h"
#include "cpu/ThreadPool.h"

namespace weft::runtime::cpu {

/// Where a context keeps what is not a port.
struct Addresses {
  std::byte *workspace;
  void *status;
  /// Thread i has the bytes from `scratch + i * scratchStride`.
  std::byte *scratch;
  uint64_t scratchStride;
};

class Program {
public:
  Program(const Model &model, const format::Variant &variant, const Addresses &addresses);

  /// Ports are numbered as in Bindings.h.
  void setPorts(std::span<std::byte *const> addresses);

  size_t getCallCount() const { return calls.size(); }
  void runCall(size_t index, ThreadPool &pool) const;

private:
  struct Call {
    Kernel kernel;
    size_t firstArgument;
    uint32_t ticks, tasks;
  };
  struct PortUse {
    size_t argument, port;
    uint64_t offsetBytes;
  };

  std::vector<Call> calls;
  /// Of all the calls, one after another.
  std::vector<void *> arguments;
  std::vector<PortUse> portUses;
  std::byte *scratch;
  uint64_t scratchStride;
};

} // namespace weft::runtime::cpu

#endif

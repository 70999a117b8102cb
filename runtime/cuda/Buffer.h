// A buffer in a card's memory.

#ifndef WEFT_RUNTIME_CUDA_BUFFER_H
#define WEFT_RUNTIME_CUDA_BUFFER_H

#include "../Buffer.h"
#include "cuda/Device.h"

namespace weft::runtime::cuda {

class Buffer final : public runtime::Buffer {
public:
  Buffer(const Card &card, uint64_t bytes);

  void *getData() const override { return reinterpret_cast<void *>(memory.get()); }

private:
  void copy(void *to, const void *from, uint64_t count) const override;

  Device device;
  Memory memory;
  Stream stream;
};

} // namespace weft::runtime::cuda

#endif

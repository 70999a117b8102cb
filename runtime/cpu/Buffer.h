// A buffer in the processor's memory, which is the host's.

#ifndef WEFT_RUNTIME_CPU_BUFFER_H
#define WEFT_RUNTIME_CPU_BUFFER_H

#include "../Buffer.h"
#include "cpu/Pages.h"

#include <cstring>

namespace weft::runtime::cpu {

class Buffer final : public runtime::Buffer {
public:
  explicit Buffer(uint64_t bytes)
      : runtime::Buffer(bytes), pages(bytes, Pages::Size::Small, "a buffer") {}

  void *getData() const override { return pages.getData(); }

private:
  void copy(void *to, const void *from, uint64_t count) const override {
    if (count > 0)
      std::memmove(to, from, count);
  }

  Pages pages;
};

} // namespace weft::runtime::cpu

#endif

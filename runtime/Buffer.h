// Device memory for a caller that has no other way to get it.

#ifndef WEFT_RUNTIME_BUFFER_H
#define WEFT_RUNTIME_BUFFER_H

#include "Error.h"

namespace weft::runtime {

class Buffer {
public:
  Buffer(const Buffer &) = delete;
  virtual ~Buffer() = default;

  virtual void *getData() const = 0;
  void write(uint64_t offset, const void *source, uint64_t count) const {
    copy(getAddress(offset, count), source, count);
  }
  void read(uint64_t offset, void *destination, uint64_t count) const {
    copy(destination, getAddress(offset, count), count);
  }

protected:
  explicit Buffer(uint64_t bytes) : bytes(bytes) {}

private:
  /// One address is the host's. It returns when done.
  virtual void copy(void *to, const void *from, uint64_t count) const = 0;

  void *getAddress(uint64_t offset, uint64_t count) const {
    if (offset > bytes || count > bytes - offset)
      fail(WEFT_ERROR_ARGUMENT, "cannot copy ", count, " bytes at offset ", offset,
           " of a buffer of ", bytes);
    return static_cast<char *>(getData()) + offset;
  }

  uint64_t bytes;
};

} // namespace weft::runtime

#endif

// Memory from the operating system. It starts at a page and is all zero, and a page of it costs
// nothing until it is touched.

#ifndef WEFT_RUNTIME_CPU_PAGES_H
#define WEFT_RUNTIME_CPU_PAGES_H

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::runtime::cpu {

constexpr uint64_t roundUp(uint64_t bytes, uint64_t multiple) { return bytes + -bytes % multiple; }

class Pages {
public:
  /// `Huge` asks for huge pages, but only as many as the bytes fill, so it adds nothing to their
  /// resident size.
  enum class Size { Small, Huge };

  /// `purpose` is for the message, if there is not enough.
  Pages(uint64_t bytes, Size size, std::string_view purpose);
  Pages(const Pages &) = delete;
  ~Pages();

  std::byte *getData() const { return data; }
  /// They can no longer be written.
  void makeExecutable();

private:
  void *mapping;
  size_t mappedBytes;
  std::byte *data;
};

} // namespace weft::runtime::cpu

#endif

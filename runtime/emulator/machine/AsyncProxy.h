// The rules of the async proxy, through which TMA and wgmma reach memory.
//
// Such an access must follow an ordinary write by way of a proxy fence, which may lie anywhere on
// the path between them. An ordinary read, or another access of the proxy, need only be over.
#ifndef WEFT_EMULATOR_MACHINE_ASYNC_PROXY_H
#define WEFT_EMULATOR_MACHINE_ASYNC_PROXY_H

#include "machine/Shadow.h"
#include "machine/Traffic.h"
#include "machine/Warp.h"

namespace weft::emulator {

/// Checks one instruction against the history of what it touches, and throws Race. A tile has few
/// writers, so it remembers how far each warp's accesses are known to be safe.
class ProxyChecker {
public:
  ProxyChecker(const Warp &warp, Mask lanes, Space space);

  [[gnu::always_inline]] void afterWrite(Stamp write, size_t offset) {
    if (write >= oldest && !writers.clears(write)) [[unlikely]]
      check(write, true, offset);
  }
  [[gnu::always_inline]] void afterRead(Stamp read, size_t offset) {
    if (read >= oldest && !readers.clears(read)) [[unlikely]]
      check(read, false, offset);
  }

private:
  class Horizons {
  public:
    bool clears(Stamp access) const {
      const Entry &entry = entries[slotOf(access)];
      return entry.owner == ownerOf(access) && timeOf(access) < entry.time;
    }
    void set(Stamp access, uint32_t time) { entries[slotOf(access)] = {ownerOf(access), time}; }

  private:
    struct Entry {
      Stamp owner;
      uint32_t time;
    };
    static constexpr unsigned kSlots = 16;

    /// The agent, or lane 0 of the warp.
    static Stamp ownerOf(Stamp access) {
      return access & (isOfAgent(access) ? kIdentity : kIdentity & ~makeStamp(0, 0, kLanes - 1));
    }
    static unsigned slotOf(Stamp access) {
      return (threadOf(access) / kLanes + 4 * serialOf(access)) % kSlots;
    }

    std::array<Entry, kSlots> entries{};
  };

  void check(Stamp earlier, bool isWrite, size_t offset);

  const BlockOrder &order;
  unsigned warp;
  Mask lanes;
  Fact fenced;
  Stamp oldest; ///< That matters.
  Horizons writers, readers;
};

/// fence.proxy.async, for the spaces that `space` includes.
void fenceProxy(Warp &warp, Mask lanes, Space space);

/// Throw Race if a wgmma may still read what is about to be written in `block`'s shared memory: by
/// each lane, or in one range.
void checkOperandsAreFree(const Warp &warp, const Block &block, const Addresses &addresses,
                          Mask lanes);
void checkOperandsAreFree(const Warp &warp, const Block &block, unsigned lane, size_t offset,
                          size_t bytes);

} // namespace weft::emulator

#endif

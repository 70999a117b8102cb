#pragma once

#include "lib/Serving/Support/Failure.h"

#include <atomic>

namespace weft::serving {

/// Bounds the bytes that all the requests in the server hold, however many clients there are.
class MemoryBudget {
public:
  explicit MemoryBudget(size_t limitBytes) : limitBytes(limitBytes) {}

  /// One holder's part, which it gives back at its end.
  class Share {
  public:
    explicit Share(MemoryBudget &budget) : budget(budget) {}
    Share(const Share &) = delete;
    Share &operator=(const Share &) = delete;
    ~Share() { set(0); }

    /// For memory that is already taken.
    void set(size_t bytes) {
      budget.usedBytes += bytes - heldBytes;
      heldBytes = bytes;
    }

    /// Refuses, and then holds nothing, if the budget has no room. A health check asks for none.
    void ask(size_t bytes) {
      set(bytes);
      if (bytes == 0 || budget.usedBytes <= budget.limitBytes)
        return;
      set(0);
      if (bytes > budget.limitBytes)
        fail<Cause::TooLarge>("the request needs {} bytes, and --request-memory is {}", bytes,
                              budget.limitBytes);
      fail<Cause::Unavailable>("the server's {} bytes for requests are in use; try again later",
                               budget.limitBytes);
    }

  private:
    MemoryBudget &budget;
    size_t heldBytes = 0;
  };

private:
  size_t limitBytes;
  std::atomic<size_t> usedBytes = 0;
};

} // namespace weft::serving

#pragma once

#include "lib/Serving/Engine/Request.h"

#include <map>
#include <mutex>
#include <numeric>

namespace weft::serving {

/// One model version's totals since it was loaded.
class Statistics {
public:
  struct Tally {
    void add(const PartTimes &times) {
      ++count;
      for (size_t part = 0; part < kPartCount; ++part)
        spentMs[part] += times[part];
    }
    double getTotalMs() const { return std::reduce(spentMs.begin(), spentMs.end()); }

    uint64_t count = 0;
    PartTimes spentMs{};
  };

  struct Totals {
    Tally succeeded, failed;
    uint64_t rows = 0, batches = 0;
    /// Of the failures, those that the server had no room or time for.
    uint64_t refused = 0;
    std::map<int, Tally> byBatchSize;
    std::chrono::system_clock::time_point latest;
  };

  void record(const Request &request) {
    std::scoped_lock lock(mutex);
    totals.latest = std::chrono::system_clock::now();
    if (!request.failure) {
      totals.succeeded.add(request.spentMs);
      totals.rows += request.rows;
      return;
    }
    totals.failed.add(request.spentMs);
    Cause cause = request.failure->cause;
    totals.refused += cause == Cause::Unavailable || cause == Cause::TimedOut;
  }

  void recordBatch(int rows, const PartTimes &spentMs) {
    std::scoped_lock lock(mutex);
    ++totals.batches;
    totals.byBatchSize[rows].add(spentMs);
  }

  Totals read() const {
    std::scoped_lock lock(mutex);
    return totals;
  }

private:
  mutable std::mutex mutex;
  Totals totals;
};

} // namespace weft::serving

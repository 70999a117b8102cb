// NVTX ranges, in the domain "Weft", for Nsight. Without a profiler, each costs two tests of a
// pointer.

#ifndef WEFT_RUNTIME_TRACE_H
#define WEFT_RUNTIME_TRACE_H

#include <string>

namespace weft::runtime {

/// Lasts as long as the object, and allocates nothing.
class TraceRange {
public:
  explicit TraceRange(const std::string &label);
  TraceRange(const TraceRange &) = delete;
  ~TraceRange();
};

} // namespace weft::runtime

#endif

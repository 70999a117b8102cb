#pragma once

#include "llvm/ADT/StringRef.h"

#include <mutex>

namespace weft::tools {

/// A line of progress on standard error, if that is a terminal. It is erased when this is
/// destroyed.
class Progress {
public:
  Progress() = default;
  explicit Progress(llvm::StringRef activity) { show(activity, 0, 1); }
  ~Progress();

  /// May be called from any thread.
  void show(llvm::StringRef activity, size_t done, size_t total);
  /// For a process that ends with a line still showing.
  static void erase();

private:
  std::mutex mutex;
  size_t frames = 0;
};

} // namespace weft::tools

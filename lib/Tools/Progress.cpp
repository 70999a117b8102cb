#include "lib/Tools/Progress.h"

#include "llvm/Support/Process.h"

#include <indicators/progress_spinner.hpp>

namespace weft::tools {

constexpr const char *kEraseLine = "\r\033[K";

Progress::~Progress() {
  if (frames > 0)
    erase();
}

void Progress::erase() {
  if (llvm::sys::Process::StandardErrIsDisplayed())
    std::cerr << kEraseLine;
}

void Progress::show(llvm::StringRef activity, size_t done, size_t total) {
  if (!llvm::sys::Process::StandardErrIsDisplayed())
    return;
  std::lock_guard lock(mutex);
  // Not a ProgressBar, which changes the process's locale, and crashes if LANG names a missing one.
  namespace option = indicators::option;
  indicators::ProgressSpinner spinner{
      option::Stream(std::cerr), option::ShowPercentage(total > 1),
      option::SpinnerStates(std::vector<std::string>{std::string(1, R"(-\|/)"[frames++ % 4])}),
      option::PostfixText(activity.take_front(60).str())};
  std::cerr << kEraseLine;
  spinner.set_progress(100 * std::min(done, total) / std::max<size_t>(total, 1));
}

} // namespace weft::tools

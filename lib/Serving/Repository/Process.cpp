#include "lib/Serving/Repository/Process.h"

#include "lib/Serving/Support/Failure.h"
#include "lib/Serving/Support/Text.h"

#include <algorithm>
#include <csignal>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace weft::serving {
namespace {

/// A file in memory, which unlike a pipe never fills.
class Capture {
public:
  Capture() = default;
  Capture(const Capture &) = delete;
  Capture &operator=(const Capture &) = delete;
  ~Capture() { close(descriptor); }

  std::string read() const { return readFile(std::format("/proc/self/fd/{}", descriptor)); }

  const int descriptor = memfd_create("output", MFD_CLOEXEC);
};

} // namespace

ProcessResult runProcess(const std::filesystem::path &program, std::vector<std::string> arguments,
                         const std::filesystem::path &folder) {
  arguments.insert(arguments.begin(), program);
  std::vector<char *> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string &s) { return s.data(); });

  Capture output, errors;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  // The server's threads block the signals that it waits for.
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t child = 0;
  int error = posix_spawn(&child, program.c_str(), &actions, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (error != 0 || waitpid(child, &status, 0) < 0)
    fail<Cause::Internal>("cannot run {}: {}", program.string(),
                          std::generic_category().message(error ? error : errno));
  ProcessResult result{status == 0, output.read(), errors.read()};
  if (WIFSIGNALED(status))
    result.errors += std::format("it was ended by signal {}\n", WTERMSIG(status));
  return result;
}

} // namespace weft::serving

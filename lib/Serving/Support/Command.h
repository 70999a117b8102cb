// What the server and the load generator share as programs.
#pragma once

#include "lib/Serving/Support/Text.h"
#include "weft/weft.h"

#include <CLI/CLI.hpp>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace weft::serving {

/// Unlike `CLI::Range`, it refuses NaN.
inline CLI::Validator isBetween(double low, double high) {
  return {[=](const std::string &text) {
            double value = 0;
            return CLI::detail::lexical_cast(text, value) && low <= value && value <= high
                       ? ""
                       : std::format("{} is not a number from {:g} to {:g}", text, low, high);
          },
          ""};
}

/// Each connection takes a descriptor, and the usual soft limit is 1,024. Linux also stalls a
/// process with threads for tens of milliseconds whenever their table doubles, so that is done now.
inline void makeRoomForConnections() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  if (int last = fcntl(STDERR_FILENO, F_DUPFD, std::min<int>(files.rlim_max, 16384) - 1); last >= 0)
    close(last);
}

/// Parses the flags, and runs `execute`. As for `weft`, a refusal is status 1 and a misuse 2.
int runCommand(CLI::App &app, int argc, const char *const *argv, const auto &execute) {
  makeRoomForConnections();
  app.set_version_flag("--version", app.get_name() + " " + weft_version());
  try {
    app.parse(argc, argv);
    return execute();
  } catch (const CLI::Success &help) {
    return app.exit(help);
  } catch (const CLI::ParseError &error) {
    say("error: {}\nSee `{} --help`.", error.what(), app.get_name());
    return 2;
  } catch (const std::exception &error) {
    say("error: {}", error.what());
    return 1;
  }
}

} // namespace weft::serving

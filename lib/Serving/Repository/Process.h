#pragma once

#include <filesystem>
#include <vector>

namespace weft::serving {

struct ProcessResult {
  bool succeeded;
  std::string output, errors;
};

/// Runs a program in `folder`, with no shell, and with none of the server's sockets.
ProcessResult runProcess(const std::filesystem::path &program, std::vector<std::string> arguments,
                         const std::filesystem::path &folder);

} // namespace weft::serving

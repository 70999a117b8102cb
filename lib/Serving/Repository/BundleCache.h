// Bundles that were compiled before, by the contents of everything that the compiler read.
//
// Only the compiler knows which files those are: external data may lie beside a link's target, and
// a tuning record anywhere. So a command's hash names its last depfile, and the hash of the command
// and of the files in that names the bundle.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

namespace weft::serving {

/// Files as they were at one time.
class Snapshot {
public:
  explicit Snapshot(std::vector<std::filesystem::path> paths = {});
  bool operator==(const Snapshot &) const = default;
  bool isCurrent() const { return *this == Snapshot(paths); }

  std::vector<std::filesystem::path> paths;

private:
  std::string stamp;
};

struct Compiled {
  std::filesystem::path bundle;
  Snapshot sources;
};

struct CompileJob {
  std::filesystem::path compiler, folder, model;
  std::vector<std::string> arguments;
};

/// Unless the cache has the job's bundle, it calls `compile` with more arguments that say where to
/// write it.
Compiled findOrCompile(const CompileJob &job,
                       const std::function<void(std::vector<std::string>)> &compile);

} // namespace weft::serving

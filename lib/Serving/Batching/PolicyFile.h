// What `weft policy` writes, and the server reads as policy.json. docs/batching.md has the format.
#pragma once

#include "lib/Serving/Batching/Simulation.h"

#include <filesystem>

namespace weft::serving {

struct PolicyFile {
  /// For the requests of one set of shapes.
  struct Entry {
    /// Each input's shape without its batch axis. With none, the entry serves any shapes.
    std::vector<std::vector<int64_t>> rowShapes;
    Profile profile;
    /// At `load`. The server solves again for each rate, so it does not read these.
    Solution solution;
    std::vector<Trial> trials;
  };

  static PolicyFile read(const std::filesystem::path &path);
  std::string toJson() const;

  double load = 0, powerWeight = 0;
  /// What the profiles were measured on, if they were.
  std::string card;
  std::vector<Entry> entries;
};

} // namespace weft::serving

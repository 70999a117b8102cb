// How to serve a model: the server's flags, overridden by the model's config.pbtxt.
#pragma once

#include "lib/Serving/Engine/Tensor.h"
#include "lib/Serving/Support/Clock.h"

#include <filesystem>
#include <optional>

namespace weft::serving {

constexpr std::string_view kPolicyNames[] = {"smdp", "greedy", "timeout", "fixed"};

struct Config {
  struct Port {
    std::string name;
    /// As the protocol names it, or "" if it is not given.
    std::string datatype;
    /// The shape in the model, without any batch axis, if it is given.
    std::optional<Extents> dims;
    /// With `reshape`, the shape that clients use instead.
    std::optional<Extents> clientDims;
  };

  struct Group {
    bool takesGpus = true, takesCpus = true;
    /// Ordinals. With none, every GPU.
    std::vector<int> gpus;
    int count = 1;
  };

  /// Reads the folder's config.pbtxt, if it has one, over this. Warns of all that it ignores.
  Config readOver(const std::filesystem::path &folder) const;

  /// Without a max_batch_size, `dims` for every axis of an input say that there is no batch.
  void noteRank(std::string_view input, size_t rank);
  /// For a configuration whose `dims` omit the batch axis.
  void stopBatching();

  std::string fileName;
  std::vector<std::string> compileFlags;
  std::vector<Port> inputs, outputs;
  std::vector<Group> groups = {Group()};

  /// The listed versions, or if there are none, so many of the latest.
  std::vector<int64_t> versions;
  size_t latestVersions = 1;

  std::optional<int> maxBatch;
  /// Every input leads with the same batch, although requests are not joined along it.
  bool hasUnjoinedBatch = false;
  /// One of `kPolicyNames`, or "" if the user chose none.
  std::string policy;
  std::optional<double> maxDelayMs, powerWeight;
  std::vector<int> preferredBatches;
  size_t mostQueued = 1024;
  double queueTimeoutMs = kNever;
};

} // namespace weft::serving

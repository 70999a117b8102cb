#pragma once

#include "lib/Serving/Batching/Policy.h"
#include "lib/Serving/Engine/Runner.h"
#include "lib/Serving/Repository/Config.h"

namespace weft::serving {

/// A policy for each bucket. `smdp` takes its profiles from the policy.json in the version's
/// `folder`, or else measures them with `runner`. Leaves what it chose in `config`.
std::vector<Policy> choosePolicies(const std::filesystem::path &folder, Config &config,
                                   const LoadedModel &model, Runner &runner);

} // namespace weft::serving

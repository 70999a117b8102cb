// What can be learnt of a model by running it on inputs of our own.
#pragma once

#include "lib/Serving/Batching/Solver.h"
#include "lib/Serving/Engine/Runner.h"

namespace weft::serving {

/// Times each variant of a bucket through `runner`, with its copies. A batch takes as long as the
/// variant that it is filled up to, so the profile is a staircase. With a `meter`, the energy is
/// what the card uses above idling, and takes seconds for each variant. Without one it is 0.
Profile measureProfile(const Layout &layout, size_t bucket, Runner &runner,
                       const std::optional<EnergyMeter> &meter);

/// Whether a row's outputs change with its place or its neighbours in a batch, as under a mean over
/// the batch or dynamic quantisation. False is evidence and not proof. Nothing if the model rejects
/// the inputs that are tried, or answers them all alike.
std::optional<bool> mixesRows(const Layout &layout, Runner &runner);

} // namespace weft::serving

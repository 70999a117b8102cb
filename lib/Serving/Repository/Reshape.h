// A port's `reshape` in config.pbtxt: clients use `dims: [1]` where the model has `shape: []`.
// Sizes of -1 correspond in order, and the elements do not move.
#pragma once

#include "lib/Serving/Repository/Config.h"

namespace weft::serving {

/// Refuses a port whose two shapes could hold different numbers of elements.
void checkReshape(const Config::Port &port);

/// Each changes a port's shape if `ports` gives it a `reshape`, and refuses one that does not fit.
/// `batchAxes` is 0 or 1.
void reshapeForModel(std::span<const Config::Port> ports, size_t batchAxes, std::string_view name,
                     Extents &shape);
void reshapeForClient(std::span<const Config::Port> ports, size_t batchAxes, std::string_view name,
                      Extents &shape);

} // namespace weft::serving

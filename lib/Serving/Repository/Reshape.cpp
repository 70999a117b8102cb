#include "lib/Serving/Repository/Reshape.h"

#include "lib/Serving/Support/Failure.h"

namespace weft::serving {
namespace {

constexpr int64_t kOpen = -1;

using Side = std::optional<Extents> Config::Port::*;

void reshape(std::span<const Config::Port> ports, size_t batchAxes, std::string_view name,
             Extents &shape, Side from, Side to) {
  auto port = std::ranges::find(ports, name, &Config::Port::name);
  if (port == ports.end() || !port->clientDims)
    return;
  Extents pattern = *(*port.*from), result = *(*port.*to);
  pattern.insert(pattern.begin(), batchAxes, kOpen);
  result.insert(result.begin(), batchAxes, kOpen);
  if (!std::ranges::equal(pattern, shape, [](int64_t wanted, int64_t size) {
        return wanted == kOpen || wanted == size;
      }))
    fail("'{}' must have the shape {}, as config.pbtxt reshapes it, not {}", name,
         formatShape(pattern), formatShape(shape));
  auto next = result.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (pattern[axis] == kOpen) {
      next = std::find(next, result.end(), kOpen);
      *next++ = shape[axis];
    }
  shape = std::move(result);
}

} // namespace

void checkReshape(const Config::Port &port) {
  auto summarize = [](Extents shape) {
    size_t open = std::erase(shape, kOpen);
    return std::pair(open, countBytes(WEFT_TYPE_U8, shape));
  };
  if (summarize(*port.dims) != summarize(*port.clientDims))
    fail("'{}' cannot be reshaped from {} to {}", port.name, formatShape(*port.clientDims),
         formatShape(*port.dims));
}

void reshapeForModel(std::span<const Config::Port> ports, size_t batchAxes, std::string_view name,
                     Extents &shape) {
  reshape(ports, batchAxes, name, shape, &Config::Port::clientDims, &Config::Port::dims);
}

void reshapeForClient(std::span<const Config::Port> ports, size_t batchAxes, std::string_view name,
                      Extents &shape) {
  reshape(ports, batchAxes, name, shape, &Config::Port::dims, &Config::Port::clientDims);
}

} // namespace weft::serving

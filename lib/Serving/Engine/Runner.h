#pragma once

#include "lib/Serving/Engine/Device.h"
#include "lib/Serving/Engine/Layout.h"
#include "weft/weft.hpp"

namespace weft::serving {

/// The device can run nothing more. Any other exception from a runner blames the batch.
struct DeviceFailure : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Runs one batch at a time, in three steps. Each returns when it is done, so two runners of one
/// device overlap the copies of one with the kernels of the other.
class Runner {
public:
  virtual ~Runner() = default;

  virtual void copyIn(Batch batch) = 0;
  virtual void compute(Batch batch) = 0;
  virtual void copyOut(Batch batch) = 0;
};

/// A bundle's code and weights on one device.
class LoadedModel {
public:
  /// Refuses with `Cause::NotFound` if the device lacks code for any of the layout's shapes.
  LoadedModel(const Bundle &bundle, const Layout &layout, Device device);

  /// Whether a second runner would gain anything. A bundle under a memory budget has room for one.
  bool overlapsCopies() const;
  /// `threads` is as in weft_context_options.
  std::unique_ptr<Runner> createRunner(size_t threads) const;

  const Layout &layout;
  Device device;
  Model model;
};

} // namespace weft::serving

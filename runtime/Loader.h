// Decides on which device a bundle runs, and hands it to that back end.

#ifndef WEFT_RUNTIME_LOADER_H
#define WEFT_RUNTIME_LOADER_H

#include "Model.h"
#include "cuda/Device.h"

namespace weft::runtime {

/// `device` is as in weft_model_options.
weft_device_info describeDevice(const char *device);
/// The same for a GPU or an emulated one, which `device` must name.
cuda::Card findCard(const char *device);

/// What `loadModel` would choose, as far as can be told without loading.
struct Preview {
  weft_device_info device;
  const weft_variant_info *variant;
};
Preview previewModel(const Bundle &bundle, const weft_model_options &options);

std::shared_ptr<const Model> loadModel(const std::shared_ptr<const Bundle> &bundle,
                                       const weft_model_options &options);

} // namespace weft::runtime

#endif

#pragma once

#include "lib/Serving/Engine/Device.h"
#include "lib/Serving/Repository/Config.h"

namespace weft::serving {

/// The bundle of an ONNX model for these devices, from the cache or else from `weft compile`. The
/// key is the compiler, its flags, and the contents of the model's folder.
std::filesystem::path compileOnnx(const std::filesystem::path &model, const Config &config,
                                  std::span<const Device *const> devices,
                                  const std::filesystem::path &compiler);

} // namespace weft::serving

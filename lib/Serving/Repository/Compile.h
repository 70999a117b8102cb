#pragma once

#include "lib/Serving/Engine/Device.h"
#include "lib/Serving/Repository/BundleCache.h"
#include "lib/Serving/Repository/Config.h"

namespace weft::serving {

/// The bundle of an ONNX model for these devices. The compiler runs in the version's `folder`.
Compiled compileOnnx(const std::filesystem::path &folder, const std::filesystem::path &model,
                     const Config &config, std::span<const Device *const> devices,
                     const std::filesystem::path &compiler);

} // namespace weft::serving

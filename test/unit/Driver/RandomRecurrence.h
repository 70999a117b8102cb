#pragma once

#include <string>

namespace weft {

/// A small f32 model in ONNX's text syntax: a stack of RNN, GRU and LSTM layers in any direction,
/// with maps and shortcuts between them. It is the same for a seed on every machine.
std::string makeRandomRecurrence(unsigned seed);

} // namespace weft

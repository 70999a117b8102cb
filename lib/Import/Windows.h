// The sliding windows that convolutions and poolings share.
#pragma once

#include "Node.h"

namespace weft::importer {

using graph::Window;

/// In the order of `readAutoPad`'s choices.
enum class AutoPad { NotSet, Valid, SameUpper, SameLower };

AutoPad readAutoPad(Node &node);

/// The sizes after the batch and the channels. There must be some.
ShapeRef getSpatialSizes(Tensor x);

/// The sizes of a convolution's window, which `kernel_shape` may repeat.
ShapeRef readKernel(Node &node, Tensor weights);

/// The window of these `sizes` that the attributes `strides`, `dilations` and `pads` describe.
Window readPlainWindow(Node &node, size_t rank, ShapeRef sizes);

/// The same over `x`, with `auto_pad` worked out.
Window readWindow(Node &node, Tensor x, ShapeRef sizes);

/// How many windows there are along each axis of an `image` of these sizes.
Shape countWindows(ShapeRef image, const Window &window, bool roundsUp = false);

/// Where each tap of each window lies along `axis`, counted from the end of the low padding. It
/// broadcasts to [the window's sizes..., counts...].
Tensor locateTapsAlong(Builder &b, const Window &window, ShapeRef counts, int64_t axis);

/// The same as row-major positions in `image`, with -1 for padding. It is [taps, windows].
Tensor locateTaps(Builder &b, const Window &window, ShapeRef counts, ShapeRef image);

/// `bias` may be null. The result has `type`.
Tensor convolve(Builder &b, OnnxType type, Tensor x, Tensor weights, Tensor bias, int64_t groups,
                const Window &window);

/// Averages `x` over the windows that the node's attributes describe.
Tensor poolAverage(Node &node, Tensor x);

} // namespace weft::importer

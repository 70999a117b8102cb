// Finds the strided tensor whose boxes are the tiles of a product's operand, as TMA needs.
//
// A head's keys, `qkv[d2, 768 + d0 * 64 + d3]`, are boxes of a tensor of 64 x 12 x 384 that starts
// at element 768. A convolution's input is an image, which TMA walks pixel by pixel and pads
// itself.
#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

/// Which tiles of an operand are boxes.
struct BoxLimits {
  bool admits(int64_t tileRows, int64_t tileK) const {
    return rowRun % tileRows == 0 && kRun % tileK == 0;
  }

  /// One of those that are `plan::isBulk`.
  plan::OperandPath path;
  /// How many rows, and how much of K, lie at even distances. It is 0 if all do, since TMA gives
  /// zeros past the end.
  int64_t rowRun = 0, kRun = 0;
};

struct Box {
  /// `read` is a plain read in a reduction over [batch, M, N] and [K], whose rows are along `row`.
  static std::optional<Box> find(te::ReadOp read, unsigned row);

  BoxLimits limits;
  mlir::Value buffer;
  /// In elements, and innermost first. An image has its channels, its spatial axes, then its count.
  int64_t offset = 0;
  llvm::SmallVector<int64_t> extents, strides;
  /// Where the box starts whose first element is that at a point of the domain.
  IndexVector coordinates;
  /// Unless it is an image: the axis along which a box's lines follow each other.
  unsigned linesAxis = 1;

  /// For each spatial axis of an image: where the first window starts, how far the last starts
  /// after the last pixel, the distance between windows, and the point's place in its window.
  llvm::SmallVector<int64_t> lowerCorner, upperCorner, steps;
  IndexVector taps;
};

} // namespace weft

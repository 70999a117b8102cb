// Loads and stores of vectors, each in the cheapest way that its index allows: one scalar for all
// lanes, one vector, a vector and a shuffle, or an element at a time.
#pragma once

#include "Nest.h"

namespace weft::cpu {

struct Array {
  Value base;
  Type element;
};

/// Where any of `guard` is negative, nothing of `array` is read and the result is `otherwise`, or
/// zero without one.
Value load(Nest &nest, const Array &array, AffineExpr offset, int64_t lanes, Indices guard = {},
           Value otherwise = {});

void store(Nest &nest, const Array &array, AffineExpr offset, int64_t lanes, Value value);

/// Asks for a line to be brought to the L2 cache. It may lie outside the array.
void prefetch(Nest &nest, const Array &array, AffineExpr offset);

} // namespace weft::cpu

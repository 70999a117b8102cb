// Matrices with exact products, and tensor maps of them.
#ifndef WEFT_TEST_EMULATOR_TENSORS_H
#define WEFT_TEST_EMULATOR_TENSORS_H

#include "Fixture.h"

namespace weft::test {

/// Multiples of 1/8 up to 4, so that every type holds them, and every sum of products is exact.
std::vector<float> randomMatrix(size_t count, unsigned seed);
std::vector<float> transpose(const std::vector<float> &matrix, size_t rows);
/// Of `a` and the transpose of `b`: the rows of both have `depth` elements.
std::vector<float> multiply(const std::vector<float> &a, const std::vector<float> &b, size_t depth);
CUdeviceptr uploadHalves(const std::vector<float> &values, bool asBFloat = false);

/// The arguments of a tensor map, innermost axis first. With corners it is for im2col, and `box`
/// holds the channels and the pixels.
struct Tensor {
  CUresult encode(CUtensorMap *result) const;
  CUtensorMap map() const;

  CUdeviceptr address;
  std::vector<cuuint64_t> extents;
  std::vector<cuuint32_t> box;
  unsigned swizzleBytes = 16;
  std::vector<cuuint32_t> steps = {1, 1, 1, 1, 1};
  std::vector<int> lowerCorner, upperCorner;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  std::vector<cuuint64_t> strideBytes; ///< If empty, those of a dense tensor.
};

} // namespace weft::test

#endif

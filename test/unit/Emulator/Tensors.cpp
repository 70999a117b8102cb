#include "Tensors.h"

#include <bit>
#include <random>

namespace weft::test {

std::vector<float> randomMatrix(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float &value : values)
    value = (static_cast<int>(random() % 65) - 32) / 8.0F;
  return values;
}

std::vector<float> transpose(const std::vector<float> &matrix, size_t rows) {
  std::vector<float> result(matrix.size());
  size_t columns = matrix.size() / rows;
  for (size_t index = 0; index < matrix.size(); ++index)
    result[index % columns * rows + index / columns] = matrix[index];
  return result;
}

std::vector<float> multiply(const std::vector<float> &a, const std::vector<float> &b,
                            size_t depth) {
  size_t columns = b.size() / depth;
  std::vector<float> product(a.size() / depth * columns);
  for (size_t index = 0; index < product.size(); ++index) {
    const float *left = &a[index / columns * depth], *right = &b[index % columns * depth];
    float sum = 0;
    for (size_t k = 0; k < depth; ++k)
      sum += left[k] * right[k];
    product[index] = sum;
  }
  return product;
}

CUdeviceptr uploadHalves(const std::vector<float> &values, bool asBFloat) {
  std::vector<uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(), [&](float value) -> uint16_t {
    return asBFloat ? std::bit_cast<uint32_t>(value) >> 16
                    : std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  });
  return upload(halves);
}

CUresult Tensor::encode(CUtensorMap *result) const {
  std::vector<cuuint64_t> strides = strideBytes;
  cuuint64_t bytes = type == CU_TENSOR_MAP_DATA_TYPE_INT32 ? 4 : 2;
  while (strides.size() < extents.size())
    strides.push_back(bytes *= extents[strides.size()]);
  auto swizzle = static_cast<CUtensorMapSwizzle>(std::countr_zero(swizzleBytes / 16));
  void *start = std::bit_cast<void *>(address);
  if (lowerCorner.empty())
    return cuTensorMapEncodeTiled(
        result, type, extents.size(), start, extents.data(), strides.data(), box.data(),
        steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return cuTensorMapEncodeIm2col(
      result, type, extents.size(), start, extents.data(), strides.data(), lowerCorner.data(),
      upperCorner.data(), box[0], box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

CUtensorMap Tensor::map() const {
  CUtensorMap result;
  check(encode(&result));
  return result;
}

} // namespace weft::test

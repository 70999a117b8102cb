#include "cuda/EncodeTensorMap.h"

#include "TensorMap.h"

#include <algorithm>
#include <array>

namespace weft::runtime::cuda {
namespace {

CUtensorMapDataType getDataType(format::ElementType type) {
  switch (type) {
  case format::ElementType::F16:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  case format::ElementType::BF16:
    return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  default:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  }
}

CUtensorMapSwizzle getSwizzle(uint32_t bytes) {
  switch (bytes) {
  case 32:
    return CU_TENSOR_MAP_SWIZZLE_32B;
  case 64:
    return CU_TENSOR_MAP_SWIZZLE_64B;
  case 128:
    return CU_TENSOR_MAP_SWIZZLE_128B;
  default:
    return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

/// On Blackwell, drivers up to CUDA 13.1 set a bit with which a copy from a tensor under 128 KiB
/// can fault. The known issues of NVIDIA's driver release notes say to clear it.
void mendSmallTensor(const Card &card, const format::TensorMap &recipe, CUtensorMap &map) {
  constexpr uint64_t kSmallBytes = uint64_t(128) << 10;
  if (card.info.architecture >= 100 && card.driver->version <= 13010 &&
      getSpanBytes(recipe) < kSmallBytes)
    map.opaque[1] &= ~(uint64_t(1) << 21);
}

} // namespace

CUtensorMap encodeTensorMap(const Card &card, const format::TensorMap &recipe,
                            CUdeviceptr address) {
  constexpr auto kInterleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
  constexpr auto kPromotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  constexpr auto kFillWithZeros = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  const Driver &driver = *card.driver;
  CUtensorMapDataType type = getDataType(recipe.type());
  CUtensorMapSwizzle swizzle = getSwizzle(recipe.swizzle_bytes());
  uint32_t rank = recipe.extents()->size();
  auto *data = reinterpret_cast<void *>(address);
  const uint64_t *extents = recipe.extents()->data();
  const uint64_t *strides = recipe.stride_bytes()->data();
  const uint32_t *box = recipe.box()->data();
  std::array<uint32_t, kMaxMapRank> steps = {1, 1, 1, 1, 1};
  std::copy_n(recipe.steps()->data(), recipe.steps()->size(), &steps[1]);

  // cuda.h lists a corner as {D, H, W}, but the driver takes it innermost first, as CUTLASS passes
  // it.
  CUtensorMap map{};
  driver.check(isIm2col(recipe)
                   ? driver.cuTensorMapEncodeIm2col(
                         &map, type, rank, data, extents, strides, recipe.lower_corner()->data(),
                         recipe.upper_corner()->data(), box[0], box[1], steps.data(), kInterleave,
                         swizzle, kPromotion, kFillWithZeros)
                   : driver.cuTensorMapEncodeTiled(&map, type, rank, data, extents, strides, box,
                                                   steps.data(), kInterleave, swizzle, kPromotion,
                                                   kFillWithZeros),
               "encode a tensor map");
  mendSmallTensor(card, recipe, map);
  return map;
}

} // namespace weft::runtime::cuda

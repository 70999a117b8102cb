// Tensor maps, within the limits that cuda.h states.

#include "driver/State.h"
#include "machine/TensorMap.h"

#include <cstring>

using namespace weft::emulator;

namespace {

/// The arguments that both kinds of map take.
struct Tensor {
  CUtensorMapDataType type;
  unsigned rank;
  void *address;
  const cuuint64_t *extents, *strideBytes;
  const cuuint32_t *steps;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  CUtensorMapFloatOOBfill fill;
};

template <typename... Name>
int64_t inRange(int64_t value, int64_t least, int64_t most, const Name &...name) {
  if (value < least || value > most)
    fail(CUDA_ERROR_INVALID_VALUE, "tensor map: ", name..., " is ", value, ", and must be from ",
         least, " to ", most);
  return value;
}

template <typename... Name>
void checkMultiple(uint64_t value, unsigned unit, const Name &...name) {
  if (value % unit)
    fail(CUDA_ERROR_INVALID_VALUE, "tensor map: ", name..., " is ", value,
         ", and must be a multiple of ", unit);
}

unsigned bytesOf(CUtensorMapDataType type) {
  switch (type) {
  case CU_TENSOR_MAP_DATA_TYPE_UINT16:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
  case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
    return 2;
  case CU_TENSOR_MAP_DATA_TYPE_UINT32:
  case CU_TENSOR_MAP_DATA_TYPE_INT32:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
    return 4;
  default:
    fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator does not model tensor maps of data type ",
         static_cast<int>(type));
  }
}

TensorMap describeTensor(const State &state, TensorMap::Mode mode, const Tensor &tensor) {
  if (const Card &card = cardOf(state.currentDevice()); card.major < 9)
    fail(CUDA_ERROR_NOT_SUPPORTED, card.name, " has no tensor maps");
  if (tensor.interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
      tensor.swizzle > CU_TENSOR_MAP_SWIZZLE_128B ||
      tensor.fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "the emulator does not model tensor maps that interleave, fill with NaN, or swizzle "
         "chunks of more than 16 bytes");
  inRange(tensor.promotion, 0, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "l2Promotion");

  TensorMap map{.mode = mode, .address = reinterpret_cast<uintptr_t>(tensor.address)};
  map.rank =
      inRange(tensor.rank, mode == TensorMap::Mode::Tiled ? 1 : 3, kMaxTensorRank, "tensorRank");
  map.strideBytes[0] = map.elementBytes = bytesOf(tensor.type);
  map.swizzleBytes = 16 << tensor.swizzle;
  checkMultiple(map.address, 16, "globalAddress");
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    map.lastIndex[axis] = inRange((&required(tensor.extents)) [axis], 1, int64_t { 1 } << 32,
                                  "globalDim[", axis, "]") -
                          1;
    map.steps[axis] = inRange((&required(tensor.steps))[axis], 1, 8, "elementStrides[", axis, "]");
    if (axis == 0)
      continue;
    map.strideBytes[axis] = inRange((&required(tensor.strideBytes))[axis - 1], 0,
                                    (int64_t{1} << 40) - 1, "globalStrides[", axis - 1, "]");
    checkMultiple(map.strideBytes[axis], 16, "globalStrides[", axis - 1, "]");
  }
  map.steps[0] = 1;
  return map;
}

void store(const TensorMap &map, CUtensorMap *result) {
  checkMultiple(map.rowBytes(), 16, "the box's inner size in bytes");
  if (map.swizzleBytes > 16)
    inRange(map.rowBytes(), 16, map.swizzleBytes, "the swizzled box's inner size in bytes");
  checkMultiple(reinterpret_cast<uintptr_t>(result), kTensorMapAlignment, "its own address");
  void *bytes = &required(result);
  std::memset(bytes, 0, sizeof(CUtensorMap));
  std::memcpy(bytes, &map, sizeof map);
}

} // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents,
                                const cuuint64_t *strideBytes, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  return enter([&](State &state) {
    TensorMap map = describeTensor(
        state, TensorMap::Mode::Tiled,
        {type, rank, address, extents, strideBytes, steps, interleave, swizzle, promotion, fill});
    for (unsigned axis = 0; axis < rank; ++axis) {
      int64_t span = inRange((&required(box))[axis], 1, 256, "boxDim[", axis, "]");
      map.box[axis] = (span + map.steps[axis] - 1) / map.steps[axis];
    }
    store(map, result);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
                                 void *address, const cuuint64_t *extents,
                                 const cuuint64_t *strideBytes, const int *lowerCorner,
                                 const int *upperCorner, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t *steps, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                 CUtensorMapFloatOOBfill fill) {
  return enter([&](State &state) {
    TensorMap map = describeTensor(
        state, TensorMap::Mode::Im2col,
        {type, rank, address, extents, strideBytes, steps, interleave, swizzle, promotion, fill});
    // The offsets of a corner share 16 bits.
    int64_t reach = int64_t{1} << (16 / (rank - 2) - 1);
    for (unsigned axis = 0; axis < rank - 2; ++axis) {
      map.lowerCorner[axis] = inRange((&required(lowerCorner))[axis], -reach, reach - 1,
                                      "pixelBoxLowerCorner[", axis, "]");
      map.upperCorner[axis] = inRange((&required(upperCorner))[axis], -reach, reach - 1,
                                      "pixelBoxUpperCorner[", axis, "]");
      if (map.lowerCorner[axis] > int64_t{map.lastIndex[axis + 1]} + map.upperCorner[axis])
        fail(CUDA_ERROR_INVALID_VALUE, "tensor map: the corners leave no pixel along globalDim[",
             axis + 1, "]");
    }
    map.box[0] = inRange(channels, 1, 256, "channelsPerPixel");
    map.box[1] = inRange(pixels, 1, 1024, "pixelsPerColumn");
    store(map, result);
  });
}

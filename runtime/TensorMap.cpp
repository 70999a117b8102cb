#include "TensorMap.h"

#include "Error.h"
#include "Tensor.h"

namespace weft::runtime {
namespace {

constexpr uint64_t kAlignmentBytes = 16;
constexpr uint64_t kMaxExtent = uint64_t(1) << 32;
constexpr uint64_t kStrideLimitBytes = uint64_t(1) << 40;
constexpr uint32_t kMaxBoxExtent = 256;
constexpr uint32_t kMaxPixels = 1024;
constexpr uint32_t kMaxStep = 8;

uint64_t getElementBytes(const format::TensorMap &map) {
  return getTypeBytes(static_cast<int>(map.type()));
}

std::string findTensorFlaw(const format::TensorMap &map) {
  using format::ElementType;
  if (map.type() != ElementType::F16 && map.type() != ElementType::BF16 &&
      map.type() != ElementType::F32)
    return "has a type other than f16, bf16 and f32";
  if (map.base()->value() % kAlignmentBytes != 0)
    return concat("starts at byte ", map.base()->value(), ", not a multiple of 16");
  uint32_t rank = map.extents()->size();
  uint32_t leastRank = isIm2col(map) ? 3 : 1;
  if (rank < leastRank || rank > kMaxMapRank)
    return concat("has rank ", rank, ", not ", leastRank, " to ", kMaxMapRank);
  if (map.stride_bytes()->size() != rank - 1)
    return concat("has ", map.stride_bytes()->size(), " strides for ", rank, " axes");
  for (uint64_t extent : *map.extents())
    if (extent == 0 || extent > kMaxExtent)
      return concat("has an extent of ", extent, ", not 1 to 2^32");
  for (uint64_t stride : *map.stride_bytes())
    if (stride % kAlignmentBytes != 0 || stride >= kStrideLimitBytes)
      return concat("has a stride of ", stride, " bytes, not a multiple of 16 below 2^40");
  return "";
}

std::string findBoxFlaw(const format::TensorMap &map) {
  const auto &box = *map.box();
  uint32_t rank = isIm2col(map) ? 2 : map.extents()->size();
  if (box.size() != rank)
    return concat("has a box of rank ", box.size(), ", not ", rank);
  for (uint32_t axis = 0; axis < rank; ++axis) {
    uint32_t most = isIm2col(map) && axis == 1 ? kMaxPixels : kMaxBoxExtent;
    if (box[axis] == 0 || box[axis] > most)
      return concat("has a box extent of ", box[axis], ", not 1 to ", most);
  }
  uint32_t swizzle = map.swizzle_bytes();
  if (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128)
    return concat("has a swizzle of ", swizzle, " bytes, not 0, 32, 64 or 128");
  uint64_t rowBytes = box[0] * getElementBytes(map);
  if (rowBytes % kAlignmentBytes != 0)
    return concat("has box rows of ", rowBytes, " bytes, not a multiple of 16");
  if (swizzle != 0 && rowBytes > swizzle)
    return concat("has box rows of ", rowBytes, " bytes, more than its swizzle of ", swizzle);
  return "";
}

std::string findWindowFlaw(const format::TensorMap &map) {
  uint32_t axes = isIm2col(map) ? map.extents()->size() - 2 : 0;
  if (map.steps()->size() != axes || map.lower_corner()->size() != axes ||
      map.upper_corner()->size() != axes)
    return "lacks two corners and a step for each spatial axis";
  for (uint32_t axis = 0; axis < axes; ++axis) {
    // A corner's coordinates share 16 bits.
    int32_t limit = 1 << (16 / axes - 1);
    int32_t lower = map.lower_corner()->Get(axis);
    int32_t upper = map.upper_corner()->Get(axis);
    for (int32_t corner : {lower, upper})
      if (corner < -limit || corner >= limit)
        return concat("has a corner at ", corner, ", not ", -limit, " to ", limit - 1);
    if (static_cast<int64_t>(map.extents()->Get(axis + 1)) + upper <= lower)
      return "has no pixels between its corners";
    if (uint32_t step = map.steps()->Get(axis); step == 0 || step > kMaxStep)
      return concat("has a step of ", step, ", not 1 to ", kMaxStep);
  }
  return "";
}

} // namespace

std::string findFlaw(const format::TensorMap &map) {
  for (auto find : {findTensorFlaw, findBoxFlaw, findWindowFlaw})
    if (std::string flaw = find(map); !flaw.empty())
      return flaw;
  return "";
}

uint64_t getSpanBytes(const format::TensorMap &map) {
  uint64_t bytes = map.extents()->Get(0) * getElementBytes(map);
  for (uint32_t axis = 1; axis < map.extents()->size(); ++axis) {
    uint64_t reach = 0;
    if (__builtin_mul_overflow(map.extents()->Get(axis) - 1, map.stride_bytes()->Get(axis - 1),
                               &reach) ||
        __builtin_add_overflow(bytes, reach, &bytes))
      return UINT64_MAX;
  }
  return bytes;
}

} // namespace weft::runtime

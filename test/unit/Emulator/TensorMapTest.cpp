// What a tensor map may be, and which elements a copy takes.

#include "Tensors.h"

#include <numeric>

namespace weft::test {
namespace {

/// As in the kernel.
struct Request {
  CUtensorMap maps[250];
  int map = 249, rank, isIm2col, words;
  std::array<int, 5> start;
  std::array<uint16_t, 3> offsets;
};

class TensorMaps : public EmulatorTest {
protected:
  TensorMaps() : EmulatorTest("Boxes.cu", "90a") {}

  static std::string encode(const Tensor &tensor) {
    CUtensorMap map;
    return outcome(tensor.encode(&map));
  }

  /// From a tensor of integers that count from 1.
  std::string copy(Tensor tensor, int rank, std::array<int, 5> start, size_t words,
                   std::array<uint16_t, 3> offsets = {}) {
    restart();
    std::vector<int> values(1024);
    std::iota(values.begin(), values.end(), 1);
    tensor.address = upload(values);
    tensor.type = CU_TENSOR_MAP_DATA_TYPE_INT32;
    Request request{.rank = rank,
                    .isIm2col = !tensor.lowerCorner.empty(),
                    .words = static_cast<int>(words),
                    .start = start,
                    .offsets = offsets};
    request.maps[request.map] = tensor.map();
    CUdeviceptr out = allocate<int>(words);
    std::string fault = run(kernel("copyBox"), {1, 1}, request, out);
    box = fault.empty() ? download(out, words) : std::vector<int>{};
    return fault;
  }

  /// The first word of each 16 bytes.
  std::vector<int> chunks() const {
    std::vector<int> firsts(box.size() / 4);
    for (size_t index = 0; index < firsts.size(); ++index)
      firsts[index] = box[4 * index];
    return firsts;
  }

  std::vector<int> box;
};

TEST_F(TensorMaps, TheLimitsOfTheDriverHold) {
  EXPECT_EQ(encode({16, {1ULL << 32, 8}, {256, 256}, 16, {8, 8}}), "");
  EXPECT_EQ(encode({16, {8, 8, 8, 8}, {64, 1024}, 128, {1, 1, 1, 1}, {-128, 127}, {127, 127}}), "");
  const std::vector<cuuint32_t> ones(6, 1);
  const std::pair<Tensor, const char *> kRefused[] = {
      {{8, {8}, {8}}, "globalAddress is 8, and must be a multiple of 16"},
      {{0, {8, 1, 1, 1, 1, 1}, {8}}, "tensorRank is 6"},
      {{0, {0}, {8}}, "globalDim[0] is 0"},
      {{0, {(1ULL << 32) + 1}, {8}}, "globalDim[0] is 4294967297"},
      {{0, {12, 2}, {8, 1}}, "globalStrides[0] is 24, and must be a multiple of 16"},
      {{0, {1ULL << 32, 128, 2}, {8, 1, 1}}, "globalStrides[1] is 1099511627776"},
      {{0, {8, 2}, {8, 257}}, "boxDim[1] is 257"},
      {{0, {8}, {4}}, "inner size in bytes is 8"},
      {{0, {64}, {40}, 64}, "inner size in bytes is 80, and must be from 16 to 64"},
      {{0, {8, 2}, {8, 1}, 16, {1, 9}}, "elementStrides[1] is 9"},
      {{0, {8, 8}, {8, 8}, 16, ones, {0}, {0}}, "tensorRank is 2"},
      {{0, {8, 8, 8, 8}, {8, 8}, 16, ones, {0, -129}, {0, 0}}, "LowerCorner[1] is -129"},
      {{0, {8, 8, 8, 8, 8}, {8, 8}, 16, ones, {0, 0, 0}, {16, 0, 0}}, "UpperCorner[0] is 16"},
      {{0, {8, 8, 8}, {8, 8}, 16, ones, {0}, {-8}}, "the corners leave no pixel"},
      {{0, {8, 8, 8}, {264, 8}, 16, ones, {0}, {0}}, "channelsPerPixel is 264"},
      {{0, {8, 8, 8}, {8, 1025}, 16, ones, {0}, {0}}, "pixelsPerColumn is 1025"},
  };
  for (const auto &[tensor, message] : kRefused)
    EXPECT_THAT(encode(tensor), HasSubstr(message));

  const Tensor plain{0, {8}, {8}};
  alignas(CUtensorMap) std::byte room[2 * sizeof(CUtensorMap)];
  EXPECT_THAT(outcome(plain.encode(reinterpret_cast<CUtensorMap *>(room + 32))),
              HasSubstr("its own address"));
  restart(0, A100);
  EXPECT_THAT(encode(plain), HasSubstr("has no tensor maps"));
}

TEST_F(TensorMaps, WhatLiesOutsideIsZero) {
  ASSERT_EQ(copy({0, {3}, {8}}, 1, {-4}, 8), "");
  EXPECT_THAT(box, ElementsAre(0, 0, 0, 0, 1, 2, 3, 0));
  EXPECT_EQ(stats().global_read_bytes, 12);
  ASSERT_EQ(copy({0, {4, 2}, {4, 4}}, 2, {0, -1}, 16), "");
  EXPECT_THAT(chunks(), ElementsAre(0, 1, 5, 0));
}

TEST_F(TensorMaps, AStepSkipsRowsOfTheBox) {
  ASSERT_EQ(
      copy({0, {4, 8, 2, 2, 2}, {4, 5, 1, 1, 2}, 16, {1, 2, 1, 1, 1}}, 5, {0, 1, 1, 0, 0}, 24), "");
  EXPECT_THAT(chunks(), ElementsAre(37, 45, 53, 165, 173, 181));
}

TEST_F(TensorMaps, ASwizzleSwapsChunksInEveryOther128Bytes) {
  ASSERT_EQ(copy({0, {8, 8}, {8, 6}, 32}, 2, {}, 48), "");
  EXPECT_THAT(chunks(), ElementsAre(1, 5, 9, 13, 17, 21, 25, 29, 37, 33, 45, 41));
}

TEST_F(TensorMaps, Im2colWalksRowsThenImagesThenZeros) {
  // Two images of 3 by 2, whose bases are at x = -1 and 1, and y = 0 and 1.
  const Tensor images{0, {4, 3, 2, 2}, {4, 8}, 16, {1, 2, 1, 1}, {-1, 0}, {-1, 0}};
  ASSERT_EQ(copy(images, 4, {0, 1, 0, 0}, 32, {1, 0}), "");
  EXPECT_THAT(chunks(), ElementsAre(9, 13, 21, 25, 33, 37, 45, 0));
  ASSERT_EQ(copy(images, 4, {0, 1, 0, 0}, 32, {0, 1}), "");
  EXPECT_THAT(chunks(), ElementsAre(17, 0, 0, 0, 41, 0, 0, 0));
  EXPECT_THAT(copy(images, 4, {0, 2, 0, 0}, 32), HasSubstr("outside the corners -1 and 1"));
  EXPECT_THAT(copy(images, 4, {}, 32, {256, 0}), HasSubstr("does not fit in 8 bits"));

  const Tensor volumes{0, {4, 1, 1, 2, 2}, {4, 4}, 16, {1, 1, 1, 1, 1}, {0, 0, 0}, {0, 0, 0}};
  ASSERT_EQ(copy(volumes, 5, {}, 16, {0, 0, 1}), "");
  EXPECT_THAT(chunks(), ElementsAre(5, 0, 13, 0));
}

TEST_F(TensorMaps, ACopyMustFitItsMapAndBothMemories) {
  EXPECT_THAT(copy({0, {4}, {4}}, 2, {}, 4), HasSubstr("holds no tiled tensor map of rank 2"));
  EXPECT_THAT(copy({0, {2048}, {8}}, 1, {1020}, 8), HasSubstr("out-of-bounds global read"));
  EXPECT_THAT(copy({0, {8, 8}, {8, 256}}, 2, {}, 2048), HasSubstr("out-of-bounds TMA write"));
  EXPECT_THAT(copy({0, {8, 8}, {4, 8}, 32}, 2, {}, 32), HasSubstr("narrower than its swizzle"));
}

} // namespace
} // namespace weft::test

// Proves TMA and wgmma on kernels and tensor maps that CuTe laid out.

#include "Tensors.h"

#include <sstream>

namespace weft::test {
namespace {

// As in Products.cu.
constexpr size_t kRows = 120, kDepth = 88, kChannels = 32, kFilters = 8;

template <typename T>
std::istream &operator>>(std::istream &in, std::vector<T> &list) {
  size_t length = 0;
  in >> length;
  list.resize(length);
  for (T &value : list)
    in >> value;
  return in;
}

/// Along one axis of an image.
struct Window {
  int positions() const { return (extent + before + after - (taps - 1) * dilation - 1) / step + 1; }
  /// Where a tap falls, or -1 in the padding.
  int find(int position, int tap) const {
    int index = position * step - before + tap * dilation;
    return index >= 0 && index < extent ? index : -1;
  }

  int extent = 1, taps = 1, step = 1, dilation = 1, before = 0, after = 0;
};

class Cute : public EmulatorTest {
protected:
  /// Of the kernel's two blocks of 64 rows, those past the end of `expected` must be zero.
  void expectResult(const std::string &name, const std::vector<float> &a,
                    const std::vector<float> &b, std::vector<float> expected, size_t columns,
                    unsigned cluster = 1) {
    SCOPED_TRACE(name);
    restart();
    std::istringstream arguments(ptx.substr(ptx.find("// " + name + ":") + name.size() + 4, 400));
    auto readMap = [&](const std::vector<float> &values) {
      Tensor tensor{};
      int type = 0;
      arguments >> type >> tensor.swizzleBytes >> tensor.extents >> tensor.strideBytes >>
          tensor.box >> tensor.steps >> tensor.lowerCorner >> tensor.upperCorner;
      tensor.type = static_cast<CUtensorMapDataType>(type);
      tensor.address = uploadHalves(values, tensor.type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
      return tensor.map();
    };
    CUtensorMap left = readMap(a), right = readMap(b);
    ASSERT_GT(expected.size(), 64 * columns);
    ASSERT_LT(expected.size(), 128 * columns);
    expected.resize(128 * columns);
    CUdeviceptr c = allocate<float>(expected.size());
    ASSERT_EQ(
        run(loadPtx(ptx, name), {.blocks = 2, .threads = 128, .cluster = cluster}, left, right, c),
        "");
    EXPECT_EQ(download<float>(c, expected.size()), expected);
  }

  void expectProduct(const std::string &name, size_t columns, unsigned cluster = 1) {
    std::vector<float> a = randomMatrix(kRows * kDepth, 1), b = randomMatrix(columns * kDepth, 2);
    expectResult(name, name.starts_with("mn") ? transpose(a, kRows) : a,
                 name.find("ByMn") != std::string::npos ? transpose(b, columns) : b,
                 multiply(a, b, kDepth), columns, cluster);
  }

  void expectConvolution(const std::string &name, Window across, Window down, int images) {
    size_t depth = kChannels * across.taps * down.taps;
    std::vector<float> pixels = randomMatrix(kChannels * across.extent * down.extent * images, 1);
    std::vector<float> weights = randomMatrix(kFilters * depth, 2), patches;
    for (int row = 0; row < images * down.positions() * across.positions(); ++row) {
      int line = row / across.positions(), image = line / down.positions();
      for (int tap = 0; tap < across.taps * down.taps; ++tap) {
        int x = across.find(row % across.positions(), tap % across.taps);
        int y = down.find(line % down.positions(), tap / across.taps);
        patches.resize(patches.size() + kChannels);
        if (x >= 0 && y >= 0)
          std::copy_n(&pixels[((image * down.extent + y) * across.extent + x) * kChannels],
                      kChannels, patches.end() - kChannels);
      }
    }
    expectResult(name, pixels, weights, multiply(patches, weights, depth), kFilters);
  }

  std::string ptx = readFile("cute/Products.ptx");
};

TEST_F(Cute, MultipliesInEverySwizzleAndOrder) {
  for (size_t bytes : {16, 32, 64, 128}) {
    expectProduct("kByMn" + std::to_string(bytes), bytes);
    expectProduct("mnByK" + std::to_string(bytes), 16);
  }
}

TEST_F(Cute, MultipliesFromRegisters) { expectProduct("registersByMn64", 32); }

TEST_F(Cute, Multicasts) {
  expectProduct("multicast128", 16, 2);
  EXPECT_EQ(stats().global_read_bytes, 2 * (kRows + 16) * kDepth);
}

TEST_F(Cute, ConvolvesByIm2col) {
  expectConvolution("convolve1d", {32, 3, 1, 2, 2, 1}, {}, 3);
  expectConvolution("convolve2d", {11, 3, 2, 1, 1, 1}, {9, 2, 3, 2, 2, 0}, 5);
}

} // namespace
} // namespace weft::test

// Proves the tensor-core and copy instructions on PTX that Weft's authors did not write.

#include "Tensors.h"

#include <bit>

namespace weft::test {
namespace {

// Ragged in every dimension for 32x32x32 tiles, and deep enough to go round the pipeline.
constexpr int kM = 48, kN = 80, kK = 176;

class Triton : public EmulatorTest {
protected:
  template <typename Result = float, typename Encode>
  void expectProduct(const std::string &file, const std::vector<std::string> &instructions,
                     bool bIsTransposed, Encode encode,
                     const std::vector<Device> &devices = {H100, A100, A10, L4}) {
    std::string ptx = readFile("triton/" + file);
    for (const std::string &instruction : instructions)
      EXPECT_THAT(ptx, HasSubstr(instruction));
    unsigned sharedBytes = std::stoi(ptx.substr(ptx.find("bytes:") + 6));

    std::vector<float> a = randomMatrix(kM * kK, 1), b = randomMatrix(kK * kN, 2);
    std::vector<float> expected(kM * kN);
    for (int m = 0; m < kM; ++m)
      for (int n = 0; n < kN; ++n)
        for (int k = 0; k < kK; ++k)
          expected[m * kN + n] += a[m * kK + k] * b[bIsTransposed ? n * kK + k : k * kN + n];
    for (float &value : expected)
      value = static_cast<Result>(value);
    auto uploadEncoded = [&](const std::vector<float> &values) {
      std::vector<decltype(encode(0))> encoded(values.size());
      std::ranges::transform(values, encoded.begin(), encode);
      return upload(encoded);
    };

    for (Device device : devices) {
      restart(device, device);
      CUdeviceptr c = allocate<Result>(expected.size()), noScratch = 0;
      ASSERT_EQ(run(loadPtx(ptx, "matmul"), {2, 128, sharedBytes, 3}, uploadEncoded(a),
                    uploadEncoded(b), c, kM, kN, kK, noScratch, noScratch),
                "");
      std::vector<Result> product = download<Result>(c, expected.size());
      EXPECT_EQ(std::vector<float>(product.begin(), product.end()), expected);
      EXPECT_EQ(stats().tensor_core_flops, 2 * 64 * 96 * 192);
      EXPECT_EQ(stats().global_write_bytes, sizeof(Result) * kM * kN);
      // Triton's swizzles are free of conflicts on hardware, so they check the phase rules too.
      EXPECT_EQ(stats().shared_conflicts, 0);
    }
  }
};

TEST_F(Triton, MultipliesF16) {
  expectProduct("matmul_f16.ptx",
                {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", "cp.async.cg.shared.global",
                 "ldmatrix.sync.aligned.m8n8.x4.shared", "ldmatrix.sync.aligned.m8n8.x4.trans"},
                false, [](float value) { return static_cast<_Float16>(value); });
}

TEST_F(Triton, MultipliesBF16) {
  expectProduct("matmul_bf16.ptx",
                {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", "cp.async.cg.shared.global",
                 "ldmatrix.sync.aligned.m8n8.x4.shared"},
                true, [](float value) -> uint16_t { return std::bit_cast<uint32_t>(value) >> 16; });
}

TEST_F(Triton, MultipliesTF32AndIgnoresTheLowBits) {
  expectProduct("matmul_tf32.ptx",
                {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", "cp.async.cg.shared.global"},
                false, [](float value) { return std::bit_cast<uint32_t>(value) | 0x1fff; });
}

TEST_F(Triton, StoresMatricesOnHopper) {
  expectProduct<_Float16>("matmul_stmatrix.ptx", {"stmatrix.sync.aligned.m8n8.x4.shared"}, false,
                          [](float value) { return static_cast<_Float16>(value); }, {H100});
}

TEST_F(Triton, MultipliesByTmaAndWgmma) {
  constexpr size_t kRows = 120, kColumns = 32, kDepth = 5 * 64 - 8;
  std::vector<float> a = randomMatrix(kRows * kDepth, 1), b = randomMatrix(kColumns * kDepth, 2);
  std::vector<float> expected = multiply(a, b, kDepth);
  expected.resize(128 * kColumns);
  for (bool isTransposed : {false, true}) {
    restart();
    std::string ptx = readFile(isTransposed ? "triton/wgmma_bf16.ptx" : "triton/wgmma_f16.ptx");
    unsigned sharedBytes = std::stoi(ptx.substr(ptx.find("bytes:") + 6));
    Tensor left =
        isTransposed
            ? Tensor{uploadHalves(transpose(a, kRows), true), {kRows, kDepth}, {64, 64}, 128}
            : Tensor{uploadHalves(a), {kDepth, kRows}, {64, 64}, 128};
    Tensor right =
        isTransposed
            ? Tensor{uploadHalves(b, true), {kDepth, kColumns}, {64, 32}, 128}
            : Tensor{uploadHalves(transpose(b, kColumns)), {kColumns, kDepth}, {32, 64}, 64};
    // Each map is followed by its extents and strides, which these kernels do not read.
    CUdeviceptr c = allocate<float>(expected.size()), none = 0;
    ASSERT_EQ(run(loadPtx(ptx, "tiled_matmul"), {2, 128, sharedBytes}, left.map(), 0, 0, none, none,
                  right.map(), 0, 0, none, none, c, int{kDepth}, none, none),
              "");
    EXPECT_EQ(download<float>(c, expected.size()), expected);
    EXPECT_EQ(stats().tensor_core_flops, 2 * expected.size() * 5 * 64);
  }
}

} // namespace
} // namespace weft::test

// Instructions that span a warp, and the counters.

#include "Fixture.h"

#include <bit>
#include <functional>

namespace weft::test {
namespace {

class Warp : public EmulatorTest {
protected:
  Warp() : EmulatorTest("Warp.cu", "90") {}

  enum Access { Load4, Load8, Load16, Store16, LoadMatrices, Copy16 };

  /// The accesses and the conflicts when lane i is at byte offsetOf(i).
  std::pair<int, int> passes(Access access, const std::function<unsigned(unsigned)> &offsetOf) {
    std::vector<unsigned> offsets(32);
    for (unsigned lane = 0; lane < 32; ++lane)
      offsets[lane] = offsetOf(lane);
    weft_emulator_reset_stats();
    EXPECT_EQ(run(kernel("touchShared"), {1, 32, 8192}, upload(offsets), access), "");
    return {stats().shared_accesses, stats().shared_conflicts};
  }
};

auto stride(unsigned bytes) {
  return [=](unsigned lane) { return lane * bytes; };
}

TEST_F(Warp, CollectivesGiveEachLaneItsValue) {
  CUdeviceptr out = allocate<int>(13 * 64);
  ASSERT_EQ(run(kernel("collectives"), {1, 64}, out), "");
  std::vector<int> rows = download(out, 13 * 64);
  for (int thread = 0; thread < 64; ++thread) {
    std::vector<int> column;
    for (size_t index = thread; index < rows.size(); index += 64)
      column.push_back(rows[index]);
    unsigned lane = thread % 32;
    EXPECT_THAT(column, ElementsAre(thread / 8 * 8 + 3, lane % 16 < 2 ? thread : thread - 2,
                                    lane < 27 ? thread + 5 : thread, thread ^ 6, 0x11111111,
                                    thread < 32 ? 1 : 2, lane < 16 ? 120 : 376, -9,
                                    0xff << lane / 8 * 8, 22, 2, std::bit_width(lane), -1));
  }
}

TEST_F(Warp, LanesMaySyncAtDifferentInstructions) {
  CUdeviceptr out = allocate<int>(32);
  ASSERT_EQ(run(kernel("syncAcrossBranches"), {}, out), "");
  EXPECT_THAT(download(out, 4), ElementsAre(1, 0, 3, 2));
}

TEST_F(Warp, RunsTheHalfIntrinsics) {
  CUdeviceptr out = allocate<float>(2);
  ASSERT_EQ(run(kernel("halves"), {1, 2}, out, upload(std::vector<_Float16>{2, 5, 4, -2})), "");
  EXPECT_THAT(download<float>(out, 2), ElementsAre(6.5, 2));
}

TEST_F(Warp, StoresMatricesTransposed) {
  CUdeviceptr out = allocate<uint16_t>(128);
  ASSERT_EQ(run(kernel("storeTransposed"), {}, out), "");
  std::vector<uint16_t> tile = download<uint16_t>(out, 128);
  for (int index = 0; index < 128; ++index)
    EXPECT_EQ(tile[index], index / 64 * 64 + index % 8 * 8 + index % 64 / 8);
}

TEST_F(Warp, MultipliesEightDeepIntoHalves) {
  std::vector<_Float16> a(128), b(64);
  for (int index = 0; index < 128; ++index) {
    a[index] = index * 7 % 11 - 5;
    b[index / 2] = index * 5 % 13 - 6;
  }
  CUdeviceptr out = allocate<_Float16>(128);
  ASSERT_EQ(run(kernel("shallowProduct"), {}, out, upload(a), upload(b)), "");
  std::vector<_Float16> c = download<_Float16>(out, 128);
  for (int index = 0; index < 128; ++index) {
    float sum = 0;
    for (int k = 0; k < 8; ++k)
      sum += a[index / 8 * 8 + k] * b[index % 8 * 8 + k];
    EXPECT_EQ(float{c[index]}, 2 * sum);
  }
}

TEST_F(Warp, WordsConflictAcrossTheWholeWarp) {
  EXPECT_EQ(passes(Load4, stride(4)), std::pair(1, 0));
  EXPECT_EQ(passes(Load4, stride(0)), std::pair(1, 0));
  EXPECT_EQ(passes(Load4, stride(8)), std::pair(1, 1));
  EXPECT_EQ(passes(Load4, stride(128)), std::pair(1, 31));
  EXPECT_EQ(passes(Load4, stride(132)), std::pair(1, 0));
}

TEST_F(Warp, WiderAccessesConflictOnlyWithinAPhase) {
  EXPECT_EQ(passes(Load8, stride(8)), std::pair(2, 0));
  EXPECT_EQ(passes(Load8, stride(16)), std::pair(2, 2));
  auto swizzled = [](unsigned lane) { return lane * 128 + lane % 8 * 16; };
  for (Access access : {Load16, Store16, LoadMatrices, Copy16}) {
    EXPECT_EQ(passes(access, stride(16)), std::pair(4, 0));
    EXPECT_EQ(passes(access, stride(64)), std::pair(4, 12));
    EXPECT_EQ(passes(access, stride(128)), std::pair(4, 28));
    EXPECT_EQ(passes(access, swizzled), std::pair(4, 0));
  }
}

TEST_F(Warp, NeighboursThatLoadTheSameBytesShareAPhase) {
  auto pairs = [](unsigned lane) { return lane / 2 * 16; };
  EXPECT_EQ(passes(Load16, pairs), std::pair(2, 0));
  EXPECT_EQ(passes(LoadMatrices, pairs), std::pair(4, 0));
  EXPECT_EQ(passes(Load8, stride(0)), std::pair(1, 0));
}

TEST_F(Warp, CountsBytesSectorsAndFlopsByKernel) {
  CUdeviceptr in = zeros(24 * 16), out = zeros(32);
  ASSERT_EQ(run(kernel("syncAcrossBranches"), {}, out), "");
  ASSERT_EQ(run(kernel("scale"), {}, out, in, 1), "");
  ASSERT_EQ(run(kernel("scale"), {}, out, in, 16), "");

  weft_emulator_stats scale;
  ASSERT_STREQ(weft_emulator_get_kernel_stats(1, &scale), "scale");
  EXPECT_EQ(scale.launches, 2);
  EXPECT_EQ(scale.global_read_bytes, 2 * 96);
  EXPECT_EQ(scale.global_read_sectors, 3 + 24);
  EXPECT_EQ(scale.global_write_sectors, 3 + 3);
  EXPECT_EQ(scale.scalar_flops, 2 * 48);
  EXPECT_EQ(weft_emulator_get_kernel_stats(2, &scale), nullptr);
  EXPECT_EQ(stats().global_write_bytes, 128 + 2 * 96);
  EXPECT_EQ(stats().global_steps, 3);
}

TEST_F(Warp, CountsWhatIsReadFromEachAllocation) {
  CUdeviceptr a = zeros(24), b = zeros(24), out = zeros(24);
  for (CUdeviceptr in : {a, b, a})
    ASSERT_EQ(run(kernel("scale"), {}, out, in, 1), "");
  EXPECT_EQ(weft_emulator_get_read_bytes(a), 2 * 96);
  EXPECT_EQ(weft_emulator_get_read_bytes(b + 95), 96);
  EXPECT_EQ(weft_emulator_get_read_bytes(out), 0);
  EXPECT_EQ(weft_emulator_get_read_bytes(0), 0);
  weft_emulator_reset_stats();
  EXPECT_EQ(weft_emulator_get_read_bytes(a), 0);
}

} // namespace
} // namespace weft::test

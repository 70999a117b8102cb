// mbarrier, TMA and wgmma together: each check, on a kernel that breaks it and on its twin.

#include "Tensors.h"
#include "kernels/Pipelines.h"

namespace weft::test {
namespace {

using enum Twist;

constexpr size_t kBlocks = 4;

struct Style {
  const char *kernel;
  Shape shape;
};

const Style kAlone{"specialized", {.blocks = kBlocks, .threads = 160, .cluster = 1}};
const Style kPaired{"specialized", {.blocks = kBlocks, .threads = 160, .cluster = 2}};
const Style kStaged{"staged", {kBlocks, 256}};
const Style kMerged{"merged", cooperative({kBlocks, 128})};

class Pipelines : public EmulatorTest {
protected:
  Pipelines() : EmulatorTest("Pipelines.cu", "90a") {}

  std::string launch(const Style &style, Twist twist, uint64_t seed) {
    restart(seed);
    CUdeviceptr left = uploadHalves(a), right = uploadHalves(b);
    c = allocate<float>(kBlocks * kRows * kColumns);
    struct {
      CUtensorMap a, b;
      CUdeviceptr left, right, c, counter;
    } problem{Tensor{left, {kDepth, kBlocks * kRows}, {64, kRows}, 128}.map(),
              Tensor{right, {kDepth, kColumns}, {64, kColumns / 2}, 128}.map(),
              left,
              right,
              c,
              zeros(1)};
    return run(kernel(style.kernel), style.shape, problem, twist);
  }

  void expectProduct(const Style &style, Twist twist = None) {
    std::vector<float> expected = multiply(a, b, kDepth);
    for (uint64_t seed = 0; seed < 4; ++seed) {
      ASSERT_EQ(launch(style, twist, seed), "") << static_cast<int>(twist);
      EXPECT_EQ(download<float>(c, expected.size()), expected);
      EXPECT_EQ(stats().tensor_core_flops, 2 * expected.size() * kDepth);
    }
  }

  void expectFault(const Style &style, Twist twist, const std::string &message) {
    for (uint64_t seed = 0; seed < 3; ++seed)
      EXPECT_THAT(launch(style, twist, seed), testing::ContainsRegex(message))
          << style.kernel << ", twist " << static_cast<int>(twist) << ", seed " << seed;
  }

  std::vector<float> a = randomMatrix(kBlocks * kRows * kDepth, 1);
  std::vector<float> b = randomMatrix(size_t{kColumns} * kDepth, 2);
  CUdeviceptr c = 0;
};

TEST_F(Pipelines, AProducerWarpFeedsAWarpgroup) {
  expectProduct(kAlone);
  EXPECT_EQ(stats().global_read_bytes, 2 * (a.size() + kBlocks * b.size()));
  EXPECT_EQ(stats().global_read_sectors, stats().global_read_bytes / 32);
  // Each 128 bytes are written once and read once, and thread 0 makes four mbarriers.
  EXPECT_EQ(stats().shared_accesses, 2 * stats().global_read_bytes / 128 + kBlocks * 4);
  EXPECT_EQ(stats().global_steps, 1);
}

TEST_F(Pipelines, AMulticastReadsOnce) {
  expectProduct(kPaired);
  EXPECT_EQ(stats().global_read_bytes, 2 * (a.size() + kBlocks / 2 * b.size()));
  EXPECT_EQ(stats().global_steps, 1);
}

TEST_F(Pipelines, AProxyFenceMayBeInTheWriterOrTheReader) {
  for (Twist twist : {None, FenceInReader, PlainStores, CopiesArrive, CopiesDelayPhase})
    expectProduct(kStaged, twist);
  for (Twist twist : {None, FenceInReader})
    expectProduct(kMerged, twist);
  EXPECT_EQ(stats().global_steps, 2);
}

TEST_F(Pipelines, AMissingProxyFenceIsCaught) {
  for (Twist twist : {NoProxyFence, NoProxyFenceAfterStores, FenceOfOtherSpace,
                      FenceBeforeCopiesLand, FenceAfterHandOver, FenceInOneLane})
    expectFault(kStaged, twist, "this wgmma read .* with no fence.proxy.async between");
  for (Twist twist : {NoProxyFence, FenceOfOtherSpace})
    expectFault(kMerged, twist, "this TMA read .* of block .* with no fence.proxy.async between");
  expectFault(kMerged, NoFenceBeforeReuse, "this TMA write .* with no fence.proxy.async between");
}

TEST_F(Pipelines, AWrongCountIsCaught) {
  for (const Style &style : {kAlone, kPaired, kMerged}) {
    expectFault(style, TooFewBytes, "16 bytes more than .* the transaction count is too low");
    expectFault(style, UncountedCopy, "the transaction count is too low");
    expectFault(style, TooManyBytes, "deadlock: .* expects 16 bytes .* count is too high");
  }
  expectFault(kAlone, TooFewArrivals, "deadlock: phase . of the mbarrier .* lacks 1 of its");
}

TEST_F(Pipelines, ARegisterInFlightIsCaught) {
  expectFault(kAlone, ReadSumsEarly, "st.global.* reads an accumulator of a wgmma that no");
  expectFault(kAlone, ReadMovedSumEarly, "reads an accumulator of a wgmma that no");
  expectFault(kAlone, WriteSumsEarly, "add.f32.* writes an accumulator of a wgmma that no");
  expectFault(kStaged, WriteFactorEarly, "ld.global.* writes an A fragment of a wgmma that no");
  expectFault(kAlone, NoLastWait, "exits before it has waited for a wgmma");
}

TEST_F(Pipelines, AMissingWgmmaFenceIsCaught) {
  expectFault(kAlone, NoFirstFence, "no wgmma.fence .* the start of the kernel");
  expectFault(kStaged, NoFenceAfterScaling, "no wgmma.fence .* a write of its accumulator");
  expectFault(kStaged, NoFenceAfterLoading, "no wgmma.fence .* a write of its A fragment");
}

TEST_F(Pipelines, ASlotReusedEarlyIsCaught) {
  const std::string overwrites = "overwrites an operand that a wgmma of warp ";
  expectFault(kAlone, ReleaseBeforeWait, "this TMA write .*" + overwrites);
  expectFault(kAlone, OneWarpReleases, overwrites + "[123]");
  expectFault(kMerged, ReleaseBeforeWait, "this write .*" + overwrites);
  expectFault(kStaged, NoEmptyWait, overwrites + "|wgmma read .* conflicts with a write");
  expectFault(kAlone, NoEmptyWait, "before any thread has waited for its last phase");
  expectFault(kPaired, NoRemoteRelease, "the copy is early");
}

TEST_F(Pipelines, ACopyOwnsItsEndsUntilTheWait) {
  expectFault(kAlone, NoFullWait,
              "destination of a TMA copy|"
              "overwrites an operand|before any thread has waited");
  expectFault(kMerged, ReadDestinationEarly,
              "this read .* destination of a TMA copy, with no wait");
  expectFault(kStaged, ReadAfterHandOver, "this read .* cp.async of warp ., with no wait for its");
  expectFault(kMerged, WriteSourceEarly, "this write .* source of a TMA copy, with no wait");
}

TEST_F(Pipelines, AnMbarrierLivesFromItsInitToItsInval) {
  expectFault(kPaired, NoInitFence, "with no mbarrier.init ordered before");
  expectFault(kMerged, NoInvalidation, "touches an mbarrier that has not been invalidated");
  expectFault(kMerged, EarlyInvalidation, "may still be using it|after its mbarrier.inval");
}

TEST_F(Pipelines, ABlockOutlivesWhatIsAimedAtIt) {
  expectFault(kAlone, ExitDuringCopy, "exits while a TMA copy may be in flight");
  expectFault(kPaired, ExitBeforePeerArrives, "may still be using its shared|which has exited");
}

TEST_F(Pipelines, BadOperandsAreCaught) {
  expectFault(kAlone, MisalignedDestination, "misaligned TMA write at offset 64");
  expectFault(kAlone, MisalignedBox, "misaligned box");
  expectFault(kAlone, NotAMap, "does not lie within a __grid_constant__ parameter");
  expectFault(kAlone, WarpsDisagree, "warps 0 and 1 are of one warpgroup, and differ");
  expectFault(kStaged, TooManyRegisters, "asks for 33792 registers .* has 32768");
}

} // namespace
} // namespace weft::test

// Cooperative launches and clusters.

#include "Fixture.h"

#include <array>

namespace weft::test {
namespace {

using testing::ContainsRegex;

/// As in the kernels.
enum Mistake {
  None,
  NoneWithFence,
  NoneWithEarlyExit,
  RelaxedArrival,
  WriteAfterArrival,
  ReadBeforeWait,
  ReadOfAnotherCluster,
  NoSecondBarrier,
  TwoArrivals,
  NoArrival,
  BlockBarrierInstead,
};

class Grids : public EmulatorTest {
protected:
  Grids() : EmulatorTest("Grids.cu", "90") {}
};

TEST_F(Grids, MemoryMayBeRewrittenBetweenBarriersThatEachCountOneStep) {
  CUdeviceptr values = allocate<int>(264 * 128);
  ASSERT_EQ(run(kernel("rewrite"), cooperative({264, 128}), values, zeros(1), 20, -1), "");
  EXPECT_THAT(download(values, 264 * 128), Each(10));
  EXPECT_EQ(stats().global_steps, 1 + 20);
}

TEST_F(Grids, AnyMissingBarrierIsARace) {
  for (int skipped = 0; skipped < 7; ++skipped) {
    restart(skipped);
    EXPECT_THAT(run(kernel("rewrite"), cooperative({9, 64}), zeros(9 * 64), zeros(1), 8, skipped),
                ContainsRegex("global-memory race.*no release and acquire"))
        << skipped;
  }
}

TEST_F(Grids, BarrierPassesOnTheLongestChainBehindAnyArrival) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    restart(seed);
    ASSERT_EQ(run(kernel("relay"), cooperative({10, 32}), zeros(1), zeros(10), 3), "");
    EXPECT_EQ(stats().global_steps, 1 + 3 * (2 + 1));
  }
}

TEST_F(Grids, CounterOfTilesIsOneStepAndOrdersOnlyWhatItHasCounted) {
  CUdeviceptr sums = allocate<int>(6);
  ASSERT_EQ(run(kernel("sumTiles"), cooperative({6, 1}), zeros(18), zeros(1), sums, 3, 18), "");
  EXPECT_THAT(download(sums, 6), Each(18));
  EXPECT_EQ(stats().global_steps, 2);
  EXPECT_THAT(run(kernel("sumTiles"), cooperative({6, 1}), zeros(18), zeros(1), sums, 3, 15),
              HasSubstr("global-memory race"));
  restart();
  EXPECT_THAT(run(kernel("sumTiles"), cooperative({6, 1}), zeros(18), zeros(1), zeros(6), 3, 19),
              HasSubstr("deadlock: 6 blocks wait"));
}

TEST_F(Grids, ClusterBarrierOrdersGlobalMemoryAndIsNoStep) {
  for (Mistake mistake : {None, NoneWithFence, NoneWithEarlyExit}) {
    for (uint64_t seed = 0; seed < 3; ++seed) {
      restart(seed);
      CUdeviceptr values = allocate<int>(8 * 64);
      Shape shape{8, mistake == NoneWithEarlyExit ? 128U : 64U};
      ASSERT_EQ(run(kernel("exchange"), shape, values, mistake), "");
      std::vector<int> results = download(values, 8 * 64);
      for (int index = 0; index < 8 * 64; ++index)
        ASSERT_EQ(results[index], index / 64 ^ 2);
      EXPECT_EQ(stats().global_steps, 1);
    }
  }
}

TEST_F(Grids, EachMisuseOfAClusterBarrierIsCaught) {
  const char *race = "global-memory race";
  for (auto [mistake, message] : {std::pair{RelaxedArrival, race},
                                  {WriteAfterArrival, race},
                                  {ReadBeforeWait, race},
                                  {ReadOfAnotherCluster, race},
                                  {NoSecondBarrier, race},
                                  {TwoArrivals, "arrives twice"},
                                  {NoArrival, "has not arrived"},
                                  {BlockBarrierInstead, "deadlock"}}) {
    for (uint64_t seed = 0; seed < 3; ++seed) {
      restart(seed);
      EXPECT_THAT(run(kernel("exchange"), {8, 64}, zeros(8 * 64), mistake), HasSubstr(message))
          << mistake;
    }
  }
}

TEST_F(Grids, OrderPassesBetweenClustersOnlyInACooperativeLaunch) {
  CUdeviceptr values = allocate<int>(24);
  ASSERT_EQ(run(kernel("sumByCluster"), cooperative({12, 64}), values, zeros(1)), "");
  EXPECT_THAT(download(values + 12 * sizeof(int), 12), Each(12));
  EXPECT_EQ(stats().global_steps, 2);
  EXPECT_THAT(run(kernel("sumByCluster"), {12, 64}, values, zeros(1)),
              ContainsRegex("deadlock.*other 8 .*not cooperative"));
}

TEST_F(Grids, BlocksKnowTheirPlaceInTheirCluster) {
  CUdeviceptr out = allocate<int>(6 * 6);
  ASSERT_EQ(run(kernel("locate"), {.blocks = 6, .threads = 1, .cluster = 3}, out), "");
  for (int block = 0; block < 6; ++block)
    EXPECT_THAT(download(out + 6 * sizeof(int) * block, 6),
                ElementsAre(block / 3, 2, block % 3, 3, block % 3, 3));
}

TEST_F(Grids, ClustersPastTheLimitsAreRefused) {
  CUdeviceptr data = zeros(1);
  EXPECT_THAT(run(kernel("exchange"), {6, 64}, data, None),
              ContainsRegex("INVALID_CLUSTER_SIZE.*does not divide grid"));
  EXPECT_THAT(run(kernel("exchange"), {.blocks = 8, .cluster = 2}, data, None),
              HasSubstr("requires cluster (4, 1, 1)"));
  EXPECT_THAT(run(kernel("locate"), {.blocks = 16, .cluster = 16}, data),
              HasSubstr("exceeds 8 blocks"));
  restart(0, A100);
  EXPECT_THAT(run(loadPtx(compile("Blocks.cu"), "countAtomically"), {.blocks = 2, .cluster = 2},
                  zeros(1), false),
              HasSubstr("A100 has no clusters"));
}

TEST_F(Grids, OccupancySaysHowLargeACooperativeLaunchMayBe) {
  CUfunction sum = kernel("sumByCluster");
  CUlaunchConfig config{4, 1, 1, 1024, 1, 1};
  int blocks = 0, clusters = 0;
  check(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, sum, 1024, 0));
  check(cuOccupancyMaxActiveClusters(&clusters, sum, &config));
  EXPECT_EQ(blocks, 2);
  EXPECT_EQ(clusters, 66);
  EXPECT_EQ(cuOccupancyMaxActiveClusters(&clusters, kernel("locate"), &config),
            CUDA_ERROR_INVALID_CLUSTER_SIZE);
  CUlaunchAttribute eight{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                          .value = {.clusterDim = {8, 1, 1}}};
  config = {8, 1, 1, 1024, 1, 1, 0, nullptr, &eight, 1};
  check(cuOccupancyMaxActiveClusters(&clusters, kernel("locate"), &config));
  EXPECT_EQ(clusters, 32) << "not 264 / 8: no cluster spans two groups of multiprocessors";
  EXPECT_THAT(run(sum, cooperative({4 * 67, 1024}), zeros(1), zeros(1)),
              ContainsRegex("TOO_LARGE.*holds 264 of its 268"));
}

TEST_F(Grids, NodeStaysCooperativeWhenItsParametersChange) {
  CUdeviceptr values = zeros(64), counter = zeros(1);
  int barriers = 2, skipped = -1;
  void *arguments[] = {&values, &counter, &barriers, &skipped};
  CUDA_KERNEL_NODE_PARAMS fits{kernel("rewrite"), 2, 1, 1, 32, 1, 1, 0, arguments}, large = fits;
  large.gridDimX = 5000;
  CUkernelNodeAttrValue yes{.cooperative = 1};
  CUgraph graph = nullptr, other = nullptr;
  CUgraphNode node = nullptr;
  check(cuGraphCreate(&other, 0));
  check(cuGraphAddKernelNode(&node, other, nullptr, 0, &large));
  EXPECT_EQ(cuGraphKernelNodeSetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &yes),
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);

  CUgraphExec executable = nullptr;
  check(cuGraphCreate(&graph, 0));
  check(cuGraphAddKernelNode(&node, graph, nullptr, 0, &fits));
  check(cuGraphKernelNodeSetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &yes));
  check(cuGraphInstantiate(&executable, graph, 0));
  EXPECT_EQ(cuGraphExecKernelNodeSetParams(executable, node, &large),
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  barriers = 4;
  check(cuGraphExecKernelNodeSetParams(executable, node, &fits));
  check(cuGraphLaunch(executable, nullptr));
  EXPECT_THAT(download(values, 64), Each(2));
  check(cuGraphExecDestroy(executable));
  check(cuGraphDestroy(graph));
  check(cuGraphDestroy(other));
}

TEST_F(Grids, LargestParameterCanBeIndexedButNotOverrun) {
  std::array<CUdeviceptr, 4095> table;
  CUdeviceptr out = zeros(table.size());
  for (size_t slot = 0; slot < table.size(); ++slot)
    table[slot] = out + slot * sizeof(int);
  ASSERT_EQ(run(kernel("lookUp"), {1, 3}, table, 100), "");
  std::vector<int> expected(table.size());
  for (int slot : {4094, 7, 2048})
    expected[slot] = slot;
  expected[100] = expected[101] = expected[102] = -1;
  EXPECT_EQ(download(out, table.size()), expected);
  EXPECT_EQ(stats().global_read_bytes, 0) << "parameters and constants are not global traffic";
  EXPECT_THAT(run(kernel("lookUp"), {1, 3}, table, 4096), HasSubstr("bytes of parameter memory"));
}

} // namespace
} // namespace weft::test

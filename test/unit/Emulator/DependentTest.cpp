// Programmatic dependent launch.

#include "Tensors.h"
#include "kernels/Dependents.h"

namespace weft::test {
namespace {

/// One launch: buffer `to` = buffer `from` + buffer `weights`. All start as ones.
struct Step {
  int to, from, habits = 0, weights = 0;
};

enum class Link { Stream, Capture, Edge };

constexpr CUgraphEdgeData kProgrammatic{CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0,
                                        CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
const char *const kEarly = "by kernel 'addWeights', which may still be running";

class Dependents : public EmulatorTest, public testing::WithParamInterface<Link> {
protected:
  Dependents() : EmulatorTest("Dependents.cu", "90a") {}

  /// Nothing waits for the memsets, so they are still queued when the steps are.
  void reset() {
    restart();
    function = kernel("addWeights");
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(cuGraphCreate(&graph, 0));
    for (CUdeviceptr &buffer : buffers) {
      buffer = allocate<int>(64);
      check(cuMemsetD32Async(buffer, 1, 64, stream));
    }
  }

  /// To the graph if it `isNode`, and otherwise to the stream, with the attribute.
  CUgraphNode add(Step step, bool isNode = true) {
    CUtensorMap map = Tensor{.address = buffers[step.from],
                             .extents = {64, 1},
                             .box = {64, 1},
                             .type = CU_TENSOR_MAP_DATA_TYPE_INT32}
                          .map();
    void *arguments[] = {&map, &buffers[step.to], &buffers[step.from], &buffers[step.weights],
                         &step.habits};
    CUDA_KERNEL_NODE_PARAMS parameters{function, 1, 1, 1, 64, 1, 1, 0, arguments};
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value = {.programmaticStreamSerializationAllowed = 1}};
    CUlaunchConfig config{1, 1, 1, 64, 1, 1, 0, stream, &attribute, 1};
    CUgraphNode node = nullptr;
    check(isNode ? cuGraphAddKernelNode(&node, graph, nullptr, 0, &parameters)
                 : cuLaunchKernelEx(&config, function, arguments, nullptr));
    return node;
  }

  std::string link(CUgraphNode from, CUgraphNode to, CUgraphEdgeData edge = kProgrammatic) {
    return outcome(cuGraphAddDependencies(graph, &from, &to, &edge, 1));
  }

  std::string runGraph(int times = 1) {
    CUgraphExec executable = nullptr;
    check(cuGraphInstantiate(&executable, graph, 0));
    while (times--)
      check(cuGraphLaunch(executable, stream));
    return outcome(cuCtxSynchronize());
  }

  std::string runChain(const std::vector<Step> &steps) {
    reset();
    if (GetParam() == Link::Capture)
      check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUgraphNode last = nullptr;
    for (Step step : steps) {
      CUgraphNode node = add(step, GetParam() == Link::Edge);
      if (last)
        EXPECT_EQ(link(last, node), "");
      last = node;
    }
    if (GetParam() == Link::Capture)
      check(cuStreamEndCapture(stream, &graph));
    return GetParam() == Link::Stream ? outcome(cuCtxSynchronize()) : runGraph();
  }

  CUfunction function = nullptr;
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  std::array<CUdeviceptr, 5> buffers{};
};

TEST_P(Dependents, AWaitOrdersThePrimaryAndWeightsNeedNone) {
  for (int habits : {0, +kReadsByTma, +kWaitsInOneThread, kWaitsInOneThread | kReadsByTma}) {
    ASSERT_EQ(runChain({{2, 1, kTriggersEarly}, {1, 2, habits | kTriggersEarly}, {2, 1, habits}}),
              "");
    EXPECT_THAT(download(buffers[2], 64), Each(4));
    EXPECT_EQ(stats().global_steps, 3);
  }
}

TEST_P(Dependents, AnAccessBeforeTheWaitIsCaught) {
  for (auto [habits, access] : {std::pair{+kReadsEarly, "this read"},
                                {kReadsEarly | kReadsByTma, "this TMA read"},
                                {kWritesEarly, "this write .* conflicts with a read"},
                                {kNeverWaits, "this read"},
                                {kWaitsInOneThread | kSkipsBarrier, "this read"}})
    EXPECT_THAT(runChain({{2, 1}, {1, 2, habits}}),
                testing::ContainsRegex(std::string(access) + ".*" + kEarly));
}

TEST_P(Dependents, TheReadOnlyCacheMayNotHoldWhatThePrimaryWrote) {
  EXPECT_EQ(runChain({{2, 1}, {3, 1, kReadsThroughCache}}), "");
  EXPECT_THAT(runChain({{2, 1}, {3, 2, kReadsThroughCache}}),
              HasSubstr("which kernel 'addWeights' may write after this launch starts"));
}

TEST_P(Dependents, AnEarlierKernelIsOverOnlyIfTheNextWaitedBeforeItsTrigger) {
  EXPECT_EQ(runChain({{2, 1}, {3, 1}, {4, 2, kReadsEarly}}), "");
  for (int habits : {kTriggersEarly, kNeverWaits}) {
    EXPECT_THAT(runChain({{2, 1}, {3, 1, habits}, {4, 2, kReadsEarly}}), HasSubstr(kEarly));
    EXPECT_EQ(runChain({{2, 1}, {3, 1, habits}, {4, 2}}), "");
  }
}

INSTANTIATE_TEST_SUITE_P(, Dependents, testing::Values(Link::Stream, Link::Capture, Link::Edge));

using Edges = Dependents;

TEST_F(Edges, AFullEdgeSettlesWhatAProgrammaticOneLeavesOpen) {
  for (bool hasFullEdge : {true, false}) {
    reset();
    CUgraphNode last = add({4, 2, kReadsEarly}), middle = add({3, 1, kTriggersEarly});
    CUgraphNode first = add({2, 1});
    ASSERT_EQ(link(first, middle) + link(middle, last), "");
    if (hasFullEdge) {
      ASSERT_EQ(link(first, last, {}), "");
      EXPECT_EQ(runGraph(2), "");
    } else {
      EXPECT_THAT(runGraph(), HasSubstr(kEarly));
    }
  }
}

TEST_F(Edges, BadOnesAreRefused) {
  reset();
  CUgraphNode first = add({2, 1}), second = add({3, 1}), empty = nullptr;
  check(cuGraphAddEmptyNode(&empty, graph, nullptr, 0));
  EXPECT_THAT(link(empty, first), HasSubstr("must join two kernels"));
  EXPECT_THAT(link(first, second, {.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC}),
              HasSubstr("from_port does not suit"));
  ASSERT_EQ(link(first, second), "");
  EXPECT_THAT(link(first, second, {}), HasSubstr("is repeated"));
  ASSERT_EQ(link(second, first), "");
  CUgraphExec executable = nullptr;
  EXPECT_THAT(outcome(cuGraphInstantiate(&executable, graph, 0)), HasSubstr("has a cycle"));
}

} // namespace
} // namespace weft::test

// Programmatic dependent launch, in the context's graph and in a caller's.

#include "Caller.h"
#include "Spy.h"

namespace weft::test {
namespace {

class EarlyStartTest : public Fixture {
protected:
  /// For kUnary: launch i leaves 2x, or twice what its one earlier launch left, in y[i].
  Variant makeDoublings(const std::vector<std::vector<uint32_t>> &edges) {
    std::vector<Launch> launches;
    for (const std::vector<uint32_t> &after : edges) {
      Argument from =
          after.empty() ? Argument::input(0) : Argument::output(0, after[0] * sizeof(float));
      Argument to = Argument::output(0, launches.size() * sizeof(float));
      launches.push_back(makeHopperLaunch("twice", 1, {from, to}, after));
      launches.back().startsEarly = !after.empty();
    }
    return forHopper(makeVariant({{1}}, {{static_cast<int64_t>(edges.size())}}, launches));
  }

  /// Runs with x = 1 in many orders, and replays as often. Returns which launches of the capture
  /// started early.
  std::vector<bool> expectRuns(const Floats &expected) {
    Handle<weft_buffer> x = upload({1}), y = upload(expected);
    bind("x", x, 1);
    bind("y", y, static_cast<int64_t>(expected.size()));
    static std::vector<bool> startedEarly;
    startedEarly.clear();
    Spy spy;
    spy.getTable().cuLaunchKernelEx = [](const CUlaunchConfig *config, auto... rest) {
      startedEarly.push_back(config->numAttrs == 1 &&
                             config->attrs->id ==
                                 CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                             config->attrs->value.programmaticStreamSerializationAllowed);
      return cuLaunchKernelEx(config, rest...);
    };
    CUgraphExec graph = caller.capture(context.get());
    const Floats zeros(expected.size());
    for (int seed = 0; seed < 16; ++seed) {
      weft_emulator_set_seed(seed);
      check(weft_buffer_write(y.get(), 0, zeros.data(), zeros.size() * sizeof(float)));
      if (seed % 2 == 0)
        check(weft_run(context.get()));
      else
        caller.replay(graph);
      EXPECT_EQ(download(y, expected.size()), expected) << seed;
    }
    return startedEarly;
  }

  Caller caller{0};
};

TEST_F(EarlyStartTest, BecomesAProgrammaticEdge) {
  Variant variant = makeDoublings({{}, {0}, {1}, {2}});
  variant.launches[2].startsEarly = false;
  static std::vector<std::tuple<int, int, int>> edges;
  edges.clear();
  {
    Spy spy;
    spy.getTable().cuGraphAddDependencies = [](CUgraph graph, const CUgraphNode *from,
                                               const CUgraphNode *to, const CUgraphEdgeData *edge,
                                               size_t count) {
      edges.emplace_back(edge->type, edge->from_port, edge->to_port);
      return cuGraphAddDependencies(graph, from, to, edge, count);
    };
    load(kUnary, {variant});
  }
  EXPECT_EQ(edges, decltype(edges)(2, {CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
                                       CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0}));
  EXPECT_THAT(expectRuns({2, 4, 8, 16}), testing::ElementsAre(false, true, false, true));
}

TEST_F(EarlyStartTest, CapturedLaunchMayFollowAnotherBranch) {
  load(kUnary, {makeDoublings({{}, {0}, {0}, {}, {1}, {2}})});
  EXPECT_THAT(expectRuns({2, 4, 4, 2, 8, 8}),
              testing::ElementsAre(false, true, true, false, true, true));
}

TEST_F(EarlyStartTest, CapturedLaunchWaitsInFullForACooperativeOne) {
  Variant variant = makeDoublings({{}, {}, {0}});
  variant.launches[1].cooperative = true;
  load(kUnary, {variant});
  EXPECT_THAT(expectRuns({2, 2, 4}), testing::ElementsAre(false, false, false));
}

TEST_F(EarlyStartTest, NeedsSm90AndOneOrdinaryEdge) {
  auto expectRefusal = [&](std::string_view phrase, const std::function<void(Variant &)> &spoil) {
    startBundle();
    Variant variant = makeDoublings({{}, {}, {1}});
    spoil(variant);
    commit(kUnary, {variant});
    EXPECT_TRUE(fails(tryOpen(), WEFT_ERROR_BUNDLE, {"'twice' starts early", phrase}));
  };
  expectRefusal("needs sm_90", [](Variant &v) { v.architecture = 89; });
  expectRefusal("waits for 0 steps", [](Variant &v) { v.launches[0].startsEarly = true; });
  expectRefusal("waits for 2 steps", [](Variant &v) { v.launches[2].after = {0, 1}; });
  expectRefusal("cooperative", [](Variant &v) { v.launches[1].cooperative = true; });
  expectRefusal("cooperative", [](Variant &v) { v.launches[2].cooperative = true; });
}

} // namespace
} // namespace weft::test

// Real bundles, through the real runner. ctest compiles them first.

#include "lib/Serving/Engine/Elements.h"
#include "lib/Serving/Engine/Runner.h"

#include <gmock/gmock.h>

#include <deque>
#include <random>

namespace weft::serving {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const Bundle &getRowsBundle() {
  static Bundle bundle(std::filesystem::path(WEFT_BUNDLE_DIR "/rows.weft"));
  return bundle;
}

Request drawRequest(std::mt19937 &random, int64_t rows, int64_t length) {
  Request request{.inputs = {{"ids", WEFT_TYPE_I64, {rows}},
                             {"values", WEFT_TYPE_F32, {rows, length}},
                             {"hidden", WEFT_TYPE_F32, {rows, length}}}};
  for (int64_t row = 0; row < rows; ++row)
    appendElement<int64_t>(request.inputs[0].bytes, random() % 4);
  for (int64_t index = 0; index < rows * length; ++index) {
    appendElement<float>(request.inputs[1].bytes, random() % 1000);
    appendElement<float>(request.inputs[2].bytes, random() % 2);
  }
  return request;
}

/// After `admit`, the inputs are in the model's order: values, hidden, ids.
void expectRightOutputs(const Request &request) {
  int64_t rows = request.inputs[0].shape[0], length = request.inputs[0].shape[1];
  std::string shifted, totals;
  for (int64_t row = 0; row < rows; ++row) {
    float total = 0, shift = 10 * (1 + readElement<int64_t>(request.inputs[2].bytes, row));
    for (int64_t index = row * length; index < (row + 1) * length; ++index) {
      auto value = readElement<float>(request.inputs[0].bytes, index);
      appendElement(shifted, value + shift);
      total += value * (1 - readElement<float>(request.inputs[1].bytes, index));
    }
    appendElement(totals, total);
  }
  for (const Output &output : request.outputs) {
    EXPECT_EQ(output.shape, (output.name == "total" ? Extents{rows} : Extents{rows, length}));
    EXPECT_EQ(output.bytes, output.name == "total" ? totals : shifted);
  }
}

TEST(Layout, GivesEachRequestItsOwnRowsInRandomBatches) {
  Layout layout(getRowsBundle().info(), std::nullopt);
  for (const char *device : {"cpu", "emulator:2"}) {
    LoadedModel model(getRowsBundle(), layout, Device::find(device));
    std::unique_ptr<Runner> runner = model.createRunner(1);
    for (int seed = 0; seed < 200; ++seed) {
      SCOPED_TRACE(std::format("{}, seed {}", device, seed));
      std::mt19937 random(seed);
      std::deque<Request> requests;
      std::vector<Request *> batch;
      for (int room = 1 + random() % 8; room > 0; room -= batch.back()->rows) {
        int length = seed % 2 ? 1 + random() % 4 : 5 + random() % 12;
        batch.push_back(&requests.emplace_back(drawRequest(random, 1 + random() % room, length)));
        if (random() % 2)
          batch.back()->outputs = {{{.name = random() % 2 ? "total" : "shifted"}}};
        layout.admit(*batch.back());
        ASSERT_EQ(batch.back()->bucket, seed % 2 ? 0u : 1u);
      }
      runner->copyIn(batch);
      runner->compute(batch);
      runner->copyOut(batch);
      std::ranges::for_each(requests, expectRightOutputs);
    }
  }
}

TEST(Layout, KeepsOnlyTheVariantsThatALowerLimitNeeds) {
  Layout layout(getRowsBundle().info(), 3);
  EXPECT_EQ(layout.maxBatch, 3);
  EXPECT_EQ(layout.buckets[0].variants.back().rows, 4);
  EXPECT_THAT(layout.buckets[1].rowShapes, ElementsAre(Extents{16}, Extents{16}, Extents{}));
}

TEST(Layout, WithoutBatchingTakesOnlyTheCompiledBatchesAndStillPads) {
  Layout layout(getRowsBundle().info(), 0);
  std::mt19937 random;
  Request four = drawRequest(random, 4, 7), three = drawRequest(random, 3, 7);
  EXPECT_THAT([&] { layout.admit(three); }, ThrowsMessage<Failure>(HasSubstr("not compiled for")));
  layout.admit(four);
  LoadedModel model(getRowsBundle(), layout, Device::find("cpu"));
  std::unique_ptr<Runner> runner = model.createRunner(1);
  std::array batch = {&four};
  runner->copyIn(batch);
  runner->compute(batch);
  runner->copyOut(batch);
  expectRightOutputs(four);
}

TEST(Layout, SaysWhatIsWrongWithARequest) {
  Layout layout(getRowsBundle().info(), std::nullopt);
  std::mt19937 random;
  auto expectRefusal = [&](Request request, const char *message, const auto &spoil) {
    spoil(request);
    EXPECT_THAT([&] { layout.admit(request); }, ThrowsMessage<Failure>(HasSubstr(message)));
  };
  Request good = drawRequest(random, 2, 3);
  expectRefusal(good, "lacks input 'hidden'", [](Request &r) { r.inputs.pop_back(); });
  expectRefusal(good, "'ids' is given twice", [](Request &r) { r.inputs[1] = r.inputs[0]; });
  expectRefusal(good, "no input 'x'; it has 'values'", [](Request &r) { r.inputs[0].name = "x"; });
  expectRefusal(good, "INT64, not FP64", [](Request &r) { r.inputs[0].type = WEFT_TYPE_F64; });
  expectRefusal(good, "[-1], not [2, 1]", [](Request &r) { r.inputs[0].shape = {2, 1}; });
  expectRefusal(good, "needs 2 elements", [](Request &r) { r.inputs[0].bytes.pop_back(); });
  expectRefusal(good, "no tensor can have", [](Request &r) { r.inputs[1].shape = {-2, -3}; });
  expectRefusal(good, "no tensor can have", [](Request &r) { r.inputs[1].shape = {1L << 62, 4}; });
  expectRefusal(good, "'ids' one of 1",
                [&](Request &r) { r.inputs[0] = drawRequest(random, 1, 3).inputs[0]; });
  expectRefusal(good, "the size 'seq' is 2 in input 'hidden', and 3",
                [&](Request &r) { r.inputs[2] = drawRequest(random, 2, 2).inputs[2]; });
  expectRefusal(good, "no output 'y'", [](Request &r) { r.outputs = {{{.name = "y"}}}; });
  expectRefusal(good, "twice", [](Request &r) { r.outputs.resize(2, {{.name = "total"}}); });
  expectRefusal(drawRequest(random, 9, 3), "takes 1 to 8", [](Request &) {});
  expectRefusal(drawRequest(random, 0, 3), "takes 1 to 8", [](Request &) {});
  expectRefusal(drawRequest(random, 1, 0), "not compiled for", [](Request &) {});
  expectRefusal(drawRequest(random, 1, 17), "or [1..8, 1..16] [1..8, 1..16] [1..8]",
                [](Request &) {});
}

} // namespace
} // namespace weft::serving

#include "test/unit/Codegen/Harness.h"
#include "weft/Analysis/IndexSimplifier.h"
#include "llvm/ADT/StringExtras.h"

#include <numeric>

namespace weft::test {
namespace {

struct Side {
  int64_t size, taps, stride = 1, dilation = 1, padding = 0;

  int64_t getCount() const { return (size + 2 * padding - (taps - 1) * dilation - 1) / stride + 1; }
};

enum class Fold : uint8_t { Convolve, Max, Sum, ArgMax };

/// A window over `sides`, of which the last has the positions. Each channel reads `group` of the
/// input's. Its buffers have the channels last, or else first.
struct Layer {
  Fold fold;
  std::string type;
  llvm::SmallVector<Side> sides;
  int64_t channels, group = 1, run = 1, vector = 1;
  bool readsChannelsLast = true, storesChannelsLast = true;
  /// Parts of the channels, which then lead the lines.
  int64_t slabs = 1;

  int64_t getLines() const {
    int64_t lines = slabs;
    for (const Side &side : llvm::drop_end(sides))
      lines *= side.getCount();
    return lines;
  }
  int64_t getTaps() const {
    int64_t taps = group;
    for (const Side &side : sides)
      taps *= side.taps;
    return taps;
  }
  int64_t getTiles() const {
    return slabs * llvm::divideCeil(getLines() / slabs * (channels / slabs / vector) *
                                        llvm::divideCeil(sides.back().getCount(), run),
                                    128);
  }
  std::string getBuffer(bool isInput) const {
    llvm::SmallVector<std::string> shape;
    for (const Side &side : sides)
      shape.push_back(str(isInput ? side.size : side.getCount()));
    bool isLast = isInput ? readsChannelsLast : storesChannelsLast;
    shape.insert(isLast ? shape.end() : shape.begin(), str(channels));
    return "memref<" + llvm::join(shape, "x") + "x" + type + ">";
  }
  std::string getWeights() const {
    return "memref<" + str(getTaps()) + "x" + str(channels) + "xf32>";
  }
};

constexpr const char *kConvolve = R"(
  %sums = te.compute $domain reduce add [d3 = $taps] : tensor<$shapexf32> {
    %fill = arith.constant 0.0 : $type
    $read
    %wide = $widen
    %w = te.read %weights[d3, $channel] : $weights
    %p = arith.mulf %wide, %w : f32
    te.yield %p : f32
  }
  %t = te.compute $domain : tensor<$shapex$type> {
    %s = te.read %sums[d0, d1, d2] : tensor<$shapexf32>
    %b = te.read %weights[0, $channel] : $weights
    %v = arith.addf %s, %b : f32
    %narrow = $narrow
    te.yield %narrow : $type
  })";

constexpr const char *kPool = R"(
  %t = te.compute $domain reduce $combiner [d3 = $taps] : tensor<$shapex$type> {
    %fill = arith.constant -2.0 : $type
    $read
    te.yield %v : $type
  })";

/// The tap that has the largest input, or the first of several.
constexpr const char *kArgMax = R"(
  %most, %where = te.compute $domain reduce [d3 = $taps] from [-4.0 : $type, 0 : i64]
      : tensor<$shapex$type>, tensor<$shapexi64> {
    %fill = arith.constant -2.0 : $type
    $read
    %tap = te.index [d3]
    te.yield %v, %tap : $type, i64
  } combine {
  ^bb0(%p: $type, %i: i64, %q: $type, %j: i64):
    %tie = arith.cmpf oeq, %p, %q : $type
    %more = arith.cmpf ogt, %p, %q : $type
    %first = arith.minsi %i, %j : i64
    %winner = arith.select %more, %i, %j : i64
    %k = arith.select %tie, %first, %winner : i64
    %r = arith.maximumf %p, %q : $type
    te.yield %r, %k : $type, i64
  }
  %t = te.compute $domain : tensor<$shapex$type> {
    %tap = te.read %where[d0, d1, d2] : tensor<$shapexi64>
    %v = arith.sitofp %tap : i64 to $type
    te.yield %v : $type
  })";

constexpr const char *kOps[] = {kConvolve, kPool, kPool, kArgMax};

class WindowTest : public KernelTest {
protected:
  /// A stage that reads `in` and stores to `out`.
  std::string getStage(const Layer &layer, const std::string &in, const std::string &out,
                       const std::string &placement = "") {
    mlir::AffineExpr line, position, inSlab, tap;
    bindDims(&context, line, position, inSlab, tap);
    llvm::SmallVector<int64_t> lines{layer.slabs}, taps;
    for (const Side &side : layer.sides) {
      lines.push_back(side.getCount());
      taps.push_back(side.taps);
    }
    taps.push_back(layer.group);
    int64_t positions = lines.pop_back_val(), perSlab = layer.channels / layer.slabs;
    IndexVector result = unflatten(line, lines), digits = unflatten(tap, taps), input, guard;
    mlir::AffineExpr channel = result.front() * perSlab + inSlab;
    result.erase(result.begin());
    result.push_back(position);
    for (auto [side, at, digit] : llvm::zip(layer.sides, result, digits)) {
      input.push_back(at * side.stride + digit * side.dilation - side.padding);
      guard.append({input.back(), side.size - 1 - input.back()});
    }
    input.insert(layer.readsChannelsLast ? input.end() : input.begin(),
                 channel.floorDiv(layer.group) * layer.group + digits.back());
    result.insert(layer.storesChannelsLast ? result.end() : result.begin(), channel);

    IndexSimplifier simplifier({layer.getLines(), positions, perSlab, layer.getTaps()});
    auto list = [&](Indices exprs) {
      return llvm::join(llvm::map_to_vector(simplifier.simplify(exprs), str<mlir::AffineExpr>),
                        ", ");
    };
    bool isWide = layer.type == "f32";
    return fill(
        R"(plan.stage as #plan.window<threads = 128, run = $run, vector = $vector> $placement {
          $ops
          plan.store %t to $out[$result] : tensor<$shapex$type>, $Out
        })",
        {{"ops", kOps[static_cast<int>(layer.fold)]},
         {"read", "%v = te.read $in[" + list(input) + "] if [" + list(guard) +
                      "] else %fill : " + layer.getBuffer(true)},
         {"combiner", layer.fold == Fold::Max ? "max" : "add"},
         {"widen", isWide ? "arith.negf %v : f32" : "arith.extf %v : $type to f32"},
         {"narrow", isWide ? "arith.negf %v : f32" : "arith.truncf %v : f32 to $type"},
         {"domain",
          llvm::formatv("[d0 = {0}, d1 = {1}, d2 = {2}]", layer.getLines(), positions, perSlab)},
         {"shape", llvm::formatv("{0}x{1}x{2}", layer.getLines(), positions, perSlab)},
         {"taps", str(layer.getTaps())},
         {"type", layer.type},
         {"channel", list(channel)},
         {"weights", layer.getWeights()},
         {"result", list(result)},
         {"run", str(layer.run)},
         {"vector", str(layer.vector)},
         {"placement", placement},
         {"in", in},
         {"out", out},
         {"Out", layer.getBuffer(false)}});
  }

  Outcome check(const Layer &layer, std::vector<HostTensor> inputs = {}) {
    std::string stage = getStage(layer, "%x", "%y");
    SCOPED_TRACE(stage);
    Outcome outcome = run(fill(R"(plan.program {
        %x = plan.input 0 : $In
        %weights = plan.input 1 : $weights
        %y = plan.output 0 : $Out
        plan.kernel @k blocks $blocks threads 128 shared 0 { $stage }
      })",
                               {{"In", layer.getBuffer(true)},
                                {"Out", layer.getBuffer(false)},
                                {"weights", layer.getWeights()},
                                {"blocks", str(layer.getTiles())},
                                {"stage", stage}}),
                          std::move(inputs));
    // A narrow result may round the other way.
    double tolerance = layer.type == "f32" ? 1e-5 : 1e-3;
    expectClose(outcome, layer.fold == Fold::Max ? 0 : tolerance);
    return outcome;
  }
};

TEST_F(WindowTest, SlidesOverRandomShapes) {
  for (int trial = 0; trial < 12; ++trial) {
    Layer layer{.fold = trial % 2 ? static_cast<Fold>(1 + trial / 4) : Fold::Convolve,
                .type = pick({"f32", "f16"})};
    int rank = 1 + trial % 3;
    while (std::ssize(layer.sides) < rank)
      layer.sides.push_back({.size = 7 + static_cast<int64_t>(random() % (rank == 3 ? 3 : 14)),
                             .taps = pick({2, 3, 3, rank == 1 ? 4 : 1}),
                             .stride = pick({1, 1, 2, 3}),
                             .dilation = pick({1, 1, 2}),
                             .padding = pick({0, 1, 2})});
    layer.group = layer.fold == Fold::Convolve ? pick({1, 1, 2, 3, 4}) : 1;
    layer.vector = pick({1, 2, 4, 8});
    layer.channels = std::lcm(layer.vector, layer.group) * pick({1, 3});
    layer.run = 1 + random() % std::min<int64_t>(layer.sides.back().getCount(), 4);
    layer.readsChannelsLast = pick({true, true, false});
    layer.storesChannelsLast = pick({true, true, false});
    check(layer);
  }
}

TEST_F(WindowTest, LoadsWhatARunSharesOnce) {
  // Each of 2 x 4 x 2 threads loads 3 rows of 6 inputs, 9 weights and a bias, all of 16 bytes.
  Layer layer{Fold::Convolve, "f32", {{6, 3}, {10, 3}}, 8, 1, /*run=*/4, /*vector=*/4};
  EXPECT_LE(check(layer).stats.global_read_bytes, 16U * (3 * 6 + 9 + 1) * 16);
}

TEST_F(WindowTest, MovesARowMajorImageInVectors) {
  Layer layer{Fold::Max, "f32", {{8, 3, 1, 1, 1}, {64, 3, 1, 1, 1}}, 1, 1, /*run=*/4};
  layer.readsChannelsLast = layer.storesChannelsLast = false;
  weft_emulator_stats stats = check(layer).stats;
  // A row of 64 is 8 sectors. It is loaded once whole, and once for each end of the runs.
  EXPECT_EQ(stats.global_write_sectors, 8U * 8);
  EXPECT_LE(stats.global_read_sectors, 3U * 8 * 8 * 3);
}

TEST_F(WindowTest, KeepsNaNAndInfinityInTheirGroup) {
  Layer layer{Fold::Convolve, "f16", {{5, 3, 1, 1, 1}, {5, 3, 1, 1, 1}}, 12, 4, 3, 4};
  std::vector<double> image(size_t{5} * 5 * 12, 0.5);
  image[12 * 12 + 5] = NAN;
  image[3 * 12 + 6] = INFINITY;
  std::vector<double> result =
      check(layer, {makeTensor("tensor<5x5x12xf16>", image)}).actual.front().toDoubles();
  EXPECT_TRUE(std::isnan(result[12 * 12 + 4]));
  for (auto [index, value] : llvm::enumerate(result))
    EXPECT_TRUE(index % 12 / 4 == 1 || std::isfinite(value)) << index;
}

TEST_F(WindowTest, FollowsSlabsOfChannelsInAMergedKernel) {
  target = findTarget("sm_90");
  Layer grouped{Fold::Convolve, "f32", {{13, 3, 1, 1, 1}, {13, 3, 1, 1, 1}}, 48, 4, 3, 4};
  grouped.slabs = 3;
  Layer pool = grouped;
  pool.fold = Fold::Max;
  pool.group = 1;
  pool.run = 5;
  auto place = [](const std::string &join) {
    return "on #plan.placement<join = " + join + ", slabs = 3, by_team = true>";
  };
  expectClose(run(fill(R"(plan.program {
      %x = plan.input 0 : $image
      %weights = plan.input 1 : $weights
      %a = plan.temporary : $image
      %c = plan.temporary : $image
      %y = plan.output 0 : $image
      %epochs = plan.temporary zeroed : memref<32xi32>
      plan.kernel @k blocks 16 threads 128 shared 0 cluster 8 epochs %epochs : memref<32xi32> {
        $stages
      }
    })",
                       {{"image", grouped.getBuffer(true)},
                        {"weights", grouped.getWeights()},
                        {"stages", getStage(grouped, "%x", "%a", place("none")) +
                                       getStage(pool, "%a", "%c", place("team")) +
                                       getStage(grouped, "%c", "%y", place("slab"))}})),
              1e-4);
}

} // namespace
} // namespace weft::test

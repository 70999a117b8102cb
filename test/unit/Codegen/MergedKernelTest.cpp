// Merged kernels, placed by hand. The emulator reports a join that orders too little as a race.

#include "test/unit/Codegen/Harness.h"
#include "llvm/ADT/StringExtras.h"

namespace weft::test {
namespace {

// Every stage maps one 6x21x64 tensor to another. Nothing divides 21 rows, so slabs are ragged.
constexpr const char *kBuffer = "memref<6x21x64xf32>";
constexpr int kSlotBytes = 18432, kBatchBytes = 21 * 64 * 4;

/// Two tiles in each batch, times the split. The shifted operand has a read for each row, which
/// must not happen while the weights are requested.
constexpr const char *kProduct = R"(
  plan.stage as #plan.contraction<tile_m = 64, tile_n = 32, tile_k = 16, warps_m = 4, warps_n = 1,
      slots = 3, split_k = $split, lhs = $path, rhs = along_k, vector = 4> $placement $meeting {
    %t = te.compute [d0 = 6, d1 = 21, d2 = 64] reduce add [d3 = 64] : tensor<6x21x64xf32> {
      $lhs
      %b = te.read $weight[d2, d3] : memref<64x64xf32>
      %p = arith.mulf %a, %b : f32
      te.yield %p : f32
    }
    plan.store %t to $out[d0, d1, d2] : tensor<6x21x64xf32>, $buffer
  })";
constexpr const char *kPlainLhs = "%a = te.read $in[d0, d1, d3] : $buffer";
constexpr const char *kShiftedLhs = R"(
  %zero = arith.constant 0.0 : f32
  %own = te.read $in[d0, d1, d3] : $buffer
  %head = te.read $in[d0, d1 - 1, 0] if [d1 - 1] else %zero : $buffer
  %a = arith.subf %own, %head : f32)";

/// Subtracts each row's maximum. Two warps share a row, so it uses shared memory.
constexpr const char *kRows = R"(
  plan.stage as #plan.rows<threads_per_row = 64, rows_per_block = 2, vector = 1> $placement {
    %top = te.compute [d0 = 126] reduce max [d1 = 64] : tensor<126xf32> {
      %v = te.read $in[d0 floordiv 21, d0 mod 21, d1] : $buffer
      te.yield %v : f32
    }
    %t = te.compute [d0 = 126, d1 = 64] : tensor<126x64xf32> {
      %v = te.read $in[d0 floordiv 21, d0 mod 21, d1] : $buffer
      %m = te.read %top[d0] : tensor<126xf32>
      %d = arith.subf %v, %m : f32
      te.yield %d : f32
    }
    plan.store %t to $out[d0 floordiv 21, d0 mod 21, d1] : tensor<126x64xf32>, $buffer
  })";

/// Reverses the rows of each batch, or the batches too, and adds an earlier tensor.
constexpr const char *kPoints = R"(
  plan.stage as #plan.points<threads = 128, vector = 4> $placement {
    %t = te.compute [d0 = 8064] : tensor<8064xf32> {
      %v = te.read $in[$batch, 20 - (d0 floordiv 64) mod 21, d0 mod 64] : $buffer
      %r = te.read $residual[d0 floordiv 1344, (d0 floordiv 64) mod 21, d0 mod 64] : $buffer
      %s = arith.addf %v, %r : f32
      te.yield %s : f32
    }
    plan.store %t to $out[d0 floordiv 1344, (d0 floordiv 64) mod 21, d0 mod 64]
        : tensor<8064xf32>, $buffer
  })";

/// Looks up each batch in `%indices`.
constexpr const char *kGather = R"(
  plan.stage as #plan.points<threads = 128, vector = 4> $placement {
    %t = te.compute [d0 = 8064] : tensor<8064xf32> {
      %i = te.read %indices[d0 floordiv 1344] : memref<6xi64>
      %b = te.bound %i below 6
      %v = te.read $in[s0, (d0 floordiv 64) mod 21, d0 mod 64] at(%b) : $buffer
      te.yield %v : f32
    }
    plan.store %t to $out[d0 floordiv 1344, (d0 floordiv 64) mod 21, d0 mod 64]
        : tensor<8064xf32>, $buffer
  })";

/// Each stage reads the result of the one before, and every result is an output unless it is held.
class MergedKernelTest : public KernelTest {
protected:
  void addProduct(const std::string &placement, int split = 1, bool shifted = false) {
    std::vector<std::string> values(size_t{64} * 64);
    for (std::string &value : values)
      value = std::to_string((static_cast<int>(random() % 33) - 16) / 128.0);
    std::string id = str(count), meeting;
    declarations += fill(R"(
      %flat$id = arith.constant dense<[$values]> : tensor<4096xf32>
      %square$id = te.compute [d0 = 64, d1 = 64] : tensor<64x64xf32> {
        %v = te.read %flat$id[d0 * 64 + d1] : tensor<4096xf32>
        te.yield %v : f32
      }
      %w$id = plan.weight %square$id : memref<64x64xf32>
      %partials$id = plan.temporary : memref<49152xf32>
      %counters$id = plan.temporary zeroed : memref<12xi32>)",
                         {{"id", id}, {"values", llvm::join(values, ", ")}});
    if (split > 1)
      meeting = fill("partials %partials$id : memref<49152xf32> "
                     "counters %counters$id : memref<12xi32>",
                     {{"id", id}});
    add(fill(kProduct, {{"split", str(split)},
                        {"path", shifted ? "computed" : "along_k"},
                        {"lhs", shifted ? kShiftedLhs : kPlainLhs},
                        {"weight", "%w" + id},
                        {"meeting", meeting}}),
        placement);
  }

  void addPoints(const std::string &placement, bool acrossBatches, int residual = 0) {
    add(fill(kPoints, {{"batch", acrossBatches ? "5 - d0 floordiv 1344" : "d0 floordiv 1344"},
                       {"residual", "%x" + str(residual)}}),
        placement);
  }

  /// `input` is 0 for the model's, and otherwise counts the stages from 1.
  void add(const std::string &stage, const std::string &placement, std::optional<int> input = {}) {
    stages += fill(stage, {{"placement", "on #plan.placement<join = " + placement + ">"},
                           {"in", "%x" + str(input.value_or(count))},
                           {"out", "%x" + str(count + 1)}});
    std::string buffer = heldAt ? "local at " + str(*heldAt) : "output " + str(outputs++);
    declarations += "\n%x" + str(++count) + " = plan." + buffer + " : $buffer";
    heldAt.reset();
  }

  /// Makes the next stage's result local, in the `index`th stretch of `bytes` above the slots.
  void hold(int index, int bytes) {
    heldAt = kSlotBytes + index * bytes;
    sharedBytes = std::max(sharedBytes, *heldAt + bytes);
  }

  Outcome launch(int blocks, int cluster = 1, std::vector<HostTensor> inputs = {}) {
    bool waits =
        stages.find("= slab") != std::string::npos || stages.find("= grid") != std::string::npos;
    return run(fill(R"(plan.program {
        %indices = plan.input 0 : memref<6xi64>
        %x0 = plan.input 1 : $buffer
        %epochs = plan.temporary zeroed : memref<256xi32>
        $declarations
        plan.kernel @k blocks $blocks threads 128 shared $shared cluster $cluster $epochs { $stages }
      })",
                    {{"declarations", declarations},
                     {"stages", stages},
                     {"blocks", str(blocks)},
                     {"cluster", str(cluster)},
                     {"shared", str(sharedBytes)},
                     {"epochs", waits ? "epochs %epochs : memref<256xi32>" : ""},
                     {"buffer", kBuffer}}),
               std::move(inputs));
  }

  /// Gives the number of global steps.
  uint64_t check(int blocks, int cluster = 1) {
    Outcome outcome = launch(blocks, cluster);
    expectClose(outcome, 1e-4);
    return outcome.stats.global_steps;
  }

  std::string declarations, stages;
  int count = 0, outputs = 0, sharedBytes = kSlotBytes;
  std::optional<int> heldAt;
};

TEST_F(MergedKernelTest, IndependentStagesShareOneStep) {
  addProduct("none");
  add(kRows, "none, first = 3", 0);
  EXPECT_EQ(check(5), 1U);
}

TEST_F(MergedKernelTest, GridJoinsIncludeBlocksWithoutTiles) {
  add(kRows, "none");
  addProduct("grid, first = 17", 1, /*shifted=*/true);
  addPoints("grid, first = 45", /*acrossBatches=*/true);
  EXPECT_EQ(check(20), 3U);
}

TEST_F(MergedKernelTest, SlabJoinsWaitForEveryPartOfASplitTile) {
  addProduct("none, slabs = 6", /*split=*/2);
  add(kRows, "slab, slabs = 6, first = 2");
  addPoints("slab, slabs = 6", /*acrossBatches=*/false, /*residual=*/1);
  check(7);
}

TEST_F(MergedKernelTest, ABlockIsATeamThatNeedsNoEpochs) {
  addPoints("none, slabs = 6, by_team = true, first = 3", /*acrossBatches=*/false);
  addProduct("team, slabs = 6, by_team = true, first = 3");
  add(kRows, "team, slabs = 6, by_team = true, first = 3");
  EXPECT_EQ(check(4), 1U);
}

TEST_F(MergedKernelTest, ClustersJoinEvenWithIdleBlocksAndTeams) {
  target = findTarget("sm_90");
  add(kRows, "none, slabs = 2, by_team = true, first = 2");
  addProduct("team, slabs = 2, by_team = true, first = 2", 1, /*shifted=*/true);
  addPoints("team, slabs = 2, by_team = true, first = 2", /*acrossBatches=*/false);
  check(24, /*cluster=*/8);
}

TEST_F(MergedKernelTest, ABlockHoldsItsSlabsOfALocal) {
  const std::string teams = ", slabs = 6, by_team = true, first = 3";
  hold(0, 2 * kBatchBytes);
  addPoints("none" + teams, /*acrossBatches=*/false);
  hold(1, 2 * kBatchBytes);
  addProduct("team" + teams, 1, /*shifted=*/true);
  hold(0, 2 * kBatchBytes);
  add(kRows, "team" + teams);
  addPoints("team" + teams, /*acrossBatches=*/false, /*residual=*/2);
  Outcome outcome = launch(4);
  expectClose(outcome, 1e-4);
  EXPECT_EQ(outcome.stats.global_write_bytes, 6U * kBatchBytes);
}

// The first chain starts the kernel, the second follows a grid barrier, and the third takes the
// same bytes with no join at all and ends the kernel. Most blocks of a team have no tile.
TEST_F(MergedKernelTest, AClusterSharesOutALocalAndKeepsItUntilAllHaveRead) {
  target = findTarget("sm_90");
  constexpr int kShareBytes = 3 * kBatchBytes / 8;
  const std::string teams = ", slabs = 6, by_team = true, first = 1";
  for (const char *join : {"none", "grid", "none"}) {
    hold(0, kShareBytes);
    add(kRows, join + teams, 0);
    hold(1, kShareBytes);
    addProduct("team" + teams, /*split=*/2, /*shifted=*/true);
    addPoints("team" + teams, /*acrossBatches=*/false, /*residual=*/count - 1);
  }
  EXPECT_EQ(check(16, /*cluster=*/8), 2U);
}

TEST_F(MergedKernelTest, LocalsHoldElementsOfEveryWidth) {
  target = findTarget("sm_90");
  constexpr const char *kStage = R"(
    plan.stage as #plan.points<threads = 128, vector = $vector>
        on #plan.placement<join = $join, slabs = 3, by_team = true> {
      %t = te.compute [d0 = 72] : tensor<72x$type> {
        %v = te.read $in[d0 floordiv 24, $column] : memref<3x24x$type>
        te.yield %v : $type
      }
      plan.store %t to $out[d0 floordiv 24, d0 mod 24] : tensor<72x$type>, memref<3x24x$type>
    })";
  std::string buffers, body;
  for (auto [port, type] : llvm::enumerate(llvm::ArrayRef{"i8", "f16", "f32", "i64"})) {
    std::string id = str(port), vector = pick({"2", "4", "8"});
    buffers += fill(R"(
      %x$id = plan.input $id : memref<3x24x$type>
      %a$id = plan.local at 0 : memref<3x24x$type>
      %b$id = plan.local at 256 : memref<3x24x$type>
      %y$id = plan.output $id : memref<3x24x$type>)",
                    {{"id", id}, {"type", type}});
    for (auto [in, out] : {std::pair("%x", "%a"), {"%a", "%b"}, {"%b", "%y"}})
      body += fill(kStage, {{"vector", in[1] == 'a' ? "1" : vector},
                            {"join", in[1] == 'x' ? "none" : "team"},
                            {"column", in[1] == 'a' ? "23 - d0 mod 24" : "d0 mod 24"},
                            {"in", in + id},
                            {"out", out + id},
                            {"type", type}});
  }
  for (int cluster : {1, 4})
    expectClose(
        run(fill("plan.program { $buffers\n"
                 "plan.kernel @k blocks 4 threads 128 shared 512 cluster $cluster { $body } }",
                 {{"buffers", buffers}, {"cluster", str(cluster)}, {"body", body}})),
        0);
}

TEST_F(MergedKernelTest, RolledLayersMixEveryJoin) {
  target = findTarget("sm_90");
  for (int layer = 0; layer < 3; ++layer) {
    std::string teams = ", slabs = 3, by_team = true, first = " + str(layer);
    addPoints(layer == 0 ? "none" : "grid", /*acrossBatches=*/true);
    addProduct("grid" + teams, /*split=*/2);
    add(kRows, "team" + teams);
    addPoints("slab, slabs = 3, first = " + str(5 * layer), /*acrossBatches=*/false, count - 1);
  }
  check(16, /*cluster=*/8);
}

TEST_F(MergedKernelTest, RolledStagesShareTheStatusWord) {
  add(kGather, "none");
  add(kGather, "grid");
  expectClose(launch(3, 1, {makeTensor("tensor<6xi64>", {3, 5, 0, 1, 1, 2})}), 0);
  EXPECT_EQ(launch(3, 1, {makeTensor("tensor<6xi64>", {3, 5, 0, 6, 1, 2})}).status, 1U);
}

TEST_F(MergedKernelTest, RolledTensorCoreStagesStoreWholeVectors) {
  constexpr const char *kSquare = R"(
    plan.stage as #plan.contraction<tile_m = 64, tile_n = 64, tile_k = 32, warps_m = 2, warps_n = 2,
        slots = 2, split_k = 1, lhs = along_k, rhs = along_mn, vector = 8>
        on #plan.placement<join = $join> {
      %sums = te.compute [d0 = 1, d1 = 64, d2 = 64] reduce add [d3 = 64] : tensor<1x64x64xf32> {
        %a = te.read $in[d1, d3] : memref<64x64xf16>
        %b = te.read $in[d3, d2] : memref<64x64xf16>
        %wa = arith.extf %a : f16 to f32
        %wb = arith.extf %b : f16 to f32
        %p = arith.mulf %wa, %wb : f32
        te.yield %p : f32
      }
      %t = te.compute [d0 = 1, d1 = 64, d2 = 64] : tensor<1x64x64xf16> {
        %s = te.read %sums[d0, d1, d2] : tensor<1x64x64xf32>
        %h = arith.truncf %s : f32 to f16
        te.yield %h : f16
      }
      plan.store %t to $out[d1, d2] : tensor<1x64x64xf16>, memref<64x64xf16>
    })";
  Outcome outcome = run(fill(
      R"(plan.program {
        %x = plan.input 0 : memref<64x64xf16>
        %between = plan.temporary : memref<64x64xf16>
        %y = plan.output 0 : memref<64x64xf16>
        %epochs = plan.temporary zeroed : memref<4xi32>
        plan.kernel @k blocks 3 threads 128 shared 16384 epochs %epochs : memref<4xi32> {
          $first
          $second
        }
      })",
      {{"first", fill(kSquare, {{"join", "none"}, {"in", "%x"}, {"out", "%between"}})},
       {"second", fill(kSquare, {{"join", "grid"}, {"in", "%between"}, {"out", "%y"}})}}));
  expectClose(outcome, 1e-2);
  // Each sector of the two results is written once. Each block also arrives, and counts the run.
  EXPECT_EQ(outcome.stats.global_write_sectors, 2U * 64 * 64 * 2 / 32 + 3 * 2);
}

} // namespace
} // namespace weft::test

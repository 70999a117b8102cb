// Random attentions, as exporters spell them, must become one stage that keeps their values: in the
// interpreter, and on the emulator with any tiling.

#include "test/unit/Codegen/Harness.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "weft/Analysis/Attention.h"
#include "weft/Driver/Compiler.h"
#include "weft/Planning/AttentionModel.h"
#include "weft/Reference/Interpreter.h"

using namespace mlir;

namespace weft::test {
namespace {

/// Each pair of heads shares its keys and values. The mask is a window's, which all heads share.
constexpr const char *kModel = R"(<ir_version: 8, opset_import: ["" : 17]>
attention ($type[2,$M,4,$D] q, $type[$keyShape] k, $type[$valueShape] v, $type[4,$M,$K] bias,
           bool[2,1,$M,$K] keep) => ($type[2,$M,4,$N] y)
<
  float scale32 = {0.75}, float zero32 = {0}, float fill32 = {$fill}, int64[1] last = {-1},
  int64[1] two = {2}, int64[5] twice = {1, 1, 2, 1, 1}, int64[4] keys = {2, 4, $D, $K},
  int64[4] values = {2, 4, $K, $N}, int64[4] windows = {2, 4, $M, $K}, int64[3] flat = {8, $M, $K}
>
{
  scale = CastLike(scale32, q)
  zero = CastLike(zero32, q)
  fill = CastLike(fill32, q)
  q1 = Transpose<perm = [0, 2, 1, 3]>(q)
  k1 = Transpose<perm = [$keyOrder]>(k)
  k2 = Unsqueeze(k1, two)
  k3 = Expand(k2, twice)
  k4 = Reshape(k3, keys)
  v1 = Transpose<perm = [$valueOrder]>(v)
  v2 = Unsqueeze(v1, two)
  v3 = Expand(v2, twice)
  v4 = Reshape(v3, values)
  products = MatMul(q1, k4)
  $scores
  rows = Reshape(s, flat)
  $softmax
  $clearing
  p4 = Reshape(cleared, windows)
  y1 = MatMul(p4, v4)
  y = Transpose<perm = [0, 2, 1, 3]>(y1)
})";

constexpr const char *kPowers = R"(greatest = ReduceMax<axes = [-1]>(rows)
  shifted = Sub(rows, greatest)
  powers = Exp(shifted)
  total = ReduceSum(powers, last)
  )";

template <typename T>
T take(llvm::Expected<T> value) {
  if (!value)
    throw std::runtime_error(llvm::toString(value.takeError()));
  return std::move(*value);
}

class AttentionTest : public KernelTest {
protected:
  struct Trial {
    std::string text;
    ImportedModel lowered;
    plan::ProgramOp program;
    std::vector<HostTensor> inputs, expected;
    double tolerance;
  };

  std::string makeModel(StringRef type, bool small, int head) {
    auto pickHead = [&] {
      if (head)
        return head;
      return small ? pick({4, 8, 12, 16}) : pick({5, 8, 12, 32, 40, 64, 72, 128});
    };
    bool keysLast = pick({false, false, true}), valuesLast = pick({false, false, true});
    std::string powers = kPowers;
    std::string text =
        fill(kModel,
             {{"keyShape", keysLast ? "2,2,$D,$K" : "2,$K,2,$D"},
              {"keyOrder", keysLast ? "0, 1, 2, 3" : "0, 2, 3, 1"},
              {"valueShape", valuesLast ? "2,2,$N,$K" : "2,$K,2,$N"},
              {"valueOrder", valuesLast ? "0, 1, 3, 2" : "0, 2, 1, 3"},
              {"scores",
               pick({"s = Identity(products)", "s = Where(keep, products, fill)",
                     "a = Div(products, scale) mask = Where(keep, zero, fill) s = Add(a, mask)",
                     "a = Tanh(products) b = Add(a, bias) s = Where(keep, b, fill)"})},
              {"softmax", pick<std::string>({"p = Softmax(rows)", powers + "p = Div(powers, total)",
                                             powers + "r = Reciprocal(total) p = Mul(r, powers)"})},
              {"clearing",
               pick({"cleared = Identity(p)", "nan = IsNaN(p) cleared = Where(nan, zero, p)"})},
              {"fill", pick({"-inf", type == "float" ? "-3.4028234e38" : "-60000"})}});
    return fill(text, {{"type", type.str()},
                       {"M", str(small ? pick({8, 9}) : pick({9, 32, 49, 70}))},
                       {"K", str(small ? pick({8, 11, 24}) : pick({10, 49, 64, 136}))},
                       {"D", str(pickHead())},
                       {"N", str(pickHead())}});
  }

  /// Of every four rows of the mask, one hides all keys, one the first half and one the second.
  HostTensor makeInput(RankedTensorType type) {
    std::vector<double> values(type.getNumElements());
    size_t keys = type.getShape().back();
    for (auto [index, value] : llvm::enumerate(values)) {
      size_t kind = index / keys % 4, half = index % keys * 2 / keys;
      if (type.getElementType().isInteger(1))
        value = kind != 0 && kind != 1 + half && random() % 4 != 0;
      else
        value = static_cast<double>(random() % 129) / 64 - 1;
    }
    return HostTensor::fromDoubles(type, values);
  }

  Trial makeTrial(StringRef type, Precision precision, bool small, int head = 0) {
    Trial trial{.text = makeModel(type, small, head)};
    OnnxModel model = take(OnnxModel::parse(trial.text));
    ImportedModel reference = take(lowerForReference(model, context, {}));
    auto function = cast<func::FuncOp>(reference.module->getBody()->front());
    for (Type input : function.getArgumentTypes())
      trial.inputs.push_back(makeInput(cast<RankedTensorType>(input)));
    trial.expected = take(runFunction(function, trial.inputs));

    CompileOptions options{.targets = {target}, .precision = precision, .fusion = Fusion::Vertical};
    trial.lowered = take(lowerTo(Level::Plan, model, context, options));
    trial.program = cast<plan::ProgramOp>(trial.lowered.module->getBody()->front());
    trial.tolerance = type == "bfloat16" || precision == Precision::BF16 ? 1.6e-2 : 2e-3;
    if (type == "float" && precision == Precision::F32)
      trial.tolerance = 1e-5;
    return trial;
  }

  static plan::StageOp findAttention(plan::ProgramOp program) {
    plan::StageOp found;
    program.walk([&](plan::StageOp stage) {
      if (isa<plan::AttentionAttr>(stage.getScheduleAttr()))
        found = stage;
    });
    return found;
  }

  using Filter = llvm::function_ref<bool(plan::AttentionAttr)>;

  /// Gives `stage` any wanted tiling that the model allows, or that a merged kernel does.
  void retile(plan::StageOp stage, bool merged, Filter isWanted) {
    Attention attention = *Attention::match(*stage.getBody());
    auto chosen = cast<plan::AttentionAttr>(stage.getScheduleAttr());
    SmallVector<int64_t> domain = attention.online.getDomain();
    AttentionProblem problem{.batch = domain[Attention::Batch],
                             .m = domain[Attention::M],
                             .n = domain[Attention::N],
                             .keys = domain[Attention::K],
                             .depth = attention.products.getExtent(attention.products.k),
                             .operandType = attention.values.getType(),
                             .queryPath = chosen.getQueries(),
                             .keyPath = chosen.getKeys(),
                             .valuePath = chosen.getValues(),
                             .scoreWords = 2,
                             .vector = chosen.getVector(),
                             .threads = merged ? 128 : 0};
    auto findBoxes = [&](Value operand, unsigned row) -> std::optional<BoxLimits> {
      te::ReadOp read = getPlainRead(operand);
      std::optional<Box> box = read && random() % 8 != 0 ? Box::find(read, row) : std::nullopt;
      return box ? std::optional(box->limits) : std::nullopt;
    };
    if (target->hasWarpgroups()) {
      problem.queryBoxes = findBoxes(attention.products.lhs, Attention::M);
      problem.keyBoxes = findBoxes(attention.products.rhs, Attention::N);
      problem.valueBoxes = findBoxes(attention.values, Attention::N);
    }
    Target card = *target;
    if (merged)
      card.sharedBytesPerBlock = int64_t(48) * 1024;
    SmallVector<AttentionTiling, 0> tilings = rankTilings(problem, card);
    llvm::erase_if(tilings, [&](const AttentionTiling &tiling) {
      return (target->hasWarpgroups() && !tiling.schedule.getWarpgroups()) ||
             (isWanted && !isWanted(tiling.schedule));
    });
    ASSERT_FALSE(tilings.empty());
    const AttentionTiling &tiling = tilings[random() % tilings.size()];
    stage.setScheduleAttr(tiling.schedule);
    auto kernel = cast<plan::KernelOp>(stage->getParentOp());
    // With fewer blocks than tiles, the ring of slots carries over from tile to tile.
    bool hasProducers = target->hasWarpgroups() && !merged;
    kernel.setBlocks(hasProducers ? tiling.blocks : pick<int64_t>({tiling.blocks, 3}));
    kernel.setThreads(tiling.threads);
    kernel.setSharedBytes(tiling.sharedBytes);
  }

  void expectRunsRight(Trial trial, bool merged = false, Filter isWanted = {}) {
    plan::StageOp stage = findAttention(trial.program);
    ASSERT_TRUE(stage) << trial.text;
    retile(stage, merged, isWanted);
    std::string plan;
    llvm::raw_string_ostream stream(plan);
    trial.program.print(stream, OpPrintingFlags().useLocalScope());
    SCOPED_TRACE(plan);
    Outcome outcome = run(plan, trial.inputs);
    outcome.expected = trial.expected;
    expectClose(outcome, trial.tolerance);
  }
};

TEST_F(AttentionTest, BecomesOneStageThatKeepsItsValues) {
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    Trial trial =
        makeTrial(pick({"float", "float", "float16", "bfloat16"}),
                  pick({Precision::F32, Precision::TF32, Precision::F16, Precision::BF16}), true);
    SCOPED_TRACE(trial.text);
    EXPECT_TRUE(findAttention(trial.program));
    expectClose({take(runProgram(trial.program, trial.inputs)), trial.expected}, trial.tolerance);
  }
}

TEST_F(AttentionTest, RunsRightWithAnyTiling) {
  for (int i = 0; i < 6 && !HasFailure(); ++i)
    expectRunsRight(
        makeTrial(std::array{"float16", "float", "bfloat16"}[i % 3], Precision::TF32, false));
}

// NVRTC 13.0 never returns if this tile's scores are zeroed by an empty initialiser.
TEST_F(AttentionTest, CompilesWithTheSmallestTileOfScores) {
  expectRunsRight(makeTrial("float16", Precision::TF32, false, 64), /*merged=*/false,
                  [](plan::AttentionAttr tile) {
                    return tile.getTileM() == 16 * tile.getWarps() && tile.getTileKeys() == 16;
                  });
}

TEST_F(AttentionTest, RunsRightByWarpgroups) {
  for (int i = 0; i < 6 && !HasFailure(); ++i) {
    // Planned for sm_80, its operands have the paths that threads would take.
    target = findTarget("sm_80");
    Trial trial = makeTrial(pick({"float16", "bfloat16"}), Precision::TF32, false,
                            std::array{24, 64, 128}[i % 3]);
    target = findTarget("sm_90");
    expectRunsRight(std::move(trial), /*merged=*/i % 2 == 0);
  }
}

TEST_F(AttentionTest, RunsRightWithoutTensorCores) {
  for (int i = 0; i < 3 && !HasFailure(); ++i)
    expectRunsRight(makeTrial("float", Precision::F32, false));
}

TEST_F(AttentionTest, FitsAMergedKernelWhateverItsHeads) {
  constexpr int kLongest = 128;
  EXPECT_FALSE(Attention::fitsOnChip(Float32Type::get(&context), kLongest + 1, kLongest));
  for (Precision precision : {Precision::F32, Precision::TF32, Precision::F16})
    expectRunsRight(makeTrial("float", precision, true, kLongest), /*merged=*/true);
}

} // namespace
} // namespace weft::test

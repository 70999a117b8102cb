// What operators compute, from ONNX's text to values on the interpreter, and what they refuse.

#include "Cases.h"

#include <cmath>

namespace weft {
namespace {

const Case kCases[] = {
    gives("DivTruncatesAndModFollowsTheDivisor",
          "<int32[4] d = {3, -3, 3, -3}> "
          "{ q = Div(x, d) m = Mod(x, d) r = Mod<fmod = 1>(x, d) "
          "y = Concat<axis = 0>(q, m, r) }",
          "int32[4]", {-7, 7, -6, -7}, {-2, -2, -2, 2, 2, -2, 0, -1, -1, 1, 0, -1}),
    gives("UnsignedBytesAbove127AreLarge",
          "<uint8[3] c = {200, 3, 255}> "
          "{ u = Cast<to = 2>(x) q = Div(c, u) m = ReduceMax(u) j = Concat<axis = 0>(q, m) "
          "y = Cast<to = 1>(j) }",
          "int32[3]", {100, 130, 5}, {2, 0, 51, 130}),
    gives("IntegerPowersAreExact",
          "<int64[6] e = {39, 0, 65, -3, -1, 64}, int64 m = {1000}> "
          "{ p = Pow(x, e) y = Mod(p, m) }",
          "int64[6]", {3, 0, -1, -1, 2, 0}, {267, 1, 999, 999, 0, 0}),
    gives("HalfPowersTakeLowestAndNegativeZeroAsPositive",
          "<float half = {-0.5}, float most = {9}> { p = Pow(x, half) y = Min(p, most) }",
          "float[3]", {-INFINITY, -0.0, 4}, {0, 9, 0.5}),
    gives("CastsTruncateAndTestForZero",
          "{ i = Cast<to = 7>(x) b = Cast<to = 9>(x) j = Cast<to = 7>(b) "
          "y = Concat<axis = 0>(i, j) }",
          "float[3]", {-1.75, 0, 0.5}, {-1, 0, 0, 1, 0, 1}),
    gives("SoftplusAndSigmoidDoNotOverflow",
          "{ a = Softplus(x) b = Sigmoid(x) y = Concat<axis = 0>(a, b) }", "float[3]",
          {-200, 0, 200}, {0, std::log(2), 200, 0, 0.5, 1}),
    gives("GeluHasTwoForms",
          "{ a = Gelu(x) b = Gelu<approximate = \"tanh\">(x) y = Concat<axis = 0>(a, b) }",
          "float[1]", {1}, {0.8413447, 0.8411920}),
    gives("HalfGemmRoundsOnce",
          "{ t = Transpose(x) m = ReduceMax(x) c = Neg(m) y = Gemm<beta = 64.0>(x, t, c) }",
          "float16[1, 2]", {64, 1}, {1}),
    gives("MatMulTakesVectors",
          "<float[2] v = {1, 10}> "
          "{ a = MatMul(x, v) b = MatMul(v, x) y = Concat<axis = 0>(a, b) }",
          "float[2, 2]", {1, 2, 3, 4}, {21, 43, 31, 42}),
    gives("GroupedDilatedConv",
          "<float[2, 1, 2] w = {1, 10, 100, 1000}, float[2] b = {0.5, 0}> "
          "{ y = Conv<group = 2, dilations = [2], pads = [1, 0]>(x, w, b) }",
          "float[1, 2, 3]", {1, 2, 3, 4, 5, 6}, {20.5, 31.5, 5000, 6400}),
    gives("SameUpperAndLowerDiffer",
          "<float[1, 1, 2] w = {1, 10}> "
          "{ a = Conv<auto_pad = \"SAME_UPPER\", strides = [2]>(x, w) "
          "b = Conv<auto_pad = \"SAME_LOWER\", strides = [2]>(x, w) "
          "y = Concat<axis = 2>(a, b) }",
          "float[1, 1, 3]", {1, 2, 3}, {21, 3, 10, 32}),
    gives("CeilModeDropsAWindowThatStartsInThePadding",
          "{ y = MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x) }",
          "float[1, 1, 5]", {-1, -2, -3, -4, -5}, {-1, -2, -4}),
    gives("AveragesCountPaddingButNotOverhang",
          "{ a = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 0], ceil_mode = 1>(x) "
          "b = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 0], ceil_mode = 1, "
          "count_include_pad = 1>(x) "
          "y = Concat<axis = 2>(a, b) }",
          "float[1, 1, 3]", {3, 6, 9}, {4.5, 7.5, 3, 7.5}),
    gives("ArgMaxBreaksTiesAndFindsNaN",
          "{ a = ArgMax<axis = 1>(x) b = ArgMax<axis = 1, select_last_index = 1>(x) "
          "y = Concat<axis = 1>(a, b) }",
          "float[3, 3]", {5, 1, 5, 9, NAN, 1, -INFINITY, -INFINITY, -INFINITY}, {0, 2, 1, 1, 0, 2}),
    gives("LogSumExpSurvivesExtremes", "<int64[1] a = {1}> { y = ReduceLogSumExp(x, a) }",
          "float[2, 2]", {1000, 1000, -INFINITY, -INFINITY}, {1000 + std::log(2), -INFINITY}),
    gives("ReducingNothingGivesTheIdentity",
          "{ a = ReduceSum(x) b = ReduceProd(x) c = ReduceMax(x) "
          "y = Concat<axis = 0>(a, b, c) }",
          "float[0]", {}, {0, 1, -INFINITY}),
    gives("OldSoftmaxFlattens", "{ y = Softmax(x) }", "float[1, 2, 2]", {7, 7, 7, 7},
          {0.25, 0.25, 0.25, 0.25}, 11),
    gives("NewSoftmaxTakesOneAxis", "{ y = Softmax<axis = 1>(x) }", "float[1, 2, 2]",
          {0, 900, std::log(3), 900}, {0.25, 0.5, 0.75, 0.5}),
    gives("LayerNormSurvivesALargeMean",
          "<float[2] g = {2, 3}, float[2] b = {0, 1}> "
          "{ y = LayerNormalization<epsilon = 0.0>(x, g, b) }",
          "float[1, 2]", {100000, 100002}, {-2, 4}),
    gives("GroupNormScalesEachChannel",
          "<float[4] g = {1, 2, 3, 4}, float[4] b = {0, 0, 0, 10}> "
          "{ y = GroupNormalization<num_groups = 2, epsilon = 0.0>(x, g, b) }",
          "float[1, 4, 1]", {0, 2, 30, 10}, {-1, 2, 3, 6}),
    gives("BatchNorm",
          "<float[2] g = {2, 3}, float[2] b = {1, 0}, float[2] m = {5, 1}, "
          "float[2] v = {3, 8}> "
          "{ y = BatchNormalization<epsilon = 1.0>(x, g, b, m, v) }",
          "float[1, 2, 2]", {5, 7, 2, 4}, {1, 3, 1, 3}),
    gives("SliceRunsBackwardsToInt64Min",
          "<int64[1] s = {100}, int64[1] e = {-9223372036854775808}, int64[1] a = {0}, "
          "int64[1] by = {-2}> "
          "{ y = Slice(x, s, e, a, by) }",
          "float[5]", {0, 1, 2, 3, 4}, {4, 2, 0}),
    gives("PadModes",
          "<int64[2] p = {4, 1}> "
          "{ a = Pad<mode = \"reflect\">(x, p) b = Pad<mode = \"edge\">(x, p) "
          "c = Pad<mode = \"wrap\">(x, p) y = Concat<axis = 0>(a, b, c) }",
          "float[3]", {1, 2, 3},
          {1, 2, 3, 2, 1, 2, 3, 2, 1, 1, 1, 1, 1, 2, 3, 3, 3, 1, 2, 3, 1, 2, 3, 1}),
    gives("NegativePadsCrop", "<int64[2] p = {-2, 1}, float v = {9}> { y = Pad(x, p, v) }",
          "float[3]", {1, 2, 3}, {3, 9}),
    gives("GathersCountFromTheEnd",
          "<float[2, 2] t = {1, 2, 3, 4}> "
          "{ g = Gather(t, x) e = GatherElements<axis = 1>(t, x) n = GatherND(t, x) "
          "s = ReduceSum<keepdims = 0>(g) m = Add(e, n) y = Mul(m, s) }",
          "int64[1, 2]", {-1, 0}, {50, 40}),
    gives("TileRepeatsWholeAxes", "<int64[2] r = {2, 2}> { y = Tile(x, r) }", "float[1, 2]", {1, 2},
          {1, 2, 1, 2, 1, 2, 1, 2}),
    gives("SplitLeavesTheLastPartSmaller", "{ a, b, y = Split<num_outputs = 3>(x) }", "float[5]",
          {1, 2, 3, 4, 5}, {5}),
    gives("DepthToSpaceModes",
          "{ a = DepthToSpace<blocksize = 2>(x) "
          "b = DepthToSpace<blocksize = 2, mode = \"CRD\">(x) y = Sub(a, b) }",
          "float[1, 8, 1, 1]", {0, 1, 2, 3, 4, 5, 6, 7}, {0, 1, 2, 3, -3, -2, -1, 0}),
    gives("TriluShiftsItsDiagonal", "<int64 k = {-1}> { y = Trilu<upper = 0>(x, k) }",
          "float[2, 2]", {1, 2, 3, 4}, {0, 0, 3, 0}),
    gives("RangeCountsDown",
          "<int64 end = {-2}, int64 by = {-2}> { n = Size(x) y = Range(n, end, by) }", "float[3]",
          {0, 0, 0}, {3, 1, -1}),
    gives("LoopCarriesStateAndStacksScans",
          "<int64 n = {3}> { s, all = Loop(n, , x) <body = b (i, c, v) => (c, w, v) "
          "{ f = Cast<to = 1>(i) t = Mul(v, x) w = Add(t, f) }> "
          "flat = Squeeze(all) y = Concat<axis = 0>(s, flat) }",
          "float[1]", {2}, {20, 2, 4, 9}),
    gives(
        "LoopStopsAtItsCondition",
        "<int64 two = {2}, bool yes = {1}> { y = Loop(\"\", yes, x) <body = b (i, c, v) => (d, w) "
        "{ d = Less(i, two) w = Concat<axis = 0>(v, x) }> }",
        "float[1]", {7}, {7, 7, 7, 7}),
    gives("LoopMayNeverRun",
          "<int64 n = {5}, bool no = {0}> "
          "{ y = Loop(n, no, x) <body = b (i, c, v) => (c, w) { w = Det(v) }> }",
          "float[1]", {7}, {7}),
    gives("SequencesAreLists",
          "<int64 two = {2}, int64 back = {-1}, int64 front = {0}> "
          "{ s = SplitToSequence(x, two) last = SequenceAt(s, back) t = SequenceErase(s, front) "
          "u = SequenceInsert(t, last, front) n = SequenceLength(u) f = Cast<to = 1>(n) "
          "j = ConcatFromSequence<axis = 0>(u) y = Mul(j, f) }",
          "float[5]", {1, 2, 3, 4, 5}, {15, 9, 12, 15}),
    gives("UnbindingAndStackingTranspose",
          "{ s = SplitToSequence<keepdims = 0>(x) t = Identity(s) "
          "y = ConcatFromSequence<axis = -1, new_axis = 1>(t) }",
          "float[2, 3]", {1, 2, 3, 4, 5, 6}, {1, 4, 2, 5, 3, 6}),
    gives("SequenceMapIsALoop",
          "{ s = SequenceConstruct(x, x) t = SequenceMap(s) <body = b (v) => (float[1] w) { w = "
          "Neg(v) }> "
          "y = ConcatFromSequence<axis = 0>(t) }",
          "float[1]", {3}, {-3, -3}),
    gives("ScatterNDTakesSeveralCoordinates",
          "<int64[2, 2] i = {1, 0, 0, -1}, float[2] u = {8, 9}> { y = ScatterND(x, i, u) }",
          "float[2, 3]", {1, 2, 3, 4, 5, 6}, {1, 2, 9, 8, 5, 6}),
    gives("ScatterElementsMayCoverPartOfTheOtherAxes",
          "<int64[1, 2] i = {2, 0}, float[1, 2] u = {8, 9}> "
          "{ y = ScatterElements<axis = 1>(x, i, u) }",
          "float[2, 3]", {1, 2, 3, 4, 5, 6}, {9, 2, 8, 4, 5, 6}),

    refuses("EndlessLoop",
            "<bool yes = {1}> { y = Loop(\"\", yes, x) <body = b (i, c, v) => (c, v) {}> }",
            "float[1]", "more than 4096 iterations"),
    refuses("TripCountFromAnInput", "{ y = Loop(x, , x) <body = b (i, c, v) => (c, v) {}> }",
            "int64[1]", "--constant x=FILE"),
    refuses("BodyOfTheWrongArity",
            "<int64 n = {1}> { y = Loop(n, , x) <body = b (i, c) => (c, x) {}> }", "float[1]",
            "has 2 inputs, not 3"),
    refuses("SequenceAsOutput", "{ y = SequenceConstruct(x) }", "float[1]", "is a sequence"),
    refuses("SequenceAsTensor", "{ s = SequenceConstruct(x) y = Relu(s) }", "float[1]",
            "cannot be a sequence of float32"),
    refuses("TensorAsSequence", "{ y = SequenceLength(x) }", "float[1]", "cannot be float32"),
    refuses("PositionOutsideASequence",
            "<int64 i = {1}> { s = SequenceConstruct(x) y = SequenceAt(s, i) }", "float[1]",
            "no position 1 in a sequence of 1"),
    refuses("ScatterOutOfRange", "<int64[1, 1] i = {1}> { y = ScatterND(x, i, x) }", "float[1]",
            "index 1 is outside axis 0"),
    refuses("UnknownAttribute", "{ y = Relu<slope = 1.0>(x) }", "float[1]", "slope"),
    refuses("UnknownValue", "{ y = Gelu<approximate = \"fast\">(x) }", "float[1]",
            R"(Gelu "y": approximate is "fast", but must be one of none, tanh)"),
    refuses("MixedTypes", "<int64 i = {1}> { y = Add(x, i) }", "float[1]", "mix float32 and int64"),
    refuses("TypeOutsideTheSchema", "{ y = Exp(x) }", "int32[1]", "cannot be int32"),
    refuses("UnsupportedCast", "{ y = Cast<to = 8>(x) }", "float[1]", "string is not supported"),
    refuses("NoBroadcast", "<float[2] c = {1, 2}> { y = Add(x, c) }", "float[3]",
            "[3] and [2] do not broadcast"),
    refuses("ImpossibleReshape", "<int64[2] s = {4, -1}> { y = Reshape(x, s) }", "float[6]",
            "cannot reshape [6] to [4, -1]"),
    refuses("HugeShape", "<int64[2] s = {4611686018427387904, 4}> { y = Expand(x, s) }", "float[1]",
            "too many elements"),
    refuses("ShapeFromAnInput", "{ n = Abs(x) y = ConstantOfShape(n) }", "int64[1]",
            "--constant x=FILE"),
    refuses("GroupsDoNotDivide", "{ y = Conv<group = 3>(x, x) }", "float[2, 2, 1]", "with group 3"),
    refuses("KernelTooLarge", "{ y = MaxPool<kernel_shape = [4]>(x) }", "float[1, 1, 3]",
            "larger than its input"),
    refuses("ConstantIndexOutOfRange", "<int64 i = {3}> { y = Gather(x, i) }", "float[3]",
            "index 3 is outside axis 0"),
    refuses("TrainingDropout", "<bool on = {1}> { y = Dropout(x, , on) }", "float[1]", "eval()"),
    refuses("UndefinedTensor", "{ y = Add(x, z) }", "float[1]", R"("z" is not defined)"),
    refuses("OldOpset", "{ y = Add(x, x) }", "float[1]", "Add (in opset 6)", 6),
    refuses("FutureOpset", "{ y = Add(x, x) }", "float[1]", "opset 99 is newer than Weft", 99),
};

TEST_P(OperatorTest, Imports) {
  const Case &test = GetParam();
  OnnxModel model = take(parse("(" + test.inputType + " x) => (y) " + test.body, test.opset));
  if (!test.refusal.empty()) {
    EXPECT_THAT(getError(model.import(context)), testing::HasSubstr(test.refusal));
    return;
  }
  Values actual = run(*take(model.import(context)).module, {test.input});
  ASSERT_EQ(actual.size(), test.expected.size());
  for (auto [got, expected] : llvm::zip_equal(actual, test.expected))
    EXPECT_FLOAT_EQ(got, expected);
}

INSTANTIATE_TEST_SUITE_P(, OperatorTest, testing::ValuesIn(kCases), getCaseName);

} // namespace
} // namespace weft

// The operators that are built from others, and the limits of the importer.

#include "Cases.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace weft {
namespace {

const Case kSampling[] = {
    gives("NearestRepeats", "<float[1] s = {2}> { y = Resize(x, , s) }", "float[2]", {1, 2},
          {1, 1, 2, 2}),
    gives("NearestInOpset10RoundsUpWhenItShrinks", "<float[1] s = {0.6}> { y = Resize(x, s) }",
          "float[5]", {0, 1, 2, 3, 4}, {0, 2, 4}, 10),
    gives("UpsampleTakesAnAttribute", "{ y = Upsample<scales = [2.0], mode = \"linear\">(x) }",
          "float[2]", {0, 4}, {0, 2, 4, 4}, 7),
    gives("ASizeIsAFloatProduct", "<float[1] s = {0.7}> { r = Resize(x, , s) y = Shape(r) }",
          "float[10]", Values(10), {7}),
    gives("LinearHoldsTheEdges", "<int64[1] s = {4}> { y = Resize<mode = \"linear\">(x, , , s) }",
          "float[2]", {0, 4}, {0, 1, 3, 4}),
    gives("AntialiasingWidensTheFilter",
          "<int64[1] s = {1}> { y = Resize<mode = \"linear\", antialias = 1, exclude_outside = "
          "1>(x, , , s) }",
          "float[4]", {24, 0, 0, 0}, {5}),
    refuses("AmbiguousCorners",
            "<float[1] s = {0.6}> { y = Resize<coordinate_transformation_mode = "
            "\"align_corners\">(x, , s) }",
            "float[4]", "export it with sizes"),
    refuses("InterpolatedIntegers", "<float[1] s = {2}> { y = Resize<mode = \"linear\">(x, , s) }",
            "uint8[4]", "cast to float"),
    gives("AGridMayPointAnywhere",
          "<float[1, 1, 2] image = {2, 4}> { y = GridSample<align_corners = 1>(image, x) }",
          "float[1, 5, 1]", {0, 2, 1e30, -INFINITY, NAN}, {3, 2, 0, 0, 0}),
    gives("PoolIndicesSkipPaddingAndTakeTheFirst",
          "{ p, y = MaxPool<kernel_shape = [3], pads = [1, 1]>(x) }", "float[1, 2, 2]",
          {-INFINITY, -INFINITY, 1, 5}, {0, 0, 3, 3}),
    gives("AffineGridOfOneImage", "<int64[4] s = {1, 3, 1, 2}> { y = AffineGrid(x, s) }",
          "float[1, 2, 3]", {2, 7, 10, 4, 7, 20}, {9, 18, 11, 22}),
    refuses("AdaptiveRoiAlign",
            "<float[1, 4] r = {0, 0, 1, 1}, int64[1] i = {0}> { y = RoiAlign(x, r, i) }",
            "float[1, 1, 2, 2]", "depends on the data"),
};
INSTANTIATE_TEST_SUITE_P(Sampling, OperatorTest, testing::ValuesIn(kSampling), getCaseName);

const Case kAlgebra[] = {
    gives("EinsumTakesATrace", "{ y = Einsum<equation = \"ii\">(x) }", "float[2, 2]", {1, 2, 3, 4},
          {5}),
    gives("EinsumSortsAnImplicitResult", "{ y = Einsum<equation = \"aB\">(x) }", "float[2, 2]",
          {1, 2, 3, 4}, {1, 3, 2, 4}),
    gives("EinsumBroadcastsAnEllipsis",
          "<float[1, 2] w = {1, 10}> { y = Einsum<equation = \"...k, ...k, k -> ...\">(x, w, v) v "
          "= Squeeze(w) }",
          "float[2, 2]", {1, 2, 3, 4}, {201, 403}),
    refuses("EinsumWithANewLetter", "{ y = Einsum<equation = \"i->j\">(x) }", "float[2]",
            "has a new one"),
    gives("DetPivotsAndSurvivesASingularMatrix", "{ y = Det(x) }", "float[2, 2, 2]",
          {0, 2, 3, 1, 0, 1, 0, 5}, {-6, 0}),
    gives("TopKPutsNaNFirstAndTiesTheZeros", "<int64[1] k = {4}> { v, y = TopK(x, k) }", "float[5]",
          {-0.0, 0, -1, NAN, INFINITY}, {3, 4, 0, 1}),
    gives("AMeanOfIntegersDoesNotWrap", "{ y = ReduceMean(x) }", "int32[4]", Values(4, 1 << 30),
          {1 << 30}),
    gives("ASignalMayLackItsLastAxis", "<int64 n = {1}> { s = STFT(x, n, , n) y = Round(s) }",
          "float[1, 2]", {3, 5}, {3, 0, 5, 0}),
    gives("AQueryThatSeesNoKeyGivesZeros",
          "<bool[3] m = {0, 1, 1}, float[1, 1, 3, 1] q = {0, 0, 0}> { y = Attention<is_causal = "
          "1>(q, q, x, m) }",
          "float[1, 1, 3, 1]", {1, 2, 4}, {0, 2, 3}, 23),
    gives("ACausalMaskEndsAtTheLastKeyThatIsNotPadding",
          "<int64[1] n = {2}, float[1, 1, 3, 1] q = {0, 0, 0}> { y = Attention<is_causal = 1>(q, "
          "q, x, , , , n) }",
          "float[1, 1, 3, 1]", {2, 4, 100}, {0, 2, 3}, 24),
    gives("VarianceSurvivesALargeMean", "{ y = MeanVarianceNormalization<axes = [0]>(x) }",
          "float[2]", {99999, 100001}, {-1, 1}),
    gives("QuantisingRoundsToEvenAndSaturates",
          "<float s = {2}, int8 z = {1}> { y = QuantizeLinear(x, s, z) }", "float[4]",
          {1, 3, 999, -999}, {1, 3, 127, -128}),
    gives("AllZerosQuantiseWithScale1", "{ q, y, z = DynamicQuantizeLinear(x) }", "float[2]",
          {0, 0}, {1}),
};
INSTANTIATE_TEST_SUITE_P(Algebra, OperatorTest, testing::ValuesIn(kAlgebra), getCaseName);

const Case kOnnxRuntime[] = {
    // Queries and keys are 0, so each token averages the values that it may see.
    gives("AttentionObeysLengthsAndOrder",
          "<float[1, 3] w = {0, 0, 1}, float[3] b = {0, 0, 1}, int32[1] n = {2}> "
          "{ y = com.microsoft.Attention<num_heads = 1, unidirectional = 1>(x, w, b, n) }",
          "float[1, 3, 1]", {2, 4, 99}, {3, 4, 4}),
    gives("OneUnidirectionalQuerySeesEveryKey",
          "<float[1, 1, 1] q = {0}> { y = com.microsoft.MultiHeadAttention<num_heads = 1, "
          "unidirectional = 1>(q, x, x) }",
          "float[1, 2, 1]", {2, 4}, {3}),
    refuses("UnidirectionalCrossAttention",
            "<float[1, 2, 1] q = {0, 0}> { y = com.microsoft.MultiHeadAttention<num_heads = 1, "
            "unidirectional = 1>(q, x, x) }",
            "float[1, 3, 1]", "2 queries for 3 new keys"),
    gives("QuantisesTo16Bits",
          "<float s = {0.5}, uint16 z = {9}> { q = com.microsoft.QuantizeLinear(x, s, z) y = "
          "com.microsoft.DequantizeLinear(q, s, z) }",
          "float[3]", {-100, 1000.1, 1e6}, {-4.5, 1000, 32763}),
    gives("MultiHeadAttentionObeysAMask",
          "<int32[1, 2] m = {0, 1}> { y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, "
          ", m) }",
          "float[1, 2, 2]", {1, 2, 3, 4}, {3, 4, 3, 4}),
    gives("SkipLayerNormalizationAddsFirst",
          "<float[2] g = {2, 3}, float[2] b = {0, 9}> "
          "{ n, \"\", \"\", s = com.microsoft.SkipLayerNormalization(x, x, g, g, b) y = "
          "Concat<axis = 1>(n, s) }",
          "float[1, 2]", {2, 1}, {0, 6, 4, 11}),
    gives("EmbedLayerNormalizationCountsTheMask",
          "<float[2, 2] t = {1, 2, 3, 4}, float[2] g = {1, 1}> "
          "{ n, y = com.microsoft.EmbedLayerNormalization(x, , t, t, , g, g, x) }",
          "int32[2, 2]", {1, 0, 1, 1}, {1, 2}),
    gives("FusedMatMulTransposesAndScales",
          "{ y = com.microsoft.FusedMatMul<transA = 1, alpha = 0.5>(x, x) }", "float[2, 1]", {3, 4},
          {12.5}),
    gives("BiasGeluAddsFirst", "<float[2] b = {-1, 20}> { y = com.microsoft.BiasGelu(x, b) }",
          "float[2]", {1, 1}, {0, 21}),
    refuses("MissingInput", "{ y = com.microsoft.BiasGelu(x) }", "float[2]", "input 2 is missing"),
    refuses("WrongType", "{ y = com.microsoft.FastGelu(x) }", "int32[2]", "cannot be int32"),
};
INSTANTIATE_TEST_SUITE_P(OnnxRuntime, OperatorTest, testing::ValuesIn(kOnnxRuntime), getCaseName);

const std::string kLookUp =
    "<int64 two = {2}, float[2] t = {5, 6}> { c = Less(x, two) y = If(c) <"
    "then_branch = a () => (p) { p = Gather(t, x) }, else_branch = b () => (q) ";
const std::string kDoubling =
    "<int64 n = {4}, bool yes = {1}, float most = {10}> { y = Loop(n, yes, x) <"
    "body = b (i, c, s) => (more, t) { t = Add(s, s) more = Less(t, most) }> }";

const Case kControl[] = {
    gives("ABranchNotTakenMayHaveConstantIndicesOutOfRange",
          "<int64[3] i = {0, 9, 1}, float z = {0}> { s = ReduceSum(x) c = Less(s, z) y = If(c) "
          "<then_branch = t () => (a) { a = Gather(x, i) }, else_branch = e () => (b) { b = Neg(x) "
          "}> }",
          "float[3]", {1, 2, 3}, {-1, -2, -3}),
    gives("DataTakesABranch", kLookUp + "{ q = Cast<to = 1>(x) }> }", "int64", {1}, {6}),
    gives("ABranchNotTakenCannotFault", kLookUp + "{ q = Cast<to = 1>(x) }> }", "int64", {7}, {7}),
    refuses("BranchesOfTwoShapes", kLookUp + "{ q = Neg(t) }> }", "int64",
            "depends on the input \"x\"; fix that input with --constant x=FILE, or cut the graph "
            "before this node with --outputs c"),
    gives("DataEndsALoopEarly", kDoubling, "float", {3}, {12}),
    gives("TheTripCountEndsItOtherwise", kDoubling, "float", {0.25}, {4}),
    gives("ScanRunsBackward",
          "<float zero = {0}> { last, y = Scan<num_scan_inputs = 1, scan_input_directions = [1], "
          "scan_output_directions = [1], body = b (s, e) => (t, u) { t = Add(s, e) u = Identity(t) "
          "}>(zero, x) }",
          "float[3]", {1, 2, 4}, {7, 6, 4}),
    gives("NonZeroOfAConstant", "<int64[2, 2] c = {0, 3, 4, 0}> { y = NonZero(c) }", "float", {0},
          {0, 1, 1, 0}),
    refuses("NonZeroOfData", "{ r = Relu(x) y = NonZero(r) }", "float[2]",
            "NonZero \"y\": the shape of its result depends on"),
};
INSTANTIATE_TEST_SUITE_P(Control, OperatorTest, testing::ValuesIn(kControl), getCaseName);

const Case kLimits[] = {
    refuses(
        "Rank",
        "<int64[1] n = {33}> { s = ConstantOfShape<value = int64[1] {1}>(n) y = Reshape(x, s) }",
        "float[1]", "33 axes, and Weft's limit is 32"),
    refuses("Iterations",
            "<int64 n = {5000}> { y = Loop(n, , x) <body = b (i, c, s) => (c, t) { t = Neg(s) }> }",
            "float", "more than 4096 iterations"),
    refuses("FoldedSize",
            "<int64[1] n = {10000000000}> { a = ConstantOfShape<value = int64[1] {0}>(n) s = "
            "ReduceSum(a) y = Expand(x, s) }",
            "float", "limit for all such values is 256 MiB"),
};
INSTANTIATE_TEST_SUITE_P(Limits, OperatorTest, testing::ValuesIn(kLimits), getCaseName);

using LimitTest = ImportFixture;

TEST_F(LimitTest, CountsTheNodesOfEveryCall) {
  std::string text =
      "<ir_version: 10, opset_import: [\"f\" : 1]> g (float x) => (y) { y = f.f20(x) }\n";
  for (int level = 1; level <= 20; ++level)
    text += llvm::formatv("<domain: \"f\", opset_import: [\"f\" : 1]> f{0} (a) => (b) {{ m = "
                          "f.f{1}(a) b = f.f{1}(m) }\n",
                          level, level - 1);
  EXPECT_THAT(getError(OnnxModel::parse(text)), testing::HasSubstr("more than 200000 nodes"));
}

TEST_F(LimitTest, RefusesNestingBeforeParsingIt) {
  std::string graph = "(bool x) => (y) ";
  for (int level = 0; level < 100'000; ++level)
    graph += "{ y = If(x) <then_branch = g () => (y) ";
  EXPECT_THAT(getError(parse(graph)), testing::HasSubstr("nested more than 30 deep"));
}

} // namespace
} // namespace weft

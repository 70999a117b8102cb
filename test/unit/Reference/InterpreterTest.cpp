#include "weft/Reference/Interpreter.h"

#include "dialects/Plan/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

using namespace mlir;
using llvm::formatv;
using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

namespace weft {
namespace {

using Values = std::vector<double>;

Values iota(size_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

class Interpreter : public testing::Test {
protected:
  Interpreter() { context.loadDialect<plan::PlanDialect, func::FuncDialect>(); }

  /// Runs the function or program in `source`.
  llvm::Expected<std::vector<HostTensor>> tryRun(const std::string &source,
                                                 ArrayRef<Values> values) {
    module = parseSourceString<ModuleOp>(source, &context);
    if (!module)
      return llvm::createStringError("does not parse");
    auto function = dyn_cast<func::FuncOp>(module->getBody()->front());
    SmallVector<Type> types(function ? function.getArgumentTypes() : ArrayRef<Type>());
    module->walk([&](plan::InputOp op) { types.push_back(plan::getContentsType(op.getType())); });
    std::vector<HostTensor> inputs;
    for (auto [type, elements] : llvm::zip(types, values))
      inputs.push_back(HostTensor::fromDoubles(cast<RankedTensorType>(type), elements));
    if (function)
      return runFunction(function, inputs);
    return runProgram(cast<plan::ProgramOp>(module->getBody()->front()), inputs);
  }

  Values run(const std::string &source, const std::vector<Values> &inputs = {}) {
    auto results = tryRun(source, inputs);
    if (results)
      return results->back().toDoubles();
    ADD_FAILURE() << toString(results.takeError());
    return {};
  }

  std::string getError(const std::string &source, const std::vector<Values> &inputs = {}) {
    return toString(tryRun(source, inputs).takeError());
  }

  /// A function of `arguments` that returns one `te.compute`, whose body defines %r.
  static std::string makeFunction(StringRef arguments, StringRef domain, const std::string &type,
                                  StringRef body) {
    return formatv("func.func @f({0}) -> tensor<{2}> {{ %z = te.compute {1} : tensor<{2}> {{\n"
                   "{3}\n te.yield %r : {4} } return %z : tensor<{2}> }",
                   arguments, domain, type, body, type.substr(type.rfind('x') + 1));
  }

  /// Evaluates `body`, which defines %r of type `to` from %a and %b of type `from`, for each pair.
  Values apply(const std::string &body, StringRef from, StringRef to, const Values &a,
               const Values &b) {
    std::string type = formatv("tensor<{0}x{1}>", a.size(), from);
    return run(
        makeFunction("%x: " + type + ", %y: " + type, formatv("[d0 = {0}]", a.size()).str(),
                     formatv("{0}x{1}", a.size(), to),
                     "%a = te.read %x[d0] : " + type + " %b = te.read %y[d0] : " + type + body),
        {a, b});
  }

  Values binary(const std::string &op, const std::string &type, const Values &a, const Values &b) {
    return apply("%r = arith." + op + " %a, %b : " + type, type,
                 op.starts_with("cmp") ? "i1" : type, a, b);
  }

  Values convert(const std::string &op, const std::string &from, const std::string &to,
                 const Values &a) {
    return apply("%r = arith." + op + " %a : " + from + " to " + to, from, to, a, a);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Builder builder{&context};
  OwningOpRef<ModuleOp> module;
};

//===- Tensors and scalars --------------------------------------------------------------------===//

TEST_F(Interpreter, NarrowFloatsAgreeWithAPFloatAtEveryValueAndTie) {
  for (FloatType element : {builder.getF16Type(), builder.getBF16Type()}) {
    std::vector<uint16_t> bits(1 << 16);
    std::iota(bits.begin(), bits.end(), 0);
    auto type = RankedTensorType::get(std::ssize(bits), element);
    Values decoded = HostTensor::fromElements<uint16_t>(type, bits).toDoubles();
    Values probes;
    for (uint16_t pattern : bits) {
      APFloat expected(element.getFloatSemantics(), APInt(16, pattern));
      ASSERT_THAT(decoded[pattern], testing::NanSensitiveDoubleEq(expected.convertToDouble()));
      if (!expected.isFinite())
        continue;
      double step = std::isfinite(decoded[pattern + 1]) ? decoded[pattern + 1] - decoded[pattern]
                                                        : decoded[pattern] - decoded[pattern - 1];
      double tie = decoded[pattern] + step / 2;
      probes.insert(probes.end(), {decoded[pattern], tie, std::nextafter(tie, 0), tie * 1.0000001});
    }
    probes.insert(probes.end(), {1e300, -HUGE_VAL, 1e-310});
    HostTensor rounded = HostTensor::fromDoubles(type.clone(std::ssize(probes)), probes);
    for (auto [probe, actual] : llvm::zip_equal(probes, rounded.getElements<uint16_t>())) {
      APFloat expected(probe);
      bool inexact = false;
      expected.convert(element.getFloatSemantics(), APFloat::rmNearestTiesToEven, &inexact);
      ASSERT_EQ(actual, expected.bitcastToAPInt().getZExtValue()) << probe;
    }
  }
}

TEST_F(Interpreter, TensorsSurviveAttributes) {
  for (Type element :
       std::vector<Type>{builder.getI1Type(), builder.getI8Type(), builder.getF16Type()})
    for (int64_t size : {0, 1, 11, 5000})
      for (int period : {1, 2}) {
        Values values = iota(size);
        for (double &value : values)
          value = 1 - std::fmod(value, period);
        Attribute attribute =
            HostTensor::fromDoubles(RankedTensorType::get(size, element), values).toAttribute();
        EXPECT_EQ(cantFail(HostTensor::fromAttribute(attribute)).toDoubles(), values);
      }
}

TEST_F(Interpreter, FloatResultsAreRoundedToTheirType) {
  EXPECT_THAT(binary("addf", "f32", {0x1p24, 1}, {1, 2}), ElementsAre(0x1p24, 3));
  EXPECT_THAT(binary("addf", "f16", {2048, 2050, 65504}, {1, 1, 16}),
              ElementsAre(2048, 2052, HUGE_VAL));
  EXPECT_THAT(binary("divf", "bf16", {1}, {3}), ElementsAre(171.0 / 512));
  EXPECT_THAT(binary("remf", "f64", {-7}, {4}), ElementsAre(-3));
  EXPECT_THAT(apply("%t = arith.truncf %a : f32 to tf32  %r = arith.extf %t : tf32 to f32", "f32",
                    "f32", {2049, 2051, 0x1p100}, {0, 0, 0}),
              ElementsAre(2048, 2052, 0x1p100));
}

TEST_F(Interpreter, MathFunctionsHaveTheirTabulatedValues) {
  struct Case {
    std::string op;
    double x, y;
  };
  for (const auto &[op, x, y] :
       std::vector<Case>{{"absf", -2, 2},        {"exp", 1, 2.718282},   {"expm1", 1, 1.718282},
                         {"log", 2, 0.693147},   {"log1p", 1, 0.693147}, {"sqrt", 2, 1.414214},
                         {"rsqrt", 4, 0.5},      {"erf", 1, 0.842701},   {"tanh", 1, 0.761594},
                         {"sin", 1, 0.841471},   {"cos", 1, 0.540302},   {"tan", 1, 1.557408},
                         {"asin", 1, 1.570796},  {"acos", -1, 3.141593}, {"atan", 1, 0.785398},
                         {"sinh", 1, 1.175201},  {"cosh", 1, 1.543081},  {"asinh", 1, 0.881374},
                         {"acosh", 2, 1.316958}, {"atanh", .5, .549306}, {"floor", -1.5, -2},
                         {"ceil", 1.25, 2},      {"roundeven", 2.5, 2},  {"powf %a,", 3, 27}})
    EXPECT_THAT(apply("%r = math." + op + " %a : f32", "f32", "f32", {x}, {x}),
                ElementsAre(DoubleNear(y, 1e-6)))
        << op;
}

TEST_F(Interpreter, NaNPropagatesAndComparesUnordered) {
  Values a{1, 2, 3, NAN}, b{2, 2, 2, 2};
  EXPECT_THAT(binary("maximumf", "f32", a, b), ElementsAre(2, 2, 3, IsNan()));
  EXPECT_THAT(binary("minimumf", "f32", b, a), ElementsAre(1, 2, 2, IsNan()));
  EXPECT_TRUE(std::signbit(binary("minimumf", "f32", {0.0}, {-0.0})[0]));
  EXPECT_THAT(binary("cmpf oge,", "f32", a, b), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(binary("cmpf ult,", "f32", a, b), ElementsAre(1, 0, 0, 1));
  EXPECT_THAT(binary("cmpf one,", "f32", a, b), ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(binary("cmpf ord,", "f32", a, b), ElementsAre(1, 1, 1, 0));
  EXPECT_THAT(binary("cmpf uno,", "f32", a, b), ElementsAre(0, 0, 0, 1));
}

TEST_F(Interpreter, IntegersWrapAndNeverTrap) {
  EXPECT_THAT(binary("addi", "i8", {127}, {1}), ElementsAre(-128));
  EXPECT_THAT(binary("divsi", "i64", {-7, 5, -0x1p63}, {2, 0, -1}), ElementsAre(-3, 0, -0x1p63));
  EXPECT_THAT(binary("remsi", "i64", {-7, 5, -0x1p63}, {2, 0, -1}), ElementsAre(-1, 0, 0));
  EXPECT_THAT(binary("divui", "i8", {-2, 5}, {2, 0}), ElementsAre(127, 0));
  EXPECT_THAT(binary("shli", "i8", {3, 1, 1}, {6, 8, -1}), ElementsAre(-64, 0, 0));
  EXPECT_THAT(binary("shrui", "i8", {-128, -1}, {1, 8}), ElementsAre(64, 0));
  EXPECT_THAT(binary("shrsi", "i8", {-128, -5, 5}, {1, 70, 70}), ElementsAre(-64, -1, 0));
  EXPECT_THAT(binary("maxui", "i16", {-1}, {5}), ElementsAre(-1));
  EXPECT_THAT(binary("cmpi ult,", "i32", {-1, 1}, {1, -1}), ElementsAre(0, 1));
  EXPECT_THAT(binary("cmpi slt,", "i32", {-1, 1}, {1, -1}), ElementsAre(1, 0));
  EXPECT_THAT(binary("xori", "i1", {0, 1, 1}, {1, 0, 1}), ElementsAre(1, 1, 0));
}

TEST_F(Interpreter, CastsSaturateAndRoundOnce) {
  EXPECT_THAT(convert("fptosi", "f32", "i8", {-1.9, 300, -300, NAN}),
              ElementsAre(-1, 127, -128, 0));
  EXPECT_THAT(convert("fptoui", "f32", "i8", {-5, 128, 300}), ElementsAre(0, -128, -1));
  EXPECT_THAT(convert("extui", "i1", "i32", {0, 1}), ElementsAre(0, 1));
  EXPECT_THAT(convert("extsi", "i1", "i32", {0, 1}), ElementsAre(0, -1));
  EXPECT_THAT(convert("trunci", "i32", "i8", {384}), ElementsAre(-128));
  EXPECT_THAT(convert("uitofp", "i8", "f32", {-1}), ElementsAre(255));
  // 2^60 + 2^36 + 1 lies just above a tie of f32, and on it once rounded to f64.
  EXPECT_THAT(apply("%s = arith.addi %a, %b : i64  %r = arith.sitofp %s : i64 to f32", "i64", "f32",
                    {0x1p60 + 0x1p36}, {1}),
              ElementsAre(0x1p60 + 0x1p37));
}

TEST_F(Interpreter, RefusesAnOpThatItDoesNotDefine) {
  EXPECT_THAT(getError(makeFunction("", "[d0 = 1]", "1xi64",
                                    "%i = te.index [d0]  %r = math.ctpop %i : i64")),
              HasSubstr("cannot evaluate math.ctpop"));
}

//===- Indices and reductions -----------------------------------------------------------------===//

TEST_F(Interpreter, RandomIndicesMatchConstantFolding) {
  std::mt19937 random(1);
  auto draw = [&](int least, int most) { return least + int(random() % (most - least + 1)); };
  std::function<AffineExpr(int)> makeExpr = [&](int depth) {
    if (depth == 0)
      return getAffineDimExpr(draw(0, 3), &context) + draw(-4, 4);
    AffineExpr sum = makeExpr(depth - 1) * draw(-3, 3) + makeExpr(draw(0, depth - 1));
    return draw(0, 1) ? sum.floorDiv(draw(1, 7)) : sum % draw(1, 7);
  };
  for (int trial = 0; trial < 60; ++trial) {
    AffineExpr expr = makeExpr(draw(1, 3));
    Values expected(300);
    for (int64_t point = 0; point < 300; ++point)
      for (int64_t term = 0; term < 6; ++term)
        expected[point] +=
            AffineMap::get(4, 0, expr).compose({point / 15, point % 15, term / 3, term % 3})[0];
    std::string body = formatv("%r = te.index [{0}]", expr);
    ASSERT_EQ(
        run(makeFunction("", "[d0 = 20, d1 = 15] reduce add [d2 = 2, d3 = 3]", "20x15xi64", body)),
        expected)
        << body;
  }
}

TEST_F(Interpreter, GuardsPadAConvolution) {
  EXPECT_THAT(run(makeFunction("%x: tensor<4xf32>, %w: tensor<3xf32>",
                               "[d0 = 4] reduce add [d1 = 3]", "4xf32", R"(
    %pad = arith.constant 9.0 : f32
    %a = te.read %x[d0 + d1 - 1] if [d0 + d1 - 1, 4 - d0 - d1] else %pad : tensor<4xf32>
    %b = te.read %w[d1] : tensor<3xf32>
    %r = arith.mulf %a, %b : f32)"),
                  {{1, 2, 3, 4}, {100, 10, 1}}),
              ElementsAre(912, 123, 234, 349));
}

TEST_F(Interpreter, TransposesAcrossBatchesAndThreads) {
  Values expected;
  for (int point = 0; point < 301 * 257; ++point)
    expected.push_back(point % 257 * 301 + point / 257); // NOLINT(bugprone-integer-division)
  EXPECT_EQ(run(makeFunction("%x: tensor<257x301xi32>", "[d0 = 301, d1 = 257]", "301x257xi32",
                             "%r = te.read %x[d1, d0] : tensor<257x301xi32>"),
                {iota(expected.size())}),
            expected);
}

TEST_F(Interpreter, SumsAccumulateInDouble) {
  EXPECT_THAT(
      run(makeFunction("", "[] reduce add [d0 = 4099]", "f16", "%r = arith.constant 1.0 : f16")),
      ElementsAre(4100));
}

TEST_F(Interpreter, AnEmptyReductionGivesItsIdentity) {
  EXPECT_THAT(run(makeFunction("%x: tensor<0xf32>", "[d0 = 2] reduce max [d1 = 0]", "2xf32",
                               "%r = te.read %x[d1] : tensor<0xf32>"),
                  {Values()}),
              ElementsAre(-HUGE_VAL, -HUGE_VAL));
}

TEST_F(Interpreter, TupleCombinersFindAnArgmax) {
  EXPECT_THAT(run(R"(
    func.func @f(%x: tensor<2x3xf32>) -> tensor<2xi64> {
      %most, %where = te.compute [d0 = 2] reduce [d1 = 3] from [0xFF800000 : f32, 0 : i64]
          : tensor<2xf32>, tensor<2xi64> {
        %a = te.read %x[d0, d1] : tensor<2x3xf32>
        %i = te.index [d1]
        te.yield %a, %i : f32, i64
      } combine {
      ^bb0(%a: f32, %i: i64, %b: f32, %j: i64):
        %later = arith.cmpf ogt, %b, %a : f32
        %c = arith.select %later, %b, %a : f32
        %k = arith.select %later, %j, %i : i64
        te.yield %c, %k : f32, i64
      }
      return %where : tensor<2xi64>
    })",
                  {{1, 7, 3, -4, -5, -2}}),
              ElementsAre(1, 2));
}

TEST_F(Interpreter, AnIndexFromDataIsCheckedAndNamesItsNode) {
  std::string gather = makeFunction("%x: tensor<3xf32>, %i: tensor<2xi64>", "[d0 = 2]", "2xf32", R"(
    %token = te.read %i[d0] : tensor<2xi64>
    %row = te.bound %token below 3 loc("embed")
    %r = te.read %x[s0] at(%row) : tensor<3xf32>)");
  EXPECT_THAT(run(gather, {{5, 6, 7}, {2, 0}}), ElementsAre(7, 5));
  EXPECT_THAT(getError(gather, {{5, 6, 7}, {0, 3}}),
              HasSubstr(R"(node "embed": index 3 is outside)"));
  EXPECT_THAT(getError(gather, {{5, 6, 7}, {-1, 0}}), HasSubstr("index -1 is outside"));
  EXPECT_THAT(getError(gather, {{5, 6, 7}}), HasSubstr("input 1, a tensor<2xi64>, is missing"));
}

TEST_F(Interpreter, AReadPastOneAxisIsAnInternalError) {
  EXPECT_THAT(getError(makeFunction("%x: tensor<2x2xf32>", "[d0 = 3]", "3xf32",
                                    "%r = te.read %x[0, d0] : tensor<2x2xf32>"),
                       {iota(4)}),
              HasSubstr("outside the bounds of tensor<2x2xf32>"));
}

//===- Programs -------------------------------------------------------------------------------===//

/// Adds a weight into a column-major temporary, and copies that to a second and to the output.
std::string makeProgram(StringRef workspace, StringRef first, StringRef second) {
  return formatv(R"(plan.program {0} {{
    %in = plan.input 0 : memref<2x3xf32>
    %out = plan.output 0 : memref<6xf32>
    %c = arith.constant dense<[10.0, 20.0]> : tensor<2xf32>
    %flipped = te.compute [d0 = 2] : tensor<2xf32> {{
      %a = te.read %c[1 - d0] : tensor<2xf32>
      te.yield %a : f32
    }
    %w = plan.weight %flipped : memref<2xf32>
    %t = plan.temporary {1} : memref<2x3xf32, strided<[1, 4]>>
    %u = plan.temporary {2} : memref<6xf32>
    plan.stage {{
      %y = te.compute [d0 = 2, d1 = 3] : tensor<2x3xf32> {{
        %a = te.read %in[d0, d1] : memref<2x3xf32>
        %b = te.read %w[d0] : memref<2xf32>
        %s = arith.addf %a, %b : f32
        te.yield %s : f32
      }
      plan.store %y to %t[d0, d1] : tensor<2x3xf32>, memref<2x3xf32, strided<[1, 4]>>
    }
    plan.kernel @k blocks 1 threads 32 shared 0 {{
      plan.stage as #plan.points<threads = 32, vector = 1> {{
        %y = te.compute [d0 = 6] : tensor<6xf32> {{
          %a = te.read %t[d0 floordiv 3, d0 mod 3] : memref<2x3xf32, strided<[1, 4]>>
          te.yield %a : f32
        }
        plan.store %y to %u[d0] : tensor<6xf32>, memref<6xf32>
        plan.store %y to %out[5 - d0] : tensor<6xf32>, memref<6xf32>
      }
    }
  })",
                 workspace, first, second);
}

TEST_F(Interpreter, RunsAProgramBeforeAndAfterMemoryIsPlanned) {
  Values expected{15, 14, 13, 22, 21, 20};
  EXPECT_EQ(run(makeProgram("", "", ""), {iota(6)}), expected);
  EXPECT_EQ(run(makeProgram("workspace 72", "at 0", "at 48"), {iota(6)}), expected);
}

TEST_F(Interpreter, ABadMemoryPlanShows) {
  EXPECT_THAT(run(makeProgram("workspace 72", "at 0", "at 32"), {iota(6)}), Contains(IsNan()));
  EXPECT_THAT(getError(makeProgram("workspace 64", "at 0", "at 48"), {iota(6)}),
              HasSubstr("need 72 bytes of a workspace of 64"));
}

} // namespace
} // namespace weft

// Every scalar op, on every pair of a type's awkward values, on the GPU and on each processor.

#include "test/unit/Codegen/Harness.h"

#include "llvm/ADT/StringExtras.h"

namespace weft::test {
namespace {

using llvm::StringRef;

constexpr StringRef kFloats[] = {"f16", "bf16", "f32", "f64"};
constexpr StringRef kIntegers[] = {"i1", "i8", "i16", "i32", "i64"};

int getWidth(StringRef type) { return std::stoi(type.drop_until(llvm::isDigit).str()); }

class ScalarOpsTest : public KernelTest, public testing::WithParamInterface<const char *> {
protected:
  ScalarOpsTest() { processor = findProcessor(GetParam()); }

  /// Adds an output: `op`, of %a and %b of type $T, giving `type`.
  void add(const llvm::Twine &op, StringRef type = "$T") {
    std::string port = str(count++);
    buffers += fill("%y$n = plan.output $n : memref<$Px$R>\n", {{"n", port}, {"R", type.str()}});
    ops += fill(R"(
      %t$n = te.compute [d0 = $P] : tensor<$Px$R> {
        %a = te.read %x[d0 mod $N] : memref<$Nx$T>
        %b = te.read %x[d0 floordiv $N] : memref<$Nx$T>
        %r = $op
        te.yield %r : $R
      }
      plan.store %t$n to %y$n[d0] : tensor<$Px$R>, memref<$Px$R>)",
                {{"op", op.str()}, {"n", port}, {"R", type.str()}});
    legend += port + ": " + op.str() + "\n";
  }

  void check(StringRef type, llvm::ArrayRef<double> values, double tolerance, double floor = 0) {
    SCOPED_TRACE(type.str() + "\n" + std::exchange(legend, ""));
    size_t points = values.size() * values.size();
    std::string stage = processor ? "plan.stage { $ops }" : R"(
        plan.kernel @k blocks $blocks threads 64 shared 0 {
          plan.stage as #plan.points<threads = 64, vector = 1> { $ops }
        })";
    std::string program = fill("plan.program { %x = plan.input 0 : memref<$Nx$T> $buffers $stage }",
                               {{"buffers", std::exchange(buffers, "")},
                                {"stage", stage},
                                {"ops", std::exchange(ops, "")},
                                {"blocks", str(llvm::divideCeil(points, 64))},
                                {"P", str(points)},
                                {"N", str(values.size())},
                                {"T", type.str()}});
    count = 0;
    HostTensor input = makeTensor("tensor<" + str(values.size()) + "x" + type.str() + ">", values);
    expectClose(run(program, {input}), tolerance, floor);
  }

  // 1 + 2^-8 + 2^-40 and its like round wrongly if they are rounded twice.
  const std::vector<double> floats = {0,
                                      -0.0,
                                      0.5,
                                      -0.5,
                                      1,
                                      -1,
                                      1.5,
                                      2.5,
                                      0.1,
                                      -0.7,
                                      3,
                                      -7.25,
                                      127.5,
                                      -128.5,
                                      255.5,
                                      1e-6,
                                      40000,
                                      -70000,
                                      3e9,
                                      -3e9,
                                      1e19,
                                      -2e19,
                                      1e-40,
                                      INFINITY,
                                      -INFINITY,
                                      NAN,
                                      1 + 0x1p-8 + 0x1p-40,
                                      1 + 0x1p-11 + 0x1p-40};

private:
  std::string buffers, ops, legend;
  int count = 0;
};

TEST_P(ScalarOpsTest, ExactFloatOps) {
  for (StringRef type : kFloats) {
    for (StringRef op : {"addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf"})
      add("arith." + op + " %a, %b : $T");
    for (StringRef op :
         {"arith.negf", "math.absf", "math.floor", "math.ceil", "math.roundeven", "math.sqrt"})
      add(op + " %a : $T");
    for (StringRef predicate : {"false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq",
                                "ugt", "uge", "ult", "ule", "une", "uno", "true"})
      add("arith.cmpf " + predicate + ", %a, %b : $T", "i1");
    for (StringRef to : kIntegers)
      for (StringRef op : {"fptosi", "fptoui"})
        add("arith." + op + " %a : $T to " + to, to);
    for (StringRef to : kFloats)
      if (getWidth(to) != getWidth(type))
        add((getWidth(to) < getWidth(type) ? "arith.truncf" : "arith.extf") + (" %a : $T to " + to),
            to);
    for (StringRef value : {"-0.1", "3.0", "1.0e-40"})
      add("arith.constant " + value + " : $T");
    check(type, floats, 0);
  }
}

TEST_P(ScalarOpsTest, TranscendentalOps) {
  // One unit in the last place of f16, and a few of the others.
  for (auto [type, tolerance, floor] :
       {std::tuple("f16", 1e-3, 1e-4), std::tuple("f32", 6e-7, 1e-37),
        std::tuple("f64", 1e-15, 0.0)}) {
    for (StringRef op : {"exp", "expm1", "log", "log1p", "rsqrt", "erf", "tanh", "sin", "cos",
                         "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"})
      add("math." + op + " %a : $T");
    add("math.powf %a, %b : $T");
    check(type, floats, tolerance, floor);
  }
}

TEST_P(ScalarOpsTest, IntegerOps) {
  for (StringRef type : kIntegers) {
    for (StringRef op :
         {"addi", "subi", "muli", "divsi", "divui", "remsi", "remui", "maxsi", "maxui", "minsi",
          "minui", "andi", "ori", "xori", "shli", "shrsi", "shrui"})
      add("arith." + op + " %a, %b : $T");
    add("math.absi %a : $T");
    for (StringRef predicate : {"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"})
      add("arith.cmpi " + predicate + ", %a, %b : $T", "i1");
    for (StringRef to : kFloats)
      for (StringRef op : {"sitofp", "uitofp"})
        add("arith." + op + " %a : $T to " + to, to);
    for (StringRef to : kIntegers) {
      if (getWidth(to) < getWidth(type))
        add("arith.trunci %a : $T to " + to, to);
      if (getWidth(to) > getWidth(type))
        for (StringRef op : {"extsi", "extui"})
          add("arith." + op + " %a : $T to " + to, to);
    }
    if (type != "i1")
      add("arith.constant -" + llvm::Twine(uint64_t(1) << (getWidth(type) - 1)) + " : $T");
    // The extremes saturate to the type's own.
    check(type,
          {0, 1, -1, 2, -2, 7, 8, 15, 16, 31, 32, 63, 64, -100, 0x1010001, 0x1p32, 1e30, -1e30}, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, ScalarOpsTest,
                         testing::Values("sm_80", "cpu-avx512", "cpu-avx2", "cpu-sse2"));

/// The functions that a processor computes in its vectors, at points all over their ranges.
TEST_F(KernelTest, VectorFunctionsAreWithinAFewUnitsOfTheLastPlace) {
  constexpr int kPoints = 1 << 16;
  for (const Processor &each : getProcessors()) {
    processor = &each;
    for (auto [op, reach] :
         {std::pair("exp", 105.0), std::pair("erf", 5.0), std::pair("tanh", 10.0)}) {
      SCOPED_TRACE(each.name.str() + " " + op);
      // Half are spread evenly, and half crowd towards zero.
      std::vector<double> values(kPoints);
      for (double &value : values)
        value = std::ldexp((random() / 0x1p31 - 1) * reach,
                           pick({0, -1}) * static_cast<int>(random() % 40));
      std::string program = fill(R"(plan.program {
          %x = plan.input 0 : memref<$Nxf32>
          %y = plan.output 0 : memref<$Nxf32>
          plan.stage {
            %t = te.compute [d0 = $N] : tensor<$Nxf32> {
              %a = te.read %x[d0] : memref<$Nxf32>
              %r = math.$op %a : f32
              te.yield %r : f32
            }
            plan.store %t to %y[d0] : tensor<$Nxf32>, memref<$Nxf32>
          }
        })",
                                 {{"N", str(kPoints)}, {"op", op}});
      expectClose(run(program, {makeTensor("tensor<" + str(kPoints) + "xf32>", values)}), 6e-7,
                  1e-37);
    }
  }
}

} // namespace
} // namespace weft::test

// What single threads compute.

#include "Fixture.h"
#include "kernels/Portable.h"

#include <cfenv>
#include <random>
#include <sstream>

namespace weft::test {
namespace {

std::string withLine(const std::string &instructions) {
  std::string ptx = readFile("kernels/OneLine.ptx");
  return ptx.replace(ptx.find("MARKER"), 6, instructions);
}

std::string load(const std::string &instructions) {
  CUmodule module = nullptr;
  return outcome(cuModuleLoadData(&module, withLine(instructions).c_str()));
}

uint64_t evaluate(const std::string &instructions) {
  CUdeviceptr out = zeros(2);
  check(enqueue(loadPtx(withLine(instructions), "oneLine"), {1, 1}, out));
  return download<uint64_t>(out, 1)[0];
}

class Instructions : public EmulatorTest {
protected:
  Instructions() : EmulatorTest("Portable.cu") {}
};

TEST_F(Instructions, EdgeCasesAreAsTheManualSays) {
  std::istringstream lines(readFile("kernels/Lines.txt"));
  int cases = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with("//"))
      continue;
    size_t equals = line.rfind(" = ");
    EXPECT_EQ(evaluate(line.substr(0, equals)), std::stoull(line.substr(equals + 3), nullptr, 16))
        << line;
    ++cases;
  }
  EXPECT_GT(cases, 0);
}

TEST_F(Instructions, TheCallersRoundingModeIsIgnoredAndKept) {
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(evaluate("add.f32 r, 0f3F800000, 0f00000001;"), 0x3f800000);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST_F(Instructions, WhatIsUnknownIsRefusedByKernelAndLine) {
  EXPECT_EQ(load("wgmma.fence.sync.aligned;"),
            "CUDA_ERROR_INVALID_PTX: kernel 'oneLine', PTX line 16 (wgmma.fence.sync.aligned;): "
            "this needs sm_90a, and the module's target is sm_90");
  EXPECT_THAT(load("tex.1d.v4.s32.s32 r, [r];"), HasSubstr("unknown instruction 'tex'"));
  EXPECT_THAT(load("prmt.b32.rc8 r, r, r, r;"), HasSubstr("'prmt' with .rc8"));
  EXPECT_THAT(load("atom.shared::cluster.add.u32 r, [r], 1;"), HasSubstr("with .shared::cluster"));
  EXPECT_THAT(load("mov.u32 r, %gridid;"), HasSubstr("'%gridid' is neither"));
  EXPECT_THAT(load("add.s32 r, r;"), HasSubstr("too few operands"));
  EXPECT_THAT(load("bra nowhere;"), HasSubstr("'nowhere' is not a label"));
}

TEST_F(Instructions, DeclarationsPastTheLimitsAreRefused) {
  EXPECT_EQ(load(".shared .b8 s[49152]; .local .b8 l[524288];"), "");
  EXPECT_THAT(load(".shared .b8 s[49153];"), HasSubstr("49153 bytes of static shared memory"));
  EXPECT_THAT(load(".local .b8 l[524304];"), HasSubstr("524304 bytes of local memory"));
}

TEST_F(Instructions, StructuresPassByValueAndGlobalsAreInitialised) {
  struct {
    int values[5] = {1, 2, 3, 4, 5};
  } table;
  CUdeviceptr out = allocate<int>(4);
  ASSERT_EQ(run(kernel("lookUp"), {1, 4}, 'x', table, out), "");
  EXPECT_THAT(download(out, 4), ElementsAre(713, 725, 737, 749));
}

TEST_F(Instructions, ExactCodeAgreesWithTheHost) {
  constexpr unsigned kBlocks = 10, kThreads = 50, kCount = kBlocks * kThreads;
  const Word edges[] = {0, 1, ~0ULL, 0x80, 0x7fff, 0x8000, 0x7fffffff, 0x80000000, 1ULL << 63};
  std::mt19937_64 random(1);
  std::vector<Word> in(2 * kCount);
  for (Word &value : in)
    value = random() % 4 ? random() >> random() % 2 * 40 : edges[random() % std::size(edges)];
  CUdeviceptr out = allocate<Word>(kCount * kExactResults);
  ASSERT_EQ(run(kernel("exact"), {kBlocks, kThreads}, out, upload(in)), "");

  for (unsigned index = 0; index < kCount; ++index) {
    std::vector<Word> expected(kExactResults);
    exactResults(expected.data(), in[2 * index], in[2 * index + 1]);
    ASSERT_THAT(download<Word>(out + index * kExactResults * sizeof(Word), kExactResults),
                testing::ElementsAreArray(expected))
        << in[2 * index] << ", " << in[2 * index + 1];
  }
}

TEST_F(Instructions, LibdeviceAgreesWithLibm) {
  constexpr unsigned kCount = 256, kFirstDouble = 14;
  std::mt19937 random(1);
  std::vector<float> in(kCount);
  for (float &value : in)
    value = std::uniform_real_distribution<float>(-12, 12)(random) / (1 << random() % 8);
  CUdeviceptr out = allocate<double>(kCount * kMathResults);
  ASSERT_EQ(run(kernel("math"), {1, kCount}, out, upload(in)), "");

  std::vector<double> actual = download<double>(out, kCount * kMathResults);
  for (unsigned index = 0; index < kCount; ++index) {
    double expected[kMathResults];
    mathResults(expected, in[index]);
    for (unsigned function = 0; function < kMathResults; ++function) {
      double unit = function < kFirstDouble ? 0x1p-23 : 0x1p-52;
      ASSERT_NEAR(actual[index * kMathResults + function], expected[function],
                  4 * unit * std::abs(expected[function]))
          << "function " << function << " of " << in[index];
    }
  }
}

} // namespace
} // namespace weft::test

#include "Seeds.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"

#include <gtest/gtest.h>
#include <malloc.h>

namespace cl = llvm::cl;

namespace {

cl::opt<unsigned> first("first", cl::desc("The first seed"));
cl::opt<unsigned> count("count", cl::desc("How many seeds each test takes"));

} // namespace

void weft::forEachSeed(unsigned usualCount, llvm::function_ref<void(unsigned)> test) {
  constexpr unsigned kSeedsBetweenReports = 50;
  unsigned total = count ? count : usualCount;
  for (unsigned done = 0; done < total; ++done) {
    unsigned seed = first + done;
    if (count && done > 0 && done % kSeedsBetweenReports == 0)
      llvm::errs() << "to resume: --gtest_filter='*"
                   << testing::UnitTest::GetInstance()->current_test_info()->name() << "' --first "
                   << seed << " --count " << total - done << "\n";
    llvm::PrettyStackTraceFormat onCrash("seed %u", seed);
    SCOPED_TRACE("seed " + std::to_string(seed));
    EXPECT_NO_THROW(test(seed));
  }
}

int main(int argc, char **argv) {
  llvm::InitLLVM llvm(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  cl::ParseCommandLineOptions(argc, argv);
  // A long range would fill the kernel cache with what is never asked for again.
  if (count)
    setenv("WEFT_CACHE_DIR", "", /*overwrite=*/0);
  // NVRTC frees all its memory after each kernel, and would fault it back in for the next.
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_MMAP_THRESHOLD, 1 << 25);
  mallopt(M_TOP_PAD, 1 << 26);
  return RUN_ALL_TESTS();
}

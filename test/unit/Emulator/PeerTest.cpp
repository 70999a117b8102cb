// Distributed shared memory.

#include "Fixture.h"

namespace weft::test {
namespace {

/// As in the kernel.
enum Mistake {
  None,
  NoneWithRelaxedStart,
  NoStart,
  WriteBeforeWait,
  RelaxedHandOver,
  NoHandOver,
  OverwriteWhileRead,
  ExitWhileRead,
  ReadAfterExit,
  PastTheEnd,
  NoSuchRank,
  PeerAddressInOwnWindow,
};

enum HandOver { Barrier, FencedBarrier, Mbarrier, NarrowArrival, NarrowWait };

constexpr int kBlocks = 8, kThreads = 64;

class Peers : public EmulatorTest {
protected:
  Peers() : EmulatorTest("Peers.cu", "90") {}
};

TEST_F(Peers, BlocksReadAndWriteEachOthersSharedMemory) {
  for (Mistake mistake : {None, NoneWithRelaxedStart}) {
    for (uint64_t seed = 0; seed < 3; ++seed) {
      restart(seed);
      CUdeviceptr out = allocate<int>(size_t{kBlocks} * kThreads);
      ASSERT_EQ(run(kernel("passAround"), {kBlocks, kThreads}, out, mistake), "");
      std::vector<int> results = download(out, size_t{kBlocks} * kThreads);
      for (int index = 0; index < kBlocks * kThreads; ++index) {
        int block = index / kThreads;
        auto before = [&](int rank) { return block / 4 * 4 + (rank + 3) % 4; };
        ASSERT_EQ(results[index], before(block % 4) * 100 + before(index % 4));
      }
      EXPECT_EQ(stats().global_read_bytes, 0);
      EXPECT_EQ(stats().global_steps, 1);
    }
  }
}

TEST_F(Peers, EachMisuseIsCaughtWhateverTheOrder) {
  const char *race = "shared-memory race.* of block .*no release and acquire";
  const char *early = "no barrier has shown to have started";
  for (auto [mistake, message] : {std::pair{NoStart, early},
                                  {WriteBeforeWait, early},
                                  {RelaxedHandOver, race},
                                  {NoHandOver, race},
                                  {OverwriteWhileRead, race},
                                  {ExitWhileRead, "exits while block .* may still be using"},
                                  {ReadAfterExit, "rank 0, which has exited"},
                                  {PastTheEnd, "at offset 256 of 256 bytes of shared memory"},
                                  {NoSuchRank, "rank 4 in a cluster of 4 blocks"},
                                  {PeerAddressInOwnWindow, "out-of-bounds write"}}) {
    for (uint64_t seed = 0; seed < 4; ++seed) {
      restart(seed);
      EXPECT_THAT(run(kernel("passAround"), {kBlocks, kThreads}, zeros(size_t{kBlocks} * kThreads),
                      mistake),
                  testing::ContainsRegex(message))
          << mistake;
    }
  }
}

TEST_F(Peers, AHandOverNeedsTheClustersScopeOnBothSides) {
  for (HandOver how : {Barrier, FencedBarrier, Mbarrier, NarrowArrival, NarrowWait}) {
    for (uint64_t seed = 0; seed < 3; ++seed) {
      restart(seed);
      CUdeviceptr out = allocate<int>(128);
      std::string fault = run(kernel("sumNeighbour"), {2, 96}, out, how);
      if (how >= NarrowArrival) {
        EXPECT_THAT(fault, HasSubstr("no release and acquire"));
        continue;
      }
      ASSERT_EQ(fault, "");
      EXPECT_THAT(download(out, 64), Each(1321));
      EXPECT_THAT(download(out + 256, 64), Each(321));
    }
  }
}

} // namespace
} // namespace weft::test

// The pool that shares a tick's tasks. The tasks use plain memory wherever the pool promises an
// order, so that ThreadSanitizer checks the promise.

#include "cpu/ThreadPool.h"

#include "Threads.h"

#include <algorithm>
#include <csignal>
#include <gmock/gmock.h>
#include <numeric>
#include <random>
#include <sys/wait.h>
#include <unistd.h>

namespace weft::test {
namespace {

using runtime::cpu::ThreadPool;
using testing::Each;
using Order = ThreadPool::Order;

/// How often each task of one tick ran.
std::vector<int> countRuns(ThreadPool &pool, uint32_t tasks, Order order = Order::Ascending) {
  std::vector<int> runs(tasks);
  pool.run(tasks, [&](uint32_t task, uint32_t) { ++runs[task]; }, order);
  return runs;
}

/// Whether every thread takes part in a tick. Each is held in its first task until all have one. A
/// share has a task for every thread, so the others cannot take all of it and leave its owner idle.
bool usesEveryThread(ThreadPool &pool) {
  const uint32_t tasks = pool.getSize() * pool.getSize();
  std::atomic<uint32_t> arrived = 0, met = 0;
  pool.run(tasks, [&](uint32_t, uint32_t) {
    ++arrived;
    met += eventually([&] { return arrived >= pool.getSize(); });
  });
  return met == tasks;
}

bool fallAsleep(const std::vector<pid_t> &workers) {
  return eventually([&] { return std::ranges::all_of(workers, isAsleep); });
}

TEST(ThreadPoolTest, RunsEveryTaskOnce) {
  for (uint32_t size : {1, 2, 3, 4, 7, 16}) {
    ThreadPool pool(size);
    for (uint32_t tasks = 0; tasks < 70; ++tasks)
      for (Order order : {Order::Ascending, Order::Descending})
        ASSERT_THAT(countRuns(pool, tasks, order), Each(1)) << tasks << " tasks on " << size;
    ASSERT_THAT(countRuns(pool, 100'003), Each(1)) << size;
  }
}

TEST(ThreadPoolTest, TakesItsShareInTheOrderAsked) {
  for (uint32_t size : {1, 2}) {
    ThreadPool pool(size);
    // A worker is held in its first task, and so cannot take the caller's before it does.
    std::atomic<int> first = -1;
    auto body = [&](uint32_t task, uint32_t thread) {
      if (thread == 0 && first < 0)
        first = static_cast<int>(task);
      eventually([&] { return first >= 0; });
    };
    pool.run(8, body, Order::Descending);
    EXPECT_EQ(first, 8 / size - 1);
  }
}

// Ticks of every length follow each other at once, so late workers meet the next tick's tasks.
TEST(ThreadPoolTest, TickSeesAllThatTheLastOneWrote) {
  constexpr uint32_t kMostTasks = 12;
  for (uint32_t size : {2, 3, 8}) {
    ThreadPool pool(size);
    std::mt19937 random(size);
    std::vector<uint64_t> last(kMostTasks), next(kMostTasks);
    for (uint64_t tick = 1; tick <= 5000; ++tick) {
      uint32_t tasks = 1 + random() % kMostTasks;
      uint64_t sum = std::reduce(last.begin(), last.end());
      std::ranges::fill(next, 0);
      pool.run(tasks, [&last, &next, tick](uint32_t task, uint32_t) {
        next[task] += std::reduce(last.begin(), last.end()) + tick + task;
      });
      for (uint32_t task = 0; task < kMostTasks; ++task)
        ASSERT_EQ(next[task], task < tasks ? sum + tick + task : 0) << tick << " on " << size;
      std::swap(last, next);
      // Now and then the workers join in for certain, however few the CPUs.
      if (tick % 250 == 0)
        ASSERT_TRUE(usesEveryThread(pool));
    }
  }
}

TEST(ThreadPoolTest, EachThreadHasOneNumberAndTheCallerZero) {
  constexpr uint32_t kSize = 4;
  ThreadPool pool(kSize);
  std::vector<std::set<pid_t>> owners(kSize);
  for (int tick = 0; tick < 10; ++tick) {
    std::atomic<uint32_t> arrived = 0;
    pool.run(5 * kSize, [&](uint32_t, uint32_t thread) {
      owners.at(thread).insert(gettid());
      ++arrived;
      EXPECT_TRUE(eventually([&] { return arrived >= kSize; }));
    });
  }
  EXPECT_THAT(owners, Each(testing::SizeIs(1)));
  EXPECT_EQ(owners[0], std::set{gettid()});
}

TEST(ThreadPoolTest, OthersTakeOverTheShareOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  for (uint32_t slow : {0, 4}) {
    std::atomic<int> done = 0;
    pool.run(8, [&](uint32_t task, uint32_t) {
      if (task == slow)
        EXPECT_TRUE(eventually([&] { return done == 7; }));
      ++done;
    });
    EXPECT_EQ(done, 8);
  }
}

TEST(ThreadPoolTest, IdleWorkersSleepAndATickWakesThem) {
  NewThreads threads;
  ThreadPool pool(4);
  std::vector<pid_t> workers = threads.list();
  ASSERT_EQ(workers.size(), 3u);
  // A caller that stalls within a run says nothing, and they must sleep then too.
  for (bool rests : {true, false, true}) {
    ASSERT_TRUE(fallAsleep(workers));
    ASSERT_TRUE(usesEveryThread(pool));
    if (rests)
      pool.rest();
  }

  // A worker that polled between naps would be switched out for each of them.
  auto countSwitches = [&] {
    uint64_t switches = 0;
    for (pid_t worker : workers)
      switches += std::stoull(readStatus(worker, "voluntary_ctxt_switches"));
    return switches;
  };
  EXPECT_TRUE(eventually([&] {
    uint64_t before = countSwitches();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return std::ranges::all_of(workers, isAsleep) && countSwitches() == before;
  }));
}

TEST(ThreadPoolTest, EndsItsWorkersWhateverTheyAreDoing) {
  NewThreads threads;
  for (int trial = 0; trial < 60; ++trial) {
    ThreadPool pool(3);
    if (trial % 3 == 1)
      ASSERT_THAT(countRuns(pool, 9), Each(1));
    if (trial % 3 == 2)
      ASSERT_TRUE(eventually([&] { return std::ranges::all_of(threads.list(), isAsleep); }));
  }
  EXPECT_TRUE(eventually([&] { return threads.list().empty(); }));
}

TEST(ThreadPoolTest, WorkersInheritTheAffinity) {
  OneCpu pinned;
  NewThreads threads;
  ThreadPool pool(3);
  ASSERT_TRUE(usesEveryThread(pool));
  ASSERT_EQ(threads.list().size(), 2u);
  for (pid_t worker : threads.list())
    EXPECT_EQ(readStatus(worker, "Cpus_allowed_list"), std::to_string(pinned.cpu));
}

// A program that blocks a signal in its own threads, to take it with sigwait, would die of it here.
TEST(ThreadPoolTest, WorkersLeaveTheProgramsSignalsAloneButNotTheirOwnFaults) {
  auto blocks = [](pid_t thread, int signal) {
    return (std::stoull(readStatus(thread, "SigBlk"), nullptr, 16) >> (signal - 1) & 1) != 0;
  };
  NewThreads threads;
  ThreadPool pool(2);
  ASSERT_TRUE(usesEveryThread(pool));
  pid_t worker = threads.list().at(0);
  EXPECT_TRUE(blocks(worker, SIGTERM));
  EXPECT_FALSE(blocks(worker, SIGSEGV));
  EXPECT_FALSE(blocks(gettid(), SIGTERM));
}

TEST(ThreadPoolTest, ForkedChildDoesTheWorkAlone) {
  auto pool = std::make_unique<ThreadPool>(3);
  ASSERT_TRUE(usesEveryThread(*pool));
  pid_t child = fork();
  if (child == 0) {
    bool isRight = countRuns(*pool, 50) == std::vector(50, 1);
    pool.reset();
    _exit(isRight ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(usesEveryThread(*pool));
}

} // namespace
} // namespace weft::test

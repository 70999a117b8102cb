// Binding and running on the CPU, through the C API.

#include "CpuFixture.h"
#include "Threads.h"

#include <atomic>
#include <cstring>
#include <numeric>
#include <xmmintrin.h>

namespace weft::test {
namespace {

using testing::Each;

/// Holds a task of a context's first tick until `count` have come, so that each is on a thread of
/// its own. `counter` is a word of the workspace.
void meet(void *counter, uint32_t count) {
  std::atomic_ref arrived(*static_cast<uint32_t *>(counter));
  arrived.fetch_add(1, std::memory_order_relaxed);
  EXPECT_TRUE(eventually([&] { return arrived.load(std::memory_order_relaxed) == count; }));
}

class CpuContextTest : public CpuFixture {
protected:
  /// For kUnary: y is x backwards.
  Variant makeCpuReverse() {
    return makeCpuVariant({{8}}, {{8}},
                          {makeCall(8, {Argument::input(0), Argument::output(0)},
                                    [](void *const *arguments, int64_t, int64_t task, void *) {
                                      for (void *port : {arguments[0], arguments[1]})
                                        EXPECT_EQ(reinterpret_cast<uintptr_t>(port) % 4, 0u);
                                      getFloats(arguments[1])[task] =
                                          getFloats(arguments[0])[7 - task];
                                    })});
  }

  /// For kUnary: y[0] counts the runs, in the workspace.
  Variant makeCounter(int64_t n) {
    return makeCpuVariant({{n}}, {{1}},
                          {makeCall(1, {Argument::workspace(64), Argument::output(0)},
                                    [](void *const *arguments, int64_t, int64_t, void *) {
                                      *getFloats(arguments[1]) = ++*getFloats(arguments[0]);
                                    })},
                          68);
  }

  /// For kUnary: reports each element of x that is not 0 as a fault's code, and copies x to y.
  Variant makeFaulty() {
    Kernel kernel = [](void *const *arguments, int64_t, int64_t task, void *) {
      float code = getFloats(arguments[0])[task];
      if (code != 0)
        std::atomic_ref(*static_cast<uint32_t *>(arguments[2])).store(code);
      getFloats(arguments[1])[task] = code;
    };
    return makeCpuVariant(
        {{3}}, {{3}},
        {makeCall(3, {Argument::input(0), Argument::output(0), Argument::status()}, kernel)});
  }

  /// The threads of a new context, with the caller's.
  size_t countThreads(const weft_context_options *options) const {
    NewThreads threads;
    weft_context *created = nullptr;
    check(weft_context_create(model.get(), options, &created));
    Handle<weft_context> owner(created);
    return threads.list().size() + 1;
  }
};

//===- Binding --------------------------------------------------------------------------------===//

TEST_F(CpuContextTest, InputShapesSelectTheVariant) {
  loadOnCpu(kBinary, {makeCpuSum(2), makeCpuSum(5)});
  EXPECT_TRUE(fails(weft_run(context.get()), WEFT_ERROR_ARGUMENT, {"nothing is bound", "'z'"}));
  EXPECT_EQ(runSum({1, 2}), (Floats{12, 24}));
  EXPECT_EQ(runSum({1, 2, 3, 4, 5}), (Floats{12, 24, 36, 48, 60}));
  EXPECT_EQ(runSum({3, 4}), (Floats{16, 28}));
  Floats three(3);
  EXPECT_TRUE(fails(bindInput("x", makeTensor(three.data(), {3})), WEFT_ERROR_ARGUMENT,
                    {"expected shape [2] or [5], found [3]"}));
}

TEST_F(CpuContextTest, KernelsUseAlignedTensorsInPlace) {
  static std::vector<void *> seen;
  loadOnCpu(kUnary, {makeCpuVariant({{4}}, {{4}},
                                    {makeCall(1, {Argument::input(0, 4), Argument::output(0, 8)},
                                              [](void *const *arguments, int64_t, int64_t, void *) {
                                                seen.assign(arguments, arguments + 2);
                                              })})});
  Floats memory(12);
  for (float *x : {&memory[0], &memory[3]}) {
    check(bindInput("x", makeTensor(x, {4})));
    check(bindOutput("y", makeTensor(x + 4, {4})));
    check(weft_run(context.get()));
    EXPECT_THAT(seen, testing::ElementsAre(x + 1, x + 6));
  }
}

TEST_F(CpuContextTest, InputAndOutputMayLieAtAnyBytesOfOneBuffer) {
  loadOnCpu(kUnary, {makeCpuReverse()});
  const Floats x = {1, 2, 3, 4, 5, 6, 7, 8}, y(x.rbegin(), x.rend());
  constexpr size_t kBytes = 8 * sizeof(float);
  for (size_t from : {0, 1, 4, 6, 32, 35})
    for (size_t to = 0; to <= 2 * kBytes + 4; ++to) {
      std::vector<char> memory(4 * kBytes, '?');
      std::memcpy(&memory[from], x.data(), kBytes);
      std::vector<char> expected = memory;
      std::memcpy(&expected[to], y.data(), kBytes);
      check(bindInput("x", makeTensor(&memory[from], {8})));
      check(bindOutput("y", makeTensor(&memory[to], {8})));
      check(weft_run(context.get()));
      ASSERT_EQ(memory, expected) << "from " << from << " to " << to;
    }
}

TEST_F(CpuContextTest, EmptyTensorNeedsNoAddress) {
  static int calls;
  calls = 0;
  loadOnCpu(kUnary, {makeCpuVariant({{0}}, {{0}},
                                    {makeCall(1, {Argument::input(0), Argument::output(0)},
                                              [](void *const *arguments, int64_t, int64_t, void *) {
                                                calls += arguments[0] && arguments[1];
                                              })})});
  check(bindInput("x", makeTensor(nullptr, {0})));
  check(bindOutput("y", makeTensor(nullptr, {0})));
  check(weft_run(context.get()));
  EXPECT_EQ(calls, 1);
}

TEST_F(CpuContextTest, BufferIsOrdinaryMemory) {
  loadOnCpu(kUnary, {makeCpuReverse()});
  Handle<weft_buffer> buffer = upload({0, 1, 2, 3, 4, 5, 6, 7, 8});
  bind("x", buffer, 8, sizeof(float));
  bind("y", buffer, 8);
  check(weft_run(context.get()));
  EXPECT_EQ(download(buffer, 9), (Floats{8, 7, 6, 5, 4, 3, 2, 1, 8}));
  EXPECT_EQ(getFloats(weft_buffer_data(buffer.get()))[1], 7);
  float value = 0;
  EXPECT_TRUE(fails(weft_buffer_read(buffer.get(), 33, &value, sizeof value), WEFT_ERROR_ARGUMENT,
                    {"4 bytes at offset 33", "of 36"}));
}

//===- Running --------------------------------------------------------------------------------===//

// Each tick of Pascal's triangle reads what other threads wrote in the last.
TEST_F(CpuContextTest, TicksRunInTurnWithAnyNumberOfThreads) {
  constexpr int kWidth = 9;
  Call rows = makeCall(kWidth, {Argument::workspace(0), Argument::output(0)},
                       [](void *const *arguments, int64_t tick, int64_t task, void *) {
                         float *last = getFloats(arguments[0]) + (tick + 1) % 2 * kWidth;
                         float value = task == 0 ? 1 : tick == 0 ? 0 : last[task - 1] + last[task];
                         getFloats(arguments[0])[tick % 2 * kWidth + task] = value;
                         getFloats(arguments[1])[task] = value;
                       });
  rows.ticks = kWidth;
  loadOnCpu(kUnary, {makeCpuVariant({{1}}, {{kWidth}}, {rows}, 2 * kWidth * sizeof(float))});
  for (size_t threads : {0, 1, 2, 3, 9, 1024}) {
    check(tryCreate(threads));
    for (int run = 0; run < 50; ++run) {
      Floats x(1), y(kWidth);
      bind("x", x);
      bind("y", y);
      check(weft_run(context.get()));
      ASSERT_EQ(y, (Floats{1, 8, 28, 56, 70, 56, 28, 8, 1})) << threads;
    }
  }
}

TEST_F(CpuContextTest, EachThreadHasScratchApartFromTheOthersAndTheWorkspace) {
  constexpr int kFloats = 1500;
  Call call = makeCall(3, {Argument::workspace(0), Argument::output(0)},
                       [](void *const *arguments, int64_t, int64_t task, void *scratch) {
                         EXPECT_EQ(reinterpret_cast<uintptr_t>(scratch) % 64, 0u);
                         EXPECT_EQ(reinterpret_cast<uintptr_t>(arguments[0]) % 256, 0u);
                         std::span<float> own(getFloats(scratch), kFloats);
                         std::ranges::fill(own, task + 1);
                         meet(arguments[0], 3);
                         getFloats(arguments[1])[task] = std::reduce(own.begin(), own.end());
                       });
  call.scratchBytes = kFloats * sizeof(float);
  Variant small = makeCpuVariant({{2}}, {{3}}, {makeCall(1, {}, [](auto...) {})});
  loadOnCpu(kUnary, {small, makeCpuVariant({{1}}, {{3}}, {call}, 4)});
  Floats x(1), y(3);
  bind("x", x);
  bind("y", y);
  check(weft_run(context.get()));
  EXPECT_EQ(y, (Floats{kFloats, 2 * kFloats, 3 * kFloats}));
}

TEST_F(CpuContextTest, ClearsTheWorkspaceOnlyWhenTheVariantChanges) {
  loadOnCpu(kUnary, {makeCounter(1), makeCounter(2)});
  Floats counts;
  for (size_t n : {1, 1, 1, 2, 2, 1}) {
    Floats x(n), y(1);
    bind("x", x);
    bind("y", y);
    check(weft_run(context.get()));
    counts.push_back(y[0]);
  }
  EXPECT_EQ(counts, (Floats{1, 2, 3, 1, 2, 1}));
}

TEST_F(CpuContextTest, FaultIsReportedOnceAndTheContextGoesOn) {
  loadOnCpu(kUnary, {makeFaulty()});
  Floats x = {0, 0, 1}, y(3);
  bind("x", x);
  bind("y", y);
  EXPECT_TRUE(fails(weft_run(context.get()), WEFT_ERROR_DATA, {"index", "out of range"}));
  EXPECT_TRUE(isOk(weft_wait(context.get())));
  x[2] = 0;
  EXPECT_TRUE(isOk(weft_run(context.get())));
  EXPECT_THAT(y, Each(0));
}

TEST_F(CpuContextTest, EnqueuedRunIsOverAtOnceAndItsFaultAwaitsTheWait) {
  loadOnCpu(kUnary, {makeFaulty()});
  Floats x = {0, 7, 0}, y(3);
  bind("x", x);
  bind("y", y);
  EXPECT_TRUE(isOk(weft_enqueue(context.get(), nullptr)));
  EXPECT_EQ(y, x);
  x[1] = 0;
  EXPECT_TRUE(isOk(weft_enqueue(context.get(), nullptr)));
  EXPECT_TRUE(fails(weft_wait(context.get()), WEFT_ERROR_DATA, {"fault 7"}));
  EXPECT_TRUE(fails(weft_enqueue(context.get(), &x), WEFT_ERROR_ARGUMENT, {"stream", "pass NULL"}));
}

TEST_F(CpuContextTest, KernelsIgnoreTheCallersFloatModeAndLeaveIt) {
  constexpr unsigned kFlagBits = _MM_EXCEPT_MASK, kDenormalsAreZero = 0x40;
  constexpr unsigned kOdd = _MM_MASK_MASK | _MM_ROUND_UP | _MM_FLUSH_ZERO_ON | kDenormalsAreZero;
  Call call = makeCall(3, {Argument::workspace(0), Argument::output(0)},
                       [](void *const *arguments, int64_t, int64_t task, void *) {
                         meet(arguments[0], 3);
                         getFloats(arguments[1])[task] = _mm_getcsr() & ~kFlagBits;
                       });
  Floats x(1), y(3);
  unsigned usual = _mm_getcsr();
  _mm_setcsr(kOdd);
  loadOnCpu(kUnary, {makeCpuVariant({{1}}, {{3}}, {call}, 4)});
  bind("x", x);
  bind("y", y);
  weft_status status = weft_run(context.get());
  unsigned after = _mm_getcsr();
  _mm_setcsr(usual);
  EXPECT_TRUE(isOk(status));
  EXPECT_THAT(y, Each(_MM_MASK_MASK));
  EXPECT_EQ(after & ~kFlagBits, kOdd);
}

// A sleep lasts at least as long as was asked, so these bounds hold on a machine of any speed.
TEST_F(CpuContextTest, TimesARunAndEachCallInMilliseconds) {
  Variant variant = makeCpuReverse();
  variant.calls.push_back(
      makeCall(1, {}, [](auto...) { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }));
  loadOnCpu(kUnary, {variant});
  Floats values = {1, 2, 3, 4, 5, 6, 7, 8};
  bind("x", values);
  bind("y", values);
  double whole = 0, calls[2] = {-1, -1};
  check(weft_run_timed(context.get(), &whole));
  EXPECT_GE(whole, 2);
  EXPECT_EQ(values, (Floats{8, 7, 6, 5, 4, 3, 2, 1}));

  // Whether it runs an odd or an even number of times, the outputs are those of one run.
  for (size_t runs : {2, 3}) {
    Floats reversed(values.rbegin(), values.rend());
    weft_profile_options options{sizeof options, runs};
    check(weft_context_profile(context.get(), &options, calls, 2));
    EXPECT_GE(calls[0], 0);
    EXPECT_GE(calls[1], 2);
    EXPECT_EQ(values, reversed);
  }
  EXPECT_TRUE(fails(weft_context_profile(context.get(), nullptr, calls, 1), WEFT_ERROR_ARGUMENT,
                    {"the count is 1", "2 launches"}));
}

TEST_F(CpuContextTest, OutOfMemorySaysWhatItWasFor) {
  Variant variant = makeCpuSum();
  variant.workspaceBytes = uint64_t(1) << 48;
  commit(kBinary, {variant});
  check(tryLoad("cpu"));
  NewThreads threads;
  EXPECT_TRUE(fails(tryCreate(2), WEFT_ERROR_MEMORY, {"281474976710656 bytes", "the workspace"}));
  EXPECT_TRUE(eventually([&] { return threads.list().empty(); }));
}

//===- Threads --------------------------------------------------------------------------------===//

TEST_F(CpuContextTest, HasTheThreadsAskedForButNoMoreThanTasks) {
  loadOnCpu(kBinary, {makeCpuSum(2), makeCpuSum(5)}, 1);
  for (auto [asked, expected] : {std::pair<size_t, size_t>(1, 1), {2, 2}, {5, 5}, {1024, 5}}) {
    weft_context_options options{sizeof options, asked};
    EXPECT_EQ(countThreads(&options), expected);
  }
  EXPECT_TRUE(fails(tryCreate(1025), WEFT_ERROR_ARGUMENT, {"1025 threads", "1 to 1024"}));
}

TEST_F(CpuContextTest, DefaultThreadsFollowTheAffinity) {
  loadOnCpu(kUnary, {makeCpuVariant({{1}}, {{1}}, {makeCall(8192, {}, [](auto...) {})})}, 1);
  auto countCpus = [] {
    weft_device_info info{sizeof info};
    check(weft_device_describe("cpu", &info));
    return info.multiprocessors;
  };
  cpu_set_t mask[8] = {};
  sched_getaffinity(0, sizeof mask, mask);
  uint32_t allowed = CPU_COUNT_S(sizeof mask, mask), quota = 0, period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)
    allowed = std::min(allowed, (quota + period - 1) / period);
  EXPECT_EQ(countCpus(), allowed);
  EXPECT_EQ(countThreads(nullptr), allowed);

  OneCpu pinned;
  EXPECT_EQ(countCpus(), 1u);
  EXPECT_EQ(countThreads(nullptr), 1u);
  // To a program built before the field existed, what follows the struct is not a count.
  weft_context_options older{offsetof(weft_context_options, threads), 7};
  EXPECT_EQ(countThreads(&older), 1u);
}

TEST_F(CpuContextTest, WorkersSleepBetweenRunsAndEndWithTheContext) {
  NewThreads threads;
  loadOnCpu(kBinary, {makeCpuSum()});
  EXPECT_EQ(runSum({1, 2, 3, 4}), (Floats{12, 24, 36, 48}));
  ASSERT_EQ(threads.list().size(), 2u);
  EXPECT_TRUE(eventually([&] { return std::ranges::all_of(threads.list(), isAsleep); }));
  context.reset();
  EXPECT_TRUE(eventually([&] { return threads.list().empty(); }));
}

TEST_F(CpuContextTest, OutlivesItsModelAndPassesBetweenThreads) {
  loadOnCpu(kBinary, {makeCpuSum(2)});
  model.reset();
  std::filesystem::remove(path);
  for (float x : {1, 2, 3})
    std::thread([&] { EXPECT_EQ(runSum({x, x}), (Floats{10 + 2 * x, 20 + 2 * x})); }).join();
  std::thread([&] { context.reset(); }).join();
}

TEST_F(CpuContextTest, ContextsOfOneModelRunAtOnce) {
  loadOnCpu(kBinary, {makeCpuSum(2), makeCpuSum(8)}, 1);
  auto serve = [&](size_t threads) {
    weft_context_options options{sizeof options, threads};
    weft_context *created = nullptr;
    ASSERT_TRUE(isOk(weft_context_create(model.get(), &options, &created)));
    Handle<weft_context> own(created);
    for (size_t run = 0; run < 300; ++run) {
      Shape shape = {run % 3 == 0 ? 2 : 8};
      Floats x(shape[0], 1000 * threads + run), y(shape[0]);
      weft_tensor input = makeTensor(x.data(), shape), output = makeTensor(y.data(), shape);
      check(weft_bind_input(created, "x", &input));
      check(weft_bind_input(created, "z", &input));
      check(weft_bind_output(created, "y", &output));
      check(weft_run(created));
      for (size_t i = 0; i < y.size(); ++i)
        ASSERT_EQ(y[i], 2 * x[i] + 10 * (i + 1));
    }
  };
  std::jthread callers[] = {std::jthread(serve, 1), std::jthread(serve, 2), std::jthread(serve, 3),
                            std::jthread(serve, 4)};
}

// Weights of this size are checked on several threads.
TEST_F(CpuContextTest, ThreadsLoadLargeWeightsAtOnceAndEachNoticesDamage) {
  Variant variant = makeCpuSum();
  for (float value : {1, 2, 3})
    variant.calls[0].arguments.push_back(Argument::weight(addWeight(Floats(3 << 19, value))));
  commit(kBinary, {variant});
  auto loadTwice = [&](weft_status expected) {
    auto load = [&] {
      weft_model *loaded = nullptr;
      EXPECT_EQ(weft_model_open(path.c_str(), nullptr, &loaded), expected);
      weft_model_free(loaded);
    };
    std::jthread first(load), second(load);
  };
  loadTwice(WEFT_OK);
  for (int megabytes : {1, 7, 13}) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    char original = file.seekg(megabytes << 20).peek();
    file.seekp(megabytes << 20).put(~original).flush();
    loadTwice(WEFT_ERROR_BUNDLE);
    file.seekp(megabytes << 20).put(original);
  }
}

} // namespace
} // namespace weft::test

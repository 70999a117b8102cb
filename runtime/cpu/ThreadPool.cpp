// A tick costs what it takes to pass cache lines between cores, so all that a worker needs to
// start, and all that the caller needs to see it end, is in one line: its Share.
//
// Ticks have no numbers. A thread reads a share's job only after it has taken one of that share's
// tasks, and the tick cannot end before that task does. So a worker that stalls just before taking
// a task, and wakes some ticks later, finds the job of the task that it gets.

#include "cpu/ThreadPool.h"

#include "Error.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

namespace weft::runtime::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// A thread that has waited this long may be keeping the one that it waits for from its core.
constexpr Clock::duration kYieldAfter = 20us;
/// Waking a worker takes tens of microseconds, so it stays up for a run that follows at once, and
/// for longer within a run.
constexpr Clock::duration kSleepAfter = 100us, kSleepAfterWhileBusy = 2ms;

/// Paces a loop that polls.
class Spinner {
public:
  void spin() {
    constexpr uint32_t kTurnsPerLook = 32;
    relax();
    if (++turns % kTurnsPerLook != 0)
      return;
    Clock::time_point now = Clock::now();
    if (turns == kTurnsPerLook)
      start = now;
    elapsed = now - start;
    if (elapsed > kYieldAfter)
      sched_yield();
  }

  Clock::duration getElapsed() const { return elapsed; }

private:
  uint64_t turns = 0;
  Clock::time_point start;
  Clock::duration elapsed{};
};

/// A thread that is started while it lasts takes no signals but its own faults and a profiler's
/// ticks. The rest are for the program's threads, which may mean to block them and wait for them.
class BlockedSignals {
public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (int kept : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGPROF})
      sigdelset(&blocked, kept);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved);
  }
  BlockedSignals(const BlockedSignals &) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &saved, nullptr); }

private:
  sigset_t saved;
};

/// The tasks that lie between two boundaries, of which `first` may be the higher.
struct alignas(uint64_t) Range {
  bool isEmpty() const { return first == end; }
  uint32_t first = 0, end = 0;
};

enum class State : int { Awake, Asleep, Stopping };

} // namespace

struct alignas(kSharingBytes) ThreadPool::Share {
  enum class End { Front, Back };

  std::optional<uint32_t> take(End end) {
    Range seen = untaken.load(std::memory_order_relaxed);
    while (!seen.isEmpty()) {
      int step = seen.first < seen.end ? 1 : -1;
      Range rest = end == End::Front ? Range{seen.first + step, seen.end}
                                     : Range{seen.first, seen.end - step};
      if (untaken.compare_exchange_weak(seen, rest, std::memory_order_acquire,
                                        std::memory_order_relaxed))
        return end == End::Front ? std::min(seen.first, rest.first) : std::min(seen.end, rest.end);
    }
    return std::nullopt;
  }

  void finish(uint32_t tasks) { unfinished.fetch_sub(tasks, std::memory_order_release); }

  void sleep() {
    State expected = State::Awake;
    if (!state.compare_exchange_strong(expected, State::Asleep))
      return;
    // Either this sees the caller's tasks, or the caller sees that it is asleep.
    if (untaken.load().isEmpty())
      state.wait(State::Asleep);
    expected = State::Asleep;
    state.compare_exchange_strong(expected, State::Awake);
  }

  void wake(State next) {
    state.store(next);
    state.notify_one();
  }

  std::atomic<Range> untaken;
  std::atomic<uint32_t> unfinished = 0;
  std::atomic<State> state = State::Awake;
  Job job;

  ThreadPool *pool = nullptr;
  pthread_t worker{};
};

ThreadPool::ThreadPool(uint32_t size)
    : size(size), shares(std::make_unique<Share[]>(size)), process(getpid()) {
  auto serve = [](void *argument) -> void * {
    Share &share = *static_cast<Share *>(argument);
    ThreadPool &pool = *share.pool;
    StandardFloatMode mode;
    pthread_setname_np(pthread_self(), "weft-worker");
    while (pool.awaitTasks(share))
      pool.work(&share - pool.shares.get());
    return nullptr;
  };
  BlockedSignals blocked;
  for (; started < size; ++started) {
    Share &share = shares[started];
    share.pool = this;
    if (int error = pthread_create(&share.worker, nullptr, serve, &share)) {
      stop();
      fail(WEFT_ERROR_MEMORY, "cannot start thread ", started + 1, " of ", size, ": ",
           std::strerror(error), "; ask for fewer");
    }
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  if (getpid() != process)
    return;
  for (uint32_t thread = 1; thread < started; ++thread)
    shares[thread].wake(State::Stopping);
  for (uint32_t thread = 1; thread < started; ++thread)
    pthread_join(shares[thread].worker, nullptr);
}

void ThreadPool::distribute(uint32_t tasks, const Job &job, Order order) {
  uint32_t threads = std::min(size, tasks);
  if (!isBusy.load(std::memory_order_relaxed))
    isBusy.store(true, std::memory_order_relaxed);
  auto getStart = [&](uint64_t thread) { return static_cast<uint32_t>(thread * tasks / threads); };
  // The caller's own share comes last, or an idle worker might take from it before it has its own.
  for (uint32_t thread = threads; thread-- > 0;) {
    Share &share = shares[thread];
    Range range{getStart(thread), getStart(thread + 1)};
    share.job = job;
    share.unfinished.store(range.end - range.first, std::memory_order_relaxed);
    if (order == Order::Descending)
      std::swap(range.first, range.end);
    share.untaken.store(range, std::memory_order_release);
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (uint32_t thread = 1; thread < threads; ++thread)
    if (shares[thread].state.load(std::memory_order_relaxed) == State::Asleep)
      shares[thread].wake(State::Awake);

  work(0);
  Spinner spinner;
  for (uint32_t thread = 0; thread < threads; ++thread)
    while (shares[thread].unfinished.load(std::memory_order_acquire) != 0)
      spinner.spin();
}

void ThreadPool::work(uint32_t thread) {
  Share &own = shares[thread];
  uint32_t done = 0;
  for (; std::optional<uint32_t> task = own.take(Share::End::Front); ++done)
    own.job(*task, thread);
  if (done > 0)
    own.finish(done);

  for (uint32_t step = 1; step < size; ++step) {
    Share &other = shares[(thread + step) % size];
    // Once its own share has tasks again, a new tick has begun.
    while (own.untaken.load(std::memory_order_relaxed).isEmpty()) {
      std::optional<uint32_t> task = other.take(Share::End::Back);
      if (!task)
        break;
      other.job(*task, thread);
      other.finish(1);
    }
  }
}

bool ThreadPool::awaitTasks(Share &share) const {
  for (Spinner spinner; share.untaken.load(std::memory_order_relaxed).isEmpty(); spinner.spin()) {
    if (share.state.load(std::memory_order_relaxed) == State::Stopping)
      return false;
    if (spinner.getElapsed() > kSleepAfter &&
        (!isBusy.load(std::memory_order_relaxed) || spinner.getElapsed() > kSleepAfterWhileBusy)) {
      share.sleep();
      spinner = {};
    }
  }
  return true;
}

void ThreadPool::rest() {
  if (isBusy.load(std::memory_order_relaxed))
    isBusy.store(false, std::memory_order_relaxed);
}

} // namespace weft::runtime::cpu

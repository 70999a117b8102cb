// Shares the tasks of one tick at a time among the caller and some workers.
//
// With 8 tasks and 2 threads, the caller starts on 0, 1, 2, 3 and the worker on 4, 5, 6, 7, so
// neighbouring tasks share a cache, and so do the same tasks of the next tick. If the caller is
// through first, it takes 7, then 6. A tick waits only for tasks that a worker has taken, never for
// the worker itself, which may be asleep, descheduled, or left behind by a fork.

#ifndef WEFT_RUNTIME_CPU_THREADPOOL_H
#define WEFT_RUNTIME_CPU_THREADPOOL_H

#include "cpu/Host.h"

#include <atomic>
#include <memory>
#include <new>
#include <sys/types.h>
#include <type_traits>

namespace weft::runtime::cpu {

/// It serves one calling thread at a time.
class ThreadPool {
public:
  /// Starts `size - 1` workers, which inherit the caller's affinity and compute in the
  /// StandardFloatMode.
  explicit ThreadPool(uint32_t size);
  ThreadPool(const ThreadPool &) = delete;
  ~ThreadPool();

  uint32_t getSize() const { return size; }

  /// In which each thread goes through its own share.
  enum class Order { Ascending, Descending };

  /// Calls `body(task, thread)` for each task, and returns when all have ended. The caller is
  /// thread 0. The body must not throw.
  template <typename Body>
  void run(uint32_t tasks, const Body &body, Order order = Order::Ascending) {
    if (tasks > 1 && size > 1)
      return distribute(tasks, Job(body), order);
    for (uint32_t task = 0; task < tasks; ++task)
      body(order == Order::Ascending ? task : tasks - 1 - task, 0);
  }

  /// Says that no tick follows at once, so that the workers go to sleep sooner.
  void rest();

private:
  /// A copy of a small function object.
  class Job {
  public:
    Job() = default;
    template <typename Body>
    explicit Job(const Body &body)
        : invoke([](const void *bytes, uint32_t task, uint32_t thread) {
            (*static_cast<const Body *>(bytes))(task, thread);
          }) {
      static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) <= sizeof bytes &&
                    alignof(Body) <= alignof(void *));
      new (bytes) Body(body);
    }

    void operator()(uint32_t task, uint32_t thread) const { invoke(bytes, task, thread); }

  private:
    void (*invoke)(const void *, uint32_t, uint32_t) = nullptr;
    alignas(void *) std::byte bytes[40] = {};
  };

  struct Share;

  void distribute(uint32_t tasks, const Job &job, Order order);
  /// Runs the tasks of a thread's own share, and then any that are left of the others'.
  void work(uint32_t thread);
  /// Returns false if the pool is stopping.
  bool awaitTasks(Share &share) const;
  void stop();

  const uint32_t size;
  const std::unique_ptr<Share[]> shares;
  /// The process that has the workers, and the threads that it has started, with the caller.
  const pid_t process;
  uint32_t started = 1;
  /// From a tick that the workers share until `rest`.
  std::atomic<bool> isBusy = false;
};

} // namespace weft::runtime::cpu

#endif

// Watches this process's threads through /proc, so that tests can check states and not speeds.

#ifndef WEFT_TEST_UNIT_RUNTIME_THREADS_H
#define WEFT_TEST_UNIT_RUNTIME_THREADS_H

#include <chrono>
#include <filesystem>
#include <fstream>
#include <sched.h>
#include <set>
#include <thread>
#include <vector>

namespace weft::test {

/// Whether `condition` comes to hold. The limit only turns a hang into a failure.
bool eventually(auto condition) {
  auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit)
      return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

/// A line of the thread's status, such as "State", without its key.
inline std::string readStatus(pid_t thread, const std::string &key) {
  std::ifstream file("/proc/self/task/" + std::to_string(thread) + "/status");
  for (std::string line; std::getline(file, line);)
    if (line.starts_with(key + ":\t"))
      return line.substr(key.size() + 2);
  return "";
}

inline bool isAsleep(pid_t thread) { return readStatus(thread, "State").starts_with('S'); }

/// Lists the threads that have started since it was made.
class NewThreads {
public:
  NewThreads() {
    // ThreadSanitizer starts a thread of its own along with the program's first.
    std::thread([] {}).join();
    std::vector<pid_t> all = list();
    old.insert(all.begin(), all.end());
  }

  std::vector<pid_t> list() const {
    std::vector<pid_t> threads;
    for (const auto &entry : std::filesystem::directory_iterator("/proc/self/task"))
      if (pid_t thread = std::stoi(entry.path().filename()); !old.contains(thread))
        threads.push_back(thread);
    return threads;
  }

private:
  std::set<pid_t> old;
};

/// While it lives, this thread keeps to the CPU that it is on.
class OneCpu {
public:
  OneCpu() {
    sched_getaffinity(0, sizeof saved, saved);
    decltype(saved) one = {};
    CPU_SET_S(cpu, sizeof one, one);
    sched_setaffinity(0, sizeof one, one);
  }
  OneCpu(const OneCpu &) = delete;
  ~OneCpu() { sched_setaffinity(0, sizeof saved, saved); }

  const int cpu = sched_getcpu();

private:
  cpu_set_t saved[8] = {};
};

} // namespace weft::test

#endif

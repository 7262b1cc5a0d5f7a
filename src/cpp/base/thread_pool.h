// The process's helper threads.
//
// They are not OpenMP's, because an OpenMP runtime is shared with other libraries. It hangs in a
// forked child if any of them has used it, ends the process if a thread cannot start, and makes a
// parallel region wait for every thread, even one that has no core.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

namespace mercer {

// A thread that waits for work yields for this long, and then sleeps.
inline constexpr auto kYieldTime = std::chrono::milliseconds(3);

// A count of events that threads can wait for. Outside Linux, std::atomic::wait shares its state
// between objects, and libstdc++ then loses wake-ups.
class EventCount {
 public:
  int count() const { return count_; }
  void advance();

  // Waits until the count is no longer `seen`, and returns it.
  int wait_for_change(int seen);

 private:
  std::atomic<int> count_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

class Worker;

// Borrows `count` threads, or as many as can be started. Each calls routine(its number) when it
// wakes, unless it has been borrowed again by then. Nothing waits for the routine. It must not
// throw.
class Helpers {
 public:
  Helpers(int count, const std::function<void(int)>& routine);
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers();

 private:
  std::vector<Worker*> workers_;
};

// Helpers run on the CPUs of the thread that borrows them, and on these.
void allow_cpus(const std::vector<int>& cpus);

// The C library allocates a thread's storage for exceptions at the first throw, and ends the
// process if it cannot. This allocates it now, so that running out of memory later can be reported.
void allocate_thread_storage();

}  // namespace mercer

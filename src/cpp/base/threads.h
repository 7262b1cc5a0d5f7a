// Parallel loops, and their cancellation.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>

#include "base/types.h"

namespace mercer {

using Clock = std::chrono::steady_clock;

// A Job stands for one call into the core. It says how many threads the call may use, and tells
// the call when to stop.
class Job {
 public:
  // `poll` runs at most every 40 ms, and only on the thread that made the job. It stops the job by
  // throwing.
  Job(int threads, std::function<void()> poll);

  int threads() const { return threads_; }

  // Returns the same job on one thread, for work that is already inside a parallel loop.
  Job serial() const;

  // Throws if the job has to stop. Any thread may call it.
  void check() const;

  // Calls task(index, thread) for each index below `count`, handed out in order, with
  // thread < threads(). The first exception stops the other tasks and is rethrown here.
  void parallel_for(Index count, const std::function<void(Index, int)>& task) const;

  // Calls visit(index) for each index below `count`. Each task takes a run of `step` indices.
  void for_each(Index count, Index step, const auto& visit) const {
    parallel_for(ceil_div(count, step), [&](Index task, int) {
      const Index end = std::min((task + 1) * step, count);
      for (Index index = task * step; index < end; ++index) visit(index);
    });
  }

  // Runs `body` on this thread, and keeps the other threads ready for its many short loops. A loop
  // waits only for the threads that took part in it, and not for one that has no core just now.
  void with_team(const std::function<void(const Job&)>& body) const;

  // Calls task(index, job) for each of `costs`, handed out in order. A task's job has the threads
  // that `team_sizes` gives it, but they join only when no task is left for them to start.
  void parallel_teams(std::span<const double> costs,
                      const std::function<void(Index, const Job&)>& task) const;

 private:
  struct Shared;
  class Team;
  int threads_;
  Team* team_ = nullptr;
  std::shared_ptr<Shared> shared_;
};

// Returns the most threads that may work on each of these tasks, which start in order. A task that
// is a small part of the remaining work gets one, because no thread will be idle before it ends.
std::vector<int> team_sizes(std::span<const double> costs, int threads);

}  // namespace mercer

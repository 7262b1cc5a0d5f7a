// Parallel loops, their cancellation, and the thread pool behind them.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "samples.h"

namespace mercer {
namespace {

// It only turns a hang into a failure.
constexpr auto kPatience = std::chrono::seconds(30);

// Returns whether the job runs as many tasks at once as it has threads, each with its own number.
bool uses_every_thread(const Job& job) {
  const auto deadline = Clock::now() + kPatience;
  const unsigned everyone = (1U << job.threads()) - 1;
  std::atomic<unsigned> arrived = 0;
  job.parallel_for(job.threads(), [&](Index, int thread) {
    arrived |= 1U << thread;
    while (arrived != everyone && Clock::now() < deadline) std::this_thread::yield();
  });
  return arrived == everyone;
}

bool runs_each_task_once(const Job& job, Index count) {
  std::vector<std::atomic<int>> runs(count);
  job.parallel_for(count, [&](Index task, int) { ++runs.at(task); });
  return std::ranges::all_of(runs, [](const auto& each) { return each == 1; });
}

TEST_CASE("a parallel loop runs each task once") {
  for (const int threads : {1, 2, 5}) {
    for (const Index count : {0, 1, 2, 1000}) CHECK(runs_each_task_once(job_with(threads), count));
  }
}

TEST_CASE("a team serves many loops, on all of its threads") {
  job_with(3).with_team([](const Job& team) {
    CHECK(uses_every_thread(team));
    for (int loop = 0; loop < 200; ++loop) CHECK(runs_each_task_once(team, 7));
    CHECK(uses_every_thread(team));
  });
}

TEST_CASE("two callers get threads of their own") {
  bool other_succeeded = false;
  job_with(3).with_team([&](const Job& team) {
    std::thread([&] { other_succeeded = uses_every_thread(job_with(3)); }).join();
    CHECK(uses_every_thread(team));
  });
  CHECK(other_succeeded);
}

TEST_CASE("an exception in a helper stops the other tasks, and reaches the caller") {
  const Job job = job_with(3);
  const auto deadline = Clock::now() + kPatience;
  const auto task = [&](Index, int thread) {
    if (thread == 2) throw std::range_error("from a helper");
    while (Clock::now() < deadline) job.check();
  };
  CHECK_THROWS_WITH_AS(job.parallel_for(100, task), "from a helper", std::range_error);
  CHECK(Clock::now() < deadline);
  CHECK(uses_every_thread(job_with(3)));
}

TEST_CASE("the caller polls while it waits for a helper, and a poll can stop the job") {
  const auto caller = std::this_thread::get_id();
  const auto deadline = Clock::now() + kPatience;
  std::atomic<bool> helper_started = false;
  const Job job(2, [&] {
    if (std::this_thread::get_id() != caller) throw std::logic_error("polled by a helper");
    if (helper_started) throw std::range_error("interrupted");
  });
  const auto task = [&](Index, int thread) {
    if (thread != 0) helper_started = true;
    while (Clock::now() < deadline && (thread != 0 || !helper_started)) {
      if (thread != 0) job.check();
      std::this_thread::yield();
    }
  };
  CHECK_THROWS_WITH_AS(job.parallel_for(2, task), "interrupted", std::range_error);
  CHECK(Clock::now() < deadline);
}

TEST_CASE("a forked child and its parent both have threads") {
  REQUIRE(uses_every_thread(job_with(3)));
  const pid_t child = fork();
  if (child == 0) _exit(uses_every_thread(job_with(3)) ? 0 : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(uses_every_thread(job_with(3)));
}

}  // namespace
}  // namespace mercer

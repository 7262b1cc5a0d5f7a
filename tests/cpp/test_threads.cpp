// Parallel loops, their cancellation, and the thread pool behind them.
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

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

TEST_CASE("equal tasks have room for every thread, and most of a long list run alone") {
  for (const int threads : {1, 2, 22, 23, 44, 45, 64, 200}) {
    const std::vector<int> sizes = team_sizes(std::vector<double>(45, 1.0), threads);
    CHECK(std::ranges::is_sorted(sizes));
    CHECK(sizes.front() >= threads / 45.0);
    CHECK(sizes.front() <= 1 + 2 * threads / 45);
    CHECK(sizes.back() == threads);
  }
  CHECK(std::ranges::count(team_sizes(std::vector<double>(325, 1.0), 2), 1) == 322);
  CHECK(team_sizes(std::vector<double>{100, 1, 1}, 16).front() == 16);
}

TEST_CASE("tasks run side by side, however many threads there are") {
  for (const int threads : {2, 23, 50}) {
    const auto deadline = Clock::now() + kPatience;
    const int at_once = std::min(threads, 45);
    std::atomic<int> started = 0;
    std::atomic<int> met = 0;
    job_with(threads).parallel_teams(std::vector<double>(45, 1.0), [&](Index, const Job& team) {
      ++started;
      while (started < at_once && Clock::now() < deadline) std::this_thread::yield();
      met += started >= at_once && runs_each_task_once(team, 20) ? 1 : 0;
    });
    CHECK(met == 45);
  }
}

TEST_CASE("threads that have no task left join the one that still runs") {
  bool had_everyone = false;
  job_with(5).parallel_teams(std::vector<double>{9, 1, 1}, [&](Index task, const Job& team) {
    if (task == 0) had_everyone = team.threads() == 5 && uses_every_thread(team);
  });
  CHECK(had_everyone);
}

TEST_CASE("a failure in one team ends the loops of the others") {
  for (int repeat = 0; repeat < 50; ++repeat) {
    std::atomic<bool> was_cut_short = false;
    const auto task = [&](Index index, const Job& team) {
      team.parallel_for(8, [&](Index at, int) { require(index != 1 || at != 5, "It failed."); });
      while (!was_cut_short) was_cut_short = !runs_each_task_once(team, 50);
    };
    CHECK_THROWS_WITH(job_with(4).parallel_teams(std::vector<double>{1, 1}, task), "It failed.");
    CHECK(!was_cut_short);
  }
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

#ifndef _WIN32
TEST_CASE("a forked child and its parent both have threads") {
  REQUIRE(uses_every_thread(job_with(3)));
  const pid_t child = fork();
  if (child == 0) _exit(uses_every_thread(job_with(3)) ? 0 : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(uses_every_thread(job_with(3)));
}
#endif

}  // namespace
}  // namespace mercer

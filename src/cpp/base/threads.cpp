#include "base/threads.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <utility>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace mercer {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(40);

// A waiting thread spins, then yields, then sleeps. On a busy core, yielding costs a whole turn.
constexpr auto kSpinTime = std::chrono::microseconds(200);
constexpr auto kYieldTime = std::chrono::milliseconds(3);

// Unwinds the other threads once one has failed. It never leaves parallel_for.
struct Cancelled : std::exception {};

// The size of the team that OpenMP keeps for this thread.
thread_local int started_threads = 1;

// In a forked child of a process that has used LLVM's OpenMP.
bool has_lost_pool = false;

// Threads 1 to count - 1, as far as they can be started.
std::vector<std::jthread> start_threads(int count, const std::function<void(int)>& member) {
  std::vector<std::jthread> threads;
  try {
    for (int thread = 1; thread < count; ++thread) threads.emplace_back(member, thread);
  } catch (const std::exception&) {
    return threads;
  }
  return threads;
}

// libgomp ends the process if it cannot start a thread, as under a limit on memory or processes.
// So they are tried first, which also leaves their stacks in the C library's cache.
[[maybe_unused]] int startable_threads(int wanted) {
  if (wanted > started_threads) {
    const auto trials = start_threads(wanted - started_threads + 1, [](int) {});
    wanted = started_threads + static_cast<int>(trials.size());
  }
  return started_threads = wanted;
}

// A forked child inherits the record of a thread pool but not the threads, and would wait for them
// for ever. libgomp can release its pool first, and both processes then start a new one. LLVM's
// runtime mends itself only if it was idle, so its children do without it.
void prepare_for_forks() {
#if defined(_OPENMP) && defined(__clang__)
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { has_lost_pool = true; });
#elif defined(_OPENMP)
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] {
        omp_pause_resource_all(omp_pause_soft);
        started_threads = 1;
      },
      nullptr, nullptr);
#endif
}

void run_team(int threads, const std::function<void(int)>& member) {
  prepare_for_forks();
  if (has_lost_pool) {
    const auto others = start_threads(threads, member);
    return member(0);
  }
#ifdef _OPENMP
#pragma omp parallel num_threads(startable_threads(threads))
  member(omp_get_thread_num());
#else
  member(0);
#endif
}

}  // namespace

struct Job::Shared {
  std::function<void()> poll;
  std::thread::id caller = std::this_thread::get_id();
  Clock::time_point next_poll = Clock::now() + kPollInterval;
  std::atomic<bool> cancelled = false;
};

// Thread 0 posts work, and any other thread that is awake joins in.
class Job::Team {
 public:
  using Work = std::function<void(int)>;

  // Returns when every thread has left `work`. Meanwhile it polls, so that Ctrl-C is heard.
  void share(const Work& work, const std::function<void()>& poll) {
    work_ = &work;
    announce();
    work(0);
    work_ = nullptr;
    for (const auto start = Clock::now(); joined_ > 0;) {
      const auto waited = Clock::now() - start;
      if (waited < kSpinTime) continue;
      poll();
      waited < kYieldTime ? std::this_thread::yield() : std::this_thread::sleep_for(kSpinTime);
    }
  }

  void stand_by(int thread) {
    for (int seen = 0; !is_dismissed_;) {
      const auto start = Clock::now();
      while (news_ == seen && Clock::now() - start < kYieldTime) std::this_thread::yield();
      news_.wait(seen);
      seen = news_;
      // Joining comes before looking, so thread 0 cannot miss a thread that has seen its work.
      ++joined_;
      if (const Work* work = work_) (*work)(thread);
      --joined_;
    }
  }

  void dismiss() {
    is_dismissed_ = true;
    announce();
  }

 private:
  void announce() {
    ++news_;
    news_.notify_all();
  }

  std::atomic<const Work*> work_ = nullptr;
  std::atomic<int> news_ = 0;
  std::atomic<int> joined_ = 0;
  std::atomic<bool> is_dismissed_ = false;
};

Job::Job(int threads, std::function<void()> poll)
    : threads_(has_openmp() ? std::max(threads, 1) : 1), shared_(std::make_shared<Shared>()) {
  shared_->poll = std::move(poll);
}

Job Job::serial() const {
  Job job = *this;
  job.threads_ = 1;
  return job;
}

void Job::check() const {
  if (shared_->cancelled.load(std::memory_order_relaxed)) throw Cancelled();
  if (std::this_thread::get_id() != shared_->caller || Clock::now() < shared_->next_poll) return;
  shared_->poll();
  shared_->next_poll = Clock::now() + kPollInterval;
}

void Job::parallel_for(Index count, const std::function<void(Index, int)>& task) const {
  if (threads_ == 1 || count <= 1) {
    for (Index index = 0; index < count; ++index) {
      check();
      task(index, 0);
    }
    return;
  }

  if (team_ == nullptr) return with_team([&](const Job& job) { job.parallel_for(count, task); });

  std::atomic<Index> next = 0;
  std::exception_ptr failure;
  const auto guarded = [&](const auto& work) {
    try {
      work();
    } catch (...) {
      if (!shared_->cancelled.exchange(true)) failure = std::current_exception();
    }
  };
  const auto take_tasks = [&](int thread) {
    guarded([&] {
      for (Index index = next++; index < count; index = next++) {
        check();
        task(index, thread);
      }
    });
  };
  team_->share(take_tasks, [&] { guarded([&] { check(); }); });
  if (failure) std::rethrow_exception(failure);
}

void Job::with_team(const std::function<void(const Job&)>& body) const {
  if (threads_ == 1 || team_ != nullptr) return body(*this);
  Team team;
  Job job = *this;
  job.team_ = &team;
  std::exception_ptr failure;
  run_team(threads_, [&](int thread) {
    if (thread != 0) return team.stand_by(thread);
    try {
      body(job);
    } catch (...) {
      failure = std::current_exception();
    }
    team.dismiss();
  });
  if (failure) std::rethrow_exception(failure);
}

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

int openmp_thread_limit() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

}  // namespace mercer

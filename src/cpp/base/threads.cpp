#include "base/threads.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <utility>

#include "base/thread_pool.h"

namespace mercer {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(40);

// The caller spins this long for a task to end before it yields. On a busy core, yielding costs a
// whole time slice.
constexpr auto kSpinTime = std::chrono::microseconds(200);

// This exception unwinds the other threads once one has failed. It never leaves parallel_for.
struct Cancelled : std::exception {};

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

  // Returns when every thread has left `work`. Meanwhile it polls, so that Ctrl-C is noticed.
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

  void serve(int thread) {
    for (int seen = 0; !is_dismissed_;) {
      seen = wait_for_change(announcements_, seen);
      // A thread increments `joined_` before it reads `work_`. So thread 0 waits for every thread
      // that has seen its work.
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
    ++announcements_;
    announcements_.notify_all();
  }

  std::atomic<const Work*> work_ = nullptr;
  std::atomic<int> announcements_ = 0;
  std::atomic<int> joined_ = 0;
  std::atomic<bool> is_dismissed_ = false;
};

Job::Job(int threads, std::function<void()> poll)
    : threads_(std::max(threads, 1)), shared_(std::make_shared<Shared>()) {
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
  // A helper that wakes late may look at the team after this call has returned.
  const auto team = std::make_shared<Team>();
  const Helpers helpers(threads_ - 1, [team](int helper) { team->serve(helper + 1); });
  Job job = *this;
  job.team_ = team.get();
  try {
    body(job);
  } catch (...) {
    team->dismiss();
    throw;
  }
  team->dismiss();
}

}  // namespace mercer

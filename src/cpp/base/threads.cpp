#include "base/threads.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "base/thread_pool.h"

namespace mercer {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(40);

// The caller spins this long for a task to end before it yields. On a busy core, yielding costs a
// whole time slice.
constexpr auto kSpinTime = std::chrono::microseconds(200);

// A task may take this many times as long as its cost suggests.
constexpr double kCostDoubt = 2;

// This exception unwinds the other threads once one has failed. It never leaves parallel_for.
struct Cancelled : std::exception {};

}  // namespace

struct Job::Shared {
  std::function<void()> poll;
  std::thread::id caller = std::this_thread::get_id();
  Clock::time_point next_poll = Clock::now() + kPollInterval;
  std::atomic<bool> cancelled = false;
  std::mutex mutex;            // guards `failure`
  std::exception_ptr failure;  // the first one, which is set before `cancelled`

  void guard(const auto& work) {
    try {
      work();
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
      cancelled = true;
    }
  }
};

// Thread 0 posts work, and any other thread that is awake joins in.
class Job::Team {
 public:
  using Work = std::function<void(int)>;

  // Returns when every thread has left `work`. Meanwhile it polls, so that Ctrl-C is noticed.
  void share(const Work& work, const std::function<void()>& poll) {
    work_ = &work;
    announcements_.advance();
    work(0);
    work_ = nullptr;
    for (const auto start = Clock::now(); joined_ > 0;) {
      if (Clock::now() - start >= kSpinTime) pause(start, poll);
    }
  }

  // The job's caller passes `poll`, because it must notice Ctrl-C while it waits.
  void serve(int thread, const std::function<void()>& poll = {}) {
    for (int seen = 0; !is_dismissed_;) {
      for (const auto start = Clock::now(); poll && announcements_.count() == seen;)
        pause(start, poll);
      seen = announcements_.wait_for_change(seen);
      // A thread increments `joined_` before it reads `work_`. So thread 0 waits for every thread
      // that has seen its work.
      ++joined_;
      if (const Work* work = work_) (*work)(thread);
      --joined_;
    }
  }

  void dismiss() {
    is_dismissed_ = true;
    announcements_.advance();
  }

 private:
  static void pause(Clock::time_point start, const std::function<void()>& poll) {
    poll();
    Clock::now() - start < kYieldTime ? std::this_thread::yield()
                                      : std::this_thread::sleep_for(kSpinTime);
  }

  std::atomic<const Work*> work_ = nullptr;
  EventCount announcements_;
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
  const auto take_tasks = [&](int thread) {
    shared_->guard([&] {
      for (Index index = next++; index < count; index = next++) {
        check();
        task(index, thread);
      }
    });
  };
  team_->share(take_tasks, [&] { shared_->guard([&] { check(); }); });
  // The failure may be in another team, but this loop has then been cut short too.
  if (shared_->cancelled) std::rethrow_exception(shared_->failure);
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

void Job::parallel_teams(std::span<const double> costs,
                         const std::function<void(Index, const Job&)>& task) const {
  if (threads_ == 1 || costs.size() == 1) {
    return with_team([&](const Job& job) {
      job.serial().parallel_for(std::ssize(costs), [&](Index index, int) { task(index, job); });
    });
  }
  struct Running {
    std::shared_ptr<Team> team;
    double cost = 0;
    int members = 0;
    int size = 0;

    double need() const { return members < size ? cost / members : 0; }
  };
  const std::vector<int> sizes = team_sizes(costs, threads_);
  std::mutex mutex;  // guards `next` and `running`
  Index next = 0;
  std::vector<Running> running(threads_);

  const auto lead = [&](Index index, Team* team) {
    Job job = *this;
    job.threads_ = sizes[index];
    job.team_ = team;
    task(index, job);
  };
  const std::function<void()> poll = [&] { shared_->guard([&] { check(); }); };
  parallel_for(costs.empty() ? 0 : threads_, [&](Index lane, int) {
    while (true) {
      check();
      std::unique_lock lock(mutex);
      if (next < std::ssize(costs)) {
        const Index index = next++;
        const auto team = std::make_shared<Team>();
        running[lane] = {team, costs[index], 1, sizes[index]};
        lock.unlock();
        shared_->guard([&] { lead(index, team.get()); });  // the team must be dismissed in any case
        lock.lock();
        running[lane] = {};
        team->dismiss();
        continue;
      }
      Running& neediest = *std::ranges::max_element(running, {}, &Running::need);
      if (neediest.need() == 0) return;
      const std::shared_ptr<Team> team = neediest.team;
      const int thread = neediest.members++;
      lock.unlock();
      team->serve(thread, std::this_thread::get_id() == shared_->caller ? poll : nullptr);
    }
  });
}

std::vector<int> team_sizes(std::span<const double> costs, int threads) {
  std::vector<int> sizes(costs.size());
  double remaining = 0;
  for (Index index = std::ssize(costs) - 1; index >= 0; --index) {
    remaining += costs[index];
    const double share = kCostDoubt * costs[index] / remaining;
    sizes[index] = share < 1 ? std::max(static_cast<int>(std::ceil(share * threads)), 1) : threads;
  }
  return sizes;
}

}  // namespace mercer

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

// Unwinds the other threads once one has failed. It never leaves parallel_for.
struct Cancelled : std::exception {};

// A forked child inherits libgomp's record of a thread pool but not the threads, and would wait
// for them for ever. Releasing the pool first lets both processes start a new one.
void release_threads_before_forks() {
#if defined(_OPENMP) && !defined(__clang__)
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
}

void run_team([[maybe_unused]] int threads, const std::function<void(int)>& member) {
  release_threads_before_forks();
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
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

  std::atomic<Index> next = 0;
  std::atomic<Index> finished = 0;
  std::exception_ptr failure;
  const auto poll_until_finished = [&] {
    const auto spin_until = Clock::now() + std::chrono::milliseconds(2);
    while (finished < count) {
      check();
      if (Clock::now() < spin_until) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
  };
  run_team(threads_, [&](int thread) {
    try {
      for (Index index = next++; index < count; index = next++) {
        check();
        task(index, thread);
        ++finished;
      }
      // At the barrier the calling thread would be deaf to Ctrl-C.
      if (thread == 0) poll_until_finished();
    } catch (...) {
      if (!shared_->cancelled.exchange(true)) failure = std::current_exception();
    }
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

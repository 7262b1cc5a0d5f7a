#include "base/thread_pool.h"

#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "base/system_thread.h"

namespace mercer {
namespace {

using Routine = std::shared_ptr<const std::function<void(int)>>;

}  // namespace

class Worker {
 public:
  // Returns null if the system has no room for another thread.
  static std::unique_ptr<Worker> start() {
    auto worker = std::make_unique<Worker>();
    worker->thread_ = SystemThread::start([self = worker.get()] { self->serve(); });
    if (!worker->thread_) return nullptr;
    // Wait until the worker has allocated its memory. Otherwise this thread could use up the
    // address space first.
    worker->starts_.wait_for_change(0);
    return worker;
  }

  void assign(Routine routine, int number, const Affinity& affinity) {
    if (affinity != affinity_) thread_->set_affinity(affinity_ = affinity);
    {
      const std::scoped_lock lock(mutex_);
      routine_ = std::move(routine);
      number_ = number;
    }
    assignments_.advance();
  }

  void stop() {
    is_stopped_ = true;
    assignments_.advance();
    thread_->join();
  }

 private:
  void serve() {
    allocate_thread_storage();
    starts_.advance();
    for (int seen = 0; !is_stopped_;) {
      seen = assignments_.wait_for_change(seen);
      std::unique_lock lock(mutex_);
      const Routine routine = std::move(routine_);
      const int number = number_;
      lock.unlock();
      if (routine) (*routine)(number);
    }
  }

  std::unique_ptr<SystemThread> thread_;
  Affinity affinity_ = current_affinity();
  std::mutex mutex_;  // guards routine_ and number_
  Routine routine_;
  int number_ = 0;
  EventCount assignments_;
  EventCount starts_;
  std::atomic<bool> is_stopped_ = false;
};

namespace {

struct Pool {
  std::mutex mutex;
  std::vector<Worker*> idle;
  std::size_t started = 0;
  Affinity extra_cpus;
};

// A forked child has only the thread that forked. So the idle workers end first, and each process
// starts new ones when it needs them. Workers that were busy are not in the idle list, so the child
// never uses them.
void stop_idle_workers(Pool& pool) {
  for (Worker* worker : pool.idle) {
    worker->stop();
    delete worker;
  }
  pool.started -= pool.idle.size();
  pool.idle.clear();
}

// The pool is never destroyed, because a daemon thread may still be at work when the process exits.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it allocates only a few bytes
Pool* const the_pool = [] {
  at_fork(
      [] {
        the_pool->mutex.lock();
        stop_idle_workers(*the_pool);
      },
      [] { the_pool->mutex.unlock(); });
  return new Pool;
}();

}  // namespace

void EventCount::advance() {
  ++count_;
  // A sleeper is counted before it reads `count_`, and holds the mutex until it sleeps.
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
}

int EventCount::wait_for_change(int seen) {
  const auto end = std::chrono::steady_clock::now() + kYieldTime;
  while (count_ == seen && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  if (count_ != seen) return count_;
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, [&] { return count_ != seen; });
  --sleepers_;
  return count_;
}

Helpers::Helpers(int count, const std::function<void(int)>& routine) {
  const Routine shared = std::make_shared<const std::function<void(int)>>(routine);
  workers_.reserve(count);
  Pool& pool = *the_pool;
  const std::scoped_lock lock(pool.mutex);
  pool.idle.reserve(pool.started + count);  // so that returning them cannot fail
  while (std::ssize(pool.idle) < count) {
    auto worker = Worker::start();
    if (!worker) break;
    pool.idle.push_back(worker.release());
    ++pool.started;
  }
  Affinity affinity = current_affinity();
  if (affinity.any()) affinity |= pool.extra_cpus;  // no CPU means that they are not known
  for (int number = 0; number < count && !pool.idle.empty(); ++number) {
    workers_.push_back(pool.idle.back());
    pool.idle.pop_back();
    workers_.back()->assign(shared, number, affinity);
  }
}

Helpers::~Helpers() {
  const std::scoped_lock lock(the_pool->mutex);
  the_pool->idle.insert(the_pool->idle.end(), workers_.rbegin(), workers_.rend());
}

void allow_cpus(const std::vector<int>& cpus) {
  const std::scoped_lock lock(the_pool->mutex);
  Affinity& extra = the_pool->extra_cpus.reset();
  for (const int cpu : cpus) {
    if (std::cmp_less(cpu, extra.size())) extra.set(cpu);
  }
}

void allocate_thread_storage() {
  [[maybe_unused]] const volatile int count = std::uncaught_exceptions();
}

}  // namespace mercer

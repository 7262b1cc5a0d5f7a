#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

namespace mercer {
namespace {

// The size is explicit because the platform's default can be as little as 128 KB, or as much as
// `ulimit -s`.
constexpr std::size_t kStackBytes = std::size_t{4} << 20;

// A new thread may have to map this much for its first allocations.
constexpr std::size_t kStartBytes = std::size_t{4} << 20;

bool has_address_space(std::size_t bytes) {
  void* trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

#ifdef __linux__
class Affinity {
 public:
  // Returns the calling thread's CPUs, and the given ones.
  static Affinity current(const std::vector<int>& more = {}) {
    Affinity affinity;
    if (sched_getaffinity(0, sizeof(cpu_set_t), &affinity.cpus_) != 0) return {};
    for (const int cpu : more) CPU_SET(cpu, &affinity.cpus_);
    return affinity;
  }
  bool operator==(const Affinity& other) const { return CPU_EQUAL(&cpus_, &other.cpus_); }
  void apply(pthread_t thread) const { pthread_setaffinity_np(thread, sizeof(cpus_), &cpus_); }

 private:
  cpu_set_t cpus_{};
};
#else
struct Affinity {
  static Affinity current(const std::vector<int>& = {}) { return {}; }
  bool operator==(const Affinity&) const = default;
  void apply(pthread_t) const {}
};
#endif

using Routine = std::shared_ptr<const std::function<void(int)>>;

}  // namespace

class Worker {
 public:
  // Returns null if the system has no room for another thread.
  static std::unique_ptr<Worker> start() {
    auto worker = std::make_unique<Worker>();
    if (!has_address_space(kStackBytes + kStartBytes)) return nullptr;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    const int error = pthread_create(&worker->thread_, &attributes, &Worker::run, worker.get());
    pthread_attr_destroy(&attributes);
    if (error != 0) return nullptr;
    // Wait until the worker has allocated its memory. Otherwise this thread could use up the
    // address space first.
    worker->is_ready_.wait(0);
    return worker;
  }

  void assign(Routine routine, int number, const Affinity& affinity) {
    if (affinity != affinity_) (affinity_ = affinity).apply(thread_);
    {
      const std::scoped_lock lock(mutex_);
      routine_ = std::move(routine);
      number_ = number;
    }
    wake();
  }

  void stop() {
    is_stopped_ = true;
    wake();
    pthread_join(thread_, nullptr);
  }

 private:
  static void* run(void* self) {
    static_cast<Worker*>(self)->serve();
    return nullptr;
  }

  void serve() {
    allocate_thread_storage();
    is_ready_ = 1;
    is_ready_.notify_one();
    for (int seen = 0; !is_stopped_;) {
      seen = wait_for_change(assignments_, seen);
      std::unique_lock lock(mutex_);
      const Routine routine = std::move(routine_);
      const int number = number_;
      lock.unlock();
      if (routine) (*routine)(number);
    }
  }

  void wake() {
    ++assignments_;
    assignments_.notify_one();
  }

  pthread_t thread_{};
  Affinity affinity_ = Affinity::current();
  std::mutex mutex_;  // guards routine_ and number_
  Routine routine_;
  int number_ = 0;
  std::atomic<int> assignments_ = 0;
  std::atomic<int> is_ready_ = 0;  // a wait on an int needs no state that the process shares
  std::atomic<bool> is_stopped_ = false;
};

namespace {

struct Pool {
  std::mutex mutex;
  std::vector<Worker*> idle;
  std::size_t started = 0;
  std::vector<int> extra_cpus;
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
  pthread_atfork(
      [] {
        the_pool->mutex.lock();
        stop_idle_workers(*the_pool);
      },
      [] { the_pool->mutex.unlock(); }, [] { the_pool->mutex.unlock(); });
  return new Pool;
}();

}  // namespace

int wait_for_change(const std::atomic<int>& counter, int seen) {
  const auto end = std::chrono::steady_clock::now() + kYieldTime;
  while (counter == seen && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  counter.wait(seen);
  return counter;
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
  const Affinity affinity = Affinity::current(pool.extra_cpus);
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
  the_pool->extra_cpus = cpus;
}

void allocate_thread_storage() {
  [[maybe_unused]] const volatile int count = std::uncaught_exceptions();
}

}  // namespace mercer

#include "base/system_thread.h"

#ifdef _WIN32
#include <process.h>
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#endif

#include <bit>
#include <utility>

namespace mercer {
namespace {

// The size is explicit because the platform's default can be as little as 128 KB, or as much as
// `ulimit -s`.
constexpr std::size_t kStackBytes = std::size_t{4} << 20;

#ifdef _WIN32

struct Thread final : SystemThread {
  std::function<void()> routine;
  HANDLE handle = nullptr;

  bool launch() {
    const auto run = [](void* self) -> unsigned {
      static_cast<Thread*>(self)->routine();
      return 0;
    };
    handle = std::bit_cast<HANDLE>(_beginthreadex(nullptr, kStackBytes, run, this,
                                                  STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr));
    return handle != nullptr;
  }

  void join() override {
    WaitForSingleObject(handle, INFINITE);
    CloseHandle(handle);
  }
};

#else

// A new thread may have to map this much for its first allocations.
constexpr std::size_t kStartBytes = std::size_t{4} << 20;

bool has_address_space(std::size_t bytes) {
  void* trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

struct Thread final : SystemThread {
  std::function<void()> routine;
  pthread_t handle{};

  bool launch() {
    if (!has_address_space(kStackBytes + kStartBytes)) return false;
    const auto run = [](void* self) -> void* {
      static_cast<Thread*>(self)->routine();
      return nullptr;
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    const int error = pthread_create(&handle, &attributes, run, this);
    pthread_attr_destroy(&attributes);
    return error == 0;
  }

  void join() override { pthread_join(handle, nullptr); }

#ifdef __linux__
  void set_affinity(const Affinity& affinity) override {
    const auto cpus = std::bit_cast<cpu_set_t>(affinity);
    pthread_setaffinity_np(handle, sizeof(cpus), &cpus);
  }
#endif
};

#endif

}  // namespace

Affinity current_affinity() {
#ifdef __linux__
  // Both types are arrays of words, with one bit for each CPU in the same order.
  if (cpu_set_t cpus; sched_getaffinity(0, sizeof(cpus), &cpus) == 0) {
    return std::bit_cast<Affinity>(cpus);
  }
#endif
  return {};
}

std::unique_ptr<SystemThread> SystemThread::start(std::function<void()> routine) {
  auto thread = std::make_unique<Thread>();
  thread->routine = std::move(routine);
  if (!thread->launch()) return nullptr;
  return thread;
}

void at_fork([[maybe_unused]] void (*before)(), [[maybe_unused]] void (*after)()) {
#ifndef _WIN32
  pthread_atfork(before, after, after);
#endif
}

}  // namespace mercer

// What the thread pool needs from the operating system. std::thread cannot set a stack's size or a
// thread's CPUs.
#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <memory>

namespace mercer {

// The CPUs that a thread may run on. Only Linux reads and sets them.
using Affinity = std::bitset<1024>;

Affinity current_affinity();

class SystemThread {
 public:
  // Returns null if the system has no room for another thread. The routine must not throw.
  static std::unique_ptr<SystemThread> start(std::function<void()> routine);

  virtual ~SystemThread() = default;
  virtual void join() = 0;
  virtual void set_affinity(const Affinity&) {}
};

// Registers functions that run before a fork, and after it in both processes. Windows has no fork.
void at_fork(void (*before)(), void (*after)());

}  // namespace mercer

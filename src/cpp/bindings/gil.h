// Releases and takes Python's global interpreter lock (GIL).
#pragma once

#include <pybind11/pybind11.h>

#include <thread>

#include "base/threads.h"

namespace mercer {

namespace py = pybind11;

// At exit, Python ends a daemon thread that asks for the GIL by unwinding its stack, which would
// abort the process in a destructor or a parallel loop. Such a thread waits here instead.
template <class Action>
void or_wait_for_exit(Action action) {
  try {
    action();
  } catch (...) {
    if (std::current_exception()) throw;  // that unwinding is not a C++ exception
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

template <class Action>
void with_gil(Action action) {
  or_wait_for_exit([&] {
    const py::gil_scoped_acquire gil;
    or_wait_for_exit(action);
  });
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): taking the GIL throws nothing
  ~ReleasedGil() {
    or_wait_for_exit([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Returns a reference that may be dropped without the GIL.
inline std::shared_ptr<py::object> hold(py::object object) {
  return {new py::object(std::move(object)),
          [](py::object* held) { with_gil([held] { delete held; }); }};
}

// Runs work(job) without the GIL. Ctrl-C stops it, as does an exception from `on_poll`.
template <class Work>
auto without_gil(int threads, Work work, const std::function<void()>& on_poll = {}) {
  const Job job(threads, [&on_poll] {
    with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      if (on_poll) on_poll();
    });
  });
  const ReleasedGil released;
  return work(job);
}

}  // namespace mercer

"""Every estimator beside other libraries' threads: BLAS's, OpenMP's, and after a fork or a cap."""

from pathlib import Path

import pytest

from samples import output_of

pytestmark = pytest.mark.linux("it reads /proc, and forks")

# OpenBLAS gets threads even where the environment or the machine would give it none.
START = f"""
        import os, signal, sys, threading, time, warnings
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        import numpy as np, threadpoolctl, mercer
        from bench.estimators import Size, every_estimator, fit_and_use, generate, with_threads
        warnings.simplefilter("ignore")
        threadpoolctl.threadpool_limits(2, user_api="blas")
        jobs = lambda rows: [
            (name, model, generate(model, Size(rows))) for name, model in every_estimator().items()
        ]
        def status_of(work):
            if (child := os.fork()) == 0:
                signal.alarm(200)
                work()
                os._exit(0)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


def test_no_estimator_wakes_the_threads_of_blas():
    """They would spin against ours, and they are what crashes on large orders."""
    woken = output_of(f"""{START}
        np.ones((500, 500)) @ np.ones((500, 500))  # MKL starts its threads at their first use
        theirs = set(os.listdir("/proc/self/task")) - {{str(os.getpid())}}
        def turns_once_asleep():
            read = lambda: [open(f"/proc/self/task/{{each}}/status").read() for each in theirs]
            while any("R (running)" in each for each in read()):
                time.sleep(0.01)
            return [each[each.index("voluntary_ctxt") :] for each in read()]
        def wakes(work, *arguments):
            before = turns_once_asleep()
            work(*arguments)
            return turns_once_asleep() != before
        assert wakes(np.matmul, np.ones((500, 500)), np.ones((500, 500)))
        print([name for name, model, data in jobs(400) if wakes(fit_and_use, model, *data)])
    """)
    assert woken == "[]"


def test_a_child_works_after_its_parent_used_openmp():
    status = output_of(f"""{START}
        import ctypes
        nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL("libgomp.so.1")
        for library in threadpoolctl.threadpool_info():
            if library["user_api"] == "openmp":  # what `#pragma omp parallel` compiles to
                ctypes.CDLL(library["filepath"]).GOMP_parallel(nothing, None, 2, 0)
        print(status_of(lambda: [fit_and_use(model, *data) for _, model, data in jobs(150)]))
    """)
    assert status == "0"


def test_children_forked_while_another_thread_factorises():
    statuses = output_of(f"""{START}
        X = np.random.default_rng(0).normal(size=(600, 4))
        def work():
            mercer.GPRegressor(optimize=False).fit(X, X[:, 0])
            mercer.KernelPCA(kernel="rbf").fit(X[:200])
        def keep_working():
            while True:
                work()
        threading.Thread(target=keep_working, daemon=True).start()
        print([status_of(work) for _ in range(10)], flush=True)
        os._exit(0)
    """)
    assert statuses == str([0] * 10)


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_under_any_cap_every_estimator_finishes_or_raises_memory_error(n_jobs):
    """The caps lie around what a thread's stack and BLAS's buffers take. Nothing has run before."""
    lines = output_of(f"""{START}
        import resource
        def capped(model, data, megabytes):
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + int(megabytes * 2**20),) * 2)
            try:
                fit_and_use(with_threads(model, {n_jobs}), *data)
            except MemoryError:
                assert megabytes < 1000
        print([
            (name, megabytes)
            for name, model, data in jobs(120)
            for megabytes in (0.1, 4.1, 8.2, 9, 20, 50, 170, 1000)
            if status_of(lambda: capped(model, data, megabytes))
        ])
    """)
    assert lines == "[]"


def test_no_python_thread_starts_with_little_memory():
    """Python would wait for ever on one that ran out of memory as it started."""
    names = output_of("""
        import math, resource, threading
        from mercer._solvers.learnt.schedule import side_by_side
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        tasks = [lambda pace: threading.current_thread().name[:6]] * 2
        for megabytes in (20, 2000):
            resource.setrlimit(resource.RLIMIT_AS, (size + megabytes * 2**20, -1))
            print(*side_by_side(tasks, math.inf, lambda share: None, 2), end=" ")
    """)
    assert names.split() == ["MainTh", "MainTh", "mercer", "mercer"]

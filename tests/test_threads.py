"""How many threads mercer takes, and what it does to other libraries' limits."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import mercer
from estimator_list import WITH_ANY_KERNEL, target_for, with_kernel
from mercer._engine import runtimes
from mercer._engine.threads import limit_blas, one_thread
from mercer._support.cgroups import cpu_quota
from samples import output_of, rbf_block
from saved_models import X, answers_to

PRINT_THREADS = "import mercer; print(mercer.build_info()['threads'])"

needs_two_threads = pytest.mark.skipif(
    mercer.build_info()["threads"] < 2, reason="a limit of one thread would not show"
)


@needs_two_threads
def test_follows_omp_num_threads():
    assert output_of(PRINT_THREADS, OMP_NUM_THREADS="1") == "1"


@needs_two_threads
def test_follows_threadpoolctl():
    before = mercer.build_info()["threads"]
    with threadpool_limits(1):
        assert mercer.build_info()["threads"] == 1
    assert mercer.build_info()["threads"] == before


@pytest.mark.linux("it sets the CPU affinity")
@needs_two_threads
def test_follows_affinity_set_after_import():
    pin = "import mercer, os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert output_of(pin + PRINT_THREADS) == "1"


@pytest.mark.linux("cgroups are Linux's")
@needs_two_threads
def test_follows_a_containers_quota():
    half_a_core = """
        import builtins, io, os, mercer
        QUOTA, real_open, exists = "/sys/fs/cgroup/cpu.max", open, os.path.exists
        os.path.exists = lambda path: path == QUOTA or exists(path)
        builtins.open = lambda path, *rest, **named: (
            io.StringIO("50000 100000") if path == QUOTA else real_open(path, *rest, **named)
        )
        print(mercer.build_info()["threads"])
    """
    assert output_of(half_a_core) == "1"


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"}, 1.5),
        ("0::/a/b", {"a/cpu.max": "800000 100000", "a/b/cpu.max": "20000 10000"}, 2),
        ("0::/elsewhere", {"cpu.max": "300000 100000"}, 3),
        (
            "4:memory:/m\n3:cpu,cpuacct:/a/b",
            {"cpu/a/cpu.cfs_quota_us": "50000", "cpu/a/cpu.cfs_period_us": "100000"}
            | {"cpu/a/b/cpu.cfs_quota_us": "-1", "cpu/a/b/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("0::/a", {"b/cpu.max": "100000 100000"}, math.inf),
    ],
)
def test_the_quota_of_a_nested_group(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == expected


@pytest.mark.linux("it reads /proc")
@pytest.mark.parametrize("first", ["import mercer", "import ctypes; ctypes.CDLL('libgomp.so.1')"])
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "spread"}, {"OMP_PLACES": "threads"}])
@needs_two_threads
def test_openmps_binding_takes_no_core_away(first, binding):
    program = f"""
        {first}
        import os, numpy as np, mercer, threadpoolctl
        before = set(os.listdir("/proc/self/task"))
        mercer.kernels.RBF()(np.eye(1000))
        ours = set(os.listdir("/proc/self/task")) - before
        print(mercer.build_info()["threads"], [os.sched_getaffinity(int(each)) for each in ours])
        with threadpoolctl.threadpool_limits(1):
            print(mercer.build_info()["threads"])
    """
    threads = mercer.build_info()["threads"]
    helpers = [os.sched_getaffinity(0)] * (threads - 1)
    assert output_of(program, **binding) == f"{threads} {helpers}\n1"


def limits():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Give BLAS two threads on any machine, so that a limit of one shows."""
    with threadpool_limits(2, user_api="blas"):
        assert limits() == {2}
        yield


@pytest.mark.usefixtures("two_blas_threads")
def test_overlapping_calls_keep_the_limit_until_the_last_ends():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads = {first: ExitStack(), second: ExitStack()}
        before = [thread.submit(limits).result() for thread in threads]
        for thread, stack in threads.items():
            thread.submit(stack.enter_context, limit_blas(1)).result()
        for thread, stack in threads.items():
            assert thread.submit(limits).result() == {1}
            thread.submit(stack.close).result()
        assert [thread.submit(limits).result() for thread in threads] == before
    assert limits() == {2}


@needs_two_threads
def test_overlapping_tasks_give_openmp_its_threads_back():
    before = runtimes.openmp_limit()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads = {first: ExitStack(), second: ExitStack()}
        for thread, stack in threads.items():
            thread.submit(stack.enter_context, one_thread()).result()
        for thread, stack in threads.items():
            assert thread.submit(runtimes.openmp_limit).result() == 1
            thread.submit(stack.close).result()
    assert runtimes.openmp_limit() == before


@pytest.mark.parametrize("api", ["mkl", "openblas"])
def test_a_limit_that_belongs_to_a_thread_is_restored_in_that_thread(api):
    own = threading.local()

    def read():
        return getattr(own, "limit", 0) or 8

    def write(limit):
        before, own.limit = getattr(own, "limit", 0), limit
        return before

    functions = SimpleNamespace(
        MKL_Get_Max_Threads=read,
        MKL_Set_Num_Threads_Local=write,
        omp_get_max_threads=read,
        omp_set_num_threads=write,
    )
    library = runtimes._as_blas(
        SimpleNamespace(
            internal_api=api, threading_layer="openmp", dynlib=functions, get_num_threads=read
        )
    )
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        restores = {each: each.submit(library.lower, 1).result() for each in (first, second)}
        assert read() == 8
        for thread, restore in restores.items():
            assert thread.submit(read).result() == 1
            thread.submit(restore).result()
            assert thread.submit(read).result() == 8


@pytest.mark.parametrize("n_jobs", [-1, 2])
def test_n_jobs_never_raises_the_limit_of_blas(n_jobs):
    with threadpool_limits(1, user_api="blas"), limit_blas(n_jobs):
        assert limits() == {1}


def test_a_shared_limit_that_the_program_sets_meanwhile_stays():
    history = [8]
    restore = runtimes._SharedLimit(lambda: history[-1], history.append).lower(1)
    history.append(3)
    restore()
    assert history == [8, 1, 3]


def watched_kernel(seen):
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def block(A, B):
        seen.update(each.get_num_threads() for each in libraries)
        return rbf_block(A, B)

    return mercer.kernels.Custom(block)


@pytest.mark.usefixtures("two_blas_threads")
@pytest.mark.parametrize(("n_jobs", "expected"), [(None, {2}), (1, {1})])
def test_a_python_kernel_gets_the_threads_that_n_jobs_allows(n_jobs, expected):
    gram = mercer.Gram(watched_kernel(seen := set()), X, n_jobs=n_jobs)
    gram.to_array(), gram.diagonal(), gram @ X
    assert seen == expected


@pytest.mark.usefixtures("two_blas_threads")
@pytest.mark.parametrize("kind", WITH_ANY_KERNEL, ids=lambda kind: kind.__name__)
def test_every_estimator_holds_a_python_kernel_to_n_jobs(kind):
    model = with_kernel(kind, watched_kernel(seen := set())).set_params(n_jobs=1)
    answers_to(model.fit(X, target_for(model)), X)
    assert seen == {1}


@pytest.mark.posix("it forks")
def test_a_forked_child_drops_the_limits_that_other_threads_hold():
    program = """
        import os, threading, warnings
        from threadpoolctl import threadpool_info, threadpool_limits
        from mercer._engine.threads import limit_blas
        warnings.simplefilter("ignore", DeprecationWarning)
        threadpool_limits(2)
        before, meeting = threadpool_info(), threading.Barrier(2)
        def hold():
            with limit_blas(1):
                meeting.wait(), meeting.wait()
        threading.Thread(target=hold).start()
        meeting.wait()
        if os.fork() == 0:
            os._exit(threadpool_info() != before)
        print(os.wait()[1])
        meeting.wait()
    """
    assert output_of(program) == "0"

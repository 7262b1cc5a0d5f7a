import os
import sys
from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mercer
from mercer._threads import limit_blas, safe_blas
from samples import output_of

PRINT_THREADS = "import mercer; print(mercer.build_info()['threads'])"


def test_follows_omp_num_threads():
    assert output_of(PRINT_THREADS, OMP_NUM_THREADS="1") == "1"


def test_follows_threadpoolctl():
    before = mercer.build_info()["threads"]
    with threadpool_limits(1):
        assert mercer.build_info()["threads"] == 1
    assert mercer.build_info()["threads"] == before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_follows_affinity_set_after_import():
    pin = "import mercer, os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert output_of(pin + PRINT_THREADS) == "1"


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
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


def limits():
    return [each["num_threads"] for each in threadpool_info() if each["internal_api"] == "openblas"]


def test_only_huge_factorisations_hold_openblas_to_one_thread():
    before = limits()
    with safe_blas(5000):
        assert limits() == before
    with safe_blas(20_000):
        assert limits() == [1] * len(before)
    assert limits() == before


def test_overlapping_factorisations_keep_the_limit_until_the_last_ends():
    before, first, second = limits(), ExitStack(), ExitStack()
    first.enter_context(safe_blas(20_000))
    with second, limit_blas(2):
        second.enter_context(safe_blas(20_000))
        first.close()
        assert set(limits()) == {1}
    assert limits() == before


@pytest.mark.parametrize("n_jobs", [-1, 2])
def test_n_jobs_never_raises_the_limit_of_blas(n_jobs):
    with threadpool_limits(1, user_api="blas"), limit_blas(n_jobs):
        assert set(limits()) == {1}


def test_a_forked_child_drops_the_limits_that_other_threads_hold():
    program = """
        import os, threading, warnings
        from threadpoolctl import threadpool_info
        from mercer._threads import limit_blas
        warnings.simplefilter("ignore", DeprecationWarning)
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

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mercer
from mercer._threads import safe_blas
from samples import blobs, output_of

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


def test_a_forked_child_can_fit():
    status = output_of("""
        import os, signal, numpy as np, mercer
        X = np.random.default_rng(0).normal(size=(3000, 8))
        fit = lambda: mercer.SVC().fit(X, X[:, 0] > X[:, 1] ** 2).objective_
        expected = fit()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if fit() == expected else 1)
        print(os.waitpid(child, 0)[1], fit() == expected)
    """)
    assert status == "0 [ True]"


def test_python_threads_share_a_model():
    X, y = blobs(900, classes=3, features=5)
    expected = mercer.SVC().fit(X, y).decision_function(X)
    model = mercer.SVC().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.decision_function, [X] * 16))
    assert all(np.array_equal(result, expected) for result in results)


def test_only_huge_factorisations_hold_openblas_to_one_thread():
    def limits():
        return [
            each["num_threads"] for each in threadpool_info() if each["internal_api"] == "openblas"
        ]

    before = limits()
    with safe_blas(5000):
        assert limits() == before
    with safe_blas(20_000):
        assert limits() == [1] * len(before)
    assert limits() == before

"""Memory that runs out, limits, leaks, and sizes beyond 32 bits."""

import pickle
from functools import reduce
from operator import mul
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import mercer
from mercer.kernels import RBF, Linear
from oracles import assert_close
from samples import output_of, rbf_block
from saved_models import X, reloaded

TESTS = str(Path(__file__).parents[1])
on_linux = pytest.mark.linux("it reads /proc")


@on_linux
def test_under_a_cap_every_failure_is_a_memory_error_with_sizes():
    lines = output_of(
        f"""
        import os, resource, sys, numpy as np, mercer as m
        sys.path.insert(0, {TESTS!r})
        from long_work import rows, landmarks
        from scipy.linalg import blas
        X, y = rows(400_000)
        blas.dgemm(1, X[:999].T, X[:999] @ X[:20].T)  # OpenBLAS itself gives up without its buffers
        calls = [
            *(m.SVC(), m.NuSVR(), m.OneClassSVM(), m.SVCCV(), m.MKLClassifier(), m.KernelKMeans()),
            *(m.KernelRidge(kernel="rbf"), m.KernelRidgeCV(), m.KernelPCA(), m.GPRegressor()),
            *(m.KernelNeighborsClassifier(), m.KernelPerceptron(), m.LowRankRidge(landmarks(9000))),
            lambda X, y: m.kernels.RBF()(X),
            lambda X, y: m.RBFSampler(n_components=1000).fit_transform(X),
        ]
        for spare in (2, 20, 50):
            for call in calls:
                if (child := os.fork()) == 0:
                    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                    resource.setrlimit(resource.RLIMIT_AS, (size + spare * 10**6,) * 2)
                    try:
                        getattr(call, "fit", call)(X, y)
                    except MemoryError as error:
                        print(error, flush=True)
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0, (spare, call)
    """,
        OPENBLAS_NUM_THREADS="1",
    ).splitlines()
    assert len(lines) == 45
    assert all(any(unit in line for unit in ("MB", "GB", "iB")) for line in lines)


@on_linux
def test_a_fit_goes_on_alone_where_no_thread_can_start():
    same = output_of("""
        import resource, numpy as np, mercer
        X = np.random.default_rng(0).normal(size=(700, 8))
        fit = lambda jobs: mercer.SVC(n_jobs=jobs).fit(X, X[:, 0] > X[:, 1] ** 2).objective_
        expected = fit(1)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 5_000_000,) * 2)
        print(fit(2) == expected)
    """)
    assert same == "[ True]"


@on_linux
def test_a_thousand_cycles_do_not_grow_memory():
    growth = output_of(f"""
        import gc, resource, sys
        sys.path.insert(0, {TESTS!r})
        from saved_models import OWN_CASES, answers, fitted
        def after(cycles):
            for cycle in range(cycles):
                name = OWN_CASES[cycle % len(OWN_CASES)]
                answers(fitted(name), name)
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages * resource.getpagesize(), sys.getallocatedblocks()
        # The allocators' pools take about a thousand cycles to reach their full size.
        (memory, blocks), (later_memory, later_blocks) = after(1200), after(1000)
        print(later_memory - memory, later_blocks - blocks)
    """)
    memory, blocks = map(int, growth.split())
    assert memory < 1_000_000
    assert blocks < 1000


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match=r"50,000 classes, but the limit is 2,048\. .* use SVR"):
        mercer.SVC().fit(np.zeros((50_000, 1)), np.arange(50_000))


def test_the_most_features():
    def rows(width):
        return sparse.csr_array(([1.0, 2.0], [0, width - 1], [0, 1, 2]), (2, width))

    assert_close(RBF(gamma=0.1)(rows(2**31 - 1)), np.exp([[0, -0.5], [-0.5, 0]]), 1e-15)
    with pytest.raises(ValueError, match="2,147,483,647 features"):
        RBF()(rows(2**31 + 5))


def test_thousands_of_terms_make_a_kernel_like_any_other():
    gammas = np.linspace(0.1, 1, 2000)
    total = sum(RBF(gamma=gamma) for gamma in gammas)
    assert_close(total(X), sum(rbf_block(X, X, gamma) for gamma in gammas), 1e-13)
    assert reloaded(total) == pickle.loads(pickle.dumps(total)) == total
    assert repr(total).count("RBF") == 2000
    assert_close(reduce(mul, [RBF(gamma=1e-3)] * 500)(X), rbf_block(X, X, 0.5), 1e-12)


def test_the_deepest_kernel_works_and_a_deeper_one_is_refused():
    deepest = reduce(lambda kernel, _: kernel**1, range(63), Linear())
    model = mercer.SVR(kernel=deepest).fit(X, X[:, 0])
    for twin in (reloaded(model), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="nested 65 deep"):
        deepest**1
    with pytest.raises(ValueError, match="16,383 parts"):
        reduce(lambda kernel, _: kernel + kernel, range(100), Linear())


@pytest.mark.slow
@pytest.mark.parametrize("form", ["square", "between", "features"])
def test_an_output_of_more_than_two_billion_entries(form, rng):
    rows = rng.normal(size=(47_000, 60)).astype(np.float32)
    ends = np.r_[0, 45_691, 45_692, -2, -1]
    if form == "features":
        sampler = mercer.RBFSampler(gamma=0.01, n_components=47_000, random_state=0).fit(rows)
        values = sampler.transform(rows)
        angles = rows[ends] @ sampler.random_weights_ + sampler.random_offset_
        expected = np.sqrt(2 / 47_000) * np.cos(angles)
    else:
        values = RBF(gamma=0.01)(rows, None if form == "square" else rows.copy())
        expected = rbf_block(rows[ends], rows, 0.01)
    assert values.size > 2**31
    assert_close(values[ends], expected, 1e-4)

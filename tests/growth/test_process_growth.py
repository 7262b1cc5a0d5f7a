"""The memory of a Gaussian process, and the calls that a normalised Python kernel gets."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from mercer import GPRegressor, Gram, KernelRidge
from mercer.kernels import Custom


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_draws_for_many_targets_share_one_covariance(rng):
    X = rng.normal(size=(200, 2))
    model = GPRegressor(optimize=False).fit(X, rng.normal(size=(200, 500)))
    assert peak_megabytes(lambda: model.sample_y(X)) < 8  # a covariance for each takes 160


@pytest.mark.parametrize(
    ("options", "rows", "targets"),
    [
        ({}, 800, 1),
        ({}, 100, 2000),
        ({"n_inducing": 100}, 20_000, 1),
        ({"n_inducing": 100}, 2000, 100),
        ({"kernel": "poly"}, 20_000, 1),
    ],
)
def test_max_memory_holds(options, rows, targets, rng):
    X, y = rng.normal(size=(rows, 4)), rng.normal(size=(rows, targets))
    model = GPRegressor(max_memory=8, optimize=False, **options)
    assert peak_megabytes(lambda: model.fit(X, y)) < 8
    queries = rng.normal(size=(10_000 // targets, 4))
    assert peak_megabytes(lambda: model.predict(queries, return_std=True)) < 8


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_empty_sparse_columns_take_no_memory(kernel, rng):
    columns = np.sort(rng.choice(50, (60, 1)) + np.arange(0, 400, 100)) * 100_000
    X = sparse.csr_array((rng.normal(size=240), columns.ravel(), np.arange(0, 241, 4)))
    assert peak_megabytes(lambda: GPRegressor(kernel).fit(X, np.sin(X.sum(axis=1))).predict(X)) < 5


class CountingLetters:
    entries = 0

    def __call__(self, A, B):
        self.entries += len(A) * len(B)
        return [[1 + (a[0] == b[0]) + (a == b) for b in B] for a in A]


WORDS = [str(number) for number in range(1100)]


def test_an_impossible_job_is_refused_before_any_kernel_value():
    function = CountingLetters()
    with pytest.raises(MemoryError, match="Set n_inducing"):
        GPRegressor(1.0 * Custom(function), max_memory=1).fit(WORDS, np.arange(1100))
    assert function.entries == 0
    model = GPRegressor(Custom(function), max_memory=1).fit(WORDS[:20], np.arange(20))
    function.entries = 0
    for method, options in ((model.predict, {"return_cov": True}), (model.sample_y, {})):
        with pytest.raises(MemoryError, match="covariance of 1,100 rows"):
            method(WORDS, **options)
    assert function.entries == 0


def test_each_norm_is_computed_once():
    function = CountingLetters()
    kernel = 2 * (Custom(function) + 1).normalized() ** 2 + 1
    Gram(kernel, WORDS, WORDS[:300]) @ np.ones(300)
    assert function.entries == 1100 * 300 + 1100 + 300

    model = KernelRidge(kernel=kernel).fit(WORDS[:100], np.arange(100))
    model.predict(["7"])
    function.entries = 0
    model.predict(["8"])
    assert function.entries == 100 + 1

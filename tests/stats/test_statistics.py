"""The statistics and their null distributions, against brute force."""

import itertools

import numpy as np
import pytest
from scipy import stats

from mercer._engine.gram import Gram
from mercer._engine.shifts import OffsetPowers, shifted_products
from mercer._support.progress import ignore_progress
from mercer.kernels import RBF, Laplacian, Linear
from mercer.stats import hsic_test, mmd_test
from oracles import hsic, squared_mmd
from samples import CountingRBF, rbf_block

KERNEL = RBF(gamma=0.5)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def hollow(matrix):
    return matrix - np.diag(matrix.diagonal())


@pytest.mark.every_isa
@pytest.mark.parametrize(
    ("size", "shifts"),
    [
        (2, 1),
        (4, 4),
        (5, 5),
        (31, 7),
        (32, 32),
        (127, 1),
        (128, 20),
        (130, 3),
        (259, 60),
        (200, 200),
        (450, 9),
    ],
)
def test_every_shifted_product(size, shifts):
    X, Y, offsets = normal(size, 2), normal(size, 3, seed=1), normal(5, size, seed=2)
    K, L = rbf_block(X, X), rbf_block(Y, Y)
    left = [
        OffsetPowers(KERNEL._gram(X, 2), offsets[:2]),
        OffsetPowers(Linear()._gram(X, 2), offsets[2:3]),
    ]
    right = [OffsetPowers(Gram.of_array(L, 2), offsets[3:])]
    products, *sums = shifted_products(left, right, shifts, ignore_progress)

    matrices = np.array([K, K**4, X @ X.T, L, L**4]) - offsets[:, None] - offsets[:, :, None]
    A, B = np.split(np.array([hollow(each) for each in matrices]), [3])
    expected = [np.einsum("aij,bij->ab", A, np.roll(B, (-t, -t), (1, 2))) for t in range(shifts)]
    np.testing.assert_allclose(products, np.stack(expected, -1), rtol=0, atol=1e-13 * size**2)
    for (rows, squares), side in zip(sums, (A, B), strict=True):
        np.testing.assert_allclose(rows, side.sum(axis=2), rtol=0, atol=1e-13 * size)
        np.testing.assert_allclose(squares, np.square(side).sum(axis=(1, 2)), rtol=1e-13)


@pytest.mark.parametrize(("m", "n"), [(2, 2), (2, 3), (40, 31), (3, 500), (900, 1301)])
def test_mmd_is_the_unbiased_estimate(m, n):
    X, Y = normal(m, 2), normal(n, 2, seed=1) + 0.3
    pooled = np.vstack([X, Y])
    expected = squared_mmd(rbf_block(pooled, pooled), m)
    assert mmd_test(X, Y, KERNEL).statistic == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("size", [4, 5, 64, 1101])
def test_hsic_is_the_unbiased_estimate(size):
    X = normal(size, 2)
    y = X[:, 0] ** 2 + normal(size, seed=1)
    expected = hsic(rbf_block(X, X), np.exp(-np.abs(y[:, None] - y)))
    result = hsic_test(X, y, kernel_x=KERNEL, kernel_y=Laplacian())
    assert result.statistic == pytest.approx(expected, rel=1e-10)


def test_hsic_is_its_mean_over_distinct_rows():
    X, Y = normal(7, 2), normal(7, 1, seed=1)
    K, L = rbf_block(X, X), rbf_block(Y, Y)
    terms = [
        K[i, j] * (L[i, j] + L[q, r] - 2 * L[i, q])
        for i, j, q, r in itertools.permutations(range(7), 4)
    ]
    assert hsic_test(X, Y, KERNEL).statistic == pytest.approx(np.mean(terms), rel=1e-12)


def every_permutation(test, X, Y, gammas):
    """Return the statistic for each gamma and each order of 6 rows, the observed one first."""
    orders = list(itertools.permutations(range(6)))
    if test is mmd_test:
        pooled = np.vstack([X, Y])
        matrices = [rbf_block(pooled, pooled, gamma) for gamma in gammas]
        return np.array([[squared_mmd(K[np.ix_(p, p)], len(X)) for p in orders] for K in matrices])
    pairs = [(rbf_block(X, X, a), rbf_block(Y, Y, b)) for a in gammas for b in gammas]
    return np.array([[hsic(K, L[np.ix_(p, p)]) for p in orders] for K, L in pairs])


SMALL = {
    "mmd": (mmd_test, normal(2, 2), normal(4, 2, seed=1)),
    "mmd-ties": (mmd_test, np.c_[[0.1, 0.2, 0.1]], np.c_[[0.2, 0.3, 0.3]]),
    "hsic": (hsic_test, normal(6, 2), normal(6, 1, seed=1)),
    "hsic-ties": (hsic_test, np.c_[[0.1, 0.1, 0.2, 0.2, 0.3, 0.3]], np.c_[[0, 0, 0, 1, 1, 1]]),
}


@pytest.mark.parametrize("gammas", [[2], [0.1, 5]], ids=["one", "combined"])
@pytest.mark.parametrize("case", SMALL)
def test_the_null_distribution_is_that_of_all_permutations(case, gammas):
    test, X, Y = SMALL[case]
    exact = every_permutation(test, X, Y, gammas)
    scores = exact / exact.std(axis=1, keepdims=True)
    exact = exact[0] if len(gammas) == 1 else scores.max(axis=0)
    result = test(X, Y, [RBF(gamma=each) for each in gammas], 5999, random_state=0)

    np.testing.assert_allclose(result.scores.ravel(), scores[:, 0], rtol=1e-9)
    assert result.statistic == pytest.approx(exact[0], rel=1e-9)
    assert np.abs(result.null_distribution[:, None] - exact).min(axis=1).max() < 1e-10
    assert stats.ks_2samp(result.null_distribution.round(8), exact.round(8)).statistic < 0.025
    assert result.pvalue == pytest.approx(np.mean(exact >= exact[0] - 1e-10), abs=0.02)
    assert result.pvalue == (1 + np.sum(result.null_distribution >= exact[0] - 1e-10)) / 6000


def test_ties_count_on_many_rows():
    """With two values and two samples, the statistic depends only on one count."""
    X, Y = np.repeat([0.1, 0.7], 1000), np.repeat([0.1, 0.7], 1500)
    for kernel in (None, KERNEL, "linear"):
        assert mmd_test(X, Y, kernel, random_state=0).pvalue == 1


@pytest.mark.parametrize("gamma", [1e-14, 1e-15, 1e-16, 1e-17])
def test_a_kernel_of_few_digits_hides_no_other(gamma):
    X, Y = normal(200, 2), normal(200, 2, seed=1) + 3
    assert mmd_test(X, Y, [RBF(gamma=gamma), KERNEL], random_state=0).pvalue == 0.001


def test_equal_rows_tie_under_a_kernel_of_few_digits():
    X, Y = np.repeat([0.1, 0.7, 0.9], 20), np.repeat([0.1, 0.7, 0.9], 30)
    for gamma in (1e-10, 1e-12, 1e-13):
        result = mmd_test(X, Y, RBF(gamma=gamma), random_state=0)
        is_tied = np.isclose(result.null_distribution, result.statistic, rtol=1e-9, atol=0)
        reach = is_tied | (result.null_distribution > result.statistic)
        assert is_tied.any()
        assert result.pvalue >= (1 + reach.sum()) / 1000


@pytest.mark.parametrize(("m", "n"), [(15, 15), (5, 500), (500, 5), (10, 100), (500, 500)])
def test_clearly_different_samples_get_the_least_p_value(m, n):
    for seed in range(3):
        assert mmd_test(normal(m), normal(n) + 10, random_state=seed).pvalue == 0.001
        assert mmd_test(np.zeros(m), np.ones(n), random_state=seed).pvalue == 0.001


@pytest.mark.parametrize("count", [1, 2, 49, 50, 999])
def test_the_result_follows_scipy(count):
    result = mmd_test(normal(25), normal(25) + 9, n_permutations=count, random_state=0)
    statistic, pvalue = result
    assert (statistic, pvalue) == (result.statistic, result.pvalue) == (result[0], result[1])
    assert pvalue == 1 / (1 + count)
    assert result.null_distribution.shape == (count,)
    assert repr(result) == f"KernelTestResult({statistic=}, {pvalue=})"


def test_more_permutations_than_one_round_takes():
    X, Y = normal(2100), normal(2100, seed=1)
    result = mmd_test(X, Y, KERNEL, 4500, random_state=0)
    assert len(np.unique(result.null_distribution)) == 4500
    deviation = result.statistic / result.scores[0]
    assert result.null_distribution.std() == pytest.approx(deviation, rel=0.1)


@pytest.mark.parametrize("test", [mmd_test, hsic_test])
def test_threads_change_no_bit(test):
    X, Y = normal(1300, 3), normal(1300, 3, seed=1)
    one, two = (test(X, Y, n_permutations=99, random_state=0, n_jobs=n) for n in (1, 2))
    assert tuple(one) == tuple(two)
    np.testing.assert_array_equal(one.null_distribution, two.null_distribution)


@pytest.mark.parametrize("make", [int, np.random.default_rng, np.random.RandomState])
def test_the_seed_decides_the_permutations_but_not_the_statistic(make):
    X, Y = normal(2, 200)
    first, again, other = (hsic_test(X, Y, random_state=make(seed)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.null_distribution, again.null_distribution)
    assert not np.allclose(first.null_distribution, other.null_distribution)
    assert first.statistic == pytest.approx(other.statistic, rel=1e-10)


@pytest.mark.parametrize("size", [30, 1100])
def test_all_permutations_share_the_kernel_values(size):
    X, Y, kernel = normal(size, 1), normal(size, 1, seed=1), CountingRBF()
    result = mmd_test(X, Y, kernel, random_state=0)
    assert kernel.entries <= (2 * size) ** 2
    expected = mmd_test(X, Y, KERNEL, random_state=0).null_distribution
    np.testing.assert_allclose(result.null_distribution, expected, atol=1e-13)


def test_verbose_shows_a_bar(capsys):
    mmd_test(normal(9), normal(9), verbose=True)
    assert "MMD: 100%" in capsys.readouterr().err

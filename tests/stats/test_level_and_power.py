"""How often the tests reject. `python -m bench --real --only hypotheses` measures it in full."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from mercer.kernels import RBF
from mercer.stats import hsic_test, mmd_test

DRAWS = {
    "normal": lambda random, size: random.normal(size=(size, 2)),
    "ties": lambda random, size: random.integers(4, size=(size, 2)),
}


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("test", [mmd_test, hsic_test])
def test_p_values_are_uniform_under_the_null(test, draw):
    random = np.random.default_rng(0)
    pvalues = np.array([
        test(DRAWS[draw](random, 24), DRAWS[draw](random, 24), None, 59, random_state=random).pvalue
        for _ in range(1000)
    ])  # fmt: skip
    assert 0.035 <= np.mean(pvalues <= 0.05) <= 0.065
    assert stats.chisquare(np.histogram(pvalues - 1e-9, 10, (0, 1))[0]).pvalue > 0.01


def blobs(random, correlation):
    noise = random.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 400)
    return 10 * random.integers(3, size=(400, 2)) + noise


def ripple(random):
    x = random.uniform(-np.pi, np.pi, 300)
    return x, np.sin(12 * x) + random.normal(0, 0.5, 300)


@pytest.mark.parametrize(
    ("test", "draw"),
    [(mmd_test, lambda random: (blobs(random, 0), blobs(random, 0.9))), (hsic_test, ripple)],
    ids=["blobs", "ripple"],
)
def test_several_widths_see_what_the_median_width_misses(test, draw):
    samples = [draw(np.random.default_rng(seed)) for seed in range(10)]
    combined, median = (
        sum(test(*each, kernel, 99, random_state=0).pvalue <= 0.05 for each in samples)
        for kernel in (None, "rbf")
    )
    assert combined == 10
    assert median <= 3


def test_a_change_in_a_tiny_column_is_found_beside_a_huge_one():
    X, Y = np.random.default_rng(0).normal(size=(2, 100, 2))
    assert mmd_test(X * [1e9, 1e-9], (Y + np.r_[0, 1]) * [1e9, 1e-9], random_state=0).pvalue < 0.002


@pytest.mark.parametrize("far", [1e6, 1e200, np.finfo(float).max])
def test_an_outlier_hides_nothing(far):
    X, Y = np.random.default_rng(0).normal(size=(2, 100, 2)) / 10
    X[0], X[1] = far, -far
    assert mmd_test(X, Y + 0.1, random_state=0).pvalue < 0.002
    assert hsic_test(X, X + Y, random_state=0).pvalue < 0.002


@pytest.mark.parametrize("permutations", [3, 9], ids=["one-round", "two-rounds"])
def test_the_level_is_exact_on_a_few_sorted_rows(permutations):
    """Each way to split 7 fixed rows into 2 and 5 is equally likely under the null hypothesis."""
    rows, random, kernel = np.arange(7) ** 1.5, np.random.default_rng(0), RBF(gamma=0.1)
    splits = [(rows[at], np.delete(rows, at)) for at in map(list, combinations(range(7), 2))]
    results = [mmd_test(*each, kernel, permutations, random_state=random) for each in splits * 40]
    # A draw may repeat the observed split. With such ties broken at random, all ranks are alike.
    ranks = []
    for result in results:
        gaps = result.null_distribution - result.statistic
        above, tied = np.sum(gaps > 1e-9), np.sum(abs(gaps) <= 1e-9)
        assert result.pvalue == (1 + above + tied) / (1 + permutations)
        ranks.append(above + random.integers(tied + 1))
    assert stats.chisquare(np.bincount(ranks, minlength=permutations + 1)).pvalue > 0.01

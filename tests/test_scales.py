"""The robust statistics are the ordinary ones on clean data, and ignore a few wild values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mercer import Gram
from mercer._engine.scales import feature_variance, outlying_rows, robust_deviation, typical
from mercer.kernels import Linear

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3))
COUNTS = RANDOM.integers(0, 4, size=60)


def linear_variance(rows, weights=None):
    return feature_variance(Gram(Linear(), rows)._matrix, weights)


def test_clean_data_has_the_ordinary_statistics():
    assert typical([0, 0, 0, -1, 2, 4, -8]) == 3
    assert_allclose(robust_deviation(X), X.std(axis=0))
    assert_allclose(robust_deviation(np.arange(100) < 2), np.sqrt(0.02 * 0.98))
    assert_allclose(linear_variance(X), X.var(axis=0).sum())
    assert not outlying_rows((X**2).sum(axis=1)).any()


@pytest.mark.parametrize("wild", [1e3, -1e8, 1e100])
def test_a_wild_cell_is_left_out(wild):
    spoilt = X.copy()
    spoilt[0, 0] = wild
    assert_allclose(robust_deviation(spoilt), [X[1:, 0].std(), *X[:, 1:].std(axis=0)])
    assert_allclose(linear_variance(spoilt), X[1:].var(axis=0).sum())
    assert np.flatnonzero(outlying_rows((spoilt**2).sum(axis=1))).tolist() == [0]


@pytest.mark.parametrize("unit", [1, 1e9, 1e-9])
def test_weights_count_as_copies(unit):
    copies = np.repeat(X, COUNTS, axis=0)
    assert typical(X[:, 0], unit * COUNTS) == pytest.approx(np.median(np.abs(copies[:, 0])))
    assert_allclose(robust_deviation(X, unit * COUNTS), copies.std(axis=0))
    assert_allclose(linear_variance(X, unit * COUNTS), copies.var(axis=0).sum())


def test_constants_have_no_spread():
    assert typical([]) == typical([0, 0]) == 0
    assert robust_deviation(np.full(7, 0.1)) == 0
    assert linear_variance(np.full((7, 2), 0.1)) == 0


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_magnitudes(unit):
    assert_allclose(robust_deviation(unit * X), unit * X.std(axis=0))

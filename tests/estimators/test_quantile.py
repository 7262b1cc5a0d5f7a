"""Quantile regression, against general solvers of quadratic and linear programs."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, lsq_linear
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.preprocessing import StandardScaler

import oracles
from mercer import KernelQuantileRegressor
from mercer.kernels import RBF
from oracles import assert_close
from samples import wave

KERNEL = RBF(gamma=0.5)


def solve_dual(K, y, lower, upper, intercept):
    """Return the coefficients and the constant, from SciPy's exact solver for bounded variables."""
    L = np.linalg.cholesky(K)

    def coef(constant):
        right = np.linalg.solve(L, y - constant)
        return lsq_linear(L.T, right, (lower, upper), "bvls", tol=1e-14, max_iter=1000).x

    constant = brentq(lambda each: coef(each).sum(), -9, 9) if intercept else 0
    return coef(constant), constant


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("quantile", "C"), [(0.1, 10), (0.5, 0.3), (0.75, 2)])
def test_it_solves_the_quadratic_program(quantile, C, intercept, rng):
    (X, y), weights = wave(25), rng.uniform(0.5, 2, 25)
    model = KernelQuantileRegressor(quantile, C, kernel=KERNEL, fit_intercept=intercept, tol=1e-9)
    K, costs = oracles.gram(KERNEL, X), C * weights
    coef, constant = solve_dual(K, y, (quantile - 1) * costs, quantile * costs, intercept)
    found = model.fit(X, y, weights).predict(X)
    assert_close(found, K @ coef + constant, 1e-7)
    # The pinball objective equals the dual's value, so both are optimal.
    loss = costs.sum() * mean_pinball_loss(y, found, sample_weight=costs, alpha=quantile)
    assert coef @ K @ coef + loss == pytest.approx(coef @ y, rel=1e-6)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_linear_kernel_tends_to_the_linear_program(offset):
    X, y = wave(61)
    expected = QuantileRegressor(quantile=0.8, alpha=0).fit(X, y)
    model = KernelQuantileRegressor(0.8, 1e4, kernel="linear", tol=1e-8).fit(X + offset, y)
    assert_close(model.predict(X + offset), expected.predict(X), 1e-6)
    assert_close(model.coef_[0], expected.coef_, 1e-6)
    assert_close(model.intercept_[0], expected.intercept_ - offset * expected.coef_.sum(), 1e-6)


def test_several_quantiles_are_the_single_ones_in_order():
    (X, y), queries, quantiles = wave(60), 2 * wave(200, seed=1)[0], [0.55, 0.45, 0.9, 0.5]
    model = KernelQuantileRegressor(quantiles, 3, kernel=KERNEL, tol=1e-10)
    together = model.fit(X, y).predict(queries)
    alone = [model.set_params(quantile=q).fit(X, y).predict(queries) for q in sorted(quantiles)]
    assert (np.diff(alone, axis=0) < -1e-3).any()
    assert_close(together[:, np.argsort(quantiles)], np.sort(alone, axis=0).T, 1e-7)
    assert model.set_params(quantile=[0.5]).fit(X, y).predict(queries).shape == (200, 1)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_the_default_cost_follows_the_targets_unit(unit):
    X, y = wave(80)
    expected = KernelQuantileRegressor([0.1, 0.9], y.std(), tol=1e-8).fit(X, y).predict(X)
    found = KernelQuantileRegressor([0.1, 0.9], tol=1e-6).fit(X, unit * y).predict(X)
    assert_close(found / unit, expected, 1e-4)


def test_an_interval_needs_its_two_quantiles():
    X, y = wave()
    model = KernelQuantileRegressor([0.95, 0.5, 0.05]).fit(X, y)
    assert np.array_equal(model.predict_interval(X), model.predict(X)[:, [2, 0]])
    with pytest.raises(ValueError, match=r"needs the quantiles 0\.1 and 0\.9"):
        model.predict_interval(X, 0.8)
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        model.predict_interval(X, 90)


def test_the_score_compares_pinball_losses():
    X, y = wave(81)
    model = KernelQuantileRegressor([0.2, 0.9]).fit(X, y)
    shares = [
        mean_pinball_loss(y, values, alpha=q)
        / min(mean_pinball_loss(y, np.full(81, constant), alpha=q) for constant in y)
        for q, values in zip([0.2, 0.9], model.predict(X).T, strict=True)
    ]
    assert model.score(X, y) == pytest.approx(1 - np.mean(shares))


def test_a_constant_target_is_every_quantile():
    X, _ = wave()
    model = KernelQuantileRegressor([0.1, 0.9], kernel="linear").fit(X, np.full(len(X), 7.0))
    assert_close(model.predict(X + 1), np.full((len(X), 2), 7.0), 1e-12)


@pytest.mark.parametrize("quantile", [0, 1, 50, np.nan, None, [], [0.5, 0.5], [[0.5]], [0.1, "a"]])
def test_bad_quantiles_are_refused(quantile):
    with pytest.raises(ValueError, match="quantile must"):
        KernelQuantileRegressor(quantile).fit(*wave())


def test_it_warns_if_it_stops_short():
    with pytest.warns(ConvergenceWarning, match="ran out of steps"):
        KernelQuantileRegressor([0.1, 0.9], max_iter=2).fit(*wave())


def test_the_quantiles_hold_on_california(data_folder):
    train, test = (
        pd.read_csv(data_folder / f"california.{part}.csv.gz").to_numpy()
        for part in ("train", "test")
    )
    scaled = StandardScaler().fit(train[:, :-1]).transform
    model = KernelQuantileRegressor([0.1, 0.9]).fit(scaled(train[:, :-1]), train[:, -1])
    below = test[:, -1:] <= model.predict(scaled(test[:, :-1]))
    assert below.mean(axis=0) == pytest.approx([0.1, 0.9], abs=0.02)

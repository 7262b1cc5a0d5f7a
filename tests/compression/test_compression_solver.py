"""The parts of the compression solver, against plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mercer import kernels as k
from mercer._solvers.compression.greedy import choose_centres
from mercer._solvers.compression.positions import Positions
from mercer._solvers.compression.problem import Centres, Examples, Focus
from mercer._solvers.compression.refit import LeastSquares
from mercer._solvers.compression.subspace import principal_subspace
from mercer._solvers.compression.synthetic import synthetic_rows

RANDOM = np.random.default_rng(0)
X, ROWS = RANDOM.uniform(0.1, 2, (300, 3)), RANDOM.uniform(0.1, 2, (40, 3))
WEIGHTS = RANDOM.dirichlet(np.ones(len(X)))
EXAMPLES = Examples(X, np.column_stack([np.sin(X.prod(axis=1)), X[:, 0] ** 2]), WEIGHTS)
KERNEL = k.RBF(gamma=2.0)


def least_squares(rows, ridge=0.0):
    """Return the weights, with the intercept last, and the error."""
    columns = np.exp(-2 * ((X[:, None] - rows) ** 2).sum(axis=2))
    roots, penalty = np.sqrt(WEIGHTS)[:, None], np.sqrt(ridge) * np.eye(len(rows), len(rows) + 1)
    A = np.vstack([np.column_stack([columns, np.ones(len(X))]) * roots, penalty])
    Y = np.vstack([EXAMPLES.values * roots, np.zeros((len(rows), 2))])
    coef, squares, *_ = np.linalg.lstsq(A, Y)
    return coef, squares.sum()


def test_each_centre_is_the_one_that_lowers_the_error_most():
    expected = []
    for _ in range(13):  # Some rounds then choose several.
        free = [at for at in range(len(ROWS)) if at not in expected]
        expected.append(min(free, key=lambda at: least_squares(ROWS[[*expected, at]])[1]))
    candidates = Centres(KERNEL, ROWS, np.arange(len(ROWS)))
    found = choose_centres(candidates, EXAMPLES, 13, np.random.default_rng(0), 1)
    assert found.indices.tolist() == expected


@pytest.mark.parametrize("kept", [0, 10**6])
def test_the_refit_is_weighted_ridge_regression(monkeypatch, kept):
    monkeypatch.setattr("mercer._solvers.compression.refit._MAX_KEPT_ENTRIES", kept)
    monkeypatch.setattr("mercer._solvers.regression.design_matrix.BLOCK_ENTRIES", 1)
    monkeypatch.setattr("mercer._solvers.regression.design_matrix._MIN_BLOCK_ROWS", 70)
    system = LeastSquares(Centres(KERNEL, ROWS, np.arange(40)), EXAMPLES, 1)
    fit = system.solve(1e-4)
    expected, _ = least_squares(ROWS, 1e-4)
    np.testing.assert_allclose(np.vstack([fit.coef, fit.intercept]), expected, atol=1e-9)
    errors = KERNEL(X, ROWS) @ expected[:-1] + expected[-1] - EXAMPLES.values
    np.testing.assert_allclose(system.residuals(fit), errors, atol=1e-9)


@pytest.mark.parametrize(
    "kernel",
    [KERNEL, k.Chi2(), k.Matern(length_scale=[1, 2]).on([0, 2]) + 2 * k.Polynomial(degree=2)],
    ids=["rbf", "chi2", "sum"],
)
def test_the_slopes_by_the_shifts_match_differences(kernel):
    random = np.random.default_rng(1)
    positions = Positions(Centres(kernel, ROWS[:5], np.arange(5)), X, 1)
    coef, by_values = random.normal(size=(5, 2)), random.normal(size=(len(X), 2))
    shifts = random.normal(0, 0.05, positions.size)

    def loss(shifts):
        centres = positions.centres(shifts)
        return np.sum(by_values * (centres.kernel(X, centres.rows) @ coef))

    steps = 1e-6 * np.eye(positions.size)
    expected = [(loss(shifts + step) - loss(shifts - step)) / 2e-6 for step in steps]
    found = positions.slopes(positions.centres(shifts), X, by_values, coef)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def wide_rows(count):
    random = np.random.default_rng(0)
    rows = random.normal(size=(count, 5)) @ random.normal(size=(5, 300))
    return 1e3 + rows + 0.3 * random.normal(size=rows.shape)


def test_centres_in_a_subspace_keep_their_distances_from_all_rows():
    rows, kernel = wide_rows(400), k.RBF(gamma=1e-3)
    subspace = principal_subspace(kernel, rows[:300], 1)
    reduced, centres = subspace.reduce(rows), subspace.reduce(rows[:7])
    centres[:, -1] = 0
    positions = Positions(Centres(kernel, centres, np.arange(7)), reduced, 1, holds_last=True)
    moved = positions.centres(np.ones(positions.size)).rows
    assert reduced.shape == (400, 129)
    np.testing.assert_allclose(cdist(reduced, moved), cdist(rows, subspace.restore(moved)))


def test_a_subspace_needs_a_kernel_of_distances_and_correlated_dense_columns():
    rows, noise = wide_rows(50), np.random.default_rng(0).normal(size=(3000, 256))
    for kernel in k.Laplacian(), k.Polynomial(), k.RBF().on([0, 1]):
        assert principal_subspace(kernel, rows, 1) is None
    assert principal_subspace(KERNEL, noise, 1) is None
    assert principal_subspace(KERNEL, rows * (np.arange(300) < 20), 1) is None


def test_a_sample_has_the_asked_size_and_unbiased_weights():
    random = np.random.default_rng(0)
    weights = random.pareto(1.0, 50_000)
    values = np.log1p(weights)[:, None]
    sample = Examples(values, values, weights).sample(5000, random)
    assert len(sample.weights) == pytest.approx(5000, rel=0.05)
    expected = np.average(values[:, 0], weights=weights)
    assert sample.weights @ sample.values[:, 0] == pytest.approx(expected, rel=0.01)


def test_synthetic_rows_are_new_but_keep_each_columns_range_and_flags():
    rows = np.column_stack([X, X[:, 0] > 1, np.full(len(X), 7)])
    made = synthetic_rows(KERNEL, rows, WEIGHTS, 1000, 200, np.random.default_rng(0), 1)
    assert len(np.unique(made, axis=0)) > 990
    assert (rows.min(axis=0) <= made).all()
    assert (made <= rows.max(axis=0)).all()
    assert set(made[:, 3]) == {0, 1}


@pytest.mark.parametrize("are_logits", [False, True])
def test_a_ranking_cares_for_the_close_rival_and_not_the_far_one(are_logits):
    wanted, focus = np.array([[0.2, 0, -9]]), Focus(1.0, True, are_logits)
    slopes = focus.ranking_slopes(wanted + np.array([0, 0.5, 0.5]), wanted)[0]
    assert slopes[0] < 0 < 50 * slopes[2] < slopes[1]
    assert not focus.ranking_slopes(wanted, wanted).any()

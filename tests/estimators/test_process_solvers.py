"""The solvers for many rows, against the dense formulas."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning

import mercer
from mercer import GPRegressor
from mercer._estimators.gp import solvers
from mercer._solvers.gp import conditioning, vecchia
from mercer.kernels import RBF, Linear, Matern

SOLVERS = ["ridge", "vecchia"]


def waves(rows, features=3, noise=0.1, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    return X, np.sin(2 * X).sum(axis=1) + noise * random.normal(size=rows)


def rbf(A, B, scale):
    return np.exp(-cdist(A, B, "sqeuclidean") / (2 * scale**2))


def dense(X, y, new, noises, scale):
    """Return the exact mean and covariance."""
    cross = rbf(X, new, scale)
    weights = np.linalg.solve(rbf(X, X, scale) + np.diag(np.broadcast_to(noises, len(X))), cross)
    return weights.T @ y, rbf(new, new, scale) - cross.T @ weights


def fixed(solver, scale=0.7, noise=0.01, **options):
    options = {"optimize": False, "normalize_y": False} | options
    return GPRegressor(RBF(length_scale=scale), noise=noise, solver=solver, **options)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("noise", [1e-6, 1e-2])
@pytest.mark.parametrize("scale", [0.1, 0.7, 3])
def test_predictions_are_close_to_the_exact_ones(solver, scale, noise):
    (X, _), (new, _) = waves(1200), waves(40, seed=1)
    weights = np.random.default_rng(2).uniform(0.5, 2, len(X))
    root = np.linalg.cholesky(rbf(X, X, scale) + np.diag(noise / weights))
    y = root @ np.random.default_rng(3).normal(size=len(X))
    model = fixed(solver, scale, noise).fit(X, y, weights)
    assert model.solver_ == solver
    mean, covariance = dense(X, y, new, noise / weights, scale)
    deviation = np.sqrt(covariance.diagonal())
    ours, spread = model.predict(new, return_std=True)
    assert np.abs((ours - mean) / deviation).max() < (0.1 if solver == "ridge" else 1)
    assert np.mean(np.abs(spread / deviation - 1) < 0.1) >= 0.95

    found = model.predict(new, return_cov=True)[1]
    assert_array_equal(found, found.T)
    assert_allclose(found.diagonal(), spread**2, rtol=0.01)
    assert np.abs((found - covariance) / np.outer(deviation, deviation)).mean() < 0.02
    assert np.linalg.eigvalsh(found / np.outer(spread, spread))[0] > -1e-3


def test_the_probes_correct_deviations_that_are_far_too_wide(monkeypatch):
    monkeypatch.setattr(vecchia, "_NEIGHBOURS", (0, 128))
    monkeypatch.setattr(conditioning, "_RANK", 200)
    (X, y), (new, _) = waves(2000, 6), waves(200, 6, seed=1)
    exact = np.sqrt(dense(X, y, new, 1e-3, 2)[1].diagonal())
    plain, corrected = (
        fixed(solver, 2, 1e-3).fit(X, y).predict(new, True)[1] / exact
        for solver in ("vecchia", "ridge")
    )
    assert np.median(plain) > 1.3
    assert np.median(corrected) == pytest.approx(1, abs=0.06)


def test_vecchias_deviation_is_the_error_of_its_own_mean(monkeypatch):
    monkeypatch.setattr(vecchia, "_NEIGHBOURS", (16,))
    monkeypatch.setattr(conditioning, "_RANK", 100)
    X, _ = waves(1060, 4)
    root = np.linalg.cholesky(rbf(X, X, 1.5) + 1e-10 * np.eye(len(X)))
    random = np.random.default_rng(1)
    f = root @ random.normal(size=(len(X), 400))
    model = fixed("vecchia", 1.5).fit(X[:1000], f[:1000] + 0.1 * random.normal(size=(1000, 400)))
    mean, deviation = model.predict(X[1000:], True)
    assert np.mean(((mean - f[1000:]) / deviation) ** 2) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("scale", [1, 3])
def test_vecchias_intervals_cover_smooth_functions_without_noise(scale, monkeypatch):
    """With so few landmarks and neighbours, these rows stand for a table twenty times as large."""
    monkeypatch.setattr(vecchia, "_NEIGHBOURS", (32,))
    monkeypatch.setattr(conditioning, "_RANK", 50)
    monkeypatch.setattr(conditioning, "_BLOCK_ROWS", 15)
    random = np.random.default_rng(0)
    X = random.random((1400, 8))
    f = np.linalg.cholesky(rbf(X, X, scale) + 1e-12 * np.eye(1400)) @ random.normal(size=(1400, 40))
    model = fixed("vecchia", scale, 1e-10).fit(X[:1200], f[:1200])
    low, high = np.moveaxis(model.predict_interval(X[1200:]), -1, 0)
    assert np.mean((low < f[1200:]) & (f[1200:] < high)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_likelihood_is_exact_if_all_rows_are_neighbours(solver):
    X, y = waves(180)
    expected = multivariate_normal(cov=rbf(X, X, 0.7) + 1e-4 * np.eye(180)).logpdf(y)
    model = fixed(solver, noise=1e-4).fit(X, y)
    assert model.log_marginal_likelihood_value_ == pytest.approx(expected, rel=1e-8)
    assert model.log_marginal_likelihood(np.log([0.7])) == pytest.approx(expected, rel=1e-8)
    with pytest.raises(ValueError, match='needs solver="cholesky"'):
        model.log_marginal_likelihood([0.0], eval_gradient=True)


def test_the_likelihood_is_close_over_many_blocks_and_batches(monkeypatch):
    monkeypatch.setattr(conditioning, "_BATCH_BYTES", 4e6)
    X, y = waves(1500)
    K = rbf(X, X, 0.7) + 0.01 * np.eye(1500)
    expected = -(y @ np.linalg.solve(K, y) + np.linalg.slogdet(2 * np.pi * K)[1]) / 2
    value = fixed("vecchia").fit(X, y).log_marginal_likelihood_value_
    assert value == pytest.approx(expected, abs=0.005 * len(y))


@pytest.mark.parametrize("solver", SOLVERS)
def test_leave_one_out_is_close_to_the_exact_formula(solver):
    X, y = waves(550)
    inverse = np.linalg.inv(rbf(X, X, 0.7) + 0.01 * np.eye(550))
    deviation = np.sqrt(1 / inverse.diagonal() - 0.01)
    mean, spread = fixed(solver).fit(X, y).loo_predictions(True)
    assert_allclose(spread, deviation, rtol=0.1)
    # The mean's error adds to the variance, which may be 5% too large.
    assert np.mean(((mean - y + inverse @ y / inverse.diagonal()) / deviation) ** 2) < 0.05


@pytest.mark.parametrize("solver", SOLVERS)
def test_threads_batches_and_files_change_nothing(solver, monkeypatch):
    (X, y), (new, _) = waves(700), waves(20, seed=1)
    model = fixed(solver, n_jobs=1).fit(X, y)
    expected, file = model.predict(new, True), io.BytesIO()
    assert_array_equal(fixed(solver, n_jobs=2).fit(X, y).predict(new, True), expected)
    mercer.save(model, file)
    file.seek(0)
    for copy in mercer.load(file), pickle.loads(pickle.dumps(model)):
        assert copy.solver_ == solver
        assert_array_equal(copy.predict(new, True), expected)
    covariance = model.predict(new, return_cov=True)[1]
    monkeypatch.setattr(conditioning, "_BATCH_BYTES", 1e5)
    assert_allclose(model.predict(new, True), expected, rtol=1e-5, atol=1e-7)
    assert_allclose(model.predict(new, return_cov=True)[1], covariance, atol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", ["sparse", "function", "offset", "sum", "copies", "far"])
def test_other_rows_and_kernels_agree_with_the_factor(solver, form):
    (X, y), (new, _) = waves(600), waves(10, seed=1)
    kernel = {
        "function": lambda A, B: rbf(A, B, 0.7),
        "sum": Matern(nu=0.5) + Linear(),
    }.get(form, RBF(length_scale=0.7))
    if form == "sparse":
        X, new = sparse.csr_array(X * (X > 0)), sparse.csr_array(new * (new > 0))
    elif form == "offset":
        X, new = X + 1e6, new + 1e6
    elif form == "copies":
        X, new = np.round(X / 2), np.round(new / 2)
    elif form == "far":
        X[0], new[0] = 1e5, -1e5
    targets = np.column_stack([y, y**2, np.ones(600)])
    (mean, deviation), (ours, spread) = (
        GPRegressor(kernel, optimize=False, solver=name).fit(X, targets).predict(new, True)
        for name in ("cholesky", solver)
    )
    assert np.abs((ours - mean) / deviation).max() < (0.1 if solver == "ridge" else 1)
    assert_allclose(spread, deviation, rtol=0.1)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_few_rows_give_the_exact_answer(solver, rows):
    (X, y), (new, _) = waves(rows), waves(5, seed=1)
    mean, covariance = dense(X, y, new, 0.01, 2)
    ours, spread = fixed(solver, 2).fit(X, y).predict(new, True)
    assert_allclose(ours, mean, atol=1e-3)
    assert_allclose(spread**2, covariance.diagonal(), rtol=0.05)


@pytest.mark.parametrize("solver", SOLVERS)
def test_partial_fit_equals_a_refit(solver):
    (X, y), (new, _) = waves(300), waves(5, seed=1)
    model = fixed(solver).fit(X[:290], y[:290]).partial_fit(X[290:], y[290:])
    assert model.solver_ == solver
    assert_allclose(model.predict(new, True), fixed(solver).fit(X, y).predict(new, True))


def test_auto_follows_the_rows_and_the_memory(monkeypatch):
    assert fixed("auto", max_memory=40).fit(*waves(2400)).solver_ == "ridge"
    monkeypatch.setattr(solvers, "_MAX_CHOLESKY_ROWS", 100)
    monkeypatch.setattr(solvers, "_MAX_RIDGE_ROWS", 200)
    chosen = [fixed("auto").fit(*waves(rows)).solver_ for rows in (100, 101, 200, 201)]
    assert chosen == ["cholesky", "ridge", "ridge", "vecchia"]
    assert fixed("auto", n_inducing=10).fit(*waves(300)).solver_ == "inducing"
    assert GPRegressor("linear").fit(*waves(300)).solver_ == "monomials"


def test_a_system_that_does_not_converge_is_not_used_in_silence(monkeypatch):
    monkeypatch.setattr(solvers, "_MAX_CHOLESKY_ROWS", 100)
    monkeypatch.setattr(vecchia, "_RIDGE_BYTES", 3e5)
    monkeypatch.setattr("mercer._solvers.regression.system._MAX_CG_STEPS", 3)
    X, y = waves(1000)
    assert fixed("auto").fit(X, y).solver_ == "vecchia"
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        fixed("ridge").fit(X, y)


def test_impossible_solvers_are_refused():
    X, y = waves(50)
    with pytest.raises(ValueError, match="solver must be"):
        fixed("fast").fit(X, y)
    with pytest.raises(ValueError, match="n_inducing has its own solver"):
        fixed("ridge", n_inducing=5).fit(X, y)
    with pytest.raises(ValueError, match="kernel is precomputed"):
        GPRegressor("precomputed", solver="vecchia").fit(rbf(X, X, 1), y)
    with pytest.raises(MemoryError, match='Use solver="auto"'):
        fixed("cholesky", max_memory=40).fit(*waves(2400))
    with pytest.raises(MemoryError, match="covariance of 5,000 rows"):
        fixed("vecchia", max_memory=40).fit(X, y).predict(waves(5000)[0], return_cov=True)


@pytest.mark.parametrize("solver", SOLVERS)
def test_isolated_training_rows_keep_their_targets(solver):
    X, y = waves(600)
    mean, deviation = fixed(solver, 1e-4).fit(X, y).predict(X, True)
    assert_allclose(mean, y / 1.01, atol=1e-3)
    assert_allclose(deviation**2, 0.01 / 1.01, rtol=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_noise_far_above_the_kernel_leaves_the_priors_deviation(solver):
    (X, y), (new, _) = waves(100), waves(5, seed=1)
    assert_allclose(fixed(solver, noise=2e7).fit(X, y).predict(new, True)[1], 1, rtol=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("noise", [0, 1e-10, 1e-8])
def test_leave_one_out_is_right_with_almost_no_noise(solver, noise):
    X, y = waves(150, noise=0)
    inverse = np.linalg.inv(rbf(X, X, 0.7))
    deviation = inverse.diagonal() ** -0.5
    mean, spread = fixed(solver, noise=noise).fit(X, y).loo_predictions(True)
    assert_allclose(spread, deviation, rtol=1e-3)
    assert_allclose(mean, y - inverse @ y * deviation**2, atol=1e-3)

"""Learning finds the signal in noisy data, and on batches of many rows."""

import numpy as np
import pytest

from mercer import GPRegressor
from mercer._estimators.gp import solvers
from mercer._solvers.gp import batches
from mercer.kernels import RBF


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(solvers, "FEW_ROWS", 300)
    monkeypatch.setattr(batches, "_SCALE_ROWS", 150)
    monkeypatch.setattr(batches, "_MAX_BLOCK_ROWS", 300)
    monkeypatch.setattr(batches, "_DENSE_ROWS", 3000)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("features", [2, 6])
def test_a_weak_signal_is_not_taken_for_noise(features, seed):
    random = np.random.default_rng(seed)
    X, new = random.random((500, features)), random.random((200, features))
    model = GPRegressor().fit(X, 0.7 * np.sin(4 * X[:, 0]) + random.normal(size=500))
    truth = 0.7 * np.sin(4 * new[:, 0])
    assert np.mean((model.predict(new) - truth) ** 2) < truth.var() / 2


@pytest.mark.usefixtures("small_batches")
def test_batches_recover_the_parameters_of_a_draw_on_any_threads():
    random = np.random.default_rng(0)
    X, truth = random.random((1500, 2)), RBF(length_scale=[0.05, 0.2])
    y = np.linalg.cholesky(truth(X) + 0.04 * np.eye(1500)) @ random.normal(size=1500)
    one, two = (GPRegressor(normalize_y=False, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert (one.kernel_, one.noise_) == (two.kernel_, two.noise_)
    assert one.kernel_.k2.length_scale == pytest.approx([0.05, 0.2], rel=0.15)
    assert one.noise_ == pytest.approx(0.04, rel=0.15)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("trend", [0, 4])
def test_batches_see_what_only_dense_rows_show(trend):
    random = np.random.default_rng(0)
    t = random.permutation(20_000).astype(float)
    f = np.sin(t / 7) + np.sin(t / 19) + trend * t / len(t)
    y = f + 0.1 * random.normal(size=len(t))
    model = GPRegressor(solver="vecchia").fit(t[200:, None], y[200:])
    low, high = model.predict_interval(t[:200, None]).T
    assert np.std((low + high) / 2 - f[:200]) < 0.05
    assert 0.83 < np.mean((low < y[:200]) & (y[:200] < high)) < 0.97


@pytest.mark.usefixtures("small_batches")
def test_batches_keep_a_weak_smooth_signal_and_known_noises():
    random = np.random.default_rng(0)
    X, alpha = random.random((20_000, 2)), random.uniform(0.5, 2, 20_000)
    f = np.sin(4 * X[:, 0])
    y = f + np.sqrt(alpha) * random.normal(size=len(f))
    model = GPRegressor(alpha=alpha, normalize_y=False, solver="vecchia").fit(X, y)
    assert np.std(model.predict(X[:300]) - f[:300]) < 0.05


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("solver", ["auto", "ridge", "vecchia"])
def test_all_rows_set_the_overall_scale(solver, monkeypatch):
    monkeypatch.setattr(batches, "_DENSE_ROWS", 100)
    random = np.random.default_rng(0)
    X = random.random((600, 2))
    y = np.sin(9 * X).sum(axis=1) + 0.1 * random.standard_t(2, 600)
    targets = np.column_stack([y, np.ones(600)][: 1 + (solver == "ridge")])
    model = GPRegressor(solver=solver).fit(X, targets)
    A, z = model.kernel_(X) + model.noise_ * np.eye(600), (y - y.mean()) / y.std()
    assert z @ np.linalg.solve(A, z) / 600 == pytest.approx(1, abs=0.01)
    refit = GPRegressor(model.kernel_, noise=model.noise_, optimize=False, solver=solver)
    refit.fit(X, targets)
    np.testing.assert_allclose(model.predict(X[:9], True), refit.predict(X[:9], True), atol=1e-4)
    expected = refit.log_marginal_likelihood_value_
    assert model.log_marginal_likelihood_value_ == pytest.approx(expected, abs=1e-3)

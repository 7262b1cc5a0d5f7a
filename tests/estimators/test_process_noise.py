"""A Gaussian process's noise, intervals and prior, and the arguments that scikit-learn has."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs

import oracles
from mercer import GPRegressor
from mercer.kernels import RBF, Matern, Polynomial
from oracles import assert_close
from samples import wave
from saved_models import reloaded

X, Y = wave(60)
ALPHAS = np.linspace(0, 0.3, 60)
PLAIN = theirs.ConstantKernel(2.0) * theirs.RBF([1.0, 2.0, 3.0])
MIXED = theirs.WhiteKernel(0.3) + theirs.RationalQuadratic(2, 0.5) * theirs.DotProduct(0.7)


def pair(kernel, y=Y, **options):
    peer = GaussianProcessRegressor(kernel, **options)
    return GPRegressor(**peer.get_params(deep=False)).fit(X, y), peer.fit(X, y)


@pytest.mark.parametrize("alpha", [0.02, ALPHAS], ids=["number", "rows"])
@pytest.mark.parametrize("y", [Y, np.column_stack([Y, Y**2])], ids=["one", "two"])
def test_scikit_learns_arguments_give_its_model(alpha, y):
    ours, peer = pair(PLAIN, y, alpha=alpha, optimizer=None, normalize_y=y.ndim == 2)
    for model in (ours, reloaded(ours)):
        for name in ("X_train_", "y_train_", "alpha_", "L_", "log_marginal_likelihood_value_"):
            assert_close(getattr(model, name), getattr(peer, name), 1e-9)
        assert_close(model.predict(X + 0.1, True), peer.predict(X + 0.1, True), 1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", [PLAIN, PLAIN + theirs.WhiteKernel()], ids=["plain", "white"])
@pytest.mark.parametrize("alpha", [0.02, ALPHAS / 10 + 1e-3], ids=["number", "rows"])
def test_learning_beside_alpha_reaches_scikit_learns_likelihood(kernel, alpha):
    ours, peer = pair(kernel, alpha=alpha)
    assert ours.log_marginal_likelihood() == pytest.approx(peer.log_marginal_likelihood(), abs=0.01)


@pytest.mark.parametrize("kernel", [PLAIN, MIXED, theirs.DotProduct()], ids=["a", "b", "c"])
@pytest.mark.parametrize("alpha", [0.02, ALPHAS + 0.01], ids=["number", "rows"])
def test_the_likelihood_at_their_theta_is_theirs(kernel, alpha):
    ours, peer = pair(kernel, alpha=alpha, optimizer=None)
    theta = kernel.theta + np.linspace(0.2, 0.7, kernel.n_dims)
    found, expected = (np.append(*m.log_marginal_likelihood(theta, True)) for m in (ours, peer))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert ours.log_marginal_likelihood(theta) == pytest.approx(expected[0])


def test_our_theta_follows_the_printed_kernel_and_may_end_with_the_noise():
    model = GPRegressor(1.0 * Matern(length_scale=[1, 1, 1]), normalize_y=False).fit(X, Y)
    other = GaussianProcessRegressor(
        theirs.ConstantKernel() * theirs.Matern([1, 1, 1]) + theirs.WhiteKernel(), optimizer=None
    ).fit(X, Y)
    theta = np.log([2, 0.5, 1, 3, model.noise_])
    value, slopes = other.log_marginal_likelihood(theta, True)
    for count in (4, 5):
        found = np.append(*model.log_marginal_likelihood(theta[:count], True))
        np.testing.assert_allclose(found, [value, *slopes[:count]], rtol=1e-6)
    for wrong in ([0, 0], [0, 0, 0, np.nan]):
        with pytest.raises(ValueError, match="4 parameters"):
            model.log_marginal_likelihood(wrong)


def test_the_other_names_mean_the_same():
    found = GPRegressor(None, n_restarts_optimizer=1, random_state=0, n_targets=1).fit(X, Y)
    assert found.kernel_ == GPRegressor(n_restarts=1, random_state=0).fit(X, Y).kernel_
    for options, cause in [
        ({"n_restarts": 1, "n_restarts_optimizer": 2}, "mean the same"),
        ({"n_targets": 2}, "y has 1 targets"),
        ({"alpha": np.ones(3)}, "each of the 60 rows"),
        ({"alpha": -ALPHAS}, "at least 0"),
        ({"alpha": np.nan}, "finite"),
        ({"noise": np.nan}, "finite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            GPRegressor(**options).fit(X, Y)


def test_the_callers_optimizer_sees_the_free_logarithms():
    starts = []

    def search(loss, start, bounds):
        starts.append(start)
        found = optimize.minimize(loss, start, (False,), "Nelder-Mead", bounds=bounds)
        return found.x, found.fun

    kernel = theirs.ConstantKernel(2.0) * theirs.RBF(1.5)
    ours, peer = pair(kernel, alpha=0.05, optimizer=search)
    assert_close(starts[0], np.log([2, 1.5]), 1e-12)
    assert_close(ours.predict(X + 0.1), peer.predict(X + 0.1), 1e-6)


@pytest.mark.parametrize("inducing", [None, 60])
def test_a_weight_divides_the_noise_and_alpha(inducing):
    weights, kernel = np.linspace(0.5, 3, 60), RBF(length_scale=1.0)
    options = {"normalize_y": False, "optimize": False, "n_inducing": inducing}
    model = GPRegressor(kernel, noise=0.2, alpha=ALPHAS, **options).fit(X, Y, weights)
    new = X[:5] + 0.1
    K, cross = oracles.gram(kernel, X), oracles.gram(kernel, new, X)
    gain = np.linalg.solve(K + np.diag((0.2 + ALPHAS) / weights), cross.T).T
    expected = oracles.gram(kernel, new) - gain @ cross.T + np.diag((0.2 + ALPHAS[:5]) / 4)
    noise = {"include_noise": True, "sample_weight": 4, "alpha": ALPHAS[:5]}
    assert_close(model.predict(new), gain @ Y, 1e-8)
    assert_close(model.predict(new, return_cov=True, **noise)[1], expected, 1e-8)
    assert_close(model.predict(new, True, **noise)[1] ** 2, expected.diagonal(), 1e-8)
    for options, cause in [
        ({}, "Pass alpha"),
        ({"alpha": -1}, "at least 0"),
        ({"alpha": 1, "sample_weight": 0}, "above 0"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict_interval(new, **options)


@pytest.mark.parametrize("kernel", [MIXED, 2 * MIXED], ids=["term", "inner"])
def test_the_interval_has_the_noise_of_a_white_kernel(kernel):
    y = np.column_stack([Y, 9 * Y**2])
    ours, peer = pair(kernel, y, optimizer=None, normalize_y=True)
    expected = stats.norm.interval(0.8, *peer.predict(X + 0.1, return_std=True))
    assert_close(ours.predict_interval(X + 0.1, 0.8), np.stack(expected, axis=-1), 1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_interval_holds_new_observations(kernel, rng):
    rows = rng.uniform(-1, 1, (3400, 1))
    weights = rng.choice([1, 25], 3400)
    y = 50 * rows[:, 0] ** 2 + rng.normal(0, 10, 3400) / np.sqrt(weights)
    model = GPRegressor(kernel).fit(rows[:400], y[:400], weights[:400])
    low, high = model.predict_interval(rows, sample_weight=weights).T
    for weight in (1, 25):
        assert 0.86 < ((low < y) & (y < high))[400:][weights[400:] == weight].mean() < 0.94
    for level in (0, 1, 90, np.nan):
        with pytest.raises(ValueError, match="level must be"):
            model.predict_interval(rows, level)


@pytest.mark.parametrize("kernel", [None, PLAIN], ids=["default", "given"])
@pytest.mark.parametrize("targets", [None, 2])
def test_before_a_fit_it_has_scikit_learns_prior(kernel, targets):
    ours, peer = (
        kind(kernel, n_targets=targets) for kind in (GPRegressor, GaussianProcessRegressor)
    )
    for option in ({"return_std": True}, {"return_cov": True}):
        for each in zip(ours.predict(X, **option), peer.predict(X, **option), strict=True):
            np.testing.assert_allclose(*each, atol=1e-12, strict=True)
    assert ours.sample_y(X, 3).shape == peer.sample_y(X, 3).shape
    with pytest.raises(NotFittedError):
        ours.predict(X)


def test_draws_from_the_prior_have_the_kernels_covariance():
    kernel = Polynomial(degree=2, gamma=0.2) + RBF()
    draws, K = GPRegressor(kernel).sample_y(X[:4], 40_000), oracles.gram(kernel, X[:4])
    assert np.abs(draws @ draws.T / 40_000 - K).max() < 0.03 * K.max()
    with pytest.raises(MemoryError, match="covariance of 60 rows"):
        GPRegressor(max_memory=0.01).sample_y(X)

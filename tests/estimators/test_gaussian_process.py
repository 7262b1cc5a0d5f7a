import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs

import oracles
from mercer import SVR, GPRegressor
from mercer._solvers.gp.evidence import ExactProcess, SparseProcess
from mercer._solvers.gp.weight_space import MonomialProcess, monomials_of
from mercer.kernels import (
    RBF,
    Constant,
    Custom,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    PoweredExponential,
    RationalQuadratic,
)
from oracles import assert_close
from samples import rbf_block, wave

SCALES = [0.7, 1.5, 3]


@pytest.mark.every_isa
@pytest.mark.parametrize(
    "kernel",
    [2 * Matern(length_scale=SCALES) + 0.1 * Linear(), 3 * Custom(rbf_block)],
    ids=["native", "custom"],
)
@pytest.mark.parametrize("inducing", [None, 20])
def test_the_gradient_is_the_likelihoods_slope(kernel, inducing):
    X, y = wave(150)
    Y, theta = np.column_stack([y, y**2]), kernel._theta()
    process = (
        ExactProcess(X, Y, 2) if inducing is None else SparseProcess(X, Y, np.arange(inducing), 2)
    )

    def evidence(logarithms):
        *values, noise = np.exp(logarithms)
        K = (
            oracles.gram(kernel._with_theta(values), X)
            if len(theta) > 1
            else values[0] * rbf_block(X, X)
        )
        Q = (
            K
            if inducing is None
            else K[:, :inducing] @ np.linalg.solve(K[:inducing, :inducing], K[:inducing])
        )
        C = Q + noise * np.eye(150)
        return (
            -(Y * np.linalg.solve(C, Y)).sum() / 2
            - np.linalg.slogdet(2 * np.pi * C)[1]
            - np.trace(K - Q) / noise
        )

    point = np.log([*theta, 0.2])
    value, slopes = process.evidence(kernel, 0.2)
    assert value == pytest.approx(evidence(point), rel=1e-10)
    assert_close(
        slopes,
        [
            (evidence(point + step) - evidence(point - step)) / 2e-5
            for step in 1e-5 * np.eye(len(point))
        ],
        1e-7,
    )


@pytest.mark.parametrize(
    "kernel", [0.5 * Polynomial(gamma=0.3), (2 + Linear().on([0, -1])) ** 2 + 0.1 * Linear()]
)
def test_monomials_give_what_the_kernel_matrix_gives(kernel, rng):
    X, y = wave(300)
    Y, weights = np.column_stack([y, y**2]), rng.uniform(0.5, 2, 300)
    process = MonomialProcess(X, Y, monomials_of(kernel, 3, 100), 1, weights, budget=1e5)
    ours, reference = (
        np.append(*each.evidence(kernel, 0.2)) for each in (process, ExactProcess(X, Y, 1, weights))
    )
    np.testing.assert_allclose(ours, reference, rtol=1e-7)


def test_bounds_are_refused_for_what_is_never_learnt():
    for kernel, name in [
        (Polynomial(), "degree"),
        (2 * Matern(), "k2__nu"),
        (RBF() ** 2, "exponent"),
    ]:
        with pytest.raises(ValueError, match=f"{name} takes no bounds"):
            kernel.bounded(**{name: (1, 3)})


def test_each_feature_may_have_its_own_bounds():
    kernel = RBF(gamma=[1, 1, 1]).bounded(length_scale=[(9, 10), (0.1, 100), (0.1, 0.2)])
    lengths = (2 * np.array(GPRegressor(kernel).fit(*wave()).kernel_.gamma)) ** -0.5
    assert 8.999 < lengths[0] < 10.001
    assert 0.0999 < lengths[2] < 0.2001


@pytest.mark.parametrize("normalize_y", [False, True])
@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize("inducing", [None, 80])
def test_at_fixed_parameters_it_is_scikit_learns(normalize_y, targets, inducing):
    X, y = wave()
    y = 5 * y + 3 if targets == 1 else np.column_stack([y, 9 * y**2])
    ours = GPRegressor(
        2 * Matern(length_scale=SCALES),
        noise=0.05,
        optimize=False,
        normalize_y=normalize_y,
        n_inducing=inducing,
    ).fit(X, y)
    reference = GaussianProcessRegressor(
        2 * theirs.Matern(SCALES), alpha=0.05, optimizer=None, normalize_y=normalize_y
    ).fit(X, y)
    assert ours.log_marginal_likelihood_value_ == pytest.approx(
        reference.log_marginal_likelihood_value_, rel=1e-9
    )
    for wanted in ({"return_std": True}, {"return_cov": True}):
        for actual, expected in zip(
            *(model.predict(X[:9] + 0.3, **wanted) for model in (ours, reference)), strict=True
        ):
            assert_close(actual, expected, 1e-9)
    draws, (mean, deviation) = (
        ours.sample_y(X[:9] + 0.3, 20_000),
        reference.predict(X[:9] + 0.3, return_std=True),
    )
    assert_close(draws.mean(axis=-1), mean, 0.02)
    np.testing.assert_allclose(draws.std(axis=-1), deviation, rtol=0.03)


def test_learning_reaches_scikit_learns_likelihood_and_serves_other_models():
    X, y = wave(200)
    ours = GPRegressor(1 * RBF(length_scale=[1, 1, 1]), normalize_y=False).fit(X, y)
    start = 1 * theirs.RBF([1, 1, 1], (1e-9, 1e9)) + theirs.WhiteKernel(0.1)
    best = GaussianProcessRegressor(start).fit(X, y).log_marginal_likelihood_value_
    assert ours.log_marginal_likelihood_value_ > best - 0.01
    assert SVR(kernel=ours.kernel_).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("inducing", [None, 60])
def test_the_defaults_work_on_unscaled_data(inducing):
    X, y = wave(400)
    X, y = X * [1e-4, 1e5, 1] + [0, 0, 1e6], 1e4 * y + 1e8
    model = GPRegressor(n_inducing=inducing, random_state=0).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.9


def test_the_noise_of_repeated_readings_is_learnt(rng):
    X = np.repeat(np.linspace(0, 5, 20), 2)[:, None]
    noise = rng.normal(0, 0.1, 40)
    model = GPRegressor().fit(X, y := np.sin(X[:, 0]) + noise)
    assert np.sqrt(model.noise_) * y.std() == pytest.approx(noise.std(), rel=0.2)
    assert np.abs(model.predict(X + 0.1) - np.sin(X[:, 0] + 0.1)).max() < 0.2


def test_each_of_many_features_gets_its_own_length_scale(rng):
    X = rng.normal(size=(400, 100))
    y = np.sin(2 * X[:, 70]) + X[:, 99] + rng.normal(0, 0.1, 400)
    model = GPRegressor().fit(X[:300], y[:300])
    assert set(np.argsort(model.kernel_.k2.length_scale)[:2]) == {70, 99}
    assert model.score(X[300:], y[300:]) > 0.95


def test_many_features_that_matter_alike_share_one_length_scale(rng):
    hidden = rng.normal(size=(300, 4))
    X = hidden @ rng.normal(size=(4, 70)) + rng.normal(size=(300, 70))
    y = np.sin(hidden[:, 0]) + hidden[:, 1] + rng.normal(0, 0.4, 300)
    model = GPRegressor().fit(X[:100], y[:100])
    assert np.ndim(model.kernel_.k2.length_scale) == 0
    assert model.score(X[100:], y[100:]) > 0.75


def test_the_exponent_of_a_powered_exponential_follows_the_roughness(rng):
    X = np.linspace(0, 5, 200)[:, None]
    walk, smooth = (
        GPRegressor(1 * PoweredExponential(exponent=1.5)).fit(X, y).kernel_.k2.exponent
        for y in (rng.normal(size=200).cumsum(), np.sin(X[:, 0]) + rng.normal(0, 0.01, 200))
    )
    assert 0.7 < walk < 1.4
    assert 1.95 < smooth <= 2


def test_the_defaults_find_a_fast_wave():
    X = np.linspace(0, 100, 200)[:, None]
    assert GPRegressor().fit(X, np.sin(X[:, 0])).score(X + 0.2, np.sin(X[:, 0] + 0.2)) > 0.999


@pytest.mark.parametrize(("unit", "noise"), [(1e-4, 0.1), (1e4, 0.1), (1, 0)])
def test_a_noise_that_starts_far_off_is_still_learnt(unit, noise):
    X, y = wave()
    model = GPRegressor(noise=noise, normalize_y=False).fit(X, unit * y)
    assert np.sqrt(model.noise_) == pytest.approx(0.2 * unit, rel=0.3)


def test_the_last_limit_counts_and_lifts_a_zero():
    X, y = wave()
    kernel = RBF(length_scale=3).fixed().bounded(gamma=(0.01, 0.02)) + Polynomial(coef0=0).bounded(
        coef0=(1, 5)
    )
    learnt = GPRegressor(kernel).fit(X, y).kernel_
    assert 0.00999 < learnt.k1.gamma < 0.02001
    assert 1 <= learnt.k2.coef0 <= 5


def test_a_noise_free_fit_has_no_negative_variance():
    X = np.linspace(0, 1, 200)[:, None]
    model = GPRegressor(n_restarts=1, random_state=0).fit(X, np.sin(3 * X[:, 0]))
    mean, covariance = model.predict(X, return_cov=True)
    assert_close(mean, np.sin(3 * X[:, 0]), 1e-4)
    assert covariance.diagonal().min() >= 0 <= model.predict(X, return_std=True)[1].min()


def test_fixed_and_bounded_steer_the_learning():
    X, y = wave()
    kernel = (Constant(value=3) * RBF(length_scale=9).bounded(gamma=(0.001, 0.01))).fixed(
        "k1__value"
    )
    model = GPRegressor(kernel, noise=0.3, noise_bounds="fixed").fit(X, y)
    assert (model.kernel_.k1.value, model.noise_) == (3, 0.3)
    assert 0.001 <= model.kernel_.k2.gamma <= 0.01 + 1e-15
    assert model.kernel_.k2.length_scale != 9
    assert GPRegressor(kernel.fixed()).fit(X, y).kernel_.get_params()["k2__length_scale"] == 9
    for steer in (
        lambda: RBF().fixed("width"),
        lambda: RBF().bounded(gamma=(2, 1)),
        lambda: kernel.fixed("k1"),
    ):
        with pytest.raises(ValueError, match=r"no number|bounds of gamma"):
            steer()


def test_mauna_loa_has_a_period_of_one_year(data_folder):
    years, level = np.loadtxt(data_folder / "co2_mm_mlo.txt", usecols=(2, 3), unpack=True)
    seasons = 0.01 * RBF(length_scale=100) * Periodic(periodicity=7)
    kernel = 1 * RBF(length_scale=50) + seasons + 0.001 * RationalQuadratic()
    model = GPRegressor(kernel, noise=1e-4).fit(years[:500, None], level[:500])
    assert model.kernel_.k1.k2.k2.periodicity == pytest.approx(1, abs=0.002)

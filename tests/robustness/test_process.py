"""GPRegressor on data that is a little odd."""

import operator
from decimal import Decimal, localcontext

import numpy as np
import pytest

from mercer import GPRegressor
from mercer.kernels import RBF, Custom, Linear, Matern, Polynomial
from oracles import assert_close
from samples import rbf_block


def table(width=3, size=180):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size, 3))
    y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, size)
    return np.column_stack([X, X @ rng.normal(size=(3, width - 3)) / 2]), y


def altered(oddity, X, y):
    X, y, weights = X.copy(), y.copy(), np.ones(len(y))
    match oddity:
        case "outlier":
            X[5, 2] = 1e8
        case "far row":
            X[5, 1], y[5] = 1e4, 1e4
        case "large column":
            X[:, 2] *= 1e6
        case "small column":
            X[:, 1] *= 1e-6
        case "timestamps":
            X[:, 1] += 1e9
        case "tiny":
            X, y = 1e-9 * X, 1e-9 * y
        case "heavy":
            weights *= 1e9
        case "one heavy":
            X[5], y[5], weights[5] = 0, 0, 1e9
        case "one light":
            weights[5], y[5] = 1e-9, 1e3
    return X, y, weights


ODDITIES = ["outlier", "far row", "large column", "small column", "timestamps", "tiny"]
ODDITIES += ["heavy", "one heavy", "one light"]


@pytest.mark.parametrize(
    ("kernel", "inducing", "width"),
    [
        *((name, None, 3) for name in ("rbf", "laplacian", "linear", "poly")),
        *(("rbf", 30, 3), ("poly", 30, 3), ("rbf", None, 70), ("linear", None, 70)),
        (1.0 * Matern(length_scale=[1, 1, 1]), None, 3),
    ],
    ids=str,
)
def test_learning_scores_as_it_does_on_clean_data(kernel, inducing, width):
    def score(oddity):
        X, y, weights = altered(oddity, *table(width))
        model = GPRegressor(kernel, n_inducing=inducing, random_state=0)
        return model.fit(X[:100], y[:100], weights[:100]).score(X[100:], y[100:])

    scores = {oddity: score(oddity) for oddity in ODDITIES}
    assert min(scores.values()) > score("clean") - 0.05 > 0.8, scores


def posterior(k, X, y, noises, queries, inducing=None):
    """The mean and the deviation, from Cholesky factors in 150-digit decimals."""

    def dot(first, second):
        return sum(map(operator.mul, first, second))

    def forward(L, column):
        solved = []
        for row, value in zip(L, column, strict=False):
            solved.append((value - dot(row[:-1], solved)) / row[-1])
        return solved

    def factor(matrix):
        L = []
        for place, row in enumerate(matrix):
            solved = forward(L, row)
            L.append([*solved, (row[place] - dot(solved, solved)).sqrt()])
        return L

    with localcontext(prec=150):
        X, y, noises, queries = map(np.frompyfunc(Decimal, 1, 1), (X, y, noises, queries))
        both = np.vstack([X, queries])
        K = np.array([[k(a, b) for b in X] for a in both])
        if inducing is not None:
            L = factor(K[np.ix_(inducing, inducing)])
            V = np.array([forward(L, row) for row in K[:, inducing]])
            K = V @ V[: len(X)].T
        L = factor(K[: len(X)] + np.diag(noises))
        V = np.array([forward(L, row) for row in K[len(X) :]])
        variances = [k(z, z) for z in queries] - (V * V).sum(axis=1)
        return (V @ forward(L, y)).astype(float), np.sqrt(variances.astype(float))


def rbf(length, amplitude=1):
    return lambda a, b: Decimal(amplitude) * (-((a - b) @ (a - b)) / Decimal(length) ** 2 / 2).exp()


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (RBF(length_scale=2), rbf(2)),
        (Linear(), lambda a, b: a @ b),
        (Polynomial(degree=2), lambda a, b: (a @ b + 1) ** 2),
    ],
    ids=["rbf", "linear", "poly"],
)
def test_a_fixed_model_is_the_oracles(kernel, formula, oddity):
    X, y, weights = altered(oddity, *table(size=30))
    model = GPRegressor(kernel, optimize=False, normalize_y=False).fit(X[:24], y[:24], weights[:24])
    mean, deviation = posterior(formula, X[:24], y[:24], 0.1 / weights[:24], X[24:])
    assert_close(model.predict(X[24:]), mean, 1e-4)
    np.testing.assert_allclose(model.predict(X[24:], return_std=True)[1], deviation, rtol=1e-4)


@pytest.mark.parametrize("inducing", [None, 15])
def test_the_deviation_on_a_smooth_target_is_the_oracles(inducing):
    X, queries = np.linspace(0, 1, 30)[:, None], np.linspace(0.02, 0.98, 9)[:, None]
    y = X[:, 0] ** 2
    model = GPRegressor(n_inducing=inducing, random_state=0)
    if inducing:  # on such a target, where the sparse bound's learning ends depends on rounding
        model.set_params(kernel=4000 * RBF(length_scale=[4]), noise=1e-8, optimize=False)
    model.fit(X, y)
    formula = rbf(model.kernel_.k2.length_scale[0], model.kernel_.k1.value)
    kept = None if inducing is None else model._rows
    expected = y.std() * posterior(formula, X, y, np.full(30, model.noise_), queries, kept)[1]
    assert expected.max() < 1e-4
    for deviation in (
        model.predict(queries, return_std=True)[1],
        np.sqrt(model.predict(queries, return_cov=True)[1].diagonal()),
        model.sample_y(queries, 5000).std(axis=1),
    ):
        np.testing.assert_allclose(deviation, expected, rtol=0.1)


@pytest.mark.parametrize("options", [{}, {"n_inducing": 20}, {"normalize_y": False}])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_constant_targets_do_not_change_the_others(kernel, options):
    X, y = table(size=60)
    rounded = np.where(y > 0, 0.1 + 0.2, 0.3)
    alone, beside = (
        GPRegressor(kernel, random_state=0, **options).fit(X, Y).predict(X + 0.1, return_std=True)
        for Y in (y, np.column_stack([y, np.zeros(60), rounded]))
    )
    for single, joint in zip(alone, beside, strict=True):
        assert_close(joint[:, 0], single, 1e-6)
    assert not beside[0][:, 1].any()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "chi2"])
@pytest.mark.parametrize("inducing", [None, 5])
def test_constant_data_predicts_the_constant(kernel, inducing):
    X, y = table(size=20)
    model = GPRegressor(kernel, n_inducing=inducing)
    np.testing.assert_allclose(model.fit(X**2, np.full(20, 0.1)).predict(X**2), 0.1)
    np.testing.assert_allclose(model.fit(0 * X, y).predict(0 * X), y.mean(), atol=1e-6)


@pytest.mark.parametrize("inducing", [None, 60])
def test_a_kernel_that_was_computed_in_float32_is_not_called_indefinite(inducing):
    X = np.linspace(0, 3, 120)[:, None]
    y, kernel = np.sin(X[:, 0]), Custom(lambda A, B: rbf_block(A, B).astype(np.float32))
    model = GPRegressor(kernel, noise=1e-10, optimize=False, n_inducing=inducing, random_state=0)
    assert_close(model.fit(X, y).predict(X), y, 1e-2)


def test_no_noise_interpolates_or_says_that_it_cannot(rng):
    X, model = np.linspace(0, 1, 200)[:, None], GPRegressor(noise=0, optimize=False)
    assert_close(model.fit(X, np.sin(3 * X[:, 0])).predict(X), np.sin(3 * X[:, 0]), 1e-6)
    with pytest.warns(UserWarning, match="lost in the rounding"):
        model.fit(X, rng.normal(size=200))


def test_an_indefinite_kernel_is_learnt_from_a_larger_noise_or_refused():
    X, y = table(size=100)
    assert GPRegressor("sigmoid").fit(X, y).score(X, y) > 0.9
    with pytest.raises(ValueError, match="not positive definite"):
        GPRegressor("sigmoid", optimize=False).fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_at_fixed_parameters_a_weight_counts_as_copies(kernel, rng):
    X, y = table(size=40)
    weights = rng.integers(0, 4, 40)
    copies, K = np.repeat(np.arange(40), weights), rbf_block(X, X)
    is_stored = kernel == "precomputed"
    options = {"return_std": True, "diagonal": np.ones(40) if is_stored else None}
    queries = (K, K[:, copies]) if is_stored else (X, X)
    model = GPRegressor(kernel, optimize=False)
    weighted = model.fit(queries[0], y, weights).predict(queries[0], **options)
    repeated = model.fit(queries[1][copies], y[copies]).predict(queries[1], **options)
    assert_close(np.array(weighted), np.array(repeated), 1e-9)


@pytest.mark.parametrize("inducing", [None, 30])
def test_the_learnt_noise_is_that_of_a_row_of_weight_one(inducing, rng):
    X, weights = rng.uniform(0, 5, (300, 1)), np.tile([1e9, 1e11], 150)
    y = np.sin(X[:, 0]) + rng.normal(size=300) * np.sqrt(1e8 / weights)
    model = GPRegressor(normalize_y=False, n_inducing=inducing, random_state=0).fit(X, y, weights)
    assert model.noise_ == pytest.approx(1e8, rel=0.2)


@pytest.mark.parametrize("spread", [0, 1])
def test_a_polynomial_is_learnt_beside_a_column_far_from_zero(spread):
    X, y = table()
    X[:, 2] = 1.7e9 + spread * X[:, 2]
    assert GPRegressor("poly").fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.9


@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize("copied", [60, 120])
def test_exact_copies_do_not_hide_the_noise(copied, targets, rng):
    X, y = table()
    clean = np.column_stack([y, -y][:targets])
    noisy, rows = clean + rng.normal(0, 0.5, clean.shape), np.r_[:120, :copied]
    model = GPRegressor().fit(X[rows], noisy[rows])
    assert model.score(X[120:], clean[120:]) > 0.9


def test_equal_ratings_are_separate_readings(rng):
    X = np.repeat(np.linspace(0, 3, 8), 30)[:, None]
    y = np.round(2 * np.sin(X[:, 0]) + rng.normal(size=240))
    within = y.reshape(8, 30).var(axis=1, ddof=1).mean()
    assert GPRegressor(normalize_y=False).fit(X, y).noise_ == pytest.approx(within, rel=0.1)

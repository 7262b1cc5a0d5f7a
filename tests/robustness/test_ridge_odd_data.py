"""Ridge, the low-rank models and the feature maps on outliers, offsets and extreme scales."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import Ridge

from mercer import (
    ExplicitFeatures,
    KernelRidge,
    KernelRidgeClassifier,
    KernelRidgeCV,
    LowRankRidge,
    LowRankSVC,
    Nystroem,
    RandomFourierFeatures,
    RBFSampler,
    load,
    save,
)
from mercer.kernels import RBF, Linear, Polynomial
from oracles import assert_close
from samples import wave

exact = np.frompyfunc(Decimal, 1, 1)

ROWS, QUERIES, ALPHA = 40, 10, 0.1
KERNELS = {"linear": Linear(), "poly": Polynomial(degree=2), "rbf": RBF(gamma=0.5)}
ODDITIES = [
    *("cell 1e4", "cell 1e8", "column 1e6", "offset 1e9", "tiny rows"),
    *("weights 1e9", "one weight 1e9", "tiny targets", "target offset", "constant targets"),
]


def odd_data(oddity, rows=ROWS, queries=QUERIES):
    """Return the training rows, their targets and weights, and new rows with their targets."""
    X, y = wave(rows + queries)
    weights = np.ones(rows)
    match oddity:
        case "cell 1e4" | "cell 1e8":
            X[7, 1] = float(oddity.split()[1])
        case "column 1e6":
            X[:, 1] *= 1e6
        case "offset 1e9":
            X += 1e9
        case "tiny rows":
            X *= 1e-9
        case "weights 1e9":
            weights *= 1e9
        case "one weight 1e9":
            weights[7] = 1e9
        case "tiny targets":
            y *= 1e-150
        case "target offset":
            y += 1e9
        case "constant targets":
            y[:] = 1000
    return X[:rows], y[:rows], weights, X[rows:], y[rows:]


def exact_kernel(name, A, B):
    A, B = exact(A), exact(B)
    if name == "rbf":
        distances = ((A[:, None] - B) ** 2).sum(axis=2)
        return exact(np.exp(-distances.astype(float) / 2))
    return A @ B.T if name == "linear" else (A @ B.T + 1) ** 2


def exact_ridge(name, X, y, weights, queries, intercept):
    """Return the predictions, by Gaussian elimination with 120 digits."""
    with localcontext(prec=120):
        K = exact_kernel(name, X, X) + np.diag(Decimal(ALPHA) / exact(weights))
        system = np.column_stack([K, exact(np.ones((len(y), int(intercept)))), exact(y)])
        if intercept:
            system = np.vstack([system, exact(np.append(np.ones(len(y)), [0, 0]))])
        for row in range(len(system)):
            pivot = system[row] / system[row, row]
            system -= np.outer(system[:, row], pivot)
            system[row] = pivot
        coef, bias = np.split(system[:, -1], [len(y)])
        return (exact_kernel(name, queries, X) @ coef + bias.sum()).astype(float)


def assert_predicts(actual, expected, tolerance=1e-5):
    """An offset in the targets must not hide an error, so the scale is the predictions' range."""
    allowed = tolerance * np.ptp(expected) + 1e-12 * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("oddity", ODDITIES)
def test_exact_ridge(oddity, name, intercept, tmp_path):
    X, y, weights, queries, _ = odd_data(oddity)
    expected = exact_ridge(name, X, y, weights, queries, intercept)
    for solver in ("auto", "cholesky", "cg"):
        model = KernelRidge(ALPHA, kernel=KERNELS[name], fit_intercept=intercept, solver=solver)
        assert_predicts(model.fit(X, y, weights).predict(queries), expected)
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(queries), model.predict(queries))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("oddity", ODDITIES)
def test_ridge_on_every_row_as_a_landmark(oddity, name, intercept):
    X, y, weights, queries, _ = odd_data(oddity)
    expected = exact_ridge(name, X, y, weights, queries, intercept)
    features = FrozenEstimator(Nystroem(KERNELS[name], n_components=ROWS, random_state=0).fit(X))
    whole, streamed = (LowRankRidge(features, alpha=ALPHA, fit_intercept=intercept) for _ in "ab")
    assert_predicts(whole.fit(X, y, weights).predict(queries), expected)
    for chunk in np.split(np.arange(ROWS), 4):
        streamed.partial_fit(X[chunk], y[chunk], weights[chunk])
    assert_predicts(streamed.predict(queries), expected)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("oddity", ODDITIES)
def test_ridge_on_explicit_polynomial_features(oddity, intercept, tmp_path):
    X, y, weights, queries, _ = odd_data(oddity)
    expected = exact_ridge("poly", X, y, weights, queries, intercept)
    features = ExplicitFeatures(KERNELS["poly"])
    whole, streamed = (LowRankRidge(features, alpha=ALPHA, fit_intercept=intercept) for _ in "ab")
    for chunk in np.split(np.arange(ROWS), 4):
        streamed.partial_fit(X[chunk], y[chunk], weights[chunk])
    save(whole.fit(X, y, weights), tmp_path / "model")
    for model in (whole, streamed, load(tmp_path / "model")):
        assert_predicts(model.predict(queries), expected)


@pytest.mark.parametrize("coef0", [0, 2])
@pytest.mark.parametrize("degree", [2, 4])
def test_weights_of_explicit_features_with_an_offset(degree, coef0):
    X, y = wave(ROWS)
    X = X / 20 + [1, 0, -2]
    features = ExplicitFeatures(Polynomial(gamma=0.7, degree=degree, coef0=coef0))
    model = LowRankRidge(features, alpha=ALPHA).fit(X, y)
    expected = Ridge(ALPHA, solver="svd").fit(features.fit_transform(X), y)
    assert_close(model.coef_, expected.coef_, 1e-9)
    assert model.intercept_ == pytest.approx(expected.intercept_, rel=1e-8)


@pytest.mark.filterwarnings("error")
def test_a_constant_monomial_does_not_make_the_system_singular():
    X, y, _, queries, _ = odd_data("column 1e6", 120)
    model = KernelRidgeCV(kernel="poly").fit(X, y)
    features = ExplicitFeatures("poly", gamma=model.gamma_).fit(X)
    Z, new = (features.transform(rows)[:, 1:] for rows in (X, queries))
    stacked = np.vstack([Z - Z.mean(axis=0), np.sqrt(model.alpha_) * np.eye(Z.shape[1])])
    lengths = np.linalg.norm(stacked, axis=0)
    coef = np.linalg.lstsq(stacked / lengths, np.pad(y - y.mean(), (0, Z.shape[1])))[0] / lengths
    assert_predicts(model.predict(queries), (new - Z.mean(axis=0)) @ coef + y.mean())


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("linear", 0.25 * Linear() + Linear() * 0.75),
        ("poly", 4 * (0.5 * Linear() + 0.5) ** 2),
        ("poly", DotProduct() ** 2),
    ],
    ids=["sum", "power", "scikit-learn"],
)
@pytest.mark.parametrize("oddity", ["cell 1e8", "column 1e6", "offset 1e9"])
def test_an_expression_that_is_one_polynomial(oddity, name, kernel, tmp_path):
    X, y, weights, queries, _ = odd_data(oddity)
    expected = exact_ridge(name, X, y, weights, queries, True)
    for model in (
        KernelRidge(ALPHA, kernel=kernel, fit_intercept=True),
        LowRankRidge(Nystroem(kernel, n_components=ROWS, random_state=0), alpha=ALPHA),
    ):
        save(model.fit(X, y), tmp_path / "model")
        assert_predicts(load(tmp_path / "model").predict(queries), expected)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("oddity", ODDITIES[:7])
def test_the_squared_hinge_is_ridge_on_the_rows_within_its_margin(oddity, name):
    X, y, weights, queries, _ = odd_data(oddity)
    signs = np.sign(y)
    features = Nystroem(KERNELS[name], n_components=ROWS, random_state=0)
    model = LowRankSVC(features, C=0.5 / ALPHA, tol=1e-14).fit(X, signs, weights)
    within = signs * model.decision_function(X) < 1
    expected = exact_ridge(name, X[within], signs[within], weights[within], queries, True)
    assert_predicts(model.decision_function(queries), expected, 1e-4)


@pytest.mark.parametrize("oddity", ["cell 1e4", "cell 1e8", "offset 1e9", "tiny rows"])
@pytest.mark.parametrize("kind", [LowRankRidge, LowRankSVC, KernelRidgeClassifier])
def test_the_defaults_score_as_on_plain_rows(kind, oddity):
    scores = []
    for X, y, _, queries, truth in (odd_data(each, 300, 300) for each in (None, oddity)):
        y, truth = (y, truth) if kind is LowRankRidge else (y > 0, truth > 0)
        scores.append(kind().fit(X, y).score(queries, truth))
    assert scores[1] > scores[0] - 0.02 > 0.75


@pytest.mark.parametrize("landmarks", ["kmeans", "rpcholesky"])
@pytest.mark.parametrize("distance", [50, 1e8])
def test_far_rows_take_no_landmarks(landmarks, distance):
    X, y, _, queries, truth = odd_data(None, 1000, 500)
    features = Nystroem(gamma="scale", n_components=40, landmarks=landmarks, random_state=0)
    plain = LowRankRidge(features, alpha=0.01).fit(X, y).score(queries, truth)
    X[:30] *= distance / np.linalg.norm(X[:30], axis=1, keepdims=True) * np.arange(1, 31)[:, None]
    model = LowRankRidge(features, alpha=0.01).fit(X, y)
    assert np.abs(model.features_.components_).max() < 5
    assert model.score(queries, truth) > plain - 0.02


@pytest.mark.parametrize("landmarks", ["kmeans", "rpcholesky"])
def test_a_small_far_cluster_still_gets_a_landmark(landmarks, rng):
    X = rng.normal(size=(1000, 3))
    X[:8] = 50 + X[:8] / 10
    features = Nystroem(gamma=0.2, n_components=40, landmarks=landmarks, random_state=0).fit(X)
    assert features.components_.max() > 45


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("oddity", ODDITIES[:5])
def test_maps_keep_each_kernel_value_relative_to_its_own_rows(oddity, name):
    X = odd_data(oddity)[0]
    K = exact_kernel(name, X, X).astype(float)
    lengths = np.sqrt(K.diagonal())
    maps = [(Nystroem(KERNELS[name], n_components=ROWS), 1e-6)]
    if name == "poly":
        maps.append((ExplicitFeatures(KERNELS[name]), 1e-12))
    if name == "rbf":
        maps.append((RandomFourierFeatures(KERNELS[name], n_components=4000), 0.08))
        maps.append((RBFSampler(gamma=0.5, n_components=4000), 0.08))
    for features, tolerance in maps:
        if "random_state" in features.get_params():
            features.set_params(random_state=0)
        units = features.fit_transform(X) / lengths[:, None]
        assert_close(units @ units.T, K / np.outer(lengths, lengths), tolerance)


@pytest.mark.parametrize(
    "model",
    [KernelRidge(), KernelRidge(kernel="poly"), LowRankRidge(Nystroem("poly", n_components=9))],
    ids=repr,
)
def test_values_beyond_float64_are_an_error(model):
    X, y = wave(ROWS)
    with pytest.raises(ValueError, match="overflow"):
        model.fit(X * 1e200, y)


@pytest.mark.parametrize("size", [60, 1500])
@pytest.mark.parametrize(("scale", "offset"), [(1e8, 0), (1, 1.7e9)])
def test_a_sum_of_dot_products_keeps_its_narrow_columns(scale, offset, size, rng):
    X = rng.normal(size=(size, 3))
    y, X[:, 2] = X.sum(axis=1), X[:, 2] * scale + offset
    kernel = Linear().on([0, 1]) + 4 * Linear().on([2]) + 1
    found = KernelRidge(kernel=kernel, fit_intercept=True).fit(X, y).predict(X)
    features = (X - X.mean(axis=0)) * [1, 1, 2]
    weights = np.linalg.solve(features.T @ features + np.eye(3), features.T @ y)
    assert_close(found, features @ weights + y.mean(), 1e-5)

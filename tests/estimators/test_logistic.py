"""Logistic regression, against scikit-learn and against the conditions of its optimum."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

import oracles
from mercer import KernelLogisticRegression, LowRankLogisticRegression, Nystroem
from mercer.kernels import RBF, Custom
from oracles import assert_close
from samples import blobs

two_or_more = pytest.mark.parametrize("classes", [2, 4])
KERNEL = RBF(gamma=0.2)

# These reach the solver on features, the solver on a matrix, and the low-rank model.
LINEAR_MODELS = {
    "features": lambda: KernelLogisticRegression(kernel="linear"),
    "matrix": lambda: KernelLogisticRegression(kernel=Custom(lambda A, B: A @ B.T)),
    "low rank": lambda: LowRankLogisticRegression(FunctionTransformer()),
}


def reference(C=1.0, **options):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12, **options)


def pulls(model, X, y, weights=1.0):
    """Return C·w·(y − p), which is each row's coefficient at the optimum."""
    values = model.decision_function(X)
    chances = softmax(np.column_stack([0 * values, values]) if values.ndim == 1 else values, axis=1)
    is_own = np.eye(chances.shape[1], dtype=bool)[y]
    wrong = np.where(is_own, 0, chances)  # 1 − p would lose its digits
    residuals = np.where(is_own, wrong.sum(axis=1, keepdims=True), -wrong)
    return (model.C * np.reshape(weights, (-1, 1)) * residuals)[:, int(values.ndim == 1) :]


def assert_is_optimal(model, X, y, weights=1.0, tolerance=1e-4):
    expected = pulls(model, X, y, weights)
    scale = np.abs(expected).sum(axis=0).max()
    assert np.abs(expected.sum(axis=0)).max() < tolerance * scale
    if hasattr(model, "features_"):
        gradient = model.features_.transform(X).T @ expected - model.coef_.T
        assert np.abs(gradient).max() < tolerance * scale
    else:
        assert_close(model.dual_coef_, expected, tolerance)


def rbf_models(C):
    features = Nystroem(KERNEL, n_components=25, random_state=0)
    return KernelLogisticRegression(C, kernel=KERNEL), LowRankLogisticRegression(features, C)


@two_or_more
@pytest.mark.parametrize("form", LINEAR_MODELS)
@pytest.mark.parametrize(("C", "intercept"), [(1e-3, True), (1, False), (1, True), (1e4, True)])
def test_a_linear_kernel_gives_scikit_learns_probabilities(classes, form, C, intercept, rng):
    X, y = blobs(120, classes, features=3, distance=1)
    X, weights = X + 2, rng.uniform(0, 3, 120)
    options = {"C": C, "fit_intercept": intercept, "class_weight": {0: 3}}
    model = LINEAR_MODELS[form]().set_params(**options).fit(X, y, weights)
    expected, queries = reference(**options).fit(X, y, weights), 2 * X[:40] - 2
    assert_close(model.predict_proba(queries), expected.predict_proba(queries), 1e-5)
    if form != "matrix":
        assert_close(model.coef_, expected.coef_, 1e-5)
        assert model.intercept_ == pytest.approx(expected.intercept_, abs=1e-5)


@two_or_more
def test_any_kernel_gives_the_linear_model_of_its_features(classes):
    X, y = blobs(80, classes, distance=1.5)
    values, vectors = np.linalg.eigh(oracles.gram(KERNEL, X))
    features = vectors * np.sqrt(np.maximum(values, 0))
    expected = reference(30).fit(features, y).predict_proba(features)
    assert_close(rbf_models(30)[0].fit(X, y).predict_proba(X), expected, 1e-5)


@two_or_more
@pytest.mark.parametrize("intercept", [False, True])
def test_little_memory_gives_the_same_model(classes, intercept):
    X, y = blobs(600, classes, distance=2)
    model = KernelLogisticRegression(10, kernel=KERNEL, fit_intercept=intercept)
    expected = model.fit(X, y).predict_proba(X)
    model.set_params(max_memory=0.4 * classes)  # Half the matrix takes 0.7 MB in float32.
    assert_close(model.fit(X, y).predict_proba(X), expected, 1e-4)


def test_many_features_are_preconditioned_by_a_sample():
    X, y = blobs(1500, 3, features=4, distance=2)
    features = Nystroem(KERNEL, n_components=140, random_state=0)
    model = LowRankLogisticRegression(features, 10).fit(X, y)
    mapped = model.features_.transform(X)
    assert_close(model.predict_proba(X), reference(10).fit(mapped, y).predict_proba(mapped), 1e-5)


@two_or_more
@pytest.mark.parametrize(("distance", "C"), [(9, 1e6), (9, 1e20), (1, 1e7), (1, 1e-12)])
def test_separable_classes_and_extreme_costs(classes, distance, C):
    X, y = blobs(60, classes, features=3, distance=distance)
    for model in rbf_models(C):
        assert_is_optimal(model.fit(X, y), X, y)


@two_or_more
@pytest.mark.parametrize("heavy", [1e6, 1e15])
def test_extreme_weights(classes, heavy):
    X, y = blobs(60, classes, features=3, distance=1)
    weights = np.r_[heavy, heavy / 100, 1e-320, 0, np.ones(56)]
    for model in rbf_models(1):
        assert_is_optimal(model.fit(X, y, weights), X, y, weights)


def test_a_cost_that_overflows_is_refused():
    with pytest.raises(ValueError, match=r"too large\. Lower C"):
        KernelLogisticRegression(1e300).fit(*blobs(), np.full(60, 1e20))


@two_or_more
def test_a_distant_row_on_its_own_side_changes_nothing(classes):
    X, y = blobs(100, classes, features=3, distance=1.5)
    expected = reference().fit(X, y)
    far = np.array([[1e9, 0, 0]])
    model = KernelLogisticRegression(kernel="linear")
    model.fit(np.vstack([X, far]), np.append(y, expected.predict(far)))
    assert_close(model.predict_proba(X), expected.predict_proba(X), 1e-5)


@two_or_more
def test_a_linear_kernel_ignores_an_offset(classes):
    X, y = blobs(100, classes, features=3, distance=1.5)
    X = X * [1, 1e3, 1e-2]
    model = KernelLogisticRegression(kernel="linear").fit(X + 1e7, y)
    assert_close(model.predict_proba(X + 1e7), reference().fit(X, y).predict_proba(X), 1e-5)


@two_or_more
def test_log_probabilities_stay_finite(classes):
    X, y = blobs(60, classes)
    model = KernelLogisticRegression(kernel="linear").fit(X, y)
    assert model.predict_proba(1e4 * X).min() == 0
    assert np.isfinite(model.predict_log_proba(1e4 * X)).all()


@two_or_more
@pytest.mark.parametrize("intercept", [False, True])
def test_an_indefinite_kernel_works_only_at_a_small_cost(classes, intercept):
    X, y = blobs(60, classes)
    K = oracles.gram(KERNEL, X) - 0.05 * np.eye(60)
    model = KernelLogisticRegression(kernel="precomputed", fit_intercept=intercept).fit(K, y)
    assert_close(model.dual_coef_, pulls(model, K, y), 1e-4)
    with pytest.raises(ValueError, match="not positive definite"):
        model.set_params(C=1e4).fit(K, y)


@two_or_more
def test_it_warns_if_it_stops_short(classes):
    X, y = blobs(60, classes, distance=1)
    for model in rbf_models(100):
        with pytest.warns(ConvergenceWarning, match="after 2 steps. Raise max_iter"):
            model.set_params(max_iter=2).fit(X, y)


@two_or_more
def test_a_cost_beyond_float64_warns_and_stays_near_the_optimum(classes):
    X, y = blobs(60, classes, distance=1)
    with pytest.warns(ConvergenceWarning, match="ower C"):
        model = LINEAR_MODELS["matrix"]().set_params(C=1e16, max_iter=20).fit(X, y)
    assert_close(model.predict_proba(X), reference(1e8).fit(X, y).predict_proba(X), 1e-2)

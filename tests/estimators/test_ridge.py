import numpy as np
import pytest
from scipy.linalg import LinAlgWarning
from sklearn import kernel_ridge, linear_model

import oracles
from mercer import KernelRidge, KernelRidgeClassifier
from mercer.kernels import RBF, Sigmoid
from oracles import assert_close
from samples import blobs, wave


def test_dual_ridge_with_a_linear_kernel_is_primal_ridge():
    X, y = wave(features=6)
    weights = np.linalg.solve(X.T @ X + 0.7 * np.eye(6), X.T @ y)
    model = KernelRidge(0.7).fit(X, y)
    assert_close(X.T @ model.dual_coef_, weights, 1e-11)
    assert_close(model.predict(X + 1), (X + 1) @ weights, 1e-11)


def test_the_intercept_is_not_penalised(rng):
    (X, y), weights = wave(), rng.uniform(0.1, 3, 80)
    expected = linear_model.Ridge(5).fit(X + 3, y + 100, weights)
    model = KernelRidge(5, fit_intercept=True).fit(X + 3, y + 100, weights)
    assert model.intercept_ == pytest.approx(expected.intercept_, rel=1e-11)
    assert_close(model.predict(X), expected.predict(X), 1e-11)


@pytest.mark.parametrize("intercept", [False, True])
def test_several_targets_each_with_its_alpha(intercept, rng):
    X, Y, weights = rng.normal(size=(300, 3)), rng.normal(size=(300, 3)), rng.uniform(0.1, 3, 300)
    kernel, alphas = RBF(gamma=0.4), [0.01, 3, 0.01]
    model = KernelRidge(alphas, kernel=kernel, fit_intercept=intercept).fit(X, Y, weights)
    for target, alpha in enumerate(alphas):
        coef, bias = oracles.ridge(oracles.gram(kernel, X), Y[:, target], alpha, weights, intercept)
        assert_close(model.dual_coef_[:, target], coef, 1e-8)
        expected = oracles.gram(kernel, X + 0.1, X) @ coef + bias
        assert_close(model.predict(X + 0.1)[:, target], expected, 1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian"])
def test_matches_scikit_learn(kernel):
    X, y = wave()
    ours, theirs = (m(kernel=kernel).fit(X, y) for m in (KernelRidge, kernel_ridge.KernelRidge))
    assert np.array_equal(ours.X_fit_, theirs.X_fit_)
    assert_close(ours.dual_coef_, theirs.dual_coef_, 1e-10)
    assert_close(ours.predict(X + 1), theirs.predict(X + 1), 1e-10)


def test_float32_input_gets_the_float64_solve():
    X, y = (array.astype(np.float32) for array in wave(200))
    K = oracles.gram(RBF(gamma=0.1), X)
    model = KernelRidge(1e-6, kernel="rbf", gamma=0.1).fit(X, y)
    assert_close(model.predict(X), K @ oracles.ridge(K, y.astype(float), 1e-6)[0], 1e-6)


@pytest.mark.parametrize("alpha", [1e-7, 1e-4, 1])
def test_sizes_that_take_tiles_and_a_float32_factor(alpha, rng):
    (X, y), weights, kernel = wave(3300), rng.uniform(0.5, 1.5, 3300), RBF(gamma=0.3)
    Y, queries = np.column_stack([y, 1e-30 * y**2, 0 * y]), X[:50] + 0.05
    model = KernelRidge(alpha, kernel=kernel, fit_intercept=True).fit(X, Y, weights)
    coef, bias = oracles.ridge(oracles.gram(kernel, X), Y, alpha, weights, intercept=True)
    expected = oracles.gram(kernel, queries, X) @ coef + bias
    for ours, theirs in zip(model.predict(queries).T, expected.T, strict=True):
        assert_close(ours, theirs, 1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_classifier_with_a_linear_kernel_is_scikit_learns(classes):
    X, y = blobs(100, classes, features=3)
    labels = np.array(list("dacb"))[np.where(np.arange(100) < 20, 0, y)]
    ours = KernelRidgeClassifier(3, kernel="linear", class_weight="balanced").fit(X, labels)
    theirs = linear_model.RidgeClassifier(3, class_weight="balanced").fit(X, labels)
    assert_close(ours.decision_function(X), theirs.decision_function(X), 1e-11)
    assert np.array_equal(ours.predict(X), theirs.predict(X))


def test_a_constant_target():
    X, _ = wave()
    model = KernelRidge(kernel="rbf", fit_intercept=True).fit(X, np.full(80, 1000))
    assert_close(model.predict(X + 5), np.full(80, 1000), 1e-12)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_singular_system_gives_least_squares_and_a_warning(intercept):
    X, y = wave()
    with pytest.warns(LinAlgWarning, match="singular"):
        model = KernelRidge(0, fit_intercept=intercept).fit(X, y)
    expected = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y)
    assert_close(model.predict(X), expected.predict(X), 1e-9)


def test_an_indefinite_system_is_still_solved():
    (X, y), kernel = wave(), Sigmoid()
    with pytest.warns(LinAlgWarning, match="indefinite"):
        model = KernelRidge(0.1, kernel=kernel).fit(X, y)
    assert_close(model.dual_coef_, oracles.ridge(oracles.gram(kernel, X), y, 0.1)[0], 1e-8)


def test_gamma_without_a_kernel_warns():
    with pytest.warns(UserWarning, match='Did you mean kernel="rbf"'):
        KernelRidge(gamma=0.1).fit(*wave())


def test_alphas_must_match_the_targets():
    with pytest.raises(ValueError, match="alpha has 2 values, but y has 1"):
        KernelRidge([1, 2]).fit(*wave())

import numpy as np
import pytest

import oracles
from mercer import KernelRidge, KernelRidgeCV
from mercer.kernels import RBF, Linear, Sigmoid
from oracles import assert_close
from samples import wave


def refitted_residuals(K, y, alpha, weights, intercept, groups):
    residuals = np.empty_like(y)
    for row, group in enumerate(groups):
        rest = (groups != group) & (weights > 0)
        coef, bias = oracles.ridge(K[np.ix_(rest, rest)], y[rest], alpha, weights[rest], intercept)
        residuals[row] = y[row] - K[row, rest] @ coef - bias
    return residuals


@pytest.mark.parametrize("rows", [2, 5, 64, 65, 128, 150])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("kernel", "alpha"), [(RBF(gamma=0.3), 1e-6), (Linear(), 0.1), (Sigmoid(), 0.3)], ids=repr
)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_residuals_are_those_of_real_refits(rows, intercept, kernel, alpha, rng):
    (X, y), weights = wave(rows), rng.uniform(0.2, 3, rows)
    search = KernelRidgeCV([alpha], kernel=kernel, fit_intercept=intercept).fit(X, y + 5, weights)
    expected = refitted_residuals(
        oracles.gram(kernel, X), y + 5, alpha, weights, intercept, np.arange(rows)
    )
    assert_close(search.loo_residuals_, expected, 1e-6)
    assert search.best_score_ == pytest.approx(-np.average(expected**2, weights=weights), rel=1e-6)


def test_a_matrix_of_many_blocks_gives_the_inverses_formula():
    (X, y), kernel = wave(1200), RBF(gamma=0.3)
    inverse = np.linalg.inv(oracles.gram(kernel, X) + 1e-3 * np.eye(1200))
    search = KernelRidgeCV([1e-3], kernel=kernel, fit_intercept=False).fit(X, y)
    assert_close(search.loo_residuals_, inverse @ y / inverse.diagonal(), 1e-8)


def test_copies_leave_together_and_rows_of_no_weight_get_the_full_fit(rng):
    X, y = wave(40)
    groups = rng.integers(0, 40, 90)
    X, y, weights = X[groups], y[groups], np.ones(90)
    X[0], y[0], groups[0], weights[0] = 0.1, 7, -1, 0
    X[1], groups[1] = X[2], -2  # the same features with another target are no copy
    search = KernelRidgeCV([0.01], gamma=0.3).fit(X, y, weights)
    expected = refitted_residuals(oracles.gram(RBF(gamma=0.3), X), y, 0.01, weights, True, groups)
    assert_close(search.loo_residuals_, expected, 1e-8)


@pytest.mark.parametrize("per_target", [False, True])
def test_the_choice_has_the_least_error(per_target, rng):
    X, _ = wave(50)
    Y = np.sin(X[:, :1]) + rng.normal(size=(50, 2)) * [0.001, 1]
    alphas, gammas, ones = np.array([1e-5, 0.01, 1, 100]), [0.01, 0.1, 3], np.ones(50)
    errors = np.mean(
        [
            [
                refitted_residuals(
                    oracles.gram(RBF(gamma=gamma), X), Y, alpha, ones, True, np.arange(50)
                )
                ** 2
                for alpha in alphas
            ]
            for gamma in gammas
        ],
        axis=2,
    )
    search = KernelRidgeCV(alphas, gammas=gammas, alpha_per_target=per_target).fit(X, Y)
    assert_close(search.mse_path_, errors.mean(axis=2), 1e-6)
    errors = errors if per_target else errors.mean(axis=2)
    best = errors.min(axis=1).reshape(3, -1).mean(axis=1).argmin()
    assert search.gamma_ == gammas[best]
    assert np.array_equal(search.alpha_, alphas[errors[best].argmin(axis=0)])
    assert np.size(np.unique(search.alpha_)) == 1 + per_target
    expected = KernelRidge(kernel="rbf", fit_intercept=True, **search.best_params_).fit(X, Y)
    assert np.array_equal(search.predict(X), expected.predict(X))


def test_the_default_grids_follow_the_data():
    X, y = wave(400)
    assert KernelRidgeCV(gammas=5).fit(1e3 * X[:300], y[:300]).score(1e3 * X[300:], y[300:]) > 0.85


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"gamma": 1, "gammas": [1]}, "not both"),
        ({"alphas": [0]}, "alphas must be"),
        ({"max_memory": 0.05}, r"80 rows needs 0\.1 MB.*LowRankRidgeCV"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        KernelRidgeCV(**arguments).fit(*wave())


@pytest.mark.parametrize("kernel", ["linear", RBF()], ids=str)
def test_a_count_of_gammas_that_has_no_effect_is_named(kernel):
    with pytest.warns(UserWarning, match="gammas=7 has no effect"):
        KernelRidgeCV(kernel=kernel, gammas=7).fit(*wave())


def test_a_linear_kernel_ignores_a_shift():
    (X, y), alphas = wave(), [0.01, 1, 1e4]
    near, far = (KernelRidgeCV(alphas, kernel="linear").fit(X + by, y) for by in (0, 1e7))
    assert_close(far.mse_path_, near.mse_path_, 1e-7)


def test_listed_alphas_that_rounding_hides_are_named():
    with pytest.warns(UserWarning, match="2 are left out"):
        search = KernelRidgeCV([1e-20, 1e-16, 1]).fit(*wave())
    assert search.alpha_ == 1
    assert np.isnan(search.mse_path_).tolist() == [[True, True, False]]

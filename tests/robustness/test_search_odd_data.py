"""On odd data, an automatic choice scores as well as the best fixed one.

Each oddity leaves the best model as it was, so scikit-learn finds its score on the plain data.
"""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score

from mercer import SVC, SVCCV, SVRCV, KernelRidgeCV, LowRankRidgeCV, Nystroem
from saved_models import reloaded

pytestmark = pytest.mark.filterwarnings("error")

TRAIN, TEST = slice(100), slice(100, None)
SEARCHES = {
    "SVCCV": lambda kernel: SVCCV(kernel=kernel),
    "SVRCV": lambda kernel: SVRCV(kernel=kernel, cv=3, epsilons=1),
    "KernelRidgeCV": lambda kernel: KernelRidgeCV(
        kernel=kernel, gammas=7 if kernel == "rbf" else None
    ),
    "LowRankRidgeCV": lambda kernel: LowRankRidgeCV(
        Nystroem(
            kernel, gamma="scale" if kernel == "rbf" else None, n_components=60, random_state=0
        )
    ),
}


def plain():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    return X, np.sin(X[:, 0]) + X[:, 1] + X[:, 2] + 0.1 * rng.normal(size=500)


class Oddity(NamedTuple):
    kernels: tuple[str, ...] = ("rbf", "linear")
    scale: object = 1
    offset: object = 0
    cell: float | None = None
    weights: object = None
    target_scale: float = 1
    target_offset: float = 0


ODDITIES = {
    "cell": Oddity(("rbf",), cell=1e8),
    "column": Oddity(("linear",), scale=[1, 1, 1e6]),
    "offset": Oddity(offset=1e9, target_offset=1e9),
    "timestamps": Oddity(scale=86400, offset=[1.7e9, 0, 0]),
    "tiny": Oddity(scale=1e-9, target_scale=1e-9),
    "weights": Oddity(weights=np.full(100, 1e9)),
    "one weight": Oddity(weights=np.where(np.arange(100) == 7, 1e9, 1)),
}


@functools.cache
def best_fixed(name, kernel):
    X, y = plain()
    y = y > 0 if name == "SVCCV" else y
    models = [
        {"SVCCV": svm.SVC(C=cost), "SVRCV": svm.SVR(C=cost)}.get(
            name, KernelRidge(1 / cost)
        ).set_params(kernel=kernel, gamma=gamma)
        for cost in (0.1, 1, 10, 100)
        for gamma in (0.01, 0.1, 1)
    ]
    return max(model.fit(X[TRAIN], y[TRAIN]).score(X[TEST], y[TEST]) for model in models)


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize(
    ("oddity", "kernel"), [(name, each) for name, odd in ODDITIES.items() for each in odd.kernels]
)
def test_the_choice_is_as_good_as_the_best_fixed_one(name, oddity, kernel):
    (X, y), odd = plain(), ODDITIES[oddity]
    X = X * odd.scale + odd.offset
    X[7, 1] = odd.cell or X[7, 1]
    y = y > 0 if name == "SVCCV" else y * odd.target_scale + odd.target_offset
    search = SEARCHES[name](kernel).fit(X[TRAIN], y[TRAIN], odd.weights)
    assert search.score(X[TEST], y[TEST]) > best_fixed(name, kernel) - 0.05


@pytest.mark.parametrize("name", [name for name in SEARCHES if name != "SVCCV"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_constant_target_is_predicted(name, kernel):
    X, _ = plain()
    search = SEARCHES[name](kernel).fit(X[TRAIN], np.full(100, 1000.1))
    np.testing.assert_allclose(search.predict(X[TEST]), 1000.1, rtol=1e-12)


@pytest.mark.parametrize("scale", [1e3, 1e6])
def test_a_wide_kernel_sees_narrow_columns(scale):
    X, y = plain()
    X[:, 2] *= scale
    # The broad column alone explains 0.4, and a linear model 0.95.
    assert KernelRidgeCV(gammas=7).fit(X[TRAIN], y[TRAIN]).score(X[TEST], y[TEST]) > 0.8
    assert SVCCV().fit(X[TRAIN], y[TRAIN] > 0).score(X[TEST], y[TEST] > 0) > 0.85


@pytest.mark.parametrize("name", ["KernelRidgeCV", "LowRankRidgeCV"])
def test_an_outlier_cell_does_not_flatten_a_polynomial(name):
    X, y = plain()
    X[7, 1] = 100
    search = SEARCHES[name]("poly").fit(X[TRAIN], y[TRAIN])
    assert search.score(X[TEST], y[TEST]) > 0.95


def test_a_best_point_is_followed_past_the_edge():
    X = np.random.default_rng(0).uniform(-1, 1, size=(400, 1))
    ripple, smooth = np.sin(60 * X[:, 0]), np.sin(3 * X[:, 0])
    for search, y in (SVCCV(), ripple > 0), (KernelRidgeCV(gammas=7), ripple):
        search.fit(X[:300], y[:300])
        assert search.best_params_["gamma"] > 1.5 * 27 / np.median((X - X.T) ** 2)
        assert search.score(X[300:], y[300:]) > 0.8
    for search in KernelRidgeCV(), SEARCHES["LowRankRidgeCV"]("rbf"):
        assert search.fit(X[:300], smooth[:300]).alpha_ < 1e-7
        np.testing.assert_allclose(search.predict(X[300:]), smooth[300:], atol=1e-4)


def with_a_noise_column(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4))
    y = np.sin(1.5 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=1000)
    return X, y > 0 if kind is SVCCV else y


@pytest.mark.parametrize(
    ("column", "scale", "offset"), [(1, 1e6, 0), (3, 1e5, 0), (3, 1e9, 0), (3, 3e7, 1.7e9)]
)
@pytest.mark.parametrize(("kind", "peer"), [(SVCCV, svm.SVC), (SVRCV, svm.SVR)])
def test_a_broad_column_does_not_hide_the_others(kind, peer, column, scale, offset):
    X, y = with_a_noise_column(kind)
    fixed = [peer(C=cost, gamma=gamma) for cost in (1, 10, 100) for gamma in (0.01, 0.1, 1)]
    best = max(each.fit(X[:300], y[:300]).score(X[300:], y[300:]) for each in fixed)
    X[:, column] = scale * X[:, column] + offset
    search = kind(cv=3, **({"epsilons": 1} if kind is SVRCV else {})).fit(X[:300], y[:300])
    assert search.score(X[300:], y[300:]) > best - 0.05


@pytest.mark.parametrize("max_time", [None, 1000])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_gamma_for_each_column_is_an_ordinary_point(kernel, max_time):
    X, y = with_a_noise_column(SVCCV)
    X, y = X[:120] * [1, 1, 1, 1e6], y[:120]
    search = SVCCV(kernel=kernel, Cs=[1, 9], gammas=3, cv=3, max_time=max_time).fit(X, y)
    assert search.best_params_.keys() == {"C", "kernel"}
    alone = SVC(**search.best_params_).fit(X, y)
    loaded = reloaded(search)
    assert np.array_equal(loaded.decision_function(X), alone.decision_function(X))
    results = pd.DataFrame(loaded.cv_results_)
    assert results.params[loaded.best_index_] == search.best_params_
    assert (results.param_gamma.isna() == results.param_kernel.notna()).all()
    expected = [
        cross_val_score(SVC(kernel=kernel).set_params(**each), X, y, cv=3).mean()
        for each in results.params
    ]
    np.testing.assert_allclose(results.mean_test_score, expected, atol=0.02)


def test_one_gamma_stays_if_it_is_better_or_is_listed():
    X = np.random.default_rng(0).normal(size=(150, 10))
    y = np.sin(4 * X[:, 0]) > 0
    X[:, 1:] /= 1e4
    assert SVCCV(cv=3).fit(X, y).best_params_.keys() == {"C", "gamma"}
    assert "param_kernel" not in SVCCV(cv=3, gammas=[1]).fit(X, X[:, 1] > 0).cv_results_

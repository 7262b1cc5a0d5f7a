"""On odd data, an automatic choice scores as well as the best fixed one.

Each oddity leaves the best model as it was, so scikit-learn finds its score on the plain data.
"""

import functools
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from sklearn import svm
from sklearn.kernel_ridge import KernelRidge

from mercer import SVCCV, SVRCV, KernelRidgeCV, LowRankRidgeCV, Nystroem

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
    if scale == 1e6:  # the narrow columns are in the kernel's last digits, so `tol` is out of reach
        warnings.filterwarnings("ignore", "The solver stopped.*rounding errors")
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


def test_a_broad_column_of_noise_does_not_hide_the_others():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(240, 4))
    y = np.sin(1.5 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=240)
    line = svm.SVR(kernel="linear").fit(X[:120], y[:120]).score(X[120:], y[120:])
    X[:, 3] *= 1e5
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*rounding errors hide")  # at so large a C
        search = SVRCV(cv=3).fit(X[:120], y[:120])
    assert search.score(X[120:], y[120:]) > line - 0.1

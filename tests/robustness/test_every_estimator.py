"""Every estimator on odd data: an outlier cell, a column scaled by 1e6, an offset, huge weights.

Each oddity has an ordinary twin that is the same problem in exact arithmetic. The answers on such
ordinary data are what each estimator's own tests compare with its oracle.
"""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import has_fit_parameter

import mercer
from estimator_list import ESTIMATORS, WITH_ANY_KERNEL, small, with_kernel
from mercer.kernels import RBF
from oracles import assert_close
from saved_models import LEARN_KERNELS

ROWS, FEATURES = 60, 3
WITH_RBF = [*WITH_ANY_KERNEL, mercer.RandomFourierFeatures, mercer.ExplicitFeatures]

# A learnt kernel depends on the rows' scales and copies, so it has no twin in exact arithmetic.
WITH_TWINS = [kind for kind in ESTIMATORS if kind not in LEARN_KERNELS]


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    expected: np.ndarray
    cell: tuple


def problem(model, seed, rows=ROWS):
    """The values are multiples of 2⁻¹⁶, so adding 1e9 rounds nothing away."""
    random = np.random.default_rng(seed)
    X = np.round(random.normal(size=(2 * rows, FEATURES)) * 2**16) / 2**16
    y = np.sin(1.5 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + random.normal(0, 0.1, len(X))
    if is_classifier(model):
        y = (y > np.median(y[:rows])).astype(int)
    cell = random.integers(rows), random.integers(FEATURES)
    return Problem(X[:rows], y[:rows], X[rows:], y[rows:], cell)


def settled(kind, gamma=0.4):
    """Return a model with an RBF kernel that has nothing left to choose, solved closely."""
    model = with_kernel(kind, RBF(gamma=gamma)) if kind in WITH_RBF else small(kind)
    fixed = {"optimize": False, "init": [0, 1, 2], "alphas": [0.1], "Cs": [1], "epsilons": [0.1]}
    if "cache_size" in model.get_params():
        fixed["tol"] = 1e-9
    return model.set_params(**{key: fixed[key] for key in fixed.keys() & model.get_params()})


def answer(model, X, y, queries, **weights):
    model = clone(model).fit(X, y, **weights)
    method = next(
        each for each in ("decision_function", "transform", "predict") if hasattr(model, each)
    )
    values = getattr(model, method)(queries)
    # Features may differ by a rotation, and components by their signs.
    return values @ values.T if method == "transform" else values


def with_cell(X, cell, value):
    X = X.copy()
    X[cell] = value
    return X


def seeded(test):
    return settings(max_examples=3)(given(seed=st.integers(0, 2**32 - 1))(test))


@each(WITH_TWINS)
@seeded
def test_an_outlier_cell_is_one_distant_row(kind, seed):
    model = settled(kind)
    X, y, queries, _, cell = problem(model, seed)
    near, far = (answer(model, with_cell(X, cell, value), y, queries) for value in (1e2, 1e9))
    assert_close(far, near, 1e-6)


@each(WITH_RBF)
@seeded
def test_a_scaled_column_with_its_own_gamma_changes_nothing(kind, seed):
    X, y, queries, _, (_, column) = problem(settled(kind), seed)
    scales = with_cell(np.ones(FEATURES), column, 1e6)
    gammas = np.array([0.3, 0.4, 0.5])
    found = answer(settled(kind, gammas / scales**2), X * scales, y, queries * scales)
    assert_close(found, answer(settled(kind, gammas), X, y, queries), 1e-6)


@each(WITH_RBF)
@seeded
def test_an_offset_changes_nothing(kind, seed):
    model = settled(kind)
    X, y, queries, *_ = problem(model, seed)
    X, queries = X + 100, queries + 100  # a Taylor series is about the origin only near it
    assert_close(answer(model, X + 1e9, y, queries + 1e9), answer(model, X, y, queries), 1e-5)


@each([kind for kind in WITH_TWINS if has_fit_parameter(kind(), "sample_weight")])
@seeded
def test_weights_of_a_billion_count_as_copies(kind, seed):
    model = settled(kind)
    X, y, queries, *_ = problem(model, seed)
    weights = np.random.default_rng(seed).integers(1, 4, ROWS)
    factors = {"C": 1e-9, "Cs": 1e-9, "alpha": 1e9, "alphas": 1e9, "noise": 1e9}
    if kind is mercer.KernelPCA:  # its alpha is for the inverse map
        factors = {}
    if kind is mercer.OneClassSVM:  # it has no penalty, and its scores grow with the weights
        factors = {"tol": 1e9}
    if kind is mercer.KernelQuantileRegressor:  # its default C is a rule
        model.set_params(C=1.0)
    usual = {key: value for key, value in model.get_params(deep=False).items() if value is not None}
    matched = {
        key: np.multiply(usual[key], factors[key]).tolist() for key in factors.keys() & usual
    }
    if kind is mercer.GPClassifier:  # its amplitude takes the place of C
        matched = {"kernel": 1e-9 * model.kernel}
    found = answer(clone(model).set_params(**matched), X, y, queries, sample_weight=1e9 * weights)
    if "n_neighbors" in usual:  # the nearest row's copies fill every place
        model.set_params(n_neighbors=1)
    expected = answer(model, X, y, queries, sample_weight=weights)
    if kind is mercer.KernelPerceptron:  # the copies come in another order
        assert np.mean(np.sign(found) == np.sign(expected)) > 0.8
    else:
        assert_close(found, expected * (1e9 if kind is mercer.OneClassSVM else 1), 1e-6)


def quality(model, X, y, queries, expected):
    """Return the accuracy or R² on new rows, of a ridge model if this one only makes features."""
    model = clone(model).fit(X, y)
    if isinstance(model, mercer.KernelLearner):
        model = mercer.KernelRidge(model.alpha_, kernel=model.kernel_).fit(X, y)
    if is_classifier(model) or is_regressor(model):
        return model.score(queries, expected)
    return RidgeCV().fit(model.transform(X), y).score(model.transform(queries), expected)


def by_default(kind):
    """Return the estimator with its own choice of an RBF kernel's width, and of all else."""
    wanted = {"random_state": 0, "kernel": "rbf", "gamma": "scale", "n_components": 30}
    return kind(**{key: wanted[key] for key in wanted.keys() & kind().get_params()})


ODDITIES = {
    "outlier cell": lambda X, queries, cell: (with_cell(X, cell, 1e9), queries),
    "offset": lambda X, queries, cell: (X + 1e9, queries + 1e9),
    "large": lambda X, queries, cell: (X * 1e6, queries * 1e6),
    "tiny": lambda X, queries, cell: (X * 1e-9, queries * 1e-9),
}


@each(
    [
        kind
        for kind in [*WITH_RBF, mercer.RBFSampler, *LEARN_KERNELS]
        if kind is not mercer.OneClassSVM
    ]
)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32 - 1))
def test_automatic_choices_score_as_on_ordinary_data(kind, seed):
    model = by_default(kind)
    X, y, queries, expected, cell = problem(model, seed, rows=150)
    ordinary = quality(model, X, y, queries, expected)
    for name, oddity in ODDITIES.items():
        odd_rows, odd_queries = oddity(X, queries, cell)
        assert quality(model, odd_rows, y, odd_queries, expected) > ordinary - 0.05, name

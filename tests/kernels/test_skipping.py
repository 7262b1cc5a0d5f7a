"""Products that skip tiles stay within their allowed error, for every kernel that decays."""

import numpy as np
import pytest
from scipy import sparse

import oracles
from mercer._engine.near import NearGram
from mercer._estimators.expansion import Expansion, Groups
from mercer.kernels import (
    RBF,
    Chi2,
    Constant,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    PoweredExponential,
    RationalQuadratic,
)

ROWS = 6500
NARROW = RBF(gamma=900)

KERNELS = {
    "rbf": NARROW,
    "scales": RBF(length_scale=[0.01, 0.03, 5]),
    "laplacian": Laplacian(gamma=150),
    "chi2": Chi2(gamma=1500),
    "matern": Matern(length_scale=0.01),
    "rough matern": Matern(length_scale=0.005, nu=0.5),
    "powered": PoweredExponential(gamma=150, exponent=1.2),
    "rational": RationalQuadratic(length_scale=0.01, alpha=10),
    "sum": 3 * NARROW + Laplacian(gamma=200),
    "sum on columns": RBF(gamma=4000).on([0, 1]) + RBF(gamma=4000).on([1, 2]),
    "times linear": NARROW * Linear(),
    "times periodic": Periodic(periodicity=0.3) * NARROW,
    "times polynomial": NARROW.on([0, 1]) * Polynomial(gamma=2, coef0=-3, degree=3),
    "power": (NARROW + Matern(length_scale=0.01)) ** 2,
    "normalised": (2 * NARROW + Laplacian(gamma=200)).normalized(),
    "huge": 1e40 * NARROW,
    "tiny": 1e-50 * NARROW,
}


def cube(rows=ROWS, features=3, seed=0):
    return np.random.default_rng(seed).random((rows, features))


def with_levels(levels, rows=ROWS, seed=0):
    """Return two numbers and a one-hot category."""
    random = np.random.default_rng(seed)
    return np.hstack([random.random((rows, 2)), np.eye(levels)[random.integers(levels, size=rows)]])


def near_of(kernel, X, threads=2):
    return NearGram.of(kernel._gram(X, threads), 1e-8)


def errors(near, kernel, X, V, error, single=False):
    """Return the absolute errors of a product on some of its rows."""
    some = np.arange(0, X.shape[0], 97)
    product = near.within(error).matmul(V, single=single)
    return np.abs(product[some] - oracles.gram(kernel, X[some], X) @ V)


@pytest.mark.parametrize("name", KERNELS)
def test_the_skipped_terms_add_up_to_no_more_than_the_error(name):
    kernel, X = KERNELS[name], cube()
    near = near_of(kernel, X)
    if name == "normalised":  # the same values, but far faster in the oracle
        kernel = kernel.kernel * (1 / 3)
    # Weights of one sign do not cancel, so they come closest to the bound.
    V = np.column_stack([np.ones(ROWS), np.random.default_rng(1).lognormal(0, 2, ROWS) / 100])
    assert errors(near, kernel, X, V, 0).max() < 1e-10 * near.largest
    for error in near.largest * np.array([1e-1, 1e-5]):
        assert 1e-7 * error < errors(near, kernel, X, V, error).max() <= error


@pytest.mark.parametrize(
    "kernel",
    [
        RBF(gamma=1),
        Linear(),
        NARROW + Constant(value=1e-3),
        NARROW + Linear(),
        (NARROW * Linear()).normalized(),
        RationalQuadratic(length_scale=0.01, alpha=0.5),
    ],
    ids=repr,
)
def test_a_kernel_that_is_seldom_negligible_is_left_alone(kernel):
    assert near_of(kernel, cube()) is None


def test_rows_that_boxes_cannot_separate_are_left_alone():
    assert near_of(RBF(gamma=3), cube(features=100)) is None
    assert near_of(NARROW, np.ones((ROWS, 3))) is None


@pytest.mark.every_isa
@pytest.mark.parametrize("levels", [20, 100])
@pytest.mark.parametrize("single", [False, True])
def test_sparse_rows_give_the_bits_of_dense_ones_on_any_threads(levels, single):
    kernel, X = RBF(gamma=20), with_levels(levels)
    V = np.random.default_rng(1).normal(size=(ROWS, 1))
    near = near_of(kernel, X, 1)
    assert errors(near, kernel, X, V, 1e-9, single).max() < (3e-4 if single else 1e-9)
    expected = near.within(1e-9).matmul(V, single=single)
    for other in near_of(kernel, sparse.csr_array(X)), near_of(kernel, X, 5):
        np.testing.assert_array_equal(other.within(1e-9).matmul(V, single=single), expected)


@pytest.mark.every_isa
@pytest.mark.parametrize("single", [False, True])
def test_an_entry_has_the_same_bits_in_any_tile(single):
    X = with_levels(20)
    near = near_of(RBF(gamma=20), X)
    level = np.flatnonzero(X[:, 5])[:150]
    mixed = np.ravel([level, np.arange(150)], order="F")
    alone = near.subset(level, level).to_array(single=single)
    np.testing.assert_array_equal(
        near.subset(mixed, mixed).to_array(single=single)[::2, ::2], alone
    )
    np.testing.assert_array_equal(
        near.subset(level, level[:3]).to_array(single=single), alone[:, :3]
    )
    np.testing.assert_allclose(alone, oracles.gram(RBF(gamma=20), X[level]), atol=1e-6)


@pytest.mark.parametrize("case", ["offset", "long", "wild", "small units", "copies"])
def test_awkward_rows_keep_the_bound(case):
    kernel, X = NARROW, cube()
    if case == "offset":
        X += 1e9
    elif case == "long":  # float32 cannot tell these neighbours apart
        X[:, 0] = 1e7 * (np.arange(ROWS) % 40) + X[:, 0] / 10
    elif case == "wild":
        X[::700, 1] = 1e100 * (-1.0) ** np.arange(10)
    elif case == "small units":
        kernel, X = RBF(gamma=9e82), X * 1e-40
    else:
        X[::2] = X[np.arange(ROWS // 2) % 12 * 2 + 1]
    near, V = near_of(kernel, X), np.ones((ROWS, 1))
    assert errors(near, kernel, X, V, 1e-6).max() <= 1e-6
    assert errors(near, kernel, X, V, 1e-6, single=True).max() <= 1e-3


def test_subsets_and_transposes_of_a_rectangle():
    X, Y = cube(7000), cube(6600, seed=1)
    near = NearGram.of(NARROW._against(X, np.arange(7000))(Y, 2), 1e-8).within(1e-7)
    random = np.random.default_rng(2)
    rows, columns = random.integers(7000, size=300), random.integers(6600, size=6600)
    K, V = oracles.gram(NARROW, X[rows], Y[columns]), random.normal(size=(6600, 2))
    part = near.subset(rows, columns)
    np.testing.assert_allclose(part.matmul(V), K @ V, atol=1e-7)
    np.testing.assert_allclose(part.T.matmul(V[:300]), K.T @ V[:300], atol=1e-7)
    assert np.isnan(part.matmul(np.where(np.arange(6600)[:, None] == 5, np.nan, V))).all()


@pytest.mark.every_isa
def test_a_prediction_with_groups_matches_the_formula():
    random = np.random.default_rng(1)
    X, queries, coef = cube(), cube(seed=2), random.normal(size=(ROWS, 2))
    groups = Groups(np.array([2000, 2000, 2001, ROWS]), np.array([[0, 1], [1, 2], [2, 0], [1, 2]]))
    function = Expansion(RBF(gamma=2000), X, np.arange(ROWS), coef, np.arange(3.0), groups)
    assert NearGram.of(function._against(queries, 2), 1e-14) is not None
    weights = function.coef_by_output().toarray().T
    expected = oracles.gram(function.kernel, queries[::50], X) @ weights + np.arange(3)
    np.testing.assert_allclose(function(queries, 2)[::50], expected, rtol=0, atol=1e-12)


def test_an_output_whose_centres_are_all_far_keeps_its_sign():
    X, queries = cube(), cube(seed=2)
    coef = np.column_stack([X[:, 0] < 0.8, X[:, 0] > 0.8]) * np.where(X[:, 1:2] < 0.5, 1.0, -1.0)
    function = Expansion(RBF(gamma=1000), X, np.arange(ROWS), coef, np.zeros(2))
    assert NearGram.of(function._against(queries, 2), 1e-14) is not None
    some = np.flatnonzero(queries[:, 0] > 0.4)[:100]
    expected = oracles.gram(function.kernel, queries[some], X) @ coef
    np.testing.assert_allclose(function(queries, 2)[some], expected, rtol=1e-6)


def test_a_near_gram_is_not_made_without_room():
    gram = NARROW._gram(cube(), 2)
    assert ROWS * 3 * 20 < (needed := NearGram.of(gram, 1e-8).nbytes) < ROWS * 200
    assert NearGram.of(gram, 1e-8, needed - 1) is None


def test_far_rows_keep_the_tiny_values_that_decide_their_class():
    X, queries = cube(), cube(seed=2)
    queries[::50, 0] = 1.25
    coef = np.random.default_rng(1).normal(size=(ROWS, 3))
    function = Expansion(RBF(gamma=2000), X, np.arange(ROWS), coef, np.zeros(3))
    expected = oracles.gram(function.kernel, queries[::50], X) @ coef
    assert np.abs(expected).max() < 1e-50
    np.testing.assert_allclose(function(queries, 2)[::50], expected, rtol=1e-8)

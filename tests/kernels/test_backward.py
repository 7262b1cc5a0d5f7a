"""The gradient of Σ W ⊙ K. test_contract.py also checks it for each kernel on a small matrix."""

import numpy as np
import pytest
from scipy import sparse

import oracles
from mercer._engine.gram import Gram
from mercer.kernels import (
    RBF,
    Chi2,
    Cosine,
    Custom,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    PoweredExponential,
    RationalQuadratic,
    Sigmoid,
)
from oracles import assert_close
from samples import rbf_block

pytestmark = pytest.mark.every_isa

SCALES = [0.7, 1.5, 3]

# Each comes with its number of learnt parameters.
KERNELS = [
    (RBF(gamma=0.3), 1),
    (RBF(length_scale=SCALES), 3),
    (RBF(gamma=SCALES).on([2, 0, 1]), 3),
    (RBF(gamma=[1, 0, 2]), 2),
    (Laplacian(gamma=0.4) + Laplacian(gamma=SCALES), 4),
    *(
        (Matern(length_scale=scale, nu=nu), np.size(scale))
        for nu in (0.5, 1.5, 2.5)
        for scale in (2, SCALES)
    ),
    (Matern(length_scale=SCALES) + RationalQuadratic(length_scale=SCALES), 7),  # in one space
    (RationalQuadratic(length_scale=2, alpha=0.6), 2),
    (RationalQuadratic(length_scale=SCALES, alpha=3), 4),
    (PoweredExponential(gamma=SCALES, exponent=0.6), 4),
    (Periodic(length_scale=0.8, periodicity=0.9).on([1]), 2),
    (Polynomial(gamma=0.2, coef0=0.7) + Polynomial(degree=1), 4),
    (Sigmoid(gamma=0.01, coef0=0.1) + 2, 3),
    (Chi2(gamma=0.5) * (2 * Cosine() + 0.1 * Linear()), 3),
    ((RBF() + 0.5) ** 3, 2),
    (RBF() ** 0.5, 1),
    (Polynomial(degree=0.5, gamma=0.2), 2),
    ((Polynomial(gamma=0.3) + 2 * Matern().on([0])).normalized(), 4),
    (((Polynomial().normalized() + Linear()) * RBF(gamma=SCALES).normalized()).normalized(), 5),
    (Polynomial().on([0, 0]).normalized().normalized() + RBF(gamma=2).fixed(), 2),
]


@pytest.mark.parametrize(("kernel", "count"), KERNELS, ids=str)
def test_a_triangle_and_a_diagonal_have_the_oracles_slopes(kernel, count, rng):
    X, W = rng.uniform(0, 2, (14, 3)), rng.normal(size=(14, 14))
    X[5] = X[9]
    unread = np.where(np.tri(14), W, np.nan)
    actual = kernel._backward(X, None, unread, 1, lower_only=True).theta
    assert len(actual) == count
    expected = oracles.theta_slopes(kernel, lambda k: np.tril(W * oracles.gram(k, X)).sum())
    assert_close(actual, expected, 1e-7)
    expected = oracles.theta_slopes(kernel, lambda k: W[0] @ oracles.gram(k, X).diagonal())
    np.testing.assert_allclose(kernel._self_backward(X, W[0], 1), expected, rtol=1e-7, atol=1e-8)


def of_every_metric(width, rng):
    scales = rng.uniform(0.5, 1.5, width)
    distances = Matern(length_scale=3 * scales) + Laplacian(gamma=scales / 9) * Chi2(gamma=0.1)
    return distances + Polynomial(gamma=0.1).normalized() + Cosine()


@pytest.mark.parametrize(
    ("rows", "columns", "width", "density"),
    [(1, 1, 1, 1), (13, 131, 5, 1), (401, 9, 17, 1), (197, 35, 30, 0.2), (50, 37, 700, 0.006)],
)
def test_every_metric_in_every_layout_around_tile_edges(rows, columns, width, density, rng):
    X, Y = (
        rng.uniform(0.2, 2, (count, width)) * (rng.uniform(size=(count, width)) < density)
        for count in (rows, columns)
    )
    X[:, 0], Y[:, 0] = rng.uniform(0.2, 2, rows), rng.uniform(0.2, 2, columns)
    kernel, W = of_every_metric(width, rng), rng.normal(size=(rows, columns))
    actual = kernel._backward(X, Y, W, 1, by_rows=True)
    # One random direction checks all the entries of a gradient at once. A zero is left in place,
    # because chi² has no value below it.
    theta, moves = kernel._theta(), [rng.normal(size=each.shape) for each in actual]
    moves[1:] = moves[1] * (X > 0), moves[2] * (Y > 0)

    def total(steps):
        moved = kernel._with_theta(theta * np.exp(steps[0] * moves[0]))
        return (W * oracles.gram(moved, X + steps[1] * moves[1], Y + steps[2] * moves[2])).sum()

    along = [(slopes * move).sum() for slopes, move in zip(actual, moves, strict=True)]
    assert_close(along, oracles.slopes(total, np.zeros(3), 1e-7), 1e-5)
    stored = kernel._backward(sparse.csr_array(X), sparse.csr_array(Y), W, 1, by_rows=True)
    np.testing.assert_equal(tuple(stored), tuple(actual))


@pytest.mark.parametrize("lower_only", [False, True])
def test_a_large_matrix_has_the_closed_form_on_any_threads(lower_only, rng):
    X, W, gamma = rng.normal(size=(2100, 3)), rng.normal(size=(2100, 2100)), np.array(SCALES)
    kernel = RBF(gamma=gamma)
    one, *others = (
        kernel._backward(X, None, W, threads, lower_only=lower_only, by_rows=True)
        for threads in (1, 2, 3)
    )
    np.testing.assert_equal([tuple(each) for each in others], [tuple(one)] * 2)
    for threads in (1, 2):
        plain = kernel._backward(X, None, W, threads, lower_only=lower_only)
        np.testing.assert_array_equal(plain.theta, one.theta)
    G = (np.tril(W) if lower_only else W) * oracles.gram(kernel, X)
    for feature, column in enumerate(X.T):
        gaps = column[:, None] - column
        pulls = -gamma[feature] * G * gaps
        assert one.theta[feature] == pytest.approx((pulls * gaps).sum(), rel=1e-10)
        assert_close(one.rows[:, feature], 2 * pulls.sum(axis=1), 1e-11)
        assert_close(one.columns[:, feature], -2 * pulls.sum(axis=0), 1e-11)


@pytest.mark.parametrize("nu", [0.5, 2.5])
def test_near_rows_far_from_the_centre_keep_their_digits(nu, rng):
    X, W = rng.integers(0, 64, (40, 3)) / 32, rng.normal(size=(40, 40))
    kernel, far = Matern(length_scale=SCALES, nu=nu), np.arange(40) >= 30
    expected = kernel._backward(X, None, W * (far == far[:, None]), 1, by_rows=True)
    actual = kernel._backward(X + 2.0**24 * far[:, None], None, W, 1, by_rows=True)
    for ours, reference in zip(actual, expected, strict=True):
        assert_close(ours, reference, 1e-6)


def test_a_subset_has_the_slopes_of_its_own_rows(rng):
    X, W = rng.normal(size=(9, 3)), rng.normal(size=(3, 2))
    rows, columns, kernel = np.array([7, 0, 7]), np.array([2, 5]), Cosine()
    actual = kernel._gram(X, 1).subset(columns, rows).T.backward(W, by_rows=True)
    _, by_rows, by_columns = oracles.gradients(kernel, X[rows], X[columns], W)
    assert_close(actual.rows[0], by_rows, 1e-7)
    assert_close(actual.columns[0], by_columns, 1e-7)


@pytest.mark.parametrize(
    "wrap",
    [lambda k: k.normalized(), lambda k: k**0.5, lambda k: (k.normalized().on([0, 2]) + 1) ** 0.3],
)
@pytest.mark.parametrize("lower_only", [False, True])
def test_an_expression_with_a_python_part_has_the_native_ones_slopes(wrap, lower_only, rng):
    X, W = rng.uniform(0, 2, (200, 3)), rng.normal(size=(200, 200))
    python, native = (
        wrap(2 * part + Polynomial(gamma=0.3))._backward(X, None, W, 1, lower_only=lower_only).theta
        for part in (Custom(rbf_block), RBF(gamma=0.5).fixed())
    )
    assert len(python) >= 3
    assert_close(python, native, 1e-10)


def test_what_has_no_gradient_says_so():
    X = W = np.eye(3)
    with pytest.raises(ValueError, match="no gradient by its rows"):
        Custom(rbf_block)._backward(X, None, W, 1, by_rows=True)
    with pytest.raises(ValueError, match="native kernel"):
        Gram.of_array(X, 1).backward(W)
    with pytest.raises(ValueError, match="needs a weight"):
        RBF()._gram(X, 1).backward(W[:2])

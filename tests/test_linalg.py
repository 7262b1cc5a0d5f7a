"""The native linear algebra, against NumPy's and SciPy's, around every block's edge."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mercer._engine import linalg

pytestmark = pytest.mark.every_isa

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda A: np.repeat(np.repeat(A, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda A: A[::-1, ::-1].copy()[::-1, ::-1],
}
layouts = st.sampled_from(list(LAYOUTS.values()))
sizes = st.sampled_from([0, 1, 2, 3, 4, 7, 33, 65, 130, 257, 300])
ORDERS = [1, 2, 47, 48, 49, 97, 300, 700]


def positive_definite(rng, size):
    A = rng.normal(size=(size, size + 3))
    return A @ A.T / size + 0.1 * np.eye(size)


def lower_with_nan_above(A):
    return np.where(np.tri(len(A), dtype=bool), A, np.nan)


@settings(max_examples=200)
@given(st.tuples(sizes, sizes, sizes), layouts, layouts, layouts, st.booleans(), st.booleans())
def test_product(shape, first, second, third, lower, single):
    (rows, depth, columns), dtype = shape, np.float32 if single else np.float64
    rng = np.random.default_rng(shape)
    # Small integers make every sum exact.
    A, B, C = (
        rng.integers(-9, 9, size).astype(dtype)
        for size in ((rows, depth), (depth, columns), (rows, columns))
    )
    expected, C = C - 2 * (np.tril(A @ B) if lower else A @ B), third(C)
    linalg.add_product(C, first(A), second(B), 2, scale=-2, lower=lower)
    assert_array_equal(C, expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1600, 20, 900), (2100, 1100, 2), (1, 70_000, 1), (3, 40, 2100)])
def test_products_of_many_tasks(rng, shape, order):
    A, B = np.array(rng.normal(size=shape[:2]), order=order), rng.normal(size=shape[1:])
    assert_allclose(linalg.matmul(A, B, 1), A @ B, rtol=0, atol=1e-10)
    assert_array_equal(linalg.matmul(A, B, 5), linalg.matmul(A, B, 1))


def test_vectors_and_mixed_types(rng):
    A, u, v = rng.normal(size=(5, 7)).astype(np.float32), np.arange(5), rng.normal(size=7)
    for left, right in ((A, v), (u, A), (v, v)):
        assert_allclose(linalg.matmul(left, right, 1), left @ right, rtol=1e-13, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", ORDERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_cholesky_and_its_inverses(rng, dtype, tolerance, size, layout):
    A = positive_definite(rng, size)
    factor = np.linalg.cholesky(A)
    for routine, given_matrix, expected in (
        (linalg.cholesky, A, factor),
        (linalg.invert_lower, factor, np.linalg.inv(factor)),
        (linalg.invert_cholesky, factor, np.linalg.inv(A)),
    ):
        matrix = lower_with_nan_above(given_matrix)
        serial, threaded = (LAYOUTS[layout](matrix.astype(dtype)) for _ in range(2))
        routine(serial, 1), routine(threaded, 3)
        assert_allclose(serial, lower_with_nan_above(expected), rtol=0, atol=tolerance)
        assert_array_equal(threaded, serial)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 5, 67, 600])
@pytest.mark.parametrize("size", [1, 49, 300])
def test_solve(rng, size, columns, dtype):
    A, B = positive_definite(rng, size), rng.normal(size=(size, columns))
    factor = lower_with_nan_above(A).astype(dtype)
    assert linalg.cholesky(factor, 2)
    solved = linalg.solve_cholesky(factor, B, 2)
    assert_allclose(solved, np.linalg.solve(A, B), rtol=0, atol=2000 * np.finfo(dtype).eps)
    assert_array_equal(solved, linalg.solve_cholesky(factor, B, 1))


@pytest.mark.parametrize("flaw", [-1, 0, np.nan, np.inf])
@pytest.mark.parametrize("place", [0, 60, 99])
def test_cholesky_reports_a_bad_pivot(rng, place, flaw):
    A = positive_definite(rng, 100)
    A[place, place] = flaw
    assert not linalg.cholesky(A, 1)


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (5, 0), (70, 70), (200, 64), (300, 150)])
def test_pivoted_cholesky(rng, size, rank):
    root = rng.normal(size=(size, rank))
    A = root @ root.T
    factor, order = linalg.pivoted_cholesky(lower_with_nan_above(A), 1e-9, 2)
    assert factor.shape == (size, rank)
    assert_allclose(factor @ factor.T, A[np.ix_(order, order)], rtol=0, atol=1e-10)
    assert_array_equal(order[:rank], scipy.linalg.lapack.dpstrf(A, tol=1e-9)[1][:rank] - 1)


@pytest.mark.parametrize("shape", [(100, 8), (8, 8), (3, 8)])
def test_householder(rng, shape):
    A = rng.normal(size=shape)
    A[:, 1] = 0
    V, T, R = linalg.householder(A)
    Q = np.eye(len(A)) - V @ T @ V.T
    assert_allclose(Q.T @ Q, np.eye(len(A)), atol=1e-14)
    assert_allclose(Q[:, : len(R)] @ R, A, atol=1e-14)


def test_shapes_and_read_only_results_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        linalg.matmul(np.ones((2, 3)), np.ones((2, 3)), 1)
    with pytest.raises(ValueError, match="square"):
        linalg.cholesky(np.ones((2, 3)), 1)
    with pytest.raises(ValueError, match="does not fit"):
        linalg.solve_lower(np.eye(2), np.ones(3), 1)
    with pytest.raises(ValueError, match="read-only"):
        linalg.cholesky(np.broadcast_to(1.0, (2, 2)), 1)


def test_an_order_that_lapack_cannot_count_is_refused():
    with pytest.raises(ValueError, match="order 32,767, but the limit is 32,766"):
        linalg.eigh(np.broadcast_to(1.0, (32_767, 32_767)), 1)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (1100, 37, 1), (37, 1100, 3), (70, 300, 40)])
def test_a_float32_matrix_is_summed_in_float64(rng, layout, shape):
    A, B = rng.normal(size=shape[:2]).astype(np.float32), rng.normal(size=shape[1:])
    assert_allclose(linalg.matmul(layout(A), B, 2), A.astype(float) @ B, rtol=0, atol=1e-12)

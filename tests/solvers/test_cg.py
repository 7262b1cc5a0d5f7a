"""Conjugate gradients on small dense matrices, judged by the true residual."""

import numpy as np
import pytest

from mercer._solvers.linalg.cg import LinearSystem, conjugate_gradients
from mercer._support.progress import ignore_progress

SIZE = 150


class CountedProduct:
    def __init__(self, matrix):
        self.matrix, self.calls = matrix, 0

    def __call__(self, V):
        self.calls += 1
        return self.matrix @ V


def with_eigenvalues(values, rng):
    Q = np.linalg.qr(rng.normal(size=(SIZE, SIZE)))[0]
    return Q * values @ Q.T


def solve(multiply, right, tol, roughly=None, start=None, max_iter=2000):
    system = LinearSystem(multiply, np.copy, np.ones(SIZE), roughly)
    return conjugate_gradients(system, right, tol, max_iter, ignore_progress, start)


def true_residual(A, x, right):
    return (np.linalg.norm(right - A @ x, axis=0) / np.linalg.norm(right, axis=0)).max()


@pytest.mark.parametrize(("error", "most_checks"), [(1e-6, 4), (1e-2, 10), (0.9, None), (30, None)])
def test_rough_products_never_spoil_the_solution(error, most_checks, rng):
    A, right = with_eigenvalues(np.geomspace(1, 300, SIZE), rng), rng.normal(size=(SIZE, 3))
    accurate = CountedProduct(A)
    rough = CountedProduct(A + with_eigenvalues(np.linspace(-error, error, SIZE), rng))
    found = solve(accurate, right, 1e-10, rough)
    assert found.converged
    assert true_residual(A, found.x, right) <= 1e-10
    assert rough.calls > 0
    assert accurate.calls <= most_checks if most_checks else accurate.calls > 50


def test_a_start_saves_steps(rng):
    A, right = with_eigenvalues(np.geomspace(1, 300, SIZE), rng), 1e9 * rng.normal(size=(SIZE, 2))
    exact = np.linalg.solve(A, right)
    cold, warm, done = (
        solve(A.__matmul__, right, 1e-8, start=start) for start in (None, 1.000001 * exact, exact)
    )
    assert done.n_iter == 0 < warm.n_iter < cold.n_iter / 2
    assert true_residual(A, warm.x, right) <= 1e-8
    assert not solve(A.__matmul__, 0 * right, 1e-8, start=exact).x.any()


def test_it_stops_where_rounding_leaves_no_progress(rng):
    A, right = with_eigenvalues(np.geomspace(1, 30, SIZE), rng), rng.normal(size=(SIZE, 1))
    found = solve(A.__matmul__, right, 1e-20)
    assert found.converged
    assert found.n_iter < 300
    assert 1e-17 < found.residual < 1e-14


def test_a_failure_says_which_kind_it_is(rng):
    A, right = with_eigenvalues(np.geomspace(1, 300, SIZE), rng), rng.normal(size=(SIZE, 1))
    short = solve(A.__matmul__, right, 1e-8, max_iter=5)
    assert (short.n_iter, short.converged, short.broke_down) == (5, False, False)
    assert short.residual == pytest.approx(true_residual(A, short.x, right))
    indefinite = solve((A - 9 * np.eye(SIZE)).__matmul__, right, 1e-8, A.__matmul__)
    assert (indefinite.converged, indefinite.broke_down) == (False, True)


def test_patience_ends_only_a_run_that_is_far_from_done(rng):
    A, right = with_eigenvalues(np.geomspace(1, 300, SIZE), rng), rng.normal(size=(SIZE, 2))
    system = LinearSystem(A.__matmul__, np.copy, np.ones(SIZE))
    whole = solve(A.__matmul__, right, 1e-8)
    patient, hasty = (
        conjugate_gradients(system, right, 1e-8, 2000, ignore_progress, patience=patience)
        for patience in (2 * whole.n_iter, whole.n_iter / 3)
    )
    assert (patient.converged, patient.n_iter) == (True, whole.n_iter)
    assert (hasty.converged, hasty.broke_down) == (False, False)
    assert hasty.n_iter < whole.n_iter / 10

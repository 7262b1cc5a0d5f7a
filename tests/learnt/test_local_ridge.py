"""The solver of blocks and landmarks, against a dense matrix of the same approximation."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oracles
from mercer._solvers.learnt import local_ridge
from mercer._solvers.learnt.ensemble import Member
from mercer._solvers.learnt.family import Learnt
from mercer._solvers.learnt.links import Curve
from mercer._solvers.learnt.local_ridge import Size, coordinates, solve_local
from mercer._solvers.learnt.partition import partition
from mercer._solvers.learnt.problem import Problem
from mercer._solvers.learnt.schedule import affordable_size, operations, sizes
from mercer._support.progress import ignore_progress
from mercer._tables.auto.predictor import Predictor
from mercer.kernels import RBF, Matern
from oracles import assert_close

LEARNT = Learnt(Matern(nu=1.5), 0.05)
SIZES = {"exact": Size(90, 90, 0), "blocks": Size(90, 25, 12), "sample": Size(61, 40, 7)}


def problem_of(rng, classes=0, rows=90):
    X = rng.normal(size=(rows, 3)).astype(np.float32)
    y = np.arange(rows) % classes if classes else np.sin(X[:, 0]) + rng.normal(0, 0.2, rows)
    return Problem.of(X, y, classes, rng.uniform(0.3, 3, rows), np.arange(3))


def approximation(problem, size, A, blocks_of_A, blocks):
    """Return the kernel, exact within a block and through the landmarks between blocks."""
    X = problem.X[: size.rows].astype(np.float64)
    A, landmarks, through = A.astype(np.float64), X[: size.landmarks], 0
    if size.landmarks:
        # The solver is free to choose the noise on its landmarks.
        root = local_ridge._System(LEARNT, problem, size.landmarks, False, 1)._root
        inner = oracles.gram(LEARNT.kernel, landmarks)
        inner += (root[0, 0] ** 2 - inner[0, 0]) * np.eye(size.landmarks)
        left, right = (oracles.gram(LEARNT.kernel, rows, landmarks) for rows in (A, X))
        through = left @ np.linalg.solve(inner, right.T)
    return np.where(blocks_of_A[:, None] == blocks, oracles.gram(LEARNT.kernel, A, X), through)


@pytest.mark.parametrize(("classes", "checked"), [(0, 1000), (3, 30), (2, 1)])
@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
@pytest.mark.parametrize("kept_entries", [np.inf, 0], ids=["kept", "recomputed"])
@pytest.mark.parametrize(
    ("least_noise", "tolerance"), [(np.inf, 1e-9), (0, 2e-4)], ids=["64", "32"]
)
def test_solve(rng, monkeypatch, least_noise, tolerance, kept_entries, size, classes, checked):
    monkeypatch.setattr(local_ridge, "_LEAST_SINGLE_NOISE", least_noise)
    monkeypatch.setattr(local_ridge, "_MAX_KEPT_ENTRIES", kept_entries)
    problem = problem_of(rng, classes)
    model, left_out = solve_local(LEARNT, problem, size, checked, ignore_progress, 2)
    assert model.coef.dtype == (np.float64 if least_noise else np.float32)
    assert_array_equal(np.sort(model.rows), np.arange(size.rows))

    blocks = np.repeat(np.arange(len(model.counts)), model.counts)[np.argsort(model.rows)]
    used = problem.take(slice(size.rows))
    C = approximation(problem, size, used.X, blocks, blocks) + np.diag(LEARNT.noise / used.weights)
    Y, others = used.targets(), ~np.eye(size.rows, dtype=bool)[:checked]
    coef = np.linalg.solve(C, Y)
    assert_close(model.coef, coef[model.rows], tolerance)
    expected = np.array(
        [C[at, rest] @ np.linalg.solve(C[rest][:, rest], Y[rest]) for at, rest in enumerate(others)]
    )
    np.testing.assert_allclose(left_out, expected, rtol=0, atol=tolerance, strict=True)

    queries = np.vstack([used.X, rng.normal(size=(40, 3))]).astype(np.float32)
    reached = model.partition.blocks_of(coordinates(LEARNT.kernel, queries, 1))
    assert_array_equal(reached[: size.rows], blocks)
    line = Curve(np.array([-100.0, 100]), np.array([-100.0, 100]))
    predictor = Predictor(
        problem.X, [Member("", model, problem.coding, line)], np.zeros(classes or 1)
    )
    expected = approximation(problem, size, queries, reached, blocks) @ coef
    assert_close(predictor(queries, 2), problem.coding.decode(expected), tolerance)


def test_threads_change_no_bit_and_progress_rises_to_the_end(rng):
    problem, shares = problem_of(rng, rows=1500), []
    one, two = (
        solve_local(LEARNT, problem, Size(1500, 400, 100), 700, progress, threads)
        for threads, progress in ((1, shares.append), (2, ignore_progress))
    )
    np.testing.assert_equal((one[0][2:], one[1]), (two[0][2:], two[1]))
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)


def test_a_matrix_that_float32_cannot_factor_is_solved_in_float64(rng, monkeypatch):
    monkeypatch.setattr(local_ridge, "_LEAST_SINGLE_NOISE", 0)
    X = rng.uniform(-1, 1, (300, 1)).astype(np.float32)
    problem = Problem.of(X, np.sin(X[:, 0].astype(float)), 0, np.ones(300), np.arange(1))
    model, left_out = solve_local(
        Learnt(RBF(gamma=1), 1e-9), problem, Size(300, 80, 40), 300, ignore_progress, 1
    )
    assert model.coef.dtype == np.float64
    assert_close(left_out, problem.targets(), 1e-3)


def test_blocks_are_even_and_compact(rng):
    Z = rng.normal(size=(1001, 3)) * [100, 1, 1]
    _, blocks = partition(Z, 130)
    assert sorted(map(len, blocks)) == [125] * 7 + [126]
    assert np.mean([Z[rows, 0].std() for rows in blocks]) < 25
    assert list(map(len, partition(np.zeros((40, 2)), 10)[1])) == [10] * 4


@pytest.mark.parametrize("rows", [2, 351, 3000, 5001, 30_000, 1_000_000])
def test_a_larger_budget_never_buys_a_smaller_solve(rows):
    best, cheapest = next(sizes(rows)), affordable_size(rows, 20, 0)
    assert affordable_size(rows, 20, np.inf) == best
    assert best.rows == rows
    budgets = np.geomspace(1e6, 1e15, 40)
    chosen = [affordable_size(rows, 20, budget) for budget in budgets]
    assert [size.rows for size in chosen] == sorted(size.rows for size in chosen)
    for size, budget in zip(chosen, budgets, strict=True):
        assert size.landmarks <= size.rows <= rows
        assert size == cheapest or operations(size, 20) <= budget

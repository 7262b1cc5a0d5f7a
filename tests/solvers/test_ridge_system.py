"""The iterative solver of exact ridge, and the parts of its preconditioner."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import oracles
from mercer import KernelRidge
from mercer._engine.inverse_factor import InverseFactor
from mercer._engine.near import NearGram
from mercer._solvers.linalg.neighbourhoods import find_neighbourhoods
from mercer._solvers.linalg.preconditioner import Preconditioners
from mercer._solvers.regression import system as ridge_system
from mercer._solvers.regression.system import RidgeSettings, RidgeSystem
from mercer._support.progress import ignore_progress
from mercer.kernels import RBF, Custom
from oracles import assert_close
from samples import wave


def rbf_matrix(X, Z, gamma):
    return np.exp(-gamma * cdist(X, Z, "sqeuclidean"))


@pytest.fixture
def steps(monkeypatch):
    """The number of steps in each run of conjugate gradients."""
    counts, run = [], ridge_system.conjugate_gradients

    def counted(*arguments):
        found = run(*arguments)
        counts.append(found.n_iter)
        return found

    monkeypatch.setattr(ridge_system, "conjugate_gradients", counted)
    return counts


@pytest.mark.every_isa
@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-10), (np.float32, 1e-4)])
@pytest.mark.parametrize("columns", [1, 7])
def test_the_inverse_factor_is_exact_with_every_neighbour(dtype, tol, columns, rng):
    X, ridge, V = rng.normal(size=(300, 3)), rng.uniform(1, 2, 300), rng.normal(size=(300, columns))
    F = (rng.normal(size=(300, 270)) / 200).astype(dtype)
    gram = RBF(gamma=3)._gram(X, 3)
    blocks = find_neighbourhoods(gram, np.ones(300), 40, 300, ignore_progress)
    B = InverseFactor(gram, F, ridge, blocks, ignore_progress)
    expected = np.linalg.solve(rbf_matrix(X, X, 3) - F @ F.T.astype(float) + np.diag(ridge), V)
    assert_close(B.matmul(B.matmul(V), transposed=True), expected, tol)


@pytest.mark.parametrize("rows", ["spread", "copies", "isolated"])
def test_blocks_hold_every_row_once_and_look_only_back(rows, rng):
    X = rng.normal(size=(1500, 2)) * {"spread": 1, "copies": 0, "isolated": 1e6}[rows]
    blocks = find_neighbourhoods(RBF(gamma=9)._gram(X, 2), np.ones(1500), 64, 50, ignore_progress)
    seen = set()
    for neighbours, own in blocks:
        assert 0 < len(own) <= 64
        assert len(set(neighbours) & seen) == len(neighbours) <= 50
        seen |= set(own)
    assert len(seen) == sum(len(own) for _, own in blocks) == 1500


@pytest.mark.parametrize(("gamma", "megabytes"), [(0.02, 50), (0.5, 3), (30, 3)])
@pytest.mark.parametrize("single", [False, True])
def test_the_preconditioner_gathers_the_eigenvalues(gamma, megabytes, single, rng):
    X, ridge = rng.normal(size=(700, 2)), rng.uniform(1e-3, 2e-3, 700)
    makers = Preconditioners(RBF(gamma=gamma)._gram(X, 2), np.ones(700), 1e6 * megabytes)
    inverse = makers.make(ridge, ignore_progress, single=single)(np.eye(700))
    A = rbf_matrix(X, X, gamma) + np.diag(ridge)
    root = np.linalg.cholesky(A)
    assert np.linalg.cond(root.T @ inverse @ root) < np.linalg.cond(A) / 300


@pytest.mark.parametrize(("gamma", "is_narrow"), [(0.3, False), (60, True)])
def test_the_true_residual_meets_tol_on_any_number_of_threads(gamma, is_narrow, steps):
    (X, y), kernel = wave(7000, 2), RBF(gamma=gamma)
    assert (NearGram.of(kernel._gram(X, 1), 1e-6) is not None) == is_narrow
    options = {"solver": "cg", "tol": 1e-9, "max_memory": 30, "fit_intercept": True}
    one, many = (KernelRidge(0.01, kernel=kernel, n_jobs=n, **options).fit(X, y) for n in (1, 3))
    assert_array_equal(one.dual_coef_, many.dual_coef_)
    coef = one.dual_coef_
    fitted = np.concatenate([rbf_matrix(part, X, gamma) @ coef for part in np.array_split(X, 20)])
    residual = y - fitted - one.intercept_ - 0.01 * coef
    assert np.linalg.norm(residual) <= 1e-9 * np.linalg.norm(y - y.mean())
    assert abs(coef.sum()) < 1e-9 * np.abs(coef).sum()
    assert max(steps) < 60


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
@pytest.mark.parametrize("intercept", [False, True])
def test_one_system_serves_changing_weights(solver, intercept, steps, rng):
    X, y = wave(600, 3)
    K, targets, weights = rbf_matrix(X, X, 1), y[:, None] + 5, rng.uniform(0.5, 2, 600)
    settings = RidgeSettings(solver, 1e-10, 8e5 if solver == "cg" else 1e8)
    system, start = RidgeSystem(RBF(gamma=1)._gram(X, 2), 0.1, settings, intercept=intercept), None
    for change in (0, 1, 1e-7):
        weights = weights * (1 + change * rng.random(600))
        solution = system.approximate(targets, weights[:, None], start, 1e-11)
        coef, bias = oracles.ridge(K, targets[:, 0], 0.1, weights, intercept)
        assert_close(solution.coef[:, 0], coef, 1e-8)
        assert solution.intercept[0] == pytest.approx(bias, abs=1e-8)
        start = solution.coef
    assert len(steps) == (3 if solver == "cg" else 0)
    if solver == "cg":
        assert steps[2] < steps[0] / 2


@pytest.mark.parametrize("size", [300, 301, 700])
def test_the_intercept_alone_fits_a_constant_target(size, rng):
    (X, y), weights = wave(size), rng.uniform(0.5, 2, size)
    targets = np.column_stack([y, np.full((size, 3), [0, 1, 1e9 / 7])])
    model = KernelRidge(0.1, kernel="rbf", solver="cg", fit_intercept=True).fit(X, targets, weights)
    assert model.solver_ == "cg"
    assert not model.dual_coef_[:, 1:].any()
    assert_close(model.intercept_[1:], targets[0, 1:], 1e-15)


def test_progress_rises_through_every_phase():
    (X, y), shares = wave(1500, 6), []
    system = RidgeSystem(
        RBF(gamma=0.2)._gram(X, 2), 0.01, RidgeSettings("cg", 1e-8, 5e6), intercept=False
    )
    system.solve(y[:, None], np.ones(1500), progress=shares.append)
    assert 0 <= min(shares) <= max(shares) <= 1
    assert np.diff(np.maximum.accumulate([0, *shares, 1])).max() < 0.1


@pytest.mark.parametrize(("alpha", "solver"), [(1e-7, "cholesky"), (0.1, "cg")])
def test_auto_soon_leaves_a_slow_run_for_the_factor(alpha, solver, steps, monkeypatch, rng):
    X, y = rng.normal(size=(2000, 3)), rng.normal(size=2000)
    # The factor now seems to take about 100 steps, as it does on 10,000 rows.
    monkeypatch.setattr(ridge_system, "_ROWS_PER_CG_STEP", 0.4)
    model = KernelRidge(alpha, kernel="rbf", gamma=3).fit(X, y)
    assert model.solver_ == solver
    assert 0 < steps[0] < 50
    A = rbf_matrix(X, X, 3) + alpha * np.eye(2000)
    assert_close(A @ model.dual_coef_, y, 1e-5)


def test_a_kernel_in_python_is_evaluated_in_few_passes(rng):
    X, y, entries = rng.normal(size=(1200, 5)), rng.normal(size=1200), []

    def counted(A, B):
        entries.append(len(A) * len(B))
        return rbf_matrix(A, B, 0.2)

    model = KernelRidge(0.1, kernel=Custom(counted), solver="cg").fit(X, y)
    assert sum(entries) < 9 * 1200**2
    assert_close(rbf_matrix(X, X, 0.2) @ model.dual_coef_ + 0.1 * model.dual_coef_, y, 1e-9)

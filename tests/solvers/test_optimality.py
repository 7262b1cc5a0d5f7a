"""The SVM solver's answers, against the KKT conditions, LIBSVM and a general QP solver."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm

import oracles
from mercer import SVC, SVR
from mercer.kernels import RBF, Laplacian, Linear, Polynomial
from oracles import Dual, assert_close, coefficients
from samples import blobs, thinned, wave

pytestmark = pytest.mark.every_isa

KERNELS = [
    RBF(gamma=0.3),
    Linear(),
    Polynomial(degree=2, gamma=0.2),
    Laplacian(gamma=0.2) + 0.1 * Linear(),
]


def classification(kernel, C, rows, **options):
    X, y = blobs(rows, features=6, distance=2)
    model = SVC(kernel=kernel, C=C, **options).fit(X, y)
    return model, Dual.of_classes(oracles.gram(kernel, X), y, C), X, y


def regression(kernel, C, rows, **options):
    X, y = wave(rows, features=6)
    model = SVR(kernel=kernel, C=C, epsilon=0.1, **options).fit(X, y)
    return model, Dual.of_regression(oracles.gram(kernel, X), y, C, 0.1), X, y


either_task = pytest.mark.parametrize("task", [classification, regression])


@either_task
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("C", "tol"), [(0.01, 1e-3), (1, 1e-3), (30, 1e-3), (1, 1e-8)])
def test_kkt_gap_in_float64_is_within_tol(task, kernel, bias, C, tol):
    model, dual, _, y = task(kernel, C, 1300, tol=tol, fit_intercept=bias)
    beta = coefficients(model, len(y))
    gap = dual.kkt_gap(beta, bias)
    assert gap <= tol
    assert model.kkt_gap_ == pytest.approx([max(gap, 0)], abs=1e-10)
    assert model.objective_ == pytest.approx([dual.objective(beta)], rel=1e-6)


@either_task
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize(
    "options", [{}, {"shrinking": False}, {"precision": "float64"}, {"precision": "float32"}]
)
def test_objective_matches_libsvm(task, kernel, options):
    model, dual, _, y = task(kernel, 2, 500, **options)
    peer = getattr(svm, type(model).__name__)(kernel="precomputed", C=2, tol=1e-6).fit(dual.K, y)
    expected = dual.objective(coefficients(peer, len(y)))
    assert dual.objective(coefficients(model, len(y))) == pytest.approx(expected, rel=1e-5)
    assert model.objective_ == pytest.approx([expected], rel=1e-5)


@either_task
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_without_a_bias_it_matches_a_general_qp_solver(task, kernel):
    model, dual, X, _ = task(kernel, 1, 120, tol=1e-8, fit_intercept=False)
    beta = dual.solve_without_bias()
    assert model.objective_ == pytest.approx([dual.objective(beta)], rel=1e-8)
    assert model.intercept_ == [0]
    assert_close(getattr(model, "decision_function", model.predict)(X), dual.K @ beta, 1e-4)


@pytest.mark.parametrize(
    ("features", "density", "C", "gamma"),
    [(100, 1, 10, 0.01), (300, 0.05, 10, 0.05), (4000, 0.01, 10, 0.02), (2, 1, 1e4, 1)],
    ids=["dense and cached", "sparse", "wide and sparse", "too hard for float32"],
)
def test_each_layout_reaches_the_optimum(features, density, C, gamma):
    X, y = blobs(1200, features=features, distance=2)
    X = thinned(X, density)
    model = SVC(C=C, gamma=gamma).fit(sparse.csr_array(X), y)
    squares = (X**2).sum(axis=1)
    dual = Dual.of_classes(np.exp(-gamma * (squares[:, None] + squares - 2 * X @ X.T)), y, C)
    assert dual.kkt_gap(coefficients(model, len(y))) <= 1e-3


@pytest.mark.parametrize("scale", [1e-12, 1e15])
def test_targets_of_any_scale(scale):
    X, y = wave()
    expected = SVR(tol=1e-9).fit(X, y).predict(X)
    model = SVR(C=scale, epsilon=0.1 * scale, tol=1e-9 * scale).fit(X, y * scale)
    assert_close(model.predict(X) / scale, expected, 1e-7)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(C=10), blobs(5000, features=8, distance=2)),
        (SVC(C=10, fit_intercept=False), blobs(3000, features=8, distance=2)),
        (SVC(C=10, cache_size=1), blobs(3000, classes=5, features=80)),
        (SVR(C=3), wave(4000)),
        (SVC(kernel="linear", C=1e4), blobs(4000, features=8, distance=2)),
        (SVC(C=3), blobs(900, features=1100)),
    ],
)
def test_threads_do_not_change_a_bit(model, data):
    def results(n_jobs):
        model.set_params(n_jobs=n_jobs).fit(*data)
        values = getattr(model, "decision_function", model.predict)(data[0])
        return model.support_, model.dual_coef_, model.intercept_, model.n_iter_, values

    for one, two in zip(results(1), results(2), strict=True):
        assert np.array_equal(one, two)

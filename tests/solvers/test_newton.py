"""Problems on which pair steps alone would need millions, or never end."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning

import oracles
from mercer import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from mercer.kernels import RBF, Linear, Polynomial
from oracles import Dual, assert_close, coefficients
from samples import blobs, thinned, wave

pytestmark = pytest.mark.every_isa

low_rank = pytest.mark.parametrize(
    "kernel", [Linear(), Polynomial(degree=2, gamma=0.3), RBF(gamma=0.02)], ids=repr
)


@low_rank
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("rows", [40, 1500])
@pytest.mark.parametrize("C", [100, 1e5])
def test_a_large_cost_converges_in_few_steps(kernel, bias, rows, C):
    (X, y), (Z, values) = blobs(rows, features=4, distance=1), wave(rows)
    for model, dual in (
        (
            SVC(kernel=kernel, C=C, fit_intercept=bias).fit(X, y),
            Dual.of_classes(oracles.gram(kernel, X), y, C),
        ),
        (
            SVR(kernel=kernel, C=C, fit_intercept=bias).fit(Z, values),
            Dual.of_regression(oracles.gram(kernel, Z), values, C, 0.1),
        ),
    ):
        beta = coefficients(model, rows)
        assert dual.kkt_gap(beta, bias) <= 1e-3
        assert np.abs(beta).max() <= C
        assert not bias or abs(beta.sum()) <= 1e-10 * C
        assert np.sum(model.n_iter_) < 300_000


@pytest.mark.parametrize("density", [1, 0.2])
def test_a_huge_cost_gives_the_linear_program(density):
    """As C grows, the linear SVM's loss tends to the least total hinge."""
    X, y = blobs(600, features=12, distance=1)
    X, signs = thinned(X, density), 2 * y - 1
    margins = signs[:, None] * np.column_stack([X, np.ones(len(y))])
    least = optimize.linprog(
        np.r_[np.zeros(13), np.ones(len(y))],
        A_ub=sparse.hstack([-margins, -sparse.eye(len(y))]),
        b_ub=-np.ones(len(y)),
        bounds=[(None, None)] * 13 + [(0, None)] * len(y),
    )
    model = SVC(kernel="linear", C=1e6, tol=1e-5).fit(X, y)
    hinge = np.maximum(1 - signs * model.decision_function(X), 0).sum()
    assert hinge == pytest.approx(least.fun, rel=1e-6)


@low_rank
def test_the_nu_forms_keep_both_sums(kernel):
    X, values = wave(600)
    model = NuSVR(kernel=kernel, C=1e4, nu=0.4, tol=1e-5).fit(X, values)
    beta = coefficients(model, len(X))
    assert [beta.sum(), np.abs(beta).sum()] == pytest.approx([0, 0.4 * 600 * 1e4], abs=1e-5)
    free = (beta != 0) & (np.abs(beta) < 1e4)
    epsilon = np.abs(values - model.predict(X))[free].mean()
    assert (
        Dual.of_regression(oracles.gram(kernel, X), values, 1e4, epsilon).kkt_gap(beta, True) < 1e-4
    )
    assert model.n_iter_ < 300_000


def test_the_least_useful_nu_gives_the_machine_of_a_large_cost():
    X, y = blobs(600, features=4, distance=2)
    large = SVC(kernel="linear", C=30, tol=1e-7).fit(X, y)
    nu = np.abs(large.dual_coef_).sum() / (30 * len(y))
    model = NuSVC(kernel="linear", nu=nu, tol=1e-7).fit(X, y)
    assert_close(model.decision_function(X), large.decision_function(X), 1e-3)


@pytest.mark.parametrize("max_iter", [1700, 2500, 5000])
def test_its_steps_count_towards_max_iter(max_iter):
    X, y = blobs(1500, features=8, distance=1)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVC(kernel="linear", C=1e4, max_iter=max_iter).fit(X, y)
    gap = Dual.of_classes(X @ X.T, y, 1e4).kkt_gap(coefficients(model, len(y)))
    assert model.n_iter_ == max_iter
    assert model.kkt_gap_ == pytest.approx([gap], rel=1e-3)


def test_a_narrow_hard_margin(rng):
    X = rng.normal(size=(800, 10))
    X[:, 0] += 1e-3 * np.sign(X[:, 0])
    model = SVC(kernel="linear", C=np.inf).fit(X, X[:, 0] > 0)
    assert (np.sign(X[:, 0]) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-3)
    assert model.n_iter_ < 30_000


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("bias", [True, False])
def test_a_linear_problem_with_more_free_variables_than_a_working_set(form, bias, rng):
    X = thinned(rng.normal(size=(2400, 1200)), 0.03)
    y = rng.normal(size=len(X))
    model = SVR(kernel="linear", C=0.3, fit_intercept=bias).fit(form(X), y)
    beta = coefficients(model, len(y))
    assert np.count_nonzero((beta != 0) & (np.abs(beta) < 0.3)) > 1024
    K = (sparse.csr_array(X) @ sparse.csr_array(X).T).toarray()
    assert Dual.of_regression(K, y, 0.3, 0.1).kkt_gap(beta, bias) <= model.tol


def test_a_degenerate_indefinite_problem_converges_in_few_steps():
    X = np.random.default_rng(7).normal(size=(200, 6))
    model = OneClassSVM(kernel="sigmoid", gamma=0.01, max_iter=20_000).fit(X)
    beta = coefficients(model, len(X))
    scores = np.tanh(0.01 * X @ X.T) @ beta
    assert scores[beta > 0].max() - scores[beta < 1].min() <= 1e-6

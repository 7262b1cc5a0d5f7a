"""The memory of ridge, the low-rank models and the feature maps, as a job grows."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn import kernel_approximation
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from mercer import (
    ExplicitFeatures,
    KernelLogisticRegression,
    KernelQuantileRegressor,
    KernelRidge,
    KernelRidgeClassifier,
    LowRankLogisticRegression,
    LowRankRidge,
    LowRankSVC,
    Nystroem,
    PolynomialCountSketch,
    RandomFourierFeatures,
    RBFSampler,
)
from mercer.kernels import Cosine, Custom, Linear
from oracles import assert_close
from samples import CountingRBF, peak

LANDMARKS = Nystroem(n_components=20, random_state=0)


def peak_megabytes(work):
    return peak(work) / 1e6


@pytest.mark.parametrize("own_alphas", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(),
        KernelRidge(kernel="rbf", fit_intercept=True),
        LowRankRidge(LANDMARKS),
        LowRankRidge(LANDMARKS, standardize=True),
    ],
    ids=repr,
)
def test_memory_is_linear_in_the_targets(model, own_alphas, rng):
    X, y = rng.normal(size=(60, 4)), rng.normal(size=(60, 3000))
    model.set_params(alpha=1 + np.arange(3000) % 40 if own_alphas else 1)
    assert peak_megabytes(lambda: model.fit(X, y).predict(X)) < 12  # y has 1.4; its square 72


def test_the_hinge_holds_no_matrix_of_rows_by_classes(rng):
    X, y = rng.normal(size=(40_000, 2)), np.arange(40_000) % 400
    model = LowRankSVC(Nystroem(n_components=2, random_state=0), tol=1)
    assert peak_megabytes(lambda: model.fit(X, y).predict(X)) < 100  # one such matrix takes 128


def test_the_log_loss_holds_no_matrix_of_rows_by_classes(rng):
    model = LowRankLogisticRegression(Nystroem(n_components=2, random_state=0), tol=1)
    small, large = (
        peak_megabytes(partial(model.fit, rng.normal(size=(rows, 2)), np.arange(rows) % 50))
        for rows in (10_000, 30_000)
    )
    assert large - small < 4  # one such matrix would add 8


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_keeps_to_max_memory(classes, rng):
    X, y = rng.normal(size=(2500, 2)), np.arange(2500) % classes
    model = KernelLogisticRegression(max_memory=6)
    assert peak_megabytes(lambda: model.fit(X, y)) < 6  # half the matrix takes 25


def wide_rows(width):
    columns = np.random.default_rng(0).choice(10, (60, 1)) + np.arange(0, 40, 10)
    values = np.random.default_rng(1).normal(size=240)
    parts = values, columns.ravel() * (width // 40), np.arange(0, 241, 4)
    return sparse.csr_array(parts, (60, width))


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(),
        KernelRidge(solver="cg"),
        KernelRidge(kernel="poly", gamma=0.1),
        KernelRidgeClassifier(gamma=0.1),
        KernelLogisticRegression(kernel="linear"),
        KernelQuantileRegressor(gamma=0.1, tol=1e-10),
        LowRankRidge(Nystroem("linear", n_components=20, random_state=0)),
        LowRankRidge(Nystroem(gamma=0.1, n_components=20, landmarks="kmeans", random_state=0)),
        LowRankSVC(
            Nystroem(gamma="median", n_components=9, landmarks="rpcholesky", random_state=0)
        ),
    ],
    ids=repr,
)
def test_empty_sparse_columns_take_no_memory(model):
    narrow, wide, y = wide_rows(40), wide_rows(40_000_000), np.arange(60) % 2
    output = getattr(model, "decision_function", model.predict)
    assert peak_megabytes(lambda: model.fit(wide, y).predict(wide)) < 5
    actual = output(wide)
    model.fit(narrow, y)
    assert_close(actual, output(narrow), 1e-8)


@pytest.mark.parametrize(
    ("options", "shape", "targets"),
    [
        ({"kernel": "rbf"}, (1000, 4), 1),
        ({"kernel": "rbf"}, (2500, 2), 1),
        ({"kernel": "rbf"}, (500, 4), 200),
        ({"kernel": "rbf", "alpha": 1 + np.arange(40)}, (500, 2), 40),
        ({"kernel": "linear"}, (20_000, 100), 1),
        ({"kernel": "linear"}, (1000, 900), 1),
    ],
)
def test_max_memory_holds(options, shape, targets, rng):
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], targets))
    model = KernelRidge(max_memory=6, **options)
    kept = (X.nbytes + 2 * y.nbytes) / 1e6  # the model's own rows and coefficients
    assert peak_megabytes(lambda: model.fit(X, y)) < 6 + kept


@pytest.mark.parametrize(
    "make",
    [
        lambda kernel: KernelRidgeClassifier(kernel=kernel, solver="cholesky", max_memory=1),
        lambda kernel: KernelRidgeClassifier(kernel=kernel, max_memory=1),
        lambda kernel: KernelLogisticRegression(kernel=kernel, max_memory=1),
        lambda kernel: LowRankRidge(Nystroem(kernel, n_components=10**6, landmarks="kmeans")),
        lambda kernel: LowRankSVC(Nystroem(kernel, n_components=10**6, landmarks="rpcholesky")),
    ],
)
def test_an_impossible_job_is_refused_before_any_kernel_value(make, rng):
    function, X = CountingRBF(), rng.normal(size=(10**6, 1))
    with pytest.raises(MemoryError, match=r"needs|would be"):
        make(Custom(function)).fit(X, np.arange(len(X)) % 2)
    assert function.entries == 0


@pytest.mark.parametrize(
    "features",
    [
        RandomFourierFeatures(n_components=10**4),
        RBFSampler(n_components=10**4),
        ExplicitFeatures(),
        PolynomialCountSketch(degree=1000),
    ],
    ids=repr,
)
def test_a_map_that_cannot_fit_is_refused_before_it_allocates(features):
    X = wide_rows(2**31 - 1)

    def refused():
        with pytest.raises(ValueError, match=r"would be|monomials"):
            features.fit(X)

    assert peak_megabytes(refused) < 5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("kernel", "features"),
    [
        (Cosine(), normalize),
        (Linear() + 4, lambda X: np.column_stack([X, np.full(len(X), 2)])),
        (4 * Linear().on([0]) + 1, lambda X: np.column_stack([2 * X[:, 0], np.ones(len(X))])),
        (Linear() ** 2, lambda X: np.einsum("ij,ik->ijk", X, X).reshape(len(X), -1)),
    ],
    ids=["cosine", "affine", "some columns", "square"],
)
def test_a_kernel_of_few_features_needs_no_matrix(kernel, features, intercept, form, rng):
    X, weights = rng.normal(size=(10_000, 3)), rng.integers(3, size=10_000)
    y = X[:, 0] + X[:, 1] * X[:, 2] + 3
    model = KernelRidge(50, kernel=kernel, fit_intercept=intercept)
    assert peak_megabytes(lambda: model.fit(form(X), y, weights)) < 20  # half the matrix has 180
    expected = Ridge(50, fit_intercept=intercept).fit(features(X), y, weights)
    assert_close(model.predict(form(X[:50])), expected.predict(features(X[:50])), 1e-9)


@pytest.mark.parametrize("entries", [0, 4])
def test_a_sketch_of_sparse_rows_does_not_pay_for_empty_columns(entries):
    X = sparse.csr_array((np.ones(entries), ([0] * entries, np.arange(entries) * 999)), (2, 10**6))
    ours, theirs = (
        kind(coef0=2, random_state=0).fit(X)
        for kind in (PolynomialCountSketch, kernel_approximation.PolynomialCountSketch)
    )
    assert peak_megabytes(lambda: ours.transform(X)) < 1
    # scikit-learn loops over the columns, so it gets only the first few thousand.
    kept = np.append(np.arange(3000), -1)
    theirs.indexHash_, theirs.bitHash_ = theirs.indexHash_[:, kept], theirs.bitHash_[:, kept]
    theirs.n_features_in_ = 3000
    assert_close(ours.transform(X), theirs.transform(X[:, :3000].toarray()), 1e-12)

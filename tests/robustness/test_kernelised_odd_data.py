"""PCA, k-means, neighbours and the perceptron on outliers, offsets and extreme scales."""

import itertools
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

from mercer import (
    KernelKMeans,
    KernelNeighborsClassifier,
    KernelNeighborsRegressor,
    KernelPCA,
    KernelPerceptron,
    load,
    save,
)
from mercer.kernels import RBF, Linear, Matern, Polynomial
from oracles import assert_close
from samples import blobs

exact = np.frompyfunc(Decimal, 1, 1)


def with_cell(value):
    def change(X):
        X = X.copy()
        X[7, 1] = value
        return X

    return change


def with_row(X):
    return np.where(np.arange(len(X))[:, None] == 7, 1e8, X)


ODDITIES = {
    "cell 1e2": with_cell(1e2),
    "cell 1e4": with_cell(1e4),
    "cell 1e8": with_cell(1e8),
    "row 1e8": with_row,
    "column 1e6": lambda X: X * np.where(np.arange(X.shape[1]) == 1, 1e6, 1),
    "offset": lambda X: X + 1e9,
    "tiny": lambda X: X * 1e-9,
    "constant column": lambda X: np.column_stack([X, np.full(len(X), 1e9)]),
}


def monomials(X, degree):
    """The features of (x·z + 1) ** degree, or of x·z for degree 1, as decimals."""
    X = exact(np.column_stack([X, np.ones(len(X))]))
    columns = []
    for chosen in itertools.combinations_with_replacement(range(X.shape[1]), degree):
        count = math.factorial(degree) // math.prod(map(math.factorial, np.bincount(chosen)))
        columns.append(Decimal(count).sqrt() * X[:, chosen].prod(axis=1))
    return np.array(columns).T


def jacobi(A):
    vectors = exact(np.eye(len(A)))
    for _, (i, j) in itertools.product(range(10), itertools.combinations(range(len(A)), 2)):
        if abs(A[i, j]) > Decimal("1e-90"):
            ratio = (A[j, j] - A[i, i]) / (2 * A[i, j])
            tangent = Decimal(1).copy_sign(ratio) / (abs(ratio) + (1 + ratio**2).sqrt())
            turn = np.array([[1, tangent], [-tangent, 1]]) / (1 + tangent**2).sqrt()
            A[:, [i, j]] = A[:, [i, j]] @ turn
            A[[i, j]] = turn.T @ A[[i, j]]
            vectors[:, [i, j]] = vectors[:, [i, j]] @ turn
    order = np.argsort(-A.diagonal())
    return A.diagonal()[order], vectors[:, order]


def exact_pca(X, queries, degree, count, weights=None):
    """The eigenvalues and the queries' components, from arithmetic with 150 digits."""
    with localcontext(prec=150):
        weights = exact(np.ones(len(X)) if weights is None else weights)
        features = monomials(X, degree)
        mean = weights @ features / weights.sum()
        values, axes = jacobi((features - mean).T * weights @ (features - mean))
        scores = (monomials(queries, degree) - mean) @ axes[:, :count]
        return values[:count].astype(float), scores.astype(float)


def assert_same_components(found, expected, tolerance):
    signs = np.sign((found * expected).sum(axis=0))
    assert (np.abs(found * signs - expected) <= tolerance * np.abs(expected).max(axis=0)).all()


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_linear_pca_keeps_small_components(oddity, container, rng):
    rows = ODDITIES[oddity](rng.normal(size=(130, 4)) * [4, 3, 2, 1])
    X, queries = rows[:120], rows[100:]
    values, scores = exact_pca(X, queries, 1, 4)
    model = KernelPCA(4)
    fitted = model.fit_transform(container(X))
    assert model.eigenvalues_ == pytest.approx(values, rel=1e-6, abs=0)
    assert_same_components(model.transform(container(queries)), scores, 1e-6)
    assert_same_components(fitted[100:], scores[:20], 1e-6)
    assert len(KernelPCA().fit(X).eigenvalues_) == 4


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_lanczos_keeps_small_components(oddity, container, rng):
    X = ODDITIES[oddity](rng.normal(size=(300, 80)) * (rng.random((300, 80)) < 0.2))
    centred = X - X[0] - (X - X[0]).mean(axis=0)
    left, lengths, _ = np.linalg.svd(centred, full_matrices=False)
    model = KernelPCA(3, eigen_solver="arpack", tol=1e-10).fit(container(X))
    assert model.n_iter_ > 1
    assert model.eigenvalues_ == pytest.approx(lengths[:3] ** 2, rel=1e-6, abs=0)
    assert_same_components(model.transform(container(X)), (left * lengths)[:, :3], 1e-4)


@pytest.mark.parametrize("oddity", ["cell 1e8", "column 1e6", "offset"])
def test_linear_pca_of_more_features_than_rows(oddity, rng):
    X = ODDITIES[oddity](rng.normal(size=(12, 14)))
    values, scores = exact_pca(X, X[8:], 1, 11)
    model = KernelPCA().fit(X)
    assert model.eigenvalues_ == pytest.approx(values, rel=1e-6)
    assert_same_components(model.transform(X[8:]), scores, 1e-5)


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize(("degree", "solver"), [(2, "dense"), (3, "dense"), (3, "arpack")])
def test_polynomial_pca_keeps_small_components(oddity, degree, solver, rng):
    rows = ODDITIES[oddity](rng.normal(size=(130, 2)) * [2, 1])
    X, queries = rows[:120], rows[100:]
    count = 3 if oddity == "offset" else 4  # the next is 1e-18 of the first
    values, scores = exact_pca(X, queries, degree, count)
    model = KernelPCA(count, kernel=Polynomial(degree=degree), eigen_solver=solver).fit(X)
    assert model.eigenvalues_ == pytest.approx(values, rel=1e-6)
    assert_same_components(model.transform(queries), scores, 1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine", "linear"])
@pytest.mark.parametrize("solver", ["dense", "arpack"])
def test_equal_rows_have_no_components(kernel, solver):
    X = np.full((40, 50), 0.3)
    assert not KernelPCA(2, kernel=kernel, eigen_solver=solver).fit(X).eigenvalues_.any()


def test_pca_of_full_rank_sees_past_an_outlier_in_little_memory(rng):
    X, kernel = with_cell(1e7)(rng.normal(size=(600, 3))), RBF(gamma=2) + Linear()
    whole, staged = (KernelPCA(3, kernel=kernel, max_memory=mb).fit(X) for mb in (None, 1.5))
    # The outlier's component takes its whole column, and leaves the other rows' components.
    rest = KernelPCA(2, kernel=RBF(gamma=2) + Linear().on([0, 2])).fit(np.delete(X, 7, axis=0))
    for model in (whole, staged):
        assert model.eigenvalues_[1:] == pytest.approx(rest.eigenvalues_, rel=1e-5)
        assert_same_components(model.transform(X[9:])[:, 1:], rest.transform(X[9:]), 1e-4)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("solver", ["dense", "arpack"])
@pytest.mark.parametrize(("first", "others"), [(1e9, 1), (1e-9, 1), (1e9, 1e9), (0, 1e-9)])
def test_pca_with_extreme_weights(degree, solver, first, others, rng):
    X, weights = rng.normal(size=(90, 3)) * [3, 2, 1], others * rng.uniform(1, 2, 90)
    weights[0] = first
    values, scores = exact_pca(X, X, degree, 3, weights)
    model = KernelPCA(3, kernel=Polynomial(degree=degree), eigen_solver=solver)
    assert_same_components(model.fit_transform(X, sample_weight=weights), scores, 1e-5)
    assert_same_components(model.transform(X), scores, 1e-5)
    assert model.eigenvalues_ == pytest.approx(values, rel=1e-5, abs=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(200, 3), (20, 3), (5, 3)])
def test_linear_pca_takes_no_rounding_for_a_component(dtype, shape, rng):
    X = (rng.normal(size=shape) @ rng.normal(size=(3, 40))).astype(dtype)
    assert len(KernelPCA().fit(X).eigenvalues_) == 3
    model = KernelPCA(5).fit(X)
    assert np.count_nonzero(model.eigenvalues_) == 3
    assert_close(model.eigenvectors_.T @ model.eigenvectors_, np.eye(5), 1e-8)
    assert not KernelPCA(2).fit_transform(np.ones_like(X)).any()


def plain_lloyd(features, weights, start):
    centres, labels = features[start], None
    while True:
        squares = ((features[:, None] - centres) ** 2).sum(axis=2)
        if np.array_equal(labels, labels := squares.argmin(axis=1)):
            return labels, float(weights @ squares.min(axis=1))
        members = (labels == np.arange(len(start))[:, None]) * weights
        centres = members @ features / members.sum(axis=1)[:, None]


@pytest.mark.parametrize(
    ("oddity", "degree"),
    list(itertools.product(ODDITIES, [1, 3])),
)
@pytest.mark.parametrize("heavy", [1, 1e9])
def test_kmeans_is_lloyds_algorithm(oddity, degree, heavy):
    X, weights = ODDITIES[oddity](blobs(60, classes=3, distance=3)[0]), np.ones(60)
    weights[20], start = heavy, [0, 1, 2, 7]
    with localcontext(prec=100):
        labels, inertia = plain_lloyd(monomials(X, degree), exact(weights), start)
    model = KernelKMeans(4, kernel=Polynomial(degree=degree, coef0=degree > 1), init=start)
    model.fit(X, sample_weight=weights)
    assert np.array_equal(model.labels_, labels)
    assert np.array_equal(model.predict(X), labels)
    assert model.inertia_ == pytest.approx(inertia, rel=1e-6, abs=0)
    assert -model.score(X, sample_weight=weights) == pytest.approx(inertia, rel=1e-6, abs=0)


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize(
    ("kernel", "distance"),
    [
        (Linear(), np.sqrt),
        (4 * Linear() + 1, lambda squares: 2 * np.sqrt(squares)),
        (RBF(gamma=1e-3), lambda squares: np.sqrt(-2 * np.expm1(-1e-3 * squares))),
        (Matern(nu=0.5), lambda squares: np.sqrt(-2 * np.expm1(-np.sqrt(squares)))),
    ],
    ids=["linear", "affine", "rbf", "matern"],
)
def test_neighbours_keep_their_distances(oddity, kernel, distance, rng):
    X, queries = np.split(ODDITIES[oddity](rng.normal(size=(100, 3))), [80])
    squares = cdist(queries, X, "sqeuclidean")
    distances, rows = KernelNeighborsRegressor(kernel=kernel).fit(X, X[:, 0]).kneighbors(queries)
    assert np.array_equal(rows, np.argsort(squares)[:, :5])
    assert distances == pytest.approx(distance(np.sort(squares)[:, :5]), rel=1e-6, abs=0)


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_polynomial_neighbours_keep_their_distances(oddity, container, rng):
    rows = ODDITIES[oddity](rng.normal(size=(50, 2)))
    with localcontext(prec=150):
        features = monomials(rows, 3)
        squares = ((features[40:, None] - features[:40]) ** 2).sum(axis=2).astype(float)
    model = KernelNeighborsRegressor(kernel=Polynomial()).fit(container(rows[:40]), np.ones(40))
    distances, nearest = model.kneighbors(container(rows[40:]))
    assert np.array_equal(nearest, np.argsort(squares)[:, :5])
    assert distances == pytest.approx(np.sqrt(np.sort(squares)[:, :5]), rel=1e-6, abs=0)


@pytest.mark.parametrize("kernel", [RBF(gamma=0.5), Polynomial(degree=2, gamma=0.5)], ids=repr)
@pytest.mark.parametrize("features", [3, 70])
def test_on_tiny_rows_a_smooth_kernel_is_the_linear_one(kernel, features):
    X, y = blobs(200, classes=3, features=features, distance=9)
    for model in (
        KernelPCA(2),
        KernelPCA(2, eigen_solver="arpack"),
        KernelKMeans(3, init=[0, 1, 2]),
    ):
        expected = clone(model).set_params(kernel="linear").fit(X).transform(X + 1)
        found = model.set_params(kernel=kernel).fit(1e-9 * X).transform(1e-9 * (X + 1))
        assert_close(1e9 * found, expected, 1e-6)
    assert KernelPerceptron(kernel=kernel).fit(1e-9 * X, y).score(1e-9 * X, y) == 1


@pytest.mark.parametrize("votes", ["uniform", "distance"])
def test_neighbours_with_extreme_weights(votes):
    X, y = blobs(120, classes=3, distance=2)
    model = KernelNeighborsClassifier(weights=votes, gamma=1)

    def shares(weights, **changes):
        return clone(model).set_params(**changes).fit(X, y, weights).predict_proba(X + 0.1)

    assert_close(shares(np.full(120, 1e-9)), shares(None), 1e-12)
    assert_close(shares(np.full(120, 1e9)), shares(None, n_neighbors=1), 1e-12)
    assert_close(shares(np.append(1e9, np.ones(119))), shares(np.append(5, np.ones(119))), 1e-12)


@pytest.mark.parametrize("oddity", sorted({*ODDITIES, "huge"} - {"column 1e6"}))
@pytest.mark.parametrize(
    "kernel", ["linear", RBF(gamma=0.5) * 1e-12, RBF(gamma=0.5) * 1e12], ids=str
)
def test_the_perceptron_finds_its_intercept_at_any_scale(oddity, kernel, rng):
    X = rng.normal(size=(900, 3))
    y = X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=900) > 1
    if kernel == "linear" or oddity.startswith(("cell", "row", "offset")):
        X = ODDITIES.get(oddity, lambda X: X * 1e6)(X)
    y[7] = False
    assert KernelPerceptron(kernel=kernel).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.9


@pytest.mark.parametrize(("first", "others"), [(1e9, 1), (1e9, 1e9), (1e-9, 1e-9)])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_perceptron_with_extreme_weights(first, others, kernel):
    X, y = blobs(200, distance=10)
    model = KernelPerceptron(kernel=kernel).fit(X, y, np.append(first, np.full(199, others)))
    assert model.score(X, y) == 1


@pytest.mark.parametrize("oddity", ["cell 1e8", "offset", "tiny"])
@pytest.mark.parametrize("kernel", [Linear(), Polynomial(), RBF(gamma=0.5)], ids=repr)
def test_a_model_of_odd_rows_survives_its_file(oddity, kernel, tmp_path):
    X, y = blobs(60)
    X, weights = ODDITIES[oddity](X), np.arange(60) % 3 / 2
    for model, method in [
        (KernelPCA(3), "transform"),
        (KernelKMeans(2, random_state=0), "transform"),
        (KernelNeighborsClassifier(weights="distance"), "predict_proba"),
        (KernelPerceptron(), "decision_function"),
    ]:
        save(model.set_params(kernel=kernel).fit(X, y, weights), tmp_path / "model")
        assert np.array_equal(
            getattr(load(tmp_path / "model"), method)(X), getattr(model, method)(X)
        )


@pytest.mark.parametrize("oddity", ["column 1e6", "offset", "tiny"])
def test_an_expression_is_treated_as_the_polynomial_that_it_equals(oddity):
    X = ODDITIES[oddity](blobs(60)[0])
    expected = KernelPCA(3, kernel=Polynomial(degree=2)).fit(X).eigenvalues_
    actual = KernelPCA(3, kernel=4 * (0.5 * Linear() + 0.5) ** 2).fit(X).eigenvalues_
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


def test_one_overwhelming_weight_does_not_choose_the_perceptrons_gamma(rng):
    X, weights = rng.normal(size=(240, 3)), np.append(1e9, np.ones(119))
    y = X[:, 0] + X[:, 1] > 0
    assert KernelPerceptron().fit(X[:120], y[:120], weights).score(X[120:], y[120:]) > 0.85


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_the_perceptrons_weights_are_its_slopes(offset, form, rng):
    X = rng.normal(size=(60, 3))
    model = KernelPerceptron(kernel="linear").fit(form(X + offset), X.argmax(axis=1))
    values = model.decision_function(form(offset + np.eye(4, 3)))
    assert_close(model.coef_, (values[:3] - values[3]).T, 1e-8)

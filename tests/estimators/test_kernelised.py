"""PCA, k-means, neighbours and the perceptron, against their plain counterparts."""

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, neighbors
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.metrics import adjusted_rand_score

import oracles
from mercer import (
    ExplicitFeatures,
    KernelKMeans,
    KernelNeighborsClassifier,
    KernelNeighborsRegressor,
    KernelPCA,
    KernelPerceptron,
)
from mercer.kernels import RBF, Laplacian, Linear, Matern, Polynomial
from oracles import assert_close
from samples import blobs

with_a_plain_form = pytest.mark.parametrize(
    "kernel", [Linear(), Polynomial(degree=2, gamma=0.3)], ids=repr
)


def explicit(kernel, X):
    return ExplicitFeatures(kernel).fit_transform(X)


@with_a_plain_form
@pytest.mark.parametrize("solver", ["dense", "arpack"])
def test_pca_is_pca_of_the_explicit_features(kernel, solver, rng):
    X = rng.normal(1, 1, size=(300, 5)) * [5, 4, 3, 2, 1]
    ours = KernelPCA(4, kernel=kernel, eigen_solver=solver).fit(X)
    plain = decomposition.PCA(4, svd_solver="full").fit(explicit(kernel, X))
    assert_close(
        np.abs(ours.transform(X + 1)), np.abs(plain.transform(explicit(kernel, X + 1))), 1e-7
    )
    assert_close(ours.explained_variance_ratio_, plain.explained_variance_ratio_, 1e-10)


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_components": 5},
        {"n_components": 9, "eigen_solver": "dense"},
        {"n_components": 5, "gamma": 3},
    ],
)
def test_pca_has_scikit_learns_attributes(arguments, rng):
    X, arguments = rng.normal(size=(900, 4)), {"kernel": "rbf"} | arguments
    theirs = decomposition.KernelPCA(**arguments | {"eigen_solver": "dense"}).fit(X)
    ours = KernelPCA(**theirs.get_params() | {"eigen_solver": "auto"} | arguments)
    assert_close(ours.fit_transform(X), theirs.transform(X), 1e-6)
    assert_close(ours.eigenvalues_, theirs.eigenvalues_, 1e-11)
    assert_close(ours.eigenvectors_, theirs.eigenvectors_, 1e-6)
    assert_close(ours.transform(X + 1), theirs.transform(X + 1), 1e-6)
    assert ours.gamma_ == theirs.gamma_


@pytest.mark.parametrize("shift", [100, 1e8])
def test_linear_pca_keeps_the_mean_on_its_way_back(shift):
    X = blobs()[0] + shift
    model = KernelPCA(fit_inverse_transform=True, alpha=1e-9).fit(X)
    assert len(model.eigenvalues_) == 2
    assert np.abs(model.inverse_transform(model.transform(X)) - X).max() < 1e-6


@pytest.mark.parametrize("count", [2, 3, 5, 10])
def test_pca_of_nearly_the_identity_has_all_its_components(count):
    model = KernelPCA(count, kernel="rbf", gamma=1).fit(load_digits().data[:150])
    assert_close(model.eigenvalues_, np.ones(count), 1e-12)


def test_pca_of_float32_values_and_of_chosen_columns(rng):
    X = rng.normal(size=(80, 3))
    assert len(KernelPCA(kernel="precomputed").fit(np.float32(X @ X.T)).eigenvalues_) == 3
    model = KernelPCA(4, kernel=RBF(gamma=0.1).on([2]), alpha=1e-6, fit_inverse_transform=True)
    assert_close(model.inverse_transform(model.fit_transform(X))[:, 2], X[:, 2], 0.01)


def test_pca_stays_in_max_memory_or_refuses(rng):
    X = rng.normal(size=(2000, 3))
    assert KernelPCA(2, kernel="rbf", max_memory=5).fit(X).n_iter_ > 1
    with pytest.raises(ValueError, match=r"needs 64\.0 MB"):
        KernelPCA(kernel="rbf", max_memory=5).fit(X)
    with pytest.raises(ValueError, match="not positive definite"):
        KernelPCA(kernel="sigmoid", gamma=2).fit(X[:100])
    with pytest.warns(ConvergenceWarning):
        KernelPCA(5, kernel="laplacian", max_iter=1).fit(X)


@with_a_plain_form
@pytest.mark.parametrize("options", [{"tol": 0}, {"tol": 0, "max_iter": 2}])
def test_kmeans_is_kmeans_of_the_explicit_features(kernel, options, rng):
    (X, _), weights = blobs(500, classes=4, features=3, distance=2), rng.integers(0, 3, 500)
    weights[:6] = 1
    features = explicit(kernel, X)
    plain = KMeans(6, init=features[:6], n_init=1, **options).fit(features, sample_weight=weights)
    for start in (X[:6], np.arange(6)):
        ours = KernelKMeans(6, kernel=kernel, init=start, **options).fit(X, sample_weight=weights)
        assert np.array_equal(ours.labels_, plain.labels_)
        assert ours.inertia_ == pytest.approx(plain.inertia_, rel=1e-10)
        assert_close(ours.transform(X + 1), plain.transform(explicit(kernel, X + 1)), 1e-10)
        assert ours.score(X) == pytest.approx(plain.score(features), rel=1e-10)


def test_kmeans_separates_rings_from_any_kind_of_matrix():
    X, y = make_circles(400, noise=0.04, factor=0.3, random_state=0)
    model = KernelKMeans(2, gamma=5, random_state=0)
    assert adjusted_rand_score(y, model.fit_predict(X)) == 1
    expected, K = np.sort(model.transform(X)), RBF(gamma=5)(X)
    model.set_params(kernel="precomputed", gamma="scale")
    assert_close(np.sort(model.fit_transform(K)), expected, 1e-10)
    with pytest.raises(ValueError, match="needs diagonal="):
        model.transform(K)


def test_kmeans_leaves_no_cluster_empty_and_ignores_a_shift():
    X, _ = blobs()
    far = KernelKMeans(3, kernel="linear", init=[[0, 0], [1e3, 0], [2e3, 0]]).fit(X)
    assert np.bincount(far.labels_).min() > 0
    near, shifted = (
        KernelKMeans(3, kernel="linear", init=[0, 1, 2]).fit(X + by) for by in (0, 1e8)
    )
    assert_close(shifted.transform(X + 1e8), near.transform(X), 1e-6)
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows"):
        assert len(set(KernelKMeans(3).fit_predict(np.tile(X[:2], (4, 1))))) == 2


@pytest.mark.every_isa
@with_a_plain_form
@pytest.mark.parametrize("weights", ["uniform", "distance", np.reciprocal])
@pytest.mark.parametrize("count", [1, 7, 300])
def test_neighbours_are_those_of_the_explicit_features(kernel, weights, count):
    X, y = blobs(431, classes=3, features=4, distance=2)
    (train, test), (plain_train, plain_test) = (
        np.split(rows, [300]) for rows in (X, explicit(kernel, X))
    )
    ours = KernelNeighborsClassifier(count, weights=weights, kernel=kernel).fit(train, y[:300])
    plain = neighbors.KNeighborsClassifier(count, weights=weights).fit(plain_train, y[:300])
    assert_close(ours.predict_proba(test), plain.predict_proba(plain_test), 1e-9)
    for found, expected in [
        (ours.kneighbors(test), plain.kneighbors(plain_test)),
        (ours.kneighbors(n_neighbors=3), plain.kneighbors(n_neighbors=3)),
    ]:
        assert_close(found[0], expected[0], 1e-9)
        assert np.array_equal(found[1], expected[1])
    ours = KernelNeighborsRegressor(count, weights=weights, kernel=kernel).fit(train, train**2)
    plain = neighbors.KNeighborsRegressor(count, weights=weights).fit(plain_train, train**2)
    assert_close(ours.predict(test), plain.predict(plain_test), 1e-9)


@pytest.mark.parametrize(
    ("kernel", "p"),
    [(RBF(gamma=50), 2), (3 * Matern(length_scale=0.05) + 1, 2), (Laplacian(gamma=40), 1)],
    ids=str,
)
def test_far_neighbours_keep_their_order(kernel, p, rng):
    X, queries = rng.normal(size=(2, 60, 5))
    queries[0] = X[0]
    model = KernelNeighborsRegressor(9, kernel=kernel, weights="distance").fit(X, X[:, 0])
    distances, rows = model.kneighbors(queries)
    assert np.array_equal(
        rows, neighbors.NearestNeighbors(n_neighbors=9, p=p).fit(X).kneighbors(queries)[1]
    )
    K = np.take_along_axis(oracles.gram(kernel, queries, X), rows, axis=1)
    assert_close(distances, np.sqrt(2 * (K[0, 0] - K)), 1e-12)
    assert model.predict(queries)[0] == X[0, 0]


@with_a_plain_form
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("distance", [2, 12])
def test_the_perceptron_is_that_of_the_explicit_features(kernel, classes, average, distance):
    X, y = blobs(600, classes, features=3, distance=distance)
    features, options = explicit(kernel, X), {"shuffle": False, "tol": None, "max_iter": 3}
    plain = Perceptron(**options)
    if average:
        plain = SGDClassifier(
            "perceptron", penalty=None, learning_rate="constant", eta0=1, average=True, **options
        )
    expected = plain.fit(features, y).decision_function(features)
    ours = KernelPerceptron(kernel=kernel, average=average, **options)
    assert_close(ours.fit(X, y).decision_function(X), expected, 1e-9)
    streamed = clone(ours)
    for rows in 3 * np.split(np.arange(600), [1, 350]):
        streamed.partial_fit(X[rows], y[rows], classes=range(classes))
    assert_close(streamed.decision_function(X), expected, 1e-9)
    assert len(streamed.support_vectors_) == len(ours.support_vectors_) < 500


def test_the_default_perceptron_is_steady_and_still_separates(rng):
    X = rng.normal(size=(2000, 4))
    y = X[:, 0] + rng.normal(size=2000) > 0
    for seed in range(5):
        model = KernelPerceptron(kernel="linear", random_state=seed)
        assert model.fit(X[:1000], y[:1000]).score(X[1000:], X[1000:, 0] > 0) > 0.9
        rows = X[np.abs(X[:, 0] - 0.5) > 0.05][:300]
        assert model.set_params(n_iter_no_change=1000).fit(rows, rows[:, 0] > 0.5).n_iter_ < 1000
        assert model.score(rows, rows[:, 0] > 0.5) == 1


def test_a_stream_takes_weights_and_batches_without_any(rng):
    (X, y), weights = blobs(200, distance=2), rng.integers(0, 4, 200)
    weighted, repeated = (KernelPerceptron(gamma=1) for _ in range(2))
    for rows in np.split(np.arange(200), 4):
        weighted.partial_fit(X[rows], y[rows], [0, 1], weights[rows])
        weighted.partial_fit(X, 1 - y, sample_weight=np.zeros(200))
        repeated.partial_fit(X[rows.repeat(weights[rows])], y[rows.repeat(weights[rows])], [0, 1])
    assert_close(weighted.decision_function(X), repeated.decision_function(X), 1e-9)


def test_a_row_of_no_weight_is_no_neighbour():
    X = np.array([[0.0], [1], [3], [7]])
    model = KernelNeighborsRegressor(1).fit(X, X[:, 0], [1, 0, 1, 1])
    assert model.kneighbors(X + 0.1, return_distance=False).ravel().tolist() == [0, 0, 2, 3]
    assert model.kneighbors(return_distance=False).ravel().tolist() == [2, 0, 0, 2]
    with pytest.raises(ValueError, match="too many for n_samples = 3"):
        model.kneighbors(X, 4)


def test_pca_follows_copy_x_and_iterated_power(rng):
    X = rng.normal(size=(400, 6))
    assert not np.shares_memory(KernelPCA(2).fit(X).X_fit_, X)
    assert np.shares_memory(KernelPCA(2, copy_X=False).fit(X).X_fit_, X)
    assert X.flags.writeable
    model = KernelPCA(2, kernel="laplacian", gamma=2, eigen_solver="randomized")
    assert model.fit(X).n_iter_ > model.set_params(iterated_power=1).fit(X).n_iter_ == 4
    with pytest.warns(UserWarning, match="iterated_power has no effect"):
        model.set_params(eigen_solver="dense").fit(X)


def test_the_perceptron_learns_xor():
    X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], ["same", "other", "other", "same"]
    assert KernelPerceptron(kernel="poly", degree=2).fit(X, y).score(X, y) == 1
    assert KernelPerceptron(kernel="linear").fit(X, y).score(X, y) < 1


def test_kmeans_refuses_starts_whose_columns_are_in_another_order(rng):
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
    by_number = KernelKMeans(3, init=[0, 1, 2]).fit(X)
    assert np.array_equal(KernelKMeans(3, init=X[:3]).fit(X).labels_, by_number.labels_)
    with pytest.raises(ValueError, match="init must have the columns of X"):
        KernelKMeans(3, init=X[["b", "a"]][:3]).fit(X)


def test_negative_votes_give_no_probabilities(rng):
    X = rng.normal(size=(30, 2))
    model = KernelNeighborsClassifier(weights=lambda distances: 0.5 - distances).fit(X, X[:, 0] > 0)
    with pytest.raises(ValueError, match="at least 0"):
        model.predict_proba(X)


def test_a_stream_takes_many_classes_and_names_a_missing_label(rng):
    X = rng.normal(size=(3, 2))
    model = KernelPerceptron().partial_fit(X, [0, 7, 29], classes=range(30))
    assert model.classes_.tolist() == list(range(30))
    with pytest.raises(ValueError, match="position 1 is missing"):
        model.partial_fit(X, [0, None, 29])

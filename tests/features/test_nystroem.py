import numpy as np
import pytest
from scipy import sparse
from sklearn import kernel_approximation
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import oracles
from mercer import Nystroem
from mercer.kernels import RBF, Laplacian, Linear, Polynomial
from oracles import assert_close
from samples import blobs


@pytest.mark.parametrize("kernel", [RBF(), Linear(), Polynomial() + Laplacian()], ids=repr)
def test_with_every_row_a_landmark_it_is_exact(kernel, rng):
    X = np.tile(rng.normal(size=(30, 4)), (2, 1))  # repeated landmarks make the matrix singular
    features = Nystroem(kernel, n_components=60).fit_transform(X)
    assert_close(features @ features.T, oracles.gram(kernel, X), 1e-10)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
def test_matches_scikit_learn(kernel, rng):
    X = rng.normal(size=(100, 6))
    ours, theirs = (
        make(kernel, n_components=20, random_state=3).fit(X)
        for make in (Nystroem, kernel_approximation.Nystroem)
    )
    assert np.array_equal(ours.component_indices_, theirs.component_indices_)
    assert np.array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_close(ours.normalization_, theirs.normalization_, 1e-9)
    assert_close(ours.transform(X), theirs.transform(X), 1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_plain_features_are_the_similarities(dtype, tolerance, rng):
    X = rng.normal(size=(50, 3)).astype(dtype)
    model = Nystroem(RBF(), n_components=7, whiten=False).fit(X)
    assert_close(model.transform(X), oracles.gram(RBF(), X, model.components_), tolerance)


def test_float32_input_is_whitened_in_float64(rng):
    X = rng.normal(size=(30_000, 2)).astype(np.float32)
    model = Nystroem(gamma=0.1, n_components=100, random_state=0).fit(X)
    assert_close(model.transform(X), model.transform(X.astype(float)), 1e-6)


@pytest.mark.parametrize("landmarks", ["kmeans", "rpcholesky"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_chosen_landmarks_find_the_small_clusters(landmarks, form, rng):
    X = 30 * np.eye(8)[np.repeat(range(8), [500] + [5] * 7)] + rng.normal(0, 0.01, (535, 8))
    errors = []
    for how in (landmarks, "uniform"):
        Z = Nystroem(gamma=0.1, n_components=8, landmarks=how, random_state=0).fit_transform(
            form(X)
        )
        errors.append(np.abs(Z @ Z.T - oracles.gram(RBF(gamma=0.1), X)).max())
    assert errors[0] < 0.01 < 0.9 < errors[1]


def test_kmeans_landmarks_are_cluster_means():
    X, y = blobs(300, classes=3, distance=20)
    model = Nystroem(n_components=3, landmarks="kmeans", random_state=0).fit(X)
    means = [X[y == label].mean(axis=0) for label in range(3)]
    assert_close(np.sort(model.components_, axis=0), np.sort(means, axis=0), 1e-13)


@pytest.mark.parametrize("landmarks", ["kmeans", "rpcholesky"])
def test_fewer_distinct_rows_than_landmarks(landmarks):
    X = np.tile(np.eye(3), (5, 1))
    features = Nystroem(gamma=1, n_components=7, landmarks=landmarks).fit_transform(X)
    assert features.shape == (15, 7)
    assert_close(features @ features.T, oracles.gram(RBF(), X), 1e-12)


def test_pivots_of_a_precomputed_matrix_are_those_of_its_kernel(rng):
    X = rng.normal(size=(80, 3))
    model = Nystroem(RBF(), n_components=20, landmarks="rpcholesky", random_state=0)
    expected = model.fit_transform(X)
    assert_close(model.set_params(kernel="precomputed").fit_transform(RBF()(X)), expected, 1e-10)


def test_the_callers_own_landmarks(rng):
    X = rng.normal(size=(30, 3))
    points, expected = X[[4, 2]], oracles.gram(RBF(), X, X[[4, 2]])
    for landmarks in ([4, 2], points, sparse.csr_array(points)):
        assert_close(
            Nystroem(RBF(), landmarks=landmarks, whiten=False).fit_transform(X), expected, 1e-13
        )
    assert points.flags.writeable
    for landmarks in ([30], [-1], [0.5], [], np.eye(2), [[np.nan] * 3]):
        with pytest.raises(ValueError, match="landmarks"):
            Nystroem(landmarks=landmarks).fit(X)
    with pytest.raises(ValueError, match="positive definite"):
        Nystroem("sigmoid", gamma=3, n_components=20, landmarks="rpcholesky").fit(X)


def test_more_landmarks_than_rows_warns():
    with pytest.warns(UserWarning, match="every row is a landmark"):
        assert Nystroem().fit_transform(np.eye(4)).shape == (4, 4)


def test_lets_a_linear_model_separate_circles():
    X, y = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    model = make_pipeline(Nystroem(gamma=2, n_components=30, random_state=0), LogisticRegression())
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("landmarks", ["kmeans", "rpcholesky"])
def test_too_many_landmarks_are_refused_before_the_search(landmarks):
    X = np.arange(2e6)[:, None]
    with pytest.raises(ValueError, match=r"2,000,000 × 2,000,000.*fewer landmarks"):
        Nystroem(n_components=len(X), landmarks=landmarks).fit(X)

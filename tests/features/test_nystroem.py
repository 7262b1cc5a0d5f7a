import numpy as np
import pytest
from sklearn import kernel_approximation
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import oracles
from mercer import Nystroem
from mercer.kernels import RBF, Laplacian, Linear, Polynomial
from oracles import assert_close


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


def test_more_landmarks_than_rows_warns():
    with pytest.warns(UserWarning, match="every row is a landmark"):
        assert Nystroem().fit_transform(np.eye(4)).shape == (4, 4)


def test_lets_a_linear_model_separate_circles():
    X, y = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    model = make_pipeline(Nystroem(gamma=2, n_components=30, random_state=0), LogisticRegression())
    assert model.fit(X, y).score(X, y) == 1

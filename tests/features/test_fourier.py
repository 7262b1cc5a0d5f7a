import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import oracles
from mercer import RandomFourierFeatures
from mercer.kernels import RBF
from oracles import assert_close


@pytest.mark.every_isa
@pytest.mark.parametrize("width", [1, 2, 7, 16, 33, 130, 1025])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_features_are_cosines_and_sines(width, dtype, tolerance, rng):
    X = rng.normal(size=(37, 5)).astype(dtype)
    model = RandomFourierFeatures(gamma=0.7, n_components=width, random_state=0).fit(X)
    angles = X @ model.frequencies_.T + model.phases_
    expected = np.sqrt(2 / width) * np.hstack([np.cos(angles), np.sin(angles)])[:, :width]
    assert_close(model.transform(X), expected, tolerance)


def estimate(X, width, seed):
    model = RandomFourierFeatures(RBF(gamma=0.3), n_components=width, random_state=seed)
    features = model.fit_transform(X)
    return features @ features.T


@pytest.mark.parametrize("width", [1, 3, 4])
def test_is_unbiased_for_odd_and_even_widths(width, rng):
    X = rng.normal(size=(6, 2))
    mean = np.mean([estimate(X, width, seed) for seed in range(1500)], axis=0)
    assert_close(mean, oracles.gram(RBF(gamma=0.3), X), 0.1)  # half the bandwidth gives 0.25


def test_error_falls_as_the_root_of_the_width(rng):
    X = rng.normal(size=(40, 4))
    K = oracles.gram(RBF(gamma=0.3), X)
    for width in (100, 10_000):
        squared_error = np.mean([(estimate(X, width, seed) - K) ** 2 for seed in range(10)])
        assert squared_error == pytest.approx(np.mean((1 - K**2) ** 2) / width, rel=0.2)


def test_other_kernels_point_to_nystroem():
    with pytest.raises(ValueError, match="Nystroem"):
        RandomFourierFeatures("poly").fit(np.eye(3))


def test_lets_a_linear_model_separate_circles():
    X, y = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    model = make_pipeline(RandomFourierFeatures(random_state=0), LogisticRegression())
    assert model.fit(X, y).score(X, y) == 1

import numpy as np
import pytest
from sklearn import kernel_approximation
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import oracles
from mercer import RandomFourierFeatures, RBFSampler
from mercer.kernels import (
    RBF,
    Constant,
    Cosine,
    Custom,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    RationalQuadratic,
)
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


PLAIN = RBF(gamma=0.3)
KERNELS = [
    PLAIN,
    RBF(length_scale=[1, 2, 4]),
    Laplacian(gamma=[0.2, 0.5, 0.1]),
    *(Matern(length_scale=2, nu=nu) for nu in (0.5, 1.5, 2.5)),
    RationalQuadratic(length_scale=[1, 2, 3], alpha=0.4),
    3 * RBF(gamma=1) + Laplacian(gamma=0.1) + 0.5,
    (RBF(gamma=2) + 1).on([0]) * (Matern().on([2, 0]) + 2),
    ((RBF(gamma=1) + RBF(gamma=0.01)) ** 2).normalized(),
]


def estimate(X, width, seed, kernel=PLAIN, sampling="iid"):
    model = RandomFourierFeatures(kernel, n_components=width, sampling=sampling, random_state=seed)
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


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("sampling", ["iid", "orthogonal", "sobol"])
@pytest.mark.filterwarnings("ignore:.*has no effect on a Laplacian")
def test_every_spectrum_is_unbiased_and_converges(kernel, sampling, rng):
    X = rng.normal(size=(12, 3))
    K = oracles.gram(kernel, X)
    # Twice or half the bandwidth moves some entry by more than 0.08 of the largest.
    assert_close(
        np.mean([estimate(X, 64, seed, kernel, sampling) for seed in range(250)], 0), K, 0.03
    )
    for width in (400, 40_000):
        error = np.mean(
            [(estimate(X, width, seed, kernel, sampling) - K) ** 2 for seed in range(5)]
        )
        assert error < 1.5 * K.max() ** 2 / width


@pytest.mark.parametrize(("sampling", "features"), [("auto", 32), ("sobol", 2)])
def test_dependent_sampling_has_less_variance(sampling, features, rng):
    X = rng.normal(size=(30, features)) / np.sqrt(features)
    better, plain = (
        np.var([estimate(X, 256, seed, PLAIN, how) for seed in range(30)], axis=0).mean()
        for how in (sampling, "iid")
    )
    assert better < 0.5 * plain


@pytest.mark.parametrize(
    "kernel",
    [
        "poly",
        "precomputed",
        Cosine(),
        Periodic().on([0]),
        RBF() + Linear(),
        RBF() ** 0.5,
        Constant(value=-1),
        pytest.param(Custom(np.dot), id="Custom"),
    ],
    ids=str,
)
def test_other_kernels_point_to_nystroem(kernel):
    with pytest.raises(ValueError, match="Nystroem"):
        RandomFourierFeatures(kernel).fit(np.eye(3))


@pytest.mark.every_isa
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize("width", [1, 37, 300])
def test_the_sampler_is_scikit_learns(dtype, tolerance, width, rng):
    X = rng.normal(size=(20, 5)).astype(dtype)
    ours, theirs = (
        make(gamma="scale", n_components=width, random_state=2).fit(X)
        for make in (RBFSampler, kernel_approximation.RBFSampler)
    )
    assert_close(ours.random_weights_, theirs.random_weights_, tolerance)
    assert_close(ours.transform(X), theirs.transform(X), tolerance)


def test_lets_a_linear_model_separate_circles():
    X, y = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    model = make_pipeline(RandomFourierFeatures(random_state=0), LogisticRegression())
    assert model.fit(X, y).score(X, y) == 1

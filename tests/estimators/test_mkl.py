import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar
from sklearn import svm

import oracles
from mercer import MKLClassifier, MKLRegressor
from mercer.kernels import RBF, Custom, Linear
from oracles import assert_close
from samples import blobs, rbf_block, wave


def scaled(kernel, X):
    K = oracles.gram(kernel, X)
    return K / X.var(axis=0).sum() if isinstance(kernel, Linear) else K


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("kind", [MKLClassifier, MKLRegressor])
def test_the_objective_is_the_best_over_the_weights(kind, p):
    X, y = blobs(features=3, distance=2) if kind is MKLClassifier else wave(60)
    kernels = [RBF(gamma=2).on([0]), Linear()]

    def libsvm_objective(first):
        K = first * scaled(kernels[0], X) + (1 - first**p) ** (1 / p) * scaled(kernels[1], X)
        if kind is MKLClassifier:
            machine, dual = svm.SVC, oracles.Dual.of_classes(K, y, 1)
        else:
            machine, dual = svm.SVR, oracles.Dual.of_regression(K, y, 1, 0.1)
        return -dual.objective(
            oracles.coefficients(machine(kernel="precomputed", tol=1e-9).fit(K, y), 60)
        )

    best = minimize_scalar(libsvm_objective, bounds=(0, 1), options={"xatol": 1e-7})
    model = kind(kernels, p=p, tol=1e-5, max_iter=2000).fit(X, y)
    assert -model.objective_ == pytest.approx(best.fun, rel=2e-5)
    assert np.linalg.norm(model.weights_, p) == pytest.approx(1)


@pytest.mark.parametrize("options", [{"p": 1}, {"method": "align"}], ids=str)
@pytest.mark.parametrize("classes", [2, 3])
def test_noise_columns_get_almost_no_weight(options, classes, rng):
    X, y = blobs(400, classes, distance=4)
    X = np.hstack([X, rng.normal(size=(400, 4))])
    model = MKLClassifier([RBF(gamma=0.2).on([at, at + 1]) for at in (0, 2, 4)], **options)
    assert model.fit(X, y).weights_[0] > 0.9
    assert model.score(X, y) > 0.9


def test_a_shifted_column_keeps_its_weight(rng):
    X, kernels = rng.normal(size=(80, 2)), [Linear().on([0]), Linear().on([1])]
    near, far = (MKLClassifier(kernels, p=1).fit(X + by, X[:, 0] > 0) for by in (0, [100, 0]))
    assert_close(far.weights_, near.weights_, 0.02)


def test_alignment_is_the_nearest_centred_mix():
    (X, y), kernels = wave(50), [RBF(gamma=1).on([0]), Linear(), RBF(gamma=0.3)]
    centre = np.eye(50) - 1 / 50
    parts = np.array([centre @ scaled(kernel, X) @ centre for kernel in kernels])
    ideal = np.outer(centre @ y, centre @ y)
    mix = minimize(
        lambda v: np.square(np.tensordot(v, parts, 1) - ideal).sum(),
        np.ones(3),
        bounds=[(0, None)] * 3,
        tol=1e-14,
    ).x
    assert_close(MKLRegressor(kernels, method="align").fit(X, y).weights_, mix / mix.sum(), 1e-5)


def test_uniform_is_an_svm_on_the_average_of_any_kernels():
    X, y = blobs(90, classes=3)
    model = MKLClassifier([Custom(rbf_block), "linear"], method="uniform", tol=1e-9).fit(X, y)
    K = (rbf_block(X, X) + scaled(Linear(), X)) / 2
    expected = svm.SVC(kernel="precomputed", tol=1e-9).fit(K, y).decision_function(K)
    assert_close(model.decision_function(X), expected, 1e-5)


@pytest.mark.parametrize("name", ["kernels", "method", "p", "C", "tol", "max_iter", "class_weight"])
def test_bad_arguments_are_named(name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        MKLClassifier(**{name: -1}).fit(*blobs())

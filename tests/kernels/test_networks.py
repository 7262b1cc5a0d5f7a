"""The kernels of a wide ReLU network. tests/kernels/test_contract.py covers them too."""

import numpy as np
import pytest
from scipy import sparse

import oracles
from estimator_list import WITH_ANY_KERNEL, target_for, with_kernel
from mercer import SVC, GPRegressor
from mercer.kernels import ArcCosine, Custom, NeuralTangent
from oracles import Dual, assert_close, coefficients
from samples import blobs, thinned, wave
from saved_models import X as ROWS

both_kinds = pytest.mark.parametrize("kind", [ArcCosine, NeuralTangent])


@pytest.mark.parametrize(("depth", "bias"), [(1, 0), (1, 2), (3, 0.5)])
def test_they_are_the_limits_of_a_random_network(depth, bias, rng):
    X, width, networks = rng.normal(size=(6, 3)), 1000 if depth > 1 else 50_000, 24
    features, gradients = np.zeros((2, 6, 6))
    for _ in range(networks):
        layers, weights = [np.c_[X, np.full(6, np.sqrt(bias))]], []
        for _ in range(depth):
            weights.append(rng.standard_normal((layers[-1].shape[1], width), np.float32))
            layers.append(np.sqrt(2 / width) * np.maximum(layers[-1] @ weights[-1], 0))
        features += layers[-1] @ layers[-1].T / networks
        # The gradient by a layer's weights is the outer product of its input and these slopes.
        slopes, weights = np.ones((6, 1)), [*weights, rng.normal(size=(width, 1))]
        for inputs, matrix in zip(layers[::-1], weights[::-1], strict=True):
            gradients += (inputs @ inputs.T) * (slopes @ slopes.T) / networks
            slopes = np.sqrt(2 / width) * (slopes @ matrix.T) * (inputs > 0)
    tolerance = 0.05 if depth > 1 else 0.01  # about twice the deviation of so few networks
    assert_close(ArcCosine(depth=depth, bias=bias)(X), features, tolerance)
    assert_close(NeuralTangent(depth=depth, bias=bias)(X), gradients, tolerance)


def test_known_values():
    X = [[2, 0], [0, 3], [-1, 0], [0, 0]]
    np.testing.assert_allclose(ArcCosine()(X)[0], [4, 6 / np.pi, 0, 0], atol=1e-14)
    np.testing.assert_allclose(NeuralTangent()(X)[0], [8, 6 / np.pi, 0, 0], atol=1e-14)
    np.testing.assert_allclose(NeuralTangent(depth=5, bias=1)(X).diagonal(), [30, 60, 12, 6])


@pytest.mark.every_isa
@both_kinds
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize(("depth", "bias"), [(1, 0), (2, 1e-9), (16, 0), (100, 1e4)])
@pytest.mark.parametrize(("features", "density"), [(1, 1), (3, 1), (300, 1), (300, 0.05)])
def test_nearly_parallel_and_opposite_rows(
    kind, dtype, tolerance, depth, bias, features, density, rng
):
    base = thinned(rng.normal(size=(4, 1, features)), density)
    moves = np.append(0, np.logspace(-15, -0.5, 15))[:, None] * rng.normal(size=(16, features))
    near = (base * (1 + moves)).reshape(-1, features)
    X = np.vstack([near, 1.7 * near[::3], -near[::2], np.zeros((2, features))]).astype(dtype)
    kernel = kind(depth=depth, bias=bias)
    values, some = kernel(sparse.csr_array(X) if density < 1 else X), [0, 16, 41, 63, -1]
    errors = np.abs(values[some] - oracles.gram(kernel, X[some], X))
    sizes = np.sqrt(values.diagonal(), dtype=np.float64)
    assert (errors <= tolerance * np.outer(sizes[some], sizes)).all()


@pytest.mark.every_isa
@both_kinds
def test_gradients_are_finite_and_bounded_where_there_is_a_cusp(kind, rng):
    x = rng.normal(size=(5, 4))
    X = np.vstack([x, x, 3 * x, -x, -0.7 * x, 0 * x])
    for bias in (0, 1e-30, 1):
        slopes = kind(depth=3, bias=bias)._backward(X, None, np.eye(30)[::-1] + 1, 1, by_rows=True)
        assert (
            max(np.abs(each).max(initial=0) for each in slopes) < 4 * np.abs(X).sum() + 30 * 30 * 4
        )


@both_kinds
def test_an_svm_reaches_its_tolerance(kind):
    X, y = blobs(400, distance=1.5)
    kernel = kind(depth=2, bias=0.01)
    beta = coefficients(SVC(kernel=kernel, C=10).fit(X, y), 400)
    assert Dual.of_classes(oracles.gram(kernel, X), y, 10).kkt_gap(beta) <= 1e-3


@both_kinds
@pytest.mark.parametrize("unit", [1, 1e8])
def test_a_process_learns_the_bias(kind, unit):
    X, y = wave(200, 1)
    model = GPRegressor(1 * kind(depth=2, bias=1)).fit(unit * X[:150], y[:150])
    assert model.score(unit * X[150:], y[150:]) > 0.85
    assert 0.01 < model.kernel_.k2.bias / unit**2 < 100


@pytest.mark.filterwarnings("ignore")  # searches on so few rows end on an edge
@pytest.mark.parametrize("estimator", WITH_ANY_KERNEL)
def test_every_estimator_equals_itself_with_the_oracle(estimator):
    kernel = NeuralTangent(depth=2, bias=1).fixed()
    results = []
    for each in (kernel, Custom(lambda A, B: oracles.gram(kernel, A, B))):
        model = with_kernel(estimator, each)
        model.set_params(**{"tol": 1e-8} if hasattr(model, "tol") else {})
        model.fit(ROWS, target_for(model))
        names = ("decision_function", "transform", "predict_proba", "predict")
        results.append(getattr(model, next(x for x in names if hasattr(model, x)))(ROWS[:9] + 0.25))
    assert_close(*results, 1e-4)


@both_kinds
@pytest.mark.parametrize("params", [{"depth": 0}, {"depth": 1.5}, {"depth": 10**6}, {"bias": -1}])
def test_bad_parameters_are_refused(kind, params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        kind(**params)

"""What holds for every kernel. The classes are found by their export, so none can be left out.

The kernels on strings and series have their contract in test_sequence_contract.py.
"""

import io
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import pairwise

import mercer
import oracles
from mercer import GPRegressor, Gram, RandomFourierFeatures, kernels
from mercer.kernels import (
    RBF,
    ArcCosine,
    Constant,
    Laplacian,
    Linear,
    Matern,
    NeuralTangent,
    Periodic,
    Polynomial,
    PoweredExponential,
    RationalQuadratic,
    Sigmoid,
    Tanimoto,
    Warp,
)
from mercer.kernels._leaves import LeafKernel
from mercer.testing import check_kernel
from oracles import assert_close
from samples import thinned

pytestmark = pytest.mark.every_isa

EXPORTED = [getattr(kernels, name) for name in kernels.__all__]
LEAVES = [
    kind() for kind in EXPORTED if issubclass(kind, LeafKernel) and kind._row_kind == "vectors"
]

MIX = [[0.5, -1], [0.25, 0.75], [0, 0.5]]
WARP = Warp(knots=[[-1, 0.1, 2], [0.5], [-3, 0.3]], values=[[-2, 0, 0.5], [1], [0, 1]])

KERNELS = [
    *(k.with_params(gamma=0.1) if hasattr(k, "gamma") else k for k in LEAVES),
    Polynomial(degree=2, gamma=0.3),
    Polynomial(degree=5, gamma=0.05, coef0=-0.5),
    Polynomial(degree=0),
    Polynomial(degree=1.5, gamma=0.01, coef0=9),
    Sigmoid(gamma=0.1, coef0=-0.3),
    RBF(length_scale=2.5),
    Constant(value=2.5),
    RBF(gamma=0.1) + Linear(),
    RBF(gamma=0.02) * Polynomial(degree=2, gamma=0.1),
    2.0 * RBF(gamma=0.5) + RBF(gamma=0.01) * (Laplacian(gamma=0.05) + 0.5) + Sigmoid(gamma=0.01),
    Matern(length_scale=4, nu=0.5),
    Matern(length_scale=3),
    Matern(length_scale=5, nu=2.5),
    RationalQuadratic(length_scale=2, alpha=0.3),
    RationalQuadratic(length_scale=4, alpha=1e5),
    Periodic(length_scale=0.8, periodicity=1.7),
    PoweredExponential(gamma=0.2, exponent=0.4),
    PoweredExponential(gamma=[0.3, 0.1], exponent=1.7).on([0, -1]),
    ArcCosine(depth=3, bias=0.7),
    NeuralTangent(depth=4, bias=2) * RBF(gamma=0.01),
    NeuralTangent(depth=2, bias=0.1).normalized().on([0, -1]),
    (RBF(gamma=0.01) + 0.01 * Linear()) ** 3,
    Laplacian(gamma=0.1) ** 0.3,
    (2 * Tanimoto().on([0, -1]) + Tanimoto() * RBF(gamma=0.1) + Linear()).normalized(),
    (Polynomial(degree=2, coef0=0) + Linear().on([0])).normalized(),
    RBF(gamma=[0.1, 0, 2]).on([0, -1, 0]) + Laplacian(gamma=[1, 0.1]).on([-1, 0]),
    Periodic().on([0]) * Matern(length_scale=[3, 0.5], nu=0.5).on([0, -1]),
    (2 * Matern(length_scale=[3, 2]).after(MIX).after(WARP)).on([0, -1, 0])
    + Linear().after(WARP).on([0, 0, -1]),
    (RBF(gamma=0.3).on([1]) + Linear().normalized()).after(MIX).normalized().on([-1, 0, 0]),
]
TOLERANCES = {np.float64: 1e-12, np.float32: 1e-5}

# Around the edges of packets, panels, row groups and strips, for every instruction set.
EDGES = [1, 2, 3, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 257, 513]

every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)
every_leaf = pytest.mark.parametrize("kernel", LEAVES, ids=repr)
every_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


def draw(kernel, rng, size):
    rows = rng.normal(size=size)
    return np.abs(rows) if kernel._steps()[0].metric == "chi2" else rows


@every_kernel
@every_dtype
@pytest.mark.parametrize("density", [1, 0.2])
def test_equals_the_oracle_around_tile_edges(kernel, dtype, density, rng):
    for rows, columns, features in zip(
        EDGES, rng.permutation(EDGES), rng.permutation(EDGES) % 40 + 1, strict=True
    ):
        X, Y = (draw(kernel, rng, (count, features)).astype(dtype) for count in (rows, columns))
        X, Y = thinned(X, density), thinned(Y, density, seed=1)
        values = kernel(X, Y)
        assert values.dtype == dtype
        assert_close(values, oracles.gram(kernel, X, Y), TOLERANCES[dtype])


@every_kernel
@every_dtype
@pytest.mark.parametrize(("features", "density"), [(7, 1), (70, 1), (70, 0.1), (2100, 0.006)])
def test_square_matrix_diagonal_and_product(kernel, dtype, features, density, rng):
    X = thinned(draw(kernel, rng, (139, features)), density).astype(dtype)
    V = rng.normal(size=(139, 3)).astype(dtype)
    gram, expected = Gram(kernel, X), oracles.gram(kernel, X)
    values = gram.to_array()
    assert_close(values, expected, TOLERANCES[dtype])
    assert np.array_equal(values, values.T)
    assert np.array_equal(gram.diagonal(), values.diagonal())
    error = np.abs(gram @ V - expected @ V).max()
    assert error <= TOLERANCES[dtype] * (np.abs(expected) @ np.abs(V)).max()


@every_kernel
@every_dtype
@pytest.mark.parametrize(("features", "density"), [(9, 1), (40, 0.1), (3000, 0.004)])
def test_container_and_order_do_not_change_a_bit(kernel, dtype, features, density, rng):
    X, Y = thinned(draw(kernel, rng, (2, 45, features)), density).astype(dtype)
    X[3] = Y[5] = 0
    expected = kernel(X, Y)
    for convert in (
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.coo_array,
        np.asfortranarray,
        lambda A: np.repeat(A, 2, axis=1)[:, ::2],
    ):
        assert np.array_equal(kernel(convert(X), convert(Y)), expected)
        assert np.array_equal(kernel(convert(X), Y), expected)
        assert_close(kernel(X, convert(Y)), oracles.gram(kernel, X, Y), TOLERANCES[dtype])


@every_kernel
def test_threads_do_not_change_a_bit(kernel, rng):
    X, v = draw(kernel, rng, (1700, 20)), rng.normal(size=1700)
    one, two = (Gram(kernel, X, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert np.array_equal(one.to_array(), two.to_array())
    assert np.array_equal(one @ v, two @ v)


@pytest.mark.parametrize("kernel", [k for k in KERNELS if k.is_positive_definite], ids=repr)
def test_is_positive_definite_where_it_says_so(kernel, rng):
    eigenvalues = np.linalg.eigvalsh(kernel(draw(kernel, rng, (60, 4))))
    assert eigenvalues[0] >= -1e-13 * eigenvalues[-1]


@every_kernel
def test_is_a_value(kernel, rng):
    x, z = draw(kernel, rng, (2, 4))
    copy = pickle.loads(pickle.dumps(kernel))
    assert copy == kernel == kernel.with_params(**kernel.get_params(deep=False))
    file = io.BytesIO()
    mercer.save(kernel, file)
    assert mercer.load(io.BytesIO(file.getvalue())) == kernel
    assert hash(copy) == hash(kernel)
    assert copy(x, z) == pytest.approx(oracles.gram(kernel, [x], [z]).item(), rel=1e-12)


@every_kernel
def test_passes_the_public_check(kernel):
    check_kernel(kernel)


def test_every_kernel_class_is_exported():
    def descendants(kind):
        return {kind}.union(*map(descendants, kind.__subclasses__()))

    concrete = {
        kind
        for kind in descendants(LeafKernel)
        if kind.__module__.startswith("mercer.") and kind._leaf is not LeafKernel._leaf
    }
    assert concrete == {kind for kind in EXPORTED if issubclass(kind, LeafKernel)}


@every_kernel
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_its_gradients_are_the_oracles_slopes(kernel, container, rng):
    X, Y = draw(kernel, rng, (7, 3)), draw(kernel, rng, (5, 3))
    W = rng.normal(size=(7, 5))
    actual = kernel._backward(container(X), container(Y), W, 1, by_rows=True)
    for ours, expected in zip(actual, oracles.gradients(kernel, X, Y, W), strict=True):
        np.testing.assert_allclose(
            ours, expected, rtol=1e-6, atol=1e-8 * np.abs(kernel(X, Y)).max()
        )


@every_leaf
def test_every_smooth_parameter_is_learnt(kernel):
    never = {"degree", "depth", "nu"}
    positive = kernel.with_params(
        **{name: 0.7 for name in kernel.get_params() if name not in never}
    )
    assert {each.name for each in positive._parameters()} == kernel.get_params().keys() - never
    assert positive._with_theta(2 * positive._theta())._theta() == pytest.approx(
        2 * positive._theta()
    )
    assert not positive.fixed()._parameters()


@pytest.mark.parametrize("kernel", [k for k in LEAVES if not k.is_positive_definite], ids=repr)
def test_is_indefinite_where_it_claims_nothing(kernel, rng):
    assert np.linalg.eigvalsh(kernel(draw(kernel, rng, (60, 4))))[0] < -1e-3


@every_leaf
def test_has_the_name_that_scikit_learn_has_for_its_formula(kernel, rng):
    X = rng.uniform(0.1, 2, (9, 3))
    names = {
        name
        for name in pairwise.kernel_metrics()
        if np.allclose(
            pairwise.pairwise_kernels(X, metric=name, filter_params=True, **kernel.get_params()),
            kernel(X),
        )
    }
    assert set(kernel._names) == names


@pytest.mark.parametrize(
    "kernel",
    [
        *(k for k in LEAVES if k.is_positive_definite and k._leaf().metric in ("squared_l2", "l1")),
        *(PoweredExponential(gamma=[1, 0.3], exponent=q) for q in (0.05, 0.6, 1.6, 2)),
    ],
    ids=repr,
)
def test_a_definite_kernel_of_differences_has_a_spectrum(kernel, rng):
    X = rng.normal(size=(12, 2))
    features = RandomFourierFeatures(kernel, n_components=60_000, sampling="iid", random_state=0)
    Z = features.fit_transform(X)
    assert_close(Z @ Z.T, oracles.gram(kernel, X), 0.02)


@pytest.mark.parametrize(
    "kernel",
    [
        k
        for k in LEAVES
        if k.is_positive_definite and k._parameters() and k._leaf().metric != "none"
    ],
    ids=repr,
)
def test_a_process_finds_its_scale_in_any_unit(kernel, rng):
    X = rng.uniform(0.1, 2, (70, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.05, 70)
    model = GPRegressor(1 * kernel).fit(1e12 * X[:50], y[:50])
    assert model.score(1e12 * X[50:], y[50:]) > 0.9

"""Inputs on which ‖x‖² + ‖z‖² − 2x·z, or a careless exp, goes wrong."""

import numpy as np
import pytest
from scipy import sparse

import oracles
from mercer._engine.program import Leaf, Space
from mercer.kernels import RBF, Chi2, Cosine, Laplacian, Linear, Polynomial, Sigmoid
from mercer.kernels._programs import ProgramKernel
from oracles import assert_close
from samples import blobs, thinned

pytestmark = pytest.mark.every_isa

of_distances = pytest.mark.parametrize("kernel", [RBF(gamma=0.5), Laplacian(gamma=0.5)], ids=repr)
every_dtype = pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)]
)


@of_distances
def test_unix_times(kernel):
    X = blobs()[0] + 1.7e9
    assert_close(kernel(X), oracles.gram(kernel, X), 1e-12)


@of_distances
@every_dtype
@pytest.mark.parametrize("density", [1, 0.1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_clusters_far_from_each_other(kernel, dtype, tolerance, density, container, rng):
    X, Y = thinned(rng.normal(size=(2, 150, 30)) / 3, density)
    for rows in (X, Y):
        rows[:, 4] += rng.choice([0, 30, -1e3, 1e5], size=150)
    X, Y = X.astype(dtype), Y.astype(dtype)
    assert_close(kernel(container(X), container(Y)), oracles.gram(kernel, X, Y), tolerance)


@every_dtype
@pytest.mark.parametrize("columns", [1, 7, 200])
def test_close_pairs_at_every_distance_from_the_centre(dtype, tolerance, columns, rng):
    """The offsets span the three ways to find a distance, and the two borders between them."""
    offsets = np.geomspace(0.3, 3e3, 200) * rng.choice([-1, 1], 200)
    X = (rng.normal(size=(3, 200, 5)) / 3 + offsets[:, None]).reshape(-1, 5).astype(dtype)
    kernel, Y = RBF(gamma=0.5), X[100 - columns // 2 :][:columns]
    assert_close(kernel(X, Y), oracles.gram(kernel, X, Y), tolerance)
    assert np.array_equal(kernel(X, X.copy()), kernel(X, X.copy()).T)


@of_distances
@every_dtype
def test_equal_rows_give_exactly_one(kernel, dtype, tolerance, rng):
    X = (rng.normal(size=(40, 300)) * 10 + 5).astype(dtype)
    assert np.all(kernel(X, X.copy()).diagonal() == 1)


@pytest.mark.parametrize(("dtype", "reach"), [(np.float64, 600), (np.float32, 60)])
def test_exp_keeps_its_relative_accuracy_and_has_no_subnormals(dtype, reach):
    x = np.linspace(0, 2 * reach, 4001).astype(dtype)
    values = Laplacian()(np.zeros((1, 1), dtype), x[:, None])[0]
    error = np.abs(values[:2001] / np.exp(-x[:2001].astype(float)) - 1)
    assert np.all(error <= np.finfo(dtype).eps * (2 + x[:2001]))
    assert np.all((values == 0) | (values >= np.finfo(dtype).tiny))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tanh_keeps_its_relative_accuracy(dtype):
    x = (np.geomspace(1e-12, 1e3, 500) * [[1], [-1]]).reshape(-1, 1).astype(dtype)
    values = Sigmoid()(x, np.ones((1, 1), dtype))
    np.testing.assert_allclose(values, np.tanh(x.astype(float)), rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_float32_rows_whose_squares_leave_its_range(scale, rng):
    X, kernel = (rng.normal(size=(20, 3)) * scale).astype(np.float32), RBF(length_scale=scale)
    assert_close(kernel(X), oracles.gram(kernel, X), 1e-5)


@pytest.mark.parametrize(
    ("kernel", "X", "cause"),
    [
        (Polynomial(degree=200), np.full((3, 2), 1e3), "polynomial overflows"),
        (Polynomial(degree=0.5), np.array([[3.0], [-3.0]]), "fractional degree"),
        (RBF(), np.array([[1e200], [-1e200]]), "features are too large"),
        (Linear(), np.full((2, 2), 1e30, np.float32), "overflows float32"),
    ],
)
def test_overflow_names_its_cause(kernel, X, cause):
    with pytest.raises(ValueError, match=cause):
        kernel(X)


@every_dtype
@pytest.mark.parametrize("width", [2**17, 2**30])
def test_long_rows_that_share_few_features(dtype, tolerance, width, rng):
    # Many such rows go into an inverted index, and a single one does not.
    places = np.array([rng.choice(2**17, 8000, replace=False) for _ in range(20)])
    places[:, 0] = width - 1
    rows = np.repeat(np.arange(20), 8000)
    values = rng.random(places.size).astype(dtype)
    X = sparse.csr_array((values, (rows, places.ravel())), (20, width))
    narrow = sparse.csr_array((X.data, np.minimum(X.indices, 2**17), X.indptr)).toarray()
    for kernel in (RBF(gamma=1e-4), Laplacian(gamma=1e-4), Chi2(gamma=1e-4), Cosine()):
        K = kernel(X, X.copy())
        assert_close(K[:2], oracles.gram(kernel, narrow[:2], narrow), tolerance)
        assert np.array_equal(K[:, [7]], kernel(X, X[[7]]))


def test_scales_multiply_the_chi2_distance_of_close_rows(rng):
    X, scales = 1 + 1e-5 * rng.random((5, 3)), (2.0, 3.0, 50.0)
    distance = ProgramKernel([Leaf("chi2", "power", space=Space(scales=scales))])
    assert_close(distance(X), (X[:, None] - X) ** 2 / (X[:, None] + X) @ scales, 1e-12)


@pytest.mark.parametrize("metric", ["squared_l2", "tanimoto"])
def test_only_a_dot_product_scales_its_rows_to_length_one(metric):
    with pytest.raises(ValueError, match="Only a dot product"):
        ProgramKernel([Leaf(metric, "power", space=Space(unit_rows=True))])(np.eye(2))

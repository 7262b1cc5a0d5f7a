"""What holds for every kernel on strings or series. The classes are found by their export."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mercer
import oracles
from mercer import Gram, kernels
from mercer.kernels import GlobalAlignment, Spectrum, Subsequence, WeightedDegree
from mercer.kernels._leaves import LeafKernel
from mercer.testing import check_kernel

pytestmark = pytest.mark.every_isa

DEFAULTS = [
    kind()
    for kind in (getattr(kernels, name) for name in kernels.__all__)
    if issubclass(kind, LeafKernel) and kind._row_kind != "vectors"
]
KERNELS = [
    *(k.with_params(sigma=1.5) if hasattr(k, "sigma") else k for k in DEFAULTS),
    *(Subsequence(length=length, decay=0.7) for length in (1, 2, 4, 5, 6)),
    Subsequence(decay=0.01).normalized(),
    WeightedDegree(degree=1),
    WeightedDegree(degree=3).normalized(),
    (Subsequence(length=2) + 0.1 * Subsequence(decay=0.9) * Spectrum(length=1) + 0.5).normalized(),
    (WeightedDegree(degree=2) + Subsequence(length=2).normalized()) ** 2,
    *(GlobalAlignment(sigma=2, band=band) for band in (0, 1, 3)),
    (2 * GlobalAlignment(sigma=0.7) + GlobalAlignment(sigma=4, band=2) ** 2 + 1).normalized(),
]

every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)


def draw(kernel, rng, count, longest=None):
    """Return rows of every length from the shortest that is allowed, in random order."""
    if kernel._readings()[0].kind == "strings":
        lengths = rng.permutation(np.arange(count) * 7 % (longest or 12))
        return ["".join(rng.choice([*"aab😀"], length)) for length in lengths]
    lengths = rng.permutation(np.arange(count) * 7 % (longest or 5) + 1)
    return [rng.normal(size=(length, 2)) for length in lengths]


@every_kernel
def test_equals_the_oracle(kernel, rng):
    X, Y = draw(kernel, rng, 13), draw(kernel, rng, 11)
    expected = oracles.gram(kernel, X, Y)
    assert expected.any()
    assert_allclose(kernel(X, Y), expected, rtol=1e-12)
    assert_allclose(kernel(Y[:5]), oracles.gram(kernel, Y[:5]), rtol=1e-12)


@every_kernel
def test_an_entry_has_the_same_bits_in_any_block(kernel, rng):
    X = draw(kernel, rng, 67, longest=71)
    K = Gram(kernel, X, n_jobs=1).to_array()
    assert_array_equal(K, K.T)
    assert_array_equal(Gram(kernel, X, n_jobs=2).to_array(), K)
    assert_array_equal(Gram(kernel, X).diagonal(), K.diagonal())
    for rows, columns in [(1, 1), (1, 67), (67, 1), (7, 9), (13, 33), (25, 8)]:
        down, across = rng.permutation(67)[:rows], rng.permutation(67)[:columns]
        block = kernel([X[at] for at in down], [X[at] for at in across])
        if any(isinstance(each, Spectrum) for each in kernel._walk()):  # it learns its columns
            assert_allclose(block, K[np.ix_(down, across)], rtol=1e-14)
        else:
            assert_array_equal(block, K[np.ix_(down, across)])


@every_kernel
def test_its_product_is_that_of_its_matrix_on_any_threads(kernel, rng):
    X, V = draw(kernel, rng, 210), rng.normal(size=(210, 3))
    one, two = (Gram(kernel, X, n_jobs=n_jobs) @ V for n_jobs in (1, 2))
    assert_array_equal(one, two)
    oracles.assert_close(one, kernel(X) @ V, 1e-13)


@every_kernel
def test_is_positive_definite(kernel, rng):
    assert kernel.is_positive_definite
    eigenvalues = np.linalg.eigvalsh(kernel(draw(kernel, rng, 60, longest=20)))
    assert eigenvalues[0] >= -1e-13 * eigenvalues[-1]


@every_kernel
def test_its_gradient_is_the_oracles_slope(kernel, rng):
    X, Y, W = draw(kernel, rng, 6), draw(kernel, rng, 4), rng.normal(size=(6, 4))
    expected = oracles.theta_slopes(kernel, lambda k: (W * oracles.gram(k, X, Y)).sum())
    found = kernel._backward(*(kernel._check_rows(each, "X") for each in (X, Y)), W, 1).theta
    assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@every_kernel
def test_gradients_of_a_triangle_and_a_diagonal(kernel, rng):
    X, W = kernel._check_rows(draw(kernel, rng, 53, longest=40), "X"), rng.normal(size=(53, 53))
    one, two = (kernel._backward(X, None, W, n, lower_only=True).theta for n in (1, 2))
    assert_array_equal(one, two)
    expected = oracles.theta_slopes(kernel, lambda k: (np.tril(W) * k(X)).sum())
    # A difference quotient has the rounding error of its sum, divided by its step.
    noise = 1e-10 * np.abs(W * kernel(X)).sum()
    assert_allclose(one, expected, rtol=1e-6, atol=noise)
    expected = oracles.theta_slopes(kernel, lambda k: W[0] @ Gram(k, X).diagonal())
    assert_allclose(kernel._self_backward(X, W[0], 1), expected, rtol=1e-6, atol=noise)


@pytest.mark.parametrize("kernel", [GlobalAlignment(), *KERNELS], ids=repr)
def test_is_a_value_and_passes_the_public_check(kernel):
    copy = pickle.loads(pickle.dumps(kernel))
    assert copy == kernel == kernel.with_params(**kernel.get_params(deep=False))
    assert hash(copy) == hash(kernel)
    file = io.BytesIO()
    mercer.save(kernel, file)
    assert mercer.load(io.BytesIO(file.getvalue())) == kernel
    check_kernel(kernel)

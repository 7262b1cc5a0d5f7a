"""Random kernel expressions on random shapes, against the slow oracle."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import oracles
from mercer import Gram
from mercer import kernels as k
from oracles import assert_close
from samples import thinned
from saved_models import reloaded

pytestmark = pytest.mark.every_isa

scales = st.floats(0.2, 3)
leaves = st.one_of(
    st.sampled_from([k.Linear(), k.Cosine()]),
    *(st.builds(kind, gamma=scales) for kind in (k.RBF, k.Laplacian, k.Chi2, k.Sigmoid)),
    st.builds(k.Polynomial, degree=st.integers(0, 3), gamma=scales, coef0=st.floats(0, 1)),
    st.builds(k.Matern, length_scale=scales, nu=st.sampled_from([0.5, 1.5, 2.5])),
    st.builds(k.RationalQuadratic, length_scale=scales, alpha=scales),
    st.builds(k.Periodic, length_scale=scales, periodicity=scales),
    st.builds(k.Constant, value=scales),
)
expressions = st.recursive(
    leaves,
    lambda parts: st.one_of(
        st.builds(operator.add, parts, parts),
        st.builds(operator.mul, parts, parts),
        st.builds(operator.pow, parts, st.integers(1, 2)),
        st.builds(k.Kernel.normalized, parts),
        st.builds(k.Kernel.on, parts, st.lists(st.integers(-1, 0), min_size=1, max_size=3)),
    ),
    max_leaves=5,
)
# Around the widths of packets, panels and strips.
sizes = st.sampled_from([1, 2, 4, 5, 7, 8, 9, 13, 16, 17, 31, 33, 65, 130])


@settings(max_examples=150)
@given(expressions, sizes, sizes, sizes, st.sampled_from([1, 0.15]), st.integers(0, 99))
def test_any_expression_on_any_shape(kernel, height, width, features, density, seed):
    rng = np.random.default_rng(seed)
    X, Y = (thinned(rng.random((count, features)), density, seed) for count in (height, width))
    X, Y = X / features**0.5, Y / features**0.5
    expected, values = oracles.gram(kernel, X, Y), kernel(X, Y)
    np.testing.assert_allclose(values, expected, atol=1e-9 * max(np.abs(expected).max(), 1))
    np.testing.assert_array_equal(kernel(sparse.csr_array(X), sparse.csr_array(Y)), values)
    np.testing.assert_array_equal(reloaded(kernel)(X, Y), values)
    V = rng.random((width, 2))
    np.testing.assert_allclose(
        Gram(kernel, X, Y) @ V, values @ V, atol=1e-9 * max(np.abs(values).max(), 1)
    )

    square = kernel(X)
    np.testing.assert_array_equal(square, square.T)
    assert_close(Gram(kernel, X).diagonal(), square.diagonal(), 0)
    if kernel.is_positive_definite:
        assert np.linalg.eigvalsh(square)[0] >= -1e-9 * np.abs(square).max()

"""The fitted function and the centred kernels, against their plain formulas."""

import numpy as np
import pytest
from scipy import sparse

import oracles
from mercer._estimators.centring import kernel_around
from mercer._estimators.expansion import Expansion, Groups
from mercer.kernels import RBF, Linear, Matern, Polynomial
from oracles import assert_close


@pytest.mark.parametrize("kernel", [RBF(), Linear(), 2 * Linear() + 1], ids=repr)
def test_each_group_feeds_its_own_outputs(kernel, rng):
    centres, queries = rng.normal(size=(2, 7, 3))
    coef, intercept = rng.normal(size=(7, 2)), rng.normal(size=3)
    plain = np.zeros((7, 3))
    plain[:4, [0, 1]], plain[4:, [2, 0]] = coef[:4], coef[4:]
    groups = Groups(np.array([4, 7]), np.array([[0, 1], [2, 0]]))
    function = Expansion(kernel, centres, np.arange(7), coef, intercept, groups)
    expected = oracles.gram(kernel, queries, centres) @ plain + intercept
    assert_close(function(queries, 1), expected, 1e-12)
    assert np.array_equal(function.coef_by_output().toarray(), plain.T)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("outputs", [2, 9])
def test_the_weights_of_a_centred_linear_kernel(form, outputs, rng):
    centres, coef = rng.normal(size=(5, 60)), rng.normal(size=(5, outputs))
    origin = 3 * np.eye(1, 60)  # it is sparse enough to give dense rows a sparse layout
    kernel = kernel_around(Linear(), form(origin))
    weights = Expansion(kernel, form(centres), np.arange(5), coef, np.zeros(outputs)).weights
    assert sparse.issparse(weights) == (form is sparse.csr_array)
    assert_close(sparse.csr_array(weights).toarray(), coef.T @ (centres - origin), 1e-12)


@pytest.mark.parametrize(
    "kernel", [Linear(), 3 * Linear().on([0]) + Linear(), Polynomial(), RBF(), Matern()], ids=repr
)
def test_a_kernel_around_a_row(kernel, rng):
    X = rng.normal(size=(9, 3))
    K = oracles.gram(kernel, X)
    assert_close(kernel_around(kernel, X[:1])(X), K - K[:1] - K[:, :1] + K[0, 0], 1e-12)


def test_only_the_linear_terms_of_a_sum_are_centred(rng):
    X, rest = rng.normal(size=(9, 3)), RBF() * Linear()
    expected = 2 * (X - X[0]) @ (X - X[0]).T + oracles.gram(rest, X)
    assert_close(kernel_around(rest + 2 * Linear(), X[:1])(X), expected, 1e-12)
    with pytest.raises(ValueError, match="cannot be taken around a row"):
        kernel_around(rest, X[:1])

import dataclasses

import numpy as np
import pytest

import oracles
from mercer.kernels import (
    RBF,
    Constant,
    Custom,
    Laplacian,
    Linear,
    Polynomial,
    PoweredExponential,
    Sigmoid,
)
from oracles import assert_close
from samples import rbf_block


def test_length_scale_is_another_name_for_gamma():
    assert RBF(length_scale=2).gamma == 1 / 8
    assert RBF(length_scale=2).with_params(gamma=3) == RBF(gamma=3)


def test_parameters_are_keyword_only_and_frozen():
    with pytest.raises(TypeError):
        RBF(3.0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        RBF().gamma = 2


def test_nested_parameters_make_a_new_kernel():
    kernel = RBF(gamma=1) + 2 * Polynomial()
    changed = kernel.with_params(k1__gamma=5, k2__k2__degree=2)
    assert changed == RBF(gamma=5) + 2 * Polynomial(degree=2)
    assert kernel.get_params()["k1__gamma"] == 1


def test_repr_reads_back():
    kernel = (RBF(length_scale=2.0) + Linear()) * (np.float64(3) * Laplacian(gamma=0.1))
    assert repr(kernel) == (
        "(RBF(length_scale=2.0) + Linear()) * Constant(value=3.0) * Laplacian(gamma=0.1)"
    )


@pytest.mark.parametrize(
    "kernel",
    [Sigmoid(), Polynomial(coef0=-1), Constant(value=-1), RBF() + Sigmoid(), -1.0 * RBF()],
    ids=repr,
)
def test_indefinite_kernels_do_not_claim_otherwise(kernel, rng):
    assert np.linalg.eigvalsh(kernel(rng.normal(size=(40, 2))))[0] < -1e-3
    assert not kernel.is_positive_definite


def test_custom_parts_mix_with_native_ones(rng):
    X, Y = rng.normal(size=(2, 30, 3))
    expected = oracles.gram(RBF(gamma=0.5) * Linear() + 1, X, Y)
    assert_close((Custom(rbf_block) * Linear() + 1)(X, Y), expected, 1e-12)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: RBF(gamma=1, length_scale=1), "not both"),
        (lambda: RBF(gamma=-1), "gamma"),
        (lambda: RBF(length_scale=0), "length_scale"),
        (lambda: Laplacian(gamma=np.nan), "gamma"),
        (lambda: Polynomial(degree=-1), "degree"),
        (lambda: Sigmoid(coef0=np.inf), "coef0"),
        (lambda: PoweredExponential(exponent=2.1), "at most 2"),
        (lambda: PoweredExponential(exponent=0), "exponent"),
        (lambda: Custom(3), "callable"),
        (lambda: RBF().with_params(degree=2), "no parameter 'degree'"),
        (lambda: (RBF() + RBF()).with_params(k1__k1__gamma=2), "no parameter"),
    ],
)
def test_bad_parameters_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_a_bare_function_points_to_custom():
    with pytest.raises(TypeError, match="Custom"):
        RBF() + rbf_block

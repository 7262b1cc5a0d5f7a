import math

import numpy as np
import pytest
from scipy import sparse
from sklearn import kernel_approximation
from sklearn.preprocessing import PolynomialFeatures

import oracles
from mercer import ExplicitFeatures, PolynomialCountSketch
from mercer.kernels import RBF, Laplacian, Linear, Polynomial
from oracles import assert_close
from samples import thinned


@pytest.mark.parametrize(
    "kernel",
    [Linear(), Polynomial(degree=0), Polynomial(degree=4, gamma=0.3, coef0=2), Polynomial(coef0=0)],
    ids=repr,
)
@pytest.mark.parametrize("width", [1, 4])
def test_the_polynomial_map_is_exact(kernel, width, rng):
    X = thinned(rng.normal(size=(20, width)), 0.8)
    features = ExplicitFeatures(kernel).fit_transform(sparse.csr_array(X))
    assert_close(features @ features.T, oracles.gram(kernel, X), 1e-13)


def test_the_textbook_map_and_the_order_of_monomials(rng):
    model = ExplicitFeatures(Polynomial(degree=2, coef0=0))
    assert_close(model.fit_transform([[2, 3]]), [[4, math.sqrt(2) * 6, 9]], 1e-15)
    X = rng.normal(size=(5, 3))
    ratios = ExplicitFeatures(Polynomial()).fit_transform(X) / PolynomialFeatures(3).fit_transform(
        X
    )
    assert_close(ratios, np.tile(ratios[0], (5, 1)), 1e-13)


@pytest.mark.parametrize("order", [0, 1, 4, 25])
@pytest.mark.parametrize("gamma", [0.3, [0.1, 0.5]], ids=str)
def test_the_rbf_map_is_its_taylor_series(order, gamma, rng):
    X = rng.normal(size=(20, 2))
    features = ExplicitFeatures(RBF(gamma=gamma), order=order).fit_transform(X)
    dots, decay = 2 * (X * gamma) @ X.T, np.exp(-(X**2 * gamma).sum(axis=1))
    series = sum(dots**n / float(math.factorial(n)) for n in range(order + 1))
    assert_close(features @ features.T, np.outer(decay, decay) * series, 1e-13)
    assert order < 25 or np.allclose(features @ features.T, oracles.gram(RBF(gamma=gamma), X))


def test_refusals_and_a_series_that_is_too_short(rng):
    with pytest.raises(ValueError, match=f"{789 * 788 * 787 * 786 * 785 // 120:,} monomials"):
        ExplicitFeatures(order=5).fit(rng.normal(size=(3, 784)))
    wide = ExplicitFeatures(order=2).fit(rng.normal(size=(3, 4000)))
    with pytest.raises(ValueError, match="1,000,000 × 8,006,001"):
        wide.transform(sparse.csr_array((1_000_000, 4000)))
    for kernel in (Laplacian(), Polynomial(coef0=-1), Polynomial(degree=1.5)):
        with pytest.raises(ValueError, match="Nystroem"):
            ExplicitFeatures(kernel).fit(np.eye(3))
    with pytest.raises(ValueError, match="overflows"):
        ExplicitFeatures(Polynomial()).fit_transform(np.full((1, 2), 1e20, np.float32))
    with pytest.warns(UserWarning, match="nearly zero"):
        ExplicitFeatures(gamma=1).fit(10 * rng.normal(size=(30, 3)))


@pytest.mark.parametrize("offset", [3, 1e9])
def test_the_rbf_series_follows_shifted_rows(offset, rng):
    X = rng.normal(size=(30, 2)) + offset
    features = ExplicitFeatures(gamma=0.05, order=8).fit_transform(X)
    assert_close(features @ features.T, oracles.gram(RBF(gamma=0.05), X - offset), 1e-6)


@pytest.mark.parametrize(("degree", "coef0", "width"), [(1, 0, 8), (2, 0, 100), (3, 1.5, 37)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_sketch_is_scikit_learns(degree, coef0, width, form, rng):
    X = thinned(rng.normal(size=(20, 9)), 0.5)
    ours, theirs = (
        make(gamma=0.4, degree=degree, coef0=coef0, n_components=width, random_state=1).fit(X)
        for make in (PolynomialCountSketch, kernel_approximation.PolynomialCountSketch)
    )
    assert np.array_equal(ours.bitHash_, theirs.bitHash_)
    assert_close(ours.transform(form(X)), theirs.transform(X), 1e-13)


def test_the_sketch_is_unbiased_and_its_error_falls_as_the_root_of_the_width(rng):
    X = rng.normal(size=(8, 300))
    X, spreads = X + X[0], []
    K = oracles.gram(Polynomial(degree=2, gamma=0.002), X)
    for width in (32, 512):
        maps = (
            PolynomialCountSketch(gamma=0.002, coef0=1, n_components=width, random_state=seed)
            for seed in range(400)
        )
        errors = np.array([Z @ Z.T - K for Z in (each.fit_transform(X) for each in maps)])
        spreads.append(np.sqrt(np.mean(errors**2)))
        assert (np.abs(errors.mean(axis=0)) < 4.5 * errors.std(axis=0) / 20).all()
    assert spreads[0] / spreads[1] == pytest.approx(4, rel=0.3)
